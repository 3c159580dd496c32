package journal_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/kahadb"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

const memDir = "data"

// memKinds can run on a vfs.Mem. kahadb differs from them only in its table.
func memKinds() []journal.Kind { return []journal.Kind{leveldb.Kind(), amq.Kind()} }
func allKinds() []journal.Kind { return append(memKinds(), kahadb.Kind()) }

// wrapped returns a kind whose index is behind a test's own.
func wrapped(kind journal.Kind, wrap func(journal.Index) journal.Index) journal.Kind {
	inner := kind.NewIndex
	kind.NewIndex = func(fs vfs.FS, dir string, readOnly bool) journal.Index { return wrap(inner(fs, dir, readOnly)) }
	return kind
}

// tiny options make every mechanism run within a few dozen batches.
func tiny(fs vfs.FS) journal.Options {
	return journal.Options{FS: fs, SegmentBytes: 4 << 10, CheckpointEntries: 24}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// logBuffer collects a store's log.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) has(text string) bool { return strings.Contains(b.String(), text) }

// rig is a store, and a model of what it should hold.
type rig struct {
	testing.TB
	kind  journal.Kind
	opts  journal.Options
	dir   string
	log   *logBuffer
	store storage.Store
	model *storetest.Model
	seq   storage.Seq
}

func newRig(t testing.TB, kind journal.Kind, opts journal.Options) *rig {
	r := &rig{TB: t, kind: kind, opts: opts, dir: memDir, model: &storetest.Model{}}
	if opts.FS == nil {
		r.dir = t.TempDir()
	}
	must(t, r.open())
	t.Cleanup(func() {
		if r.store != nil {
			_ = r.store.Close() // tests that care close it themselves
		}
	})
	return r
}

func (r *rig) common() storage.Options {
	r.log = &logBuffer{}
	return storage.Options{Dir: r.dir, Log: zerolog.New(r.log)}
}

func (r *rig) open() (err error) {
	r.store, err = journal.Open(r.Context(), r.common(), r.opts, r.kind)
	return err
}

func (r *rig) close() { r.Helper(); must(r, r.store.Close()) }
func (r *rig) check() { r.Helper(); must(r, r.model.Diff(r.store)) }

func (r *rig) apply(b *storage.Batch) {
	r.Helper()
	r.model.Apply(b)
	must(r, storage.ApplyAndWait(r.store, b))
}

func (r *rig) checkpoint() {
	r.Helper()
	_, err := r.store.Queues()
	must(r, err)
}

func (r *rig) queue(name string) storage.QueueID {
	r.seq++
	r.apply(&storage.Batch{Queues: []storage.Queue{{ID: storage.QueueID(r.seq), Name: name}}})
	return storage.QueueID(r.seq)
}

func payload(seq storage.Seq, size int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "<message %d>", seq), size)[:size]
}

// adds returns a batch of new messages, and the batch that removes them.
func (r *rig) adds(q storage.QueueID, count, size int) (add, remove *storage.Batch) {
	add, remove = &storage.Batch{}, &storage.Batch{}
	for range count {
		r.seq++
		add.Adds = append(add.Adds, storage.Add{Seq: r.seq, Data: payload(r.seq, size), Refs: []storage.Ref{{Queue: q}}})
		remove.Removes = append(remove.Removes, storage.Remove{Key: storage.Key{Queue: q, Seq: r.seq}, Size: size})
	}
	return add, remove
}

func (r *rig) send(q storage.QueueID, count, size int) (remove *storage.Batch) {
	r.Helper()
	add, remove := r.adds(q, count, size)
	r.apply(add)
	return remove
}

func (r *rig) fs() vfs.FS {
	if r.opts.FS == nil {
		return vfs.OS{}
	}
	return r.opts.FS
}

// segments returns the names of the log's files.
func (r *rig) segments() []string {
	names, err := r.fs().List(r.dir)
	must(r, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func everything(q storage.QueueID) storage.Range {
	return storage.Range{Queue: q, Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: math.MaxInt, MaxBytes: math.MaxInt}
}
