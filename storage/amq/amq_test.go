package amq

import (
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		common := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) { return Open(t.Context(), common, journal.Options{}) }
	})
}
