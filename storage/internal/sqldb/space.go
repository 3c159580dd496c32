package sqldb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// SQLite needs room even to delete. So that consumers can go on when another program fills
// the disk, the embedded database holds these, all smaller on a small disk:
//
//   - a log of minLogBytes or more, in which to commit
//   - room in its file for the pages that are only in the log, which cannot be used again until they are copied
//   - the table ferry_padding, whose pages let the other tables grow a little without the file growing
//   - a reserve file, for a new log after a clean stop, and for what the last few commits have added
const (
	// minLogBytes is more than the log holds when SQLite copies it by itself.
	minLogBytes, maxLogBytes = 5 << 20, 16 << 20
	reserveFileBytes         = 8 << 20
	paddingName              = "ferry_padding"
	limitLogToBytes          = "PRAGMA journal_size_limit = %d"
)

// EmbeddedWrites is how often the embedded database writes a message: to its log, and then to its file.
const EmbeddedWrites = 2

// RowBytes is about what the rows for a message take.
func RowBytes(need storage.Need) int64 {
	const overheadBytes = 128
	return need.Copies()*(need.Bytes+overheadBytes) + int64(need.Queues+need.Subscriptions)*overheadBytes
}

// LargestBytes is storage.Status.LargestBytes for an embedded database on a disk of this size.
func LargestBytes(space vfs.Space) int64 {
	held := maxLogBytes + 2*reserveFileBytesOn(space) // The padding and the empty tables are less than that file.
	return max(space.Total-space.Reserve()-held, 0) / EmbeddedWrites
}

func reserveFileBytesOn(space vfs.Space) int64 {
	return min(reserveFileBytes, space.Reserve()/2)
}

// OwedBytes is how much the embedded database's file has yet to grow by, for pages that
// are only in its log and for which the disk had no room. That space is spoken for.
func (db *DB) OwedBytes() int64 { return db.file.owed.Load() }

// HasRoom reports whether the embedded database's disk can take bytes beside what is
// owed, and still leave a quarter of its margin to those who delete.
func (db *DB) HasRoom(bytes int64) bool {
	space := db.file.space()
	return space.Total == 0 || bytes+db.OwedBytes() <= space.Free-space.Reserve()/4
}

// embeddedFile is the embedded database on its disk.
type embeddedFile struct {
	// path has any link resolved, so that the log is beside it.
	path string
	owed atomic.Int64
	// short says that a write has found no space, and that the disk has been low since.
	short atomic.Bool

	// Only the writer's session uses these. measured is the store's state at the last measurement.
	pageBytes, reserveBytes int64
	measured                state
	// handle is closed after every connection, since closing it drops their locks on the file.
	handle vfs.File
}

func (f *embeddedFile) logPath() string     { return f.path + "-wal" }
func (f *embeddedFile) reservePath() string { return f.path + "-reserve" }

// stepPages is how much the padding has, and how much shrink changes at a time.
func (f *embeddedFile) stepPages() int64 { return max(f.reserveBytes/16/f.pageBytes, 1) }

// space is zero if the disk does not tell.
func (f *embeddedFile) space() vfs.Space {
	space, _ := vfs.OS{}.Space(filepath.Dir(f.path))
	return space
}

// isLow reports whether sends are stopped, or soon may be.
func (f *embeddedFile) isLow() bool {
	space := f.space()
	return space.Total > 0 && space.Free < 2*space.Reserve()
}

// locate comes before the first connection, which needs room for the log and its index.
func (f *embeddedFile) locate(path string) {
	f.path = path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		f.path = target
	}
	space := f.space()
	f.reserveBytes = reserveFileBytesOn(space)
	if space.Total > 0 && space.Free < f.reserveBytes/8 {
		f.releaseReserve()
	}
}

func (f *embeddedFile) close() error {
	handle := f.handle
	if f.handle = nil; handle == nil {
		return nil
	}
	return handle.Close()
}

func (f *embeddedFile) releaseReserve() {
	f.short.Store(true)
	_ = os.Remove(f.reservePath()) // It may have gone already.
}

// holdRoom extends the log and makes the reserve file, each if the disk has room to
// spare. Zeros at the end of the log are not frames, and SQLite writes over them.
func (f *embeddedFile) holdRoom() {
	f.allocate(f.logPath(), vfs.OS{}.Edit, min(minLogBytes, f.reserveBytes*3/4), 0)
	f.allocate(f.reservePath(), vfs.OS{}.Create, f.reserveBytes, f.reserveBytes)
}

