package kahadb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/ferrymq/ferry/storage/internal/paged"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	bucketName = "index"
	// growBytes is the step in which db.data grows. bbolt's own 16 MiB is more
	// than the index of a million messages.
	growBytes = 1 << 20
	// After this many rows, the pages of db.data are unmapped. Otherwise the process
	// would count as its own every page that it ever read.
	unmapRows = 512
)

// table implements paged.Table.
type table struct {
	dataPath, redoPath string
	readOnly           bool
	// failed says that db.data must be reopened before it is written.
	failed  bool
	touched atomic.Int64 // rows, since the pages were unmapped

	mu   sync.RWMutex // held for writing to replace db
	db   *bbolt.DB
	file *os.File // db's own
}

func newTable(dir string, readOnly bool) *table {
	return &table{dataPath: filepath.Join(dir, "db.data"), redoPath: filepath.Join(dir, "db.redo"), readOnly: readOnly}
}

// guard turns bbolt's panics, and faults in its mapped file, into errors.
func guard(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: db.data: %v", errBadTree, r)
		}
	}()
	return call()
}

func (t *table) Open() error {
	if err := t.reopen(); err != nil || t.readOnly {
		return err
	}
	if err := (vfs.OS{}).SyncDir(filepath.Dir(t.dataPath)); err != nil {
		return err
	}
	return t.redo()
}

func (t *table) reopen() error {
	if err := checkFile(t.dataPath); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.db != nil {
		_ = t.db.Close() // it has failed already
		t.db = nil
	}
	return guard(func() error {
		db, err := bbolt.Open(t.dataPath, 0o640, &bbolt.Options{
			ReadOnly: t.readOnly, PageSize: pageBytes, FreelistType: bbolt.FreelistMapType, Timeout: time.Second,
			OpenFile: func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
				t.file, err = os.OpenFile(path, flag, mode)
				return t.file, err
			},
		})
		if err == nil {
			db.AllocSize, t.db = growBytes, db
		}
		return err
	})
}

// db.redo is one group of rows. The first has the id of their transaction as its key.
func redoKey(transaction int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(transaction)) }

// redo applies db.redo if it is whole and is the very next transaction.
// Otherwise db.data has it already, or the journal will supply it.
func (t *table) redo() error {
	data, _ := os.ReadFile(t.redoPath)
	rows, _, ok := paged.CutRows(data)
	next := 0
	err := t.view(func(tx *bbolt.Tx, _ *bbolt.Bucket) error {
		next = tx.ID() + 1
		return nil
	})
	if err != nil || !ok || len(rows) == 0 || !bytes.Equal(rows[0].Key, redoKey(next)) {
		return err
	}
	if err := t.Write(rows[1:]); !t.failed || errors.Is(err, journal.ErrIndexDamaged) {
		return err
	}
	return t.reopen() // The disk may be full, which must not stop the start.
}

func (t *table) view(read func(*bbolt.Tx, *bbolt.Bucket) error) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.db == nil {
		return fs.ErrClosed
	}
	if _, err := newestMeta(t.file); err != nil {
		return fmt.Errorf("%s: %w", t.dataPath, err)
	}
	return guard(func() error {
		return t.db.View(func(tx *bbolt.Tx) error { return read(tx, tx.Bucket([]byte(bucketName))) })
	})
}

func (t *table) Destroy() error {
	for _, path := range []string{t.redoPath, t.dataPath} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (t *table) Each(from []byte, visit func(key, value []byte) error) error {
	return t.view(func(_ *bbolt.Tx, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return nil
		}
		rows := bucket.Cursor()
		for key, value := rows.Seek(from); key != nil; key, value = rows.Next() {
			// Walking the leaves does not use the keys in the branches; a lookup does.
			if len(bucket.Get(key)) != len(value) {
				return errors.New("db.data: a branch leads to the wrong leaf")
			}
			if err := visit(key, value); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *table) Get(key []byte) (value []byte, err error) {
	err = t.view(func(tx *bbolt.Tx, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return nil
		}
		mapped := bucket.Get(key)
		if int64(len(mapped)) > tx.Size() {
			return errBadTree
		}
		value = bytes.Clone(mapped)
		t.touch(tx, 1)
		return nil
	})
	return value, err
}

// touch is called in a transaction, during which the mapping stays where it is.
func (t *table) touch(tx *bbolt.Tx, rows int) {
	if t.touched.Add(int64(rows)) >= unmapRows {
		t.touched.Store(0)
		unmapPages(tx.DB().Info().Data, tx.Size())
	}
}

func (t *table) Write(rows []paged.Row) error {
	err := t.write(rows)
	if errors.Is(err, errBadTree) {
		return fmt.Errorf("%w: %w", journal.ErrIndexDamaged, err)
	}
	return err
}

func (t *table) write(rows []paged.Row) error {
	if t.failed {
		if err := t.reopen(); err != nil {
			return err
		}
	}
	keys := make([][]byte, len(rows))
	for i, row := range rows {
		keys[i] = row.Key
	}
	slices.SortFunc(keys, bytes.Compare)
	if err := checkTree(t.file, keys); err != nil {
		return err
	}
	err := guard(func() error {
		return t.db.Update(func(tx *bbolt.Tx) error {
			// db.redo only saves work, and has a checksum, so it is neither synced nor required.
			_ = os.WriteFile(t.redoPath, paged.AppendRows(nil, append([]paged.Row{{Key: redoKey(tx.ID())}}, rows...)), 0o640)
			t.touch(tx, len(rows))
			return update(tx, rows)
		})
	})
	t.failed = err != nil
	return err
}

func update(tx *bbolt.Tx, rows []paged.Row) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
	if err != nil {
		return err
	}
	bucket.FillPercent = 0.9 // queues grow at their ends
	for _, row := range rows {
		if row.Value == nil {
			err = bucket.Delete(row.Key)
		} else {
			err = bucket.Put(row.Key, row.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	db := t.db
	if t.db = nil; db == nil {
		return nil
	}
	return db.Close()
}
