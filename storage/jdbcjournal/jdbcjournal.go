// Package jdbcjournal is the store that confirms from a journal and moves what
// is still there at each checkpoint into a SQL database.
//
// A message that is consumed in time never reaches the database, and sends go on
// while the database is away. The tables alone are incomplete: they are tied to
// their journal, and a standby needs the same folder.
package jdbcjournal

import (
	"context"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/sqldb"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	kindName = "jdbc-journal"
	// grace lets consumers finish what was in flight when a checkpoint began,
	// which would otherwise be inserted only to be deleted.
	grace = time.Second
)

// Options configure the two halves. The zero value puts SQLite beside the journal.
type Options struct {
	// Database has no use for a lease: the folder's lock elects the master.
	Database jdbc.Options
	Journal  journal.Options
}

// Open opens the store, waiting as a standby while another broker has the folder.
func Open(ctx context.Context, base storage.Options, o Options) (storage.Store, error) {
	if _, err := o.Database.Check(); err != nil {
		return nil, err
	}
	kind := Kind(base, o.Database)
	if interval := o.Journal.CheckpointInterval; interval > 0 {
		kind.Grace = min(grace, interval/2)
	}
	return journal.Open(ctx, base, o.Journal, kind)
}

// Kind describes the store to the journal's tools.
func Kind(base storage.Options, database jdbc.Options) journal.Kind {
	return journal.Kind{
		Name: kindName, SegmentPrefix: "journal-", HoldsBodies: true, Grace: grace,
		NewIndex: func(fs vfs.FS, dir string, readOnly bool) journal.Index {
			x := &index{fs: fs, base: base, options: sqldb.Options(database), readOnly: readOnly}
			x.base.Dir = dir
			return x
		},
	}
}
