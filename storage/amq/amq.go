// Package amq is the store with the design of ActiveMQ's AMQ store: the journal
// as data-N.log, and a reference index that is wholly in memory. The index takes
// about 12 bytes a message, so memory grows with the backlog.
//
// index.snapshot spares a restart the replay of the whole journal. Each
// checkpoint appends its changes to it, and writes it afresh once it is twice the
// size of the index.
package amq

import (
	"context"
	"path/filepath"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/paged"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

// Open waits for the folder's lock and recovers the store.
func Open(ctx context.Context, common storage.Options, opts journal.Options) (storage.Store, error) {
	return journal.Open(ctx, common, opts, Kind())
}

// Kind describes the store to the journal.
func Kind() journal.Kind {
	return journal.Kind{
		Name:          "amq",
		SegmentPrefix: "data-",
		NewIndex: func(fs vfs.FS, dir string, _ bool) journal.Index {
			return paged.New(&table{fs: fs, path: filepath.Join(dir, "index.snapshot")})
		},
	}
}
