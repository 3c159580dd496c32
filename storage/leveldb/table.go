package leveldb

import (
	"errors"
	"sync"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ferrymq/ferry/storage/internal/paged"
)

// minDeadRows keeps a small table from being compacted over and over.
const minDeadRows = 2048

// table implements paged.Table.
type table struct {
	files    files
	readOnly bool
	// failed says that the database must be reopened before it is written.
	failed bool
	// rows and deadRows are estimates, to tell when compacting is worth while.
	rows, deadRows int

	mu sync.RWMutex // held for writing to replace db
	db *leveldb.DB
}

func (t *table) open(readOnly bool) (*leveldb.DB, error) {
	var files storage.Storage = t.files
	if readOnly {
		files = joinedLogs{t.files}
	}
	return leveldb.Open(files, &opt.Options{
		ReadOnly:                     readOnly,
		Compression:                  opt.NoCompression,
		DisableLargeBatchTransaction: true,
		DisableSeeksCompaction:       true,
		MaxManifestFileSize:          1 << 62,
		Strict:                       opt.DefaultStrict | opt.StrictManifest,
		// Most pages are read once, and the operating system caches the rest.
		DisableBlockCache:      true,
		WriteBuffer:            1 << 20,
		OpenFilesCacheCapacity: 64,
	})
}

func (t *table) Open() (err error) {
	if !t.readOnly {
		if err := t.files.makeDir(); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.db, err = t.open(t.readOnly)
	return err
}

// reopen has LevelDB find out what became of a failed write. If it cannot write,
// it is opened for reading, so that consumers can go on making room.
func (t *table) reopen() (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.db != nil {
		_ = t.db.Close() // it has failed already
	}
	if t.db, err = t.open(false); err != nil {
		t.db, _ = t.open(true) // Get reports it if this fails too
	}
	return err
}

func (t *table) Destroy() error { return t.files.removeAll() }

func (t *table) Each(visit func(key, value []byte) error) error {
	rows := t.db.NewIterator(nil, nil)
	defer rows.Release()
	for t.rows = 0; rows.Next(); t.rows++ {
		if err := visit(rows.Key(), rows.Value()); err != nil {
			return err
		}
	}
	return rows.Error()
}

func (t *table) Get(key []byte) ([]byte, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.db == nil {
		return nil, leveldb.ErrClosed
	}
	value, err := t.db.Get(key, nil)
	if errors.Is(err, leveldb.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

func (t *table) Write(rows []paged.Row) error {
	if t.failed {
		if err := t.reopen(); err != nil {
			return err
		}
	}
	var batch leveldb.Batch
	puts, deletes := 0, 0
	for _, row := range rows {
		if row.Value == nil {
			batch.Delete(row.Key)
			deletes++
		} else {
			batch.Put(row.Key, row.Value)
			puts++
		}
	}
	err := t.db.Write(&batch, &opt.WriteOptions{Sync: true})
	if t.failed = err != nil; t.failed {
		return err
	}
	t.rows, t.deadRows = t.rows+puts-deletes, t.deadRows+deletes
	if t.deadRows > max(2*t.rows, minDeadRows) {
		t.deadRows = 0
		t.failed = t.db.CompactRange(util.Range{}) != nil // the rows are safe either way
	}
	return nil
}

func (t *table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.db != nil {
		// Every write was synced. All it can report is a failed compaction, which lost nothing.
		_ = t.db.Close()
		t.db = nil
	}
	return nil
}
