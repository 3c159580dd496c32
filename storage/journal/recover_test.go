package journal_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestTornTailIsCutAndLogged(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs})
	q := r.queue("orders")
	r.send(q, 1, 100)
	for range 2 {
		written := make(chan error)
		add, _ := r.adds(q, 1, 100)
		add.Done = func(err error) { written <- err }
		r.store.Apply(add)
		must(t, <-written)
	}
	r.opts.FS = fs.Kill()
	r.close()
	r.spoil("<message 3>", 0)
	must(t, r.open())
	if !r.log.has(`"torn_frames":2`) {
		t.Errorf("the cut is not in the log: %s", r.log)
	}
	r.check()

	// A new frame of the same size ends where message 4's began.
	r.send(q, 1, 100)
	r.opts.FS = r.opts.FS.(*vfs.Mem).Kill()
	r.close()
	must(t, r.open())
	r.check()
}

// After a failed sync, the next process can read frames that are not on the disk.
func TestRestartAfterAFailedSyncWritesTheTailAgain(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, amq.Kind(), journal.Options{FS: fs})
	q := r.queue("orders")
	fs.SetHook(func(op vfs.Op) error {
		if op.Kind == "sync" {
			return syscall.EIO
		}
		return nil
	})
	add, _ := r.adds(q, 10, 100)
	r.model.Apply(add)
	r.store.Apply(add)
	if r.store.Close() == nil {
		t.Fatal("Close succeeded")
	}
	fs.SetHook(nil)
	must(t, r.open())
	r.send(q, 1, 100)
	r.opts.FS = fs.Crash(rand.New(rand.NewPCG(0, 0)), 0)
	r.close()
	must(t, r.open())
	r.check()
}

func TestDamageSeveralSmallSegmentsBackStopsTheStart(t *testing.T) {
	r := newRig(t, leveldb.Kind(), journal.Options{FS: vfs.NewMem(), SegmentBytes: 64 << 10})
	for q := r.queue("orders"); len(r.segments()) < 5; {
		r.send(q, 10, 1000)
	}
	r.close()
	path, offset := r.spoil("<message 2>", 0)
	r.opts.SegmentBytes = 0 // the default is far more than any of these holds
	r.wantDamage(r.open(), path, offset)
}

func TestWhichOldSegmentsAStartChecks(t *testing.T) {
	r := newRig(t, leveldb.Kind(), journal.Options{SegmentBytes: 4 << 20})
	q := r.queue("orders")
	r.send(q, 1, 100)
	big := storage.Add{Data: make([]byte, 3<<20), Refs: []storage.Ref{{Queue: q}}}
	for range 24 { // well beyond what every start checks
		r.seq++
		big.Seq = r.seq
		must(t, storage.ApplyAndWait(r.store, &storage.Batch{Adds: []storage.Add{big}}))
	}
	r.close()
	before, err := os.Stat(r.dir + "/journal-1.log")
	must(t, err)
	path, offset := r.spoil("<message 2>", 0)
	must(t, os.Chtimes(path, time.Time{}, before.ModTime().Add(time.Minute)))
	r.wantDamage(r.open(), path, offset)
	r.wantDamage(r.open(), path, offset) // a refused start stamps nothing

	must(t, os.Chtimes(path, time.Time{}, before.ModTime())) // as if the disk itself had decayed
	must(t, r.open())
	r.close()
	r.opts.CheckJournal = true
	r.wantDamage(r.open(), path, offset)
	r.opts.CheckJournal = false
	must(t, os.Remove(r.dir+"/journal-stamps"))
	r.wantDamage(r.open(), path, offset)
}

// meteredFS counts the bytes that are read from the files whose paths have some text.
type meteredFS struct {
	vfs.FS
	text string
	read *atomic.Int64
}

func (m meteredFS) Open(path string) (vfs.File, error) {
	file, err := m.FS.Open(path)
	if err != nil || !strings.Contains(path, m.text) {
		return file, err
	}
	return meteredFile{file, m.read}, nil
}

type meteredFile struct {
	vfs.File
	read *atomic.Int64
}

func (f meteredFile) ReadAt(b []byte, offset int64) (int, error) {
	f.read.Add(int64(len(b)))
	return f.File.ReadAt(b, offset)
}

func TestAStartReadsLittleOfADeepIndex(t *testing.T) {
	const count = 200_000 // over 2 MB of index
	fs := meteredFS{vfs.NewMem(), ".ldb", new(atomic.Int64)}
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs})
	add, _ := r.adds(r.queue("orders"), count, 1)
	must(t, storage.ApplyAndWait(r.store, add))
	r.close()
	must(t, r.open()) // LevelDB turns its log into a table
	r.close()
	fs.read.Store(0)
	must(t, r.open())
	queues, err := r.store.Queues()
	if err != nil || queues[0].Total().Count != count || fs.read.Load() > 100<<10 {
		t.Errorf("got %v, %v after reading %d bytes of the index", queues, err, fs.read.Load())
	}
}
