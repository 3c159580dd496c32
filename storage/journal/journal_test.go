package journal_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestContractWithConstantCheckpoints(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		opts := tiny(vfs.NewMem())
		return func() (storage.Store, error) {
			return journal.Open(t.Context(), storage.Options{Dir: memDir}, opts, memKinds()[0])
		}
	})
}

func TestWaitingBatchesShareASync(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, memKinds()[0], journal.Options{FS: fs, CheckpointInterval: time.Hour})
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
			r := newRig(t, memKinds()[0], journal.Options{FS: fs})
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
	r := newRig(t, memKinds()[0], journal.Options{FS: fs})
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

func TestOneOldMessagePinsNoSegment(t *testing.T) {
	for _, kind := range allKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			r := newRig(t, kind, journal.Options{SegmentBytes: 16 << 10, CheckpointInterval: 10 * time.Millisecond})
			idle, dead, busy := r.queue("idle"), r.queue("dead letters"), r.queue("busy")
			r.apply(&storage.Batch{Marks: []storage.Mark{{Queue: idle, Delivered: 2}}})
			var backlog []*storage.Batch
			for range 20 {
				key := r.send(dead, 1, 100).Removes[0].Key
				r.apply(&storage.Batch{Notes: []storage.NoteChange{{Key: key, Note: []byte("why")}}})
				backlog = append(backlog, r.send(busy, 14, 1000))
			}
			if n := len(r.segments()); n < 20 {
				t.Fatalf("the backlog is in only %d segments", n)
			}
			for _, remove := range backlog {
				r.apply(remove)
			}
			eventually(t, "the log shrinks", func() bool { return len(r.segments()) <= 3 })
			r.check()
			if used := r.store.Status().UsedBytes; used < 2000 || used > 4000 {
				t.Errorf("UsedBytes is %d with 2000 bytes of messages", used)
			}

			r.close()
			must(t, removeIndex(r.fs(), r.dir))
			must(t, r.open())
			r.check()
		})
	}
}

func TestSnapshotOutlivesItsMessages(t *testing.T) {
	r := newRig(t, memKinds()[0], tiny(vfs.NewMem()))
	drained, dropped := r.queue("drained"), r.queue("dropped")
	r.send(dropped, 300, 20)
	remove := r.send(drained, 300, 20)
	snapshot, err := r.store.Snapshot()
	must(t, err)
	want := r.model.Clone()
	remove.Drops = []storage.QueueID{dropped}
	r.apply(remove)
	for range 30 {
		r.apply(r.send(drained, 3, 1000))
		r.checkpoint()
	}
	must(t, errors.Join(want.Diff(snapshot), snapshot.Close()))
	r.apply(r.send(drained, 10, 1000))
	eventually(t, "the log shrinks", func() bool { return len(r.segments()) <= 3 })
}

// A message that nobody removes must be in every read, wherever checkpoints and
// compaction are moving it.
func TestReadsRaceWithCompaction(t *testing.T) {
	r := newRig(t, memKinds()[0], tiny(vfs.NewMem()))
	q := r.queue("orders")
	var kept atomic.Pointer[[]storage.Seq]
	kept.Store(new([]storage.Seq))
	var stop atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for !stop.Load() && !t.Failed() {
			want := *kept.Load()
			records, err := r.store.Read(everything(q))
			for i, record := range records {
				if len(want) > 0 && record.Seq == want[0] {
					want = want[1:]
				}
				if i > 0 && record.Seq <= records[i-1].Seq {
					t.Errorf("message %d follows %d", record.Seq, records[i-1].Seq)
				}
			}
			if err != nil || len(want) > 0 {
				t.Errorf("a read lacks %v: %v", want, err)
			}
		}
	})
	for range 150 {
		remove := r.send(q, 10, 200)
		seqs := append(slices.Clone(*kept.Load()), remove.Removes[0].Seq)
		kept.Store(&seqs)
		remove.Removes = remove.Removes[1:]
		r.apply(remove)
	}
	stop.Store(true)
	reader.Wait()
	r.check()
}

