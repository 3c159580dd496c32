package activemq

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/memory"
)

// fullStore has no room until a time.
type fullStore struct {
	storage.Store
	until time.Time
	why   error
}

func (s fullStore) Status() storage.Status {
	return storage.Status{Full: time.Now().Before(s.until), Degraded: s.why}
}

func TestAnImportWaitsForCheckpointsButNotForAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		defer func() { _ = store.Close() }()
		for _, why := range []error{storage.ErrBehind, nil} {
			w, err := newWriter(fullStore{store, time.Now().Add(time.Minute), why}, false)
			if err == nil {
				err = w.flush(t.Context(), true)
			}
			if (err == nil) != (why != nil) {
				t.Errorf("full because of %v: got %v", why, err)
			}
		}
	})
}
