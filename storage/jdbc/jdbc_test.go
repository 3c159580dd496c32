package jdbc_test

import (
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/storetest"
)

func TestContractOnEmbeddedSQLite(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		base := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) { return jdbc.Open(t.Context(), base, jdbc.Options{}) }
	})
}
