package sqldb

import (
	"os"
	"path/filepath"
	"time"

	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	// maxLogBytes is what SQLite's log is cut back to. It is never cut to nothing,
	// since on a disk that something else has filled, deletes need that room.
	maxLogBytes = 16 << 20
	// idleTime is how long a database has had no commit when it is shrunk.
	idleTime = time.Second
)

// logBytes is maxLogBytes, or less on a small disk.
func (c *config) logBytes() int64 {
	space, _ := vfs.OS{}.Space(filepath.Dir(c.database)) // a disk of unknown size counts as large
	return min(maxLogBytes, space.Reserve()/2)
}

// shrinkWhenIdle gives the embedded database's spare space back. By itself SQLite
// does so only in later writes, and on a full disk those wait for that very space.
func (db *DB) shrinkWhenIdle() {
	for before := db.lastCommitted().commit; sleep(db.life, idleTime); {
		now := db.lastCommitted().commit
		if now == before {
			if err := db.writers.use(db.life, db.shrink); err != nil && db.life.Err() == nil {
				db.log.Debug().Str("error", db.dialect.condense(err)).Msg("cannot shrink the database; will try again")
			}
		}
		before = now
	}
}

// shrink waits for no reader. With nothing to do, it writes nothing.
func (db *DB) shrink(s *session) error {
	// Copying the whole log also cuts the database's file to the pages in use.
	var busy bool
	var logged, copied int64
	if err := s.row(db.life, "PRAGMA wal_checkpoint(PASSIVE)", nil, &busy, &logged, &copied); err != nil || busy || copied < logged {
		return err
	}
	log, err := os.Stat(db.database + "-wal")
	if err != nil || log.Size() <= db.logBytes() {
		return err
	}
	// The next write starts the log again, and cuts it. This one changes nothing.
	return s.script(db.life, "PRAGMA user_version = 0")
}
