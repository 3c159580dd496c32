package activemq

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/memory"
)

// fullStore has a status until a time, and then has room.
type fullStore struct {
	storage.Store
	until  time.Time
	status storage.Status
}

func (s fullStore) Status() storage.Status {
	if time.Now().Before(s.until) {
		return s.status
	}
	return storage.Status{}
}

func TestAnImportWaitsOnlyForSlowCheckpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		defer func() { _ = store.Close() }()
		for want, status := range map[string]storage.Status{
			"<nil>":        {Full: true, Behind: true, Degraded: storage.ErrBehind},
			"disk is full": {Full: true},
			"bad sector":   {Full: true, Behind: true, Degraded: errors.New("bad sector")},
		} {
			w, err := newWriter(fullStore{store, time.Now().Add(time.Minute), status}, false)
			if err == nil {
				err = w.flush(t.Context(), true)
			}
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("with %+v: got %v, want %s", status, err, want)
			}
		}
	})
}
