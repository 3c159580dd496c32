package journal_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestWaitingBatchesShareASync(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs, CheckpointInterval: time.Hour})
	q := r.queue("orders")
	var syncs atomic.Int64
	entered, release := make(chan struct{}), make(chan struct{})
	fs.SetHook(func(op vfs.Op) error {
		if op.Kind == "sync" && syncs.Add(1) == 1 {
			close(entered)
			<-release
		}
		return nil
	})
	var done sync.WaitGroup
	for i := range 101 {
		add, _ := r.adds(q, 1, 100)
		done.Add(1)
		add.Sync, add.Done = true, func(error) { done.Done() }
		if r.store.Apply(add); i == 0 {
			<-entered
		}
	}
	close(release)
	if done.Wait(); syncs.Load() != 2 {
		t.Errorf("%d syncs, want one for the first batch and one for the other 100", syncs.Load())
	}
}

func TestNothingIsConfirmedUntilAFailureIsMended(t *testing.T) {
	for _, kind := range []string{"write", "sync"} {
		t.Run(kind, func(t *testing.T) {
			fs := vfs.NewMem()
			r := newRig(t, leveldb.Kind(), journal.Options{FS: fs})
			add, _ := r.adds(r.queue("orders"), 3, 100)
			fs.SetHook(func(op vfs.Op) error {
				if op.Kind == kind {
					return syscall.EIO
				}
				return nil
			})
			done := make(chan error, 1)
			add.Sync, add.Done = true, func(err error) { done <- err }
			r.model.Apply(add)
			r.store.Apply(add)
			eventually(t, "the status says why", func() bool { return errors.Is(r.store.Status().Err, syscall.EIO) })
			if len(done) > 0 {
				t.Fatal("the batch was confirmed")
			}
			fs.SetHook(nil)
			must(t, errors.Join(<-done, r.store.Status().Err))

			r.opts.FS = fs.Crash(rand.New(rand.NewPCG(0, 0)), 0)
			r.close()
			must(t, r.open())
			r.check()
		})
	}
}

func TestCloseGivesUpOnAFailingDisk(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs})
	add, _ := r.adds(r.queue("orders"), 1, 100)
	fs.SetHook(func(vfs.Op) error { return syscall.EIO })
	done := make(chan error, 1)
	add.Sync, add.Done = true, func(err error) { done <- err }
	r.store.Apply(add)
	if err := r.store.Close(); !errors.Is(err, syscall.EIO) {
		t.Errorf("Close returned %v, want EIO", err)
	}
	if err := <-done; !errors.Is(err, storage.ErrClosed) {
		t.Errorf("the batch got %v, want ErrClosed", err)
	}
}

func TestCommitsAllocateNothingForEachMessage(t *testing.T) {
	const count = 200
	r := newRig(t, amq.Kind(), journal.Options{CheckpointInterval: time.Hour})
	b, remove := r.adds(r.queue("orders"), count, 10)
	b.Removes = remove.Removes
	allocs := testing.AllocsPerRun(20, func() {
		for i := range count {
			b.Adds[i].Seq += count
			b.Removes[i].Seq += count
		}
		must(t, storage.ApplyAndWait(r.store, b))
	})
	if allocs > count/10 {
		t.Errorf("%v allocations for %d messages", allocs, count)
	}
}

func TestWriterGivesWayToASlowIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := newRig(t, amq.Kind(), journal.Options{FS: fs, CheckpointEntries: 1000})
		q, release := r.queue("orders"), make(chan struct{})
		fs.SetHook(func(op vfs.Op) error {
			if strings.Contains(op.Path, "index") {
				<-release
			}
			return nil
		})
		r.send(q, 1000, 1)
		synctest.Wait()
		start := time.Now()
		if r.send(q, 20_000, 1); time.Since(start) > 0 {
			t.Error("a send waited before the index was far behind")
		}
		if r.send(q, 1, 1); time.Since(start) == 0 {
			t.Error("the writer did not give way")
		}
		close(release)
		start = time.Now()
		if r.send(q, 1, 1); time.Since(start) > 0 {
			t.Error("a send waited after the index had caught up")
		}
		r.check()
	})
}