func (f *embeddedFile) allocate(path string, open func(string) (vfs.File, error), size, leave int64) {
	var has int64
	if info, err := os.Stat(path); err == nil {
		has = info.Size()
	}
	if space := f.space(); has >= size || space.Total > 0 && space.Free-f.owed.Load()-(size-has) < leave {
		return
	}
	if file, err := open(path); err == nil {
		_ = errors.Join(file.Allocate(size), file.Close()) // The next call tries again.
	}
}

// isMeasureDue spares most small commits a measurement, which would add a tenth to their cost.
func (f *embeddedFile) isMeasureDue(now state) bool {
	const everyCommits, everyBytes = 32, 64 << 10
	return now.commit >= f.measured.commit+everyCommits || now.usedBytes >= f.measured.usedBytes+everyBytes
}

// startEmbedded has deletes leave their pages in the file, for shrink. Moving other
// pages into their place at once would log as much as was deleted.
func (db *DB) startEmbedded(ctx context.Context, s *session) error {
	const full = 1
	var vacuum int
	err := s.row(ctx, "SELECT page_size, auto_vacuum FROM pragma_page_size, pragma_auto_vacuum", nil, &db.file.pageBytes, &vacuum)
	if err == nil && vacuum == full {
		err = s.script(ctx, "PRAGMA auto_vacuum = INCREMENTAL")
	}
	if err == nil {
		db.file.handle, err = vfs.OS{}.Edit(db.file.path)
	}
	if err == nil {
		_, err = db.measure(ctx, s)
	}
	if db.file.holdRoom(); err == nil && !db.file.isLow() {
		err = db.pad(ctx, s)
	}
	return err
}

func (db *DB) pad(ctx context.Context, s *session) error {
	return s.script(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s AS SELECT zeroblob(%d) AS zeros",
		db.tables.prefix+paddingName, db.file.stepPages()*db.file.pageBytes))
}

func (db *DB) unpad(ctx context.Context, s *session) error {
	return s.script(ctx, "DROP TABLE IF EXISTS "+db.tables.prefix+paddingName)
}

// measure extends the file for the pages that are only in the log, updates OwedBytes,
// and returns the size of all pages. SQLite ignores what lies beyond its last page.
func (db *DB) measure(ctx context.Context, s *session) (bytes int64, err error) {
	f := &db.file
	if err := s.row(ctx, "PRAGMA page_count", nil, &bytes); err != nil {
		return 0, err
	}
	bytes, f.measured = bytes*f.pageBytes, db.lastCommitted()
	return bytes, f.extend(bytes)
}

func (f *embeddedFile) extend(bytes int64) error {
	size, err := f.handle.Size()
	if err != nil {
		return err
	}
	if size < bytes && (f.handle.Allocate(bytes+f.stepPages()*f.pageBytes) == nil || f.handle.Allocate(bytes) == nil) {
		size = bytes
	}
	f.owed.Store(max(0, bytes-size))
	return nil
}

// copyLog moves the log's pages into the file, and cuts that to its pages. The next write
// then starts the log again. It reports false if a reader is in the way.
func (db *DB) copyLog(ctx context.Context, s *session) (whole bool, err error) {
	var busy bool
	var logged, copied int64
	if err = s.row(ctx, "PRAGMA wal_checkpoint(PASSIVE)", nil, &busy, &logged, &copied); err == nil {
		_, err = db.measure(ctx, s)
	}
	return err == nil && !busy && copied == logged, err
}

// makeRoom follows a write that found no space. It empties the log, and gives up the
// reserve file if that fails, or was not enough the last time.
func (db *DB) makeRoom(ctx context.Context, again bool) {
	db.file.short.Store(true)
	_ = db.writers.use(ctx, func(s *session) error { // The write is tried again either way.
		if whole, _ := db.copyLog(ctx, s); whole && !again {
			return nil
		}
		bytes, err := db.measure(ctx, s)
		if err != nil {
			return err
		}
		// What is released is taken again at once, before whatever fills the disk can.
		db.file.releaseReserve()
		err = db.file.extend(bytes)
		if db.file.holdRoom(); err == nil {
			_, err = db.copyLog(ctx, s)
		}
		return err
	})
}
