package jdbcjournal_test

import (
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/storetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	// Checkpoints fall in the middle of most cases.
	options := jdbcjournal.Options{Journal: journal.Options{SegmentBytes: 64 << 10, CheckpointEntries: 50}}
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		base := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) { return jdbcjournal.Open(t.Context(), base, options) }
	})
}