// Lists of many pages, edited all over, are beyond the contract suite's sizes.
func TestDeepQueuesEditedAtRandom(t *testing.T) {
	r := newRig(t, memKinds()[1], journal.Options{FS: vfs.NewMem(), SegmentBytes: 16 << 10, CheckpointEntries: 500})
	q, random := r.queue("delayed"), rand.New(rand.NewPCG(1, 1))
	var waiting []storage.Remove
	for round := range 30 {
		b, remove := r.adds(q, 200, 10)
		for i := range b.Adds {
			due := random.Int64N(1000)
			b.Adds[i].Refs[0].Due, remove.Removes[i].Due = due, due
		}
		waiting = append(waiting, remove.Removes...)
		random.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
		n := random.IntN(min(len(waiting)-5, 15*round+1))
		b.Removes, waiting = waiting[:n], waiting[n:]
		for _, w := range waiting[:5] {
			b.Notes = append(b.Notes, storage.NoteChange{Key: w.Key, Note: fmt.Append(nil, round)})
		}
		r.apply(b)
		r.check()
	}
	r.close()
	must(t, r.open())
	if r.check(); r.log.has("rebuilding") {
		t.Error("the index did not pass its own checks")
	}
}

func TestFullDisk(t *testing.T) {
	const capacity = 2 << 20
	for _, kind := range memKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			fs := vfs.NewMem()
			fs.SetCapacity(capacity)
			r := newRig(t, kind, journal.Options{FS: fs, CheckpointInterval: 10 * time.Millisecond})
			q := r.queue("orders")
			r.send(q, 1, 100) // stays, at the very start of the log
			var backlog []*storage.Batch
			for !r.store.Status().Full {
				backlog = append(backlog, r.send(q, 4, 1000))
			}
			if !r.log.has("nearly full") || fs.Used() < capacity*3/4 {
				t.Fatalf("full at %d bytes, with the log %s", fs.Used(), r.log.text.String())
			}

			// Something else takes the reserve, and the store is restarted.
			eventually(t, "the disk is filled", func() bool {
				return vfs.WriteFile(fs, "other", make([]byte, capacity-fs.Used())) == nil || fs.Remove("other") != nil
			})
			r.close()
			must(t, r.open())
			for _, remove := range backlog {
				r.apply(remove)
			}
			eventually(t, "there is room", func() bool { return r.store.Status() == storage.Status{UsedBytes: r.store.Status().UsedBytes} })
			eventually(t, "the log shrinks", func() bool { return fs.Used() < capacity/3 })
			r.send(q, 100, 1000)
			r.check()
		})
	}
}

func TestIndexIsReadWhileItCannotBeWritten(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, memKinds()[0], journal.Options{FS: fs, CheckpointInterval: time.Hour})
	q := r.queue("orders")
	r.send(q, 200, 10)
	r.checkpoint()
	r.send(q, 200, 10)
	fs.SetHook(func(op vfs.Op) error {
		// A new log can be made, but no manifest: LevelDB is left with two logs.
		if op.Kind == "sync" && strings.Contains(op.Path, "index") && !strings.HasSuffix(op.Path, ".ldb") {
			return syscall.ENOSPC
		}
		return nil
	})
	for range 3 {
		if _, err := r.store.Snapshot(); err == nil {
			t.Fatal("a checkpoint succeeded")
		}
		if records, err := r.store.Read(everything(q)); err != nil || len(records) != 400 {
			t.Fatalf("read %d records, %v", len(records), err)
		}
	}
	fs.SetHook(nil)
	r.check()
}

func TestNewStoreIsSmall(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, memKinds()[0], journal.Options{FS: fs})
	if r.send(r.queue("orders"), 10, 1000); fs.Used() > 2<<20 {
		t.Errorf("it takes %d bytes", fs.Used())
	}
}

func TestCommitsAllocateNothingForEachMessage(t *testing.T) {
	const count = 200
	r := newRig(t, memKinds()[1], journal.Options{CheckpointInterval: time.Hour})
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

// A quota refuses writes while the file system still reports free space.
func TestFullUntilWritesSucceedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := newRig(t, memKinds()[1], journal.Options{FS: fs})
		remove := r.send(r.queue("orders"), 10, 100)
		fs.SetHook(func(op vfs.Op) error {
			if op.Kind == "create" {
				return syscall.EDQUOT
			}
			return nil
		})
		if time.Sleep(time.Minute); !r.store.Status().Full {
			t.Error("the store is not full")
		}
		r.apply(remove)
		fs.SetHook(nil)
		if time.Sleep(5 * time.Second); r.store.Status().Full {
			t.Error("the store is still full")
		}
		r.check()
	})
}

func TestWriterGivesWayToASlowIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := newRig(t, memKinds()[1], journal.Options{FS: fs, CheckpointEntries: 1000})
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
