// Package kahadb is the store with KahaDB's design and file names, in ferry's
// own format:
//
//	db-N.log  the journal
//	db.data   the index, a bbolt B-tree that is written only at checkpoints
//	db.redo   a copy of the last checkpoint's writes, with its place in the journal
//	lock      the file lock
//
// If db.data turns out to be one checkpoint behind, recovery redoes that one from
// db.redo. It then replays the journal from where the index stops.
package kahadb

import (
	"context"
	"errors"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/paged"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

// Open waits for the folder's lock and recovers the store.
func Open(ctx context.Context, common storage.Options, opts journal.Options) (storage.Store, error) {
	if opts.FS != nil {
		return nil, errors.New("kahadb runs only on the operating system's file system, as bbolt maps its file")
	}
	return journal.Open(ctx, common, opts, Kind())
}

// Kind describes the store to the journal.
func Kind() journal.Kind {
	return journal.Kind{
		Name:          "kahadb",
		SegmentPrefix: "db-",
		NewIndex: func(_ vfs.FS, dir string, readOnly bool) journal.Index {
			return paged.New(newTable(dir, readOnly))
		},
	}
}
