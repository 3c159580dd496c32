package journal_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

func TestNewStoreIsSmall(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs})
	if r.send(r.queue("orders"), 10, 1000); fs.Used() > 5<<20 {
		t.Errorf("it takes %d bytes", fs.Used())
	}
}

const capacity = 2 << 20

// fillDisk sends batches until the store is full, has something else take the
// reserve, and restarts the store. backlog removes all but one message.
func fillDisk(t *testing.T, kind journal.Kind, interval time.Duration, count, size int) (r *rig, fs *vfs.Mem, q storage.QueueID, backlog []*storage.Batch) {
	fs = vfs.NewMem()
	fs.SetCapacity(capacity)
	r = newRig(t, kind, journal.Options{FS: fs, CheckpointInterval: interval})
	q = r.queue("orders")
	r.send(q, 1, 100) // stays, at the very start of the log
	for fs.Used() < capacity/4 {
		backlog = append(backlog, r.send(q, count, size))
	}
	for !r.store.Status().Full {
		backlog = append(backlog, r.send(q, count, size))
	}
	eventually(t, "an early warning is logged", func() bool { return r.log.has("nearly full") })
	if r.store.Status().Behind || fs.Used() < capacity*3/4 {
		t.Fatalf("full at %d bytes, with the log %s", fs.Used(), r.log)
	}
	r.checkpoint()
	eventually(t, "the disk is filled", func() bool {
		return vfs.WriteFile(fs, "other", make([]byte, capacity-fs.Used())) == nil || fs.Remove("other") != nil
	})
	r.close()
	must(t, r.open())
	return r, fs, q, backlog
}

// The clock stands still while removes are written, so the maintainer's own time never comes.
func TestRemovesDoNotOutrunTheMaintainerOnTheLastOfTheDisk(t *testing.T) {
	for _, size := range []int{500, 1000, 2000} {
		synctest.Test(t, func(t *testing.T) {
			r, _, _, backlog := fillDisk(t, amq.Kind(), time.Hour, 1, size)
			stuck := time.AfterFunc(time.Minute, func() { _ = r.store.Close() })
			defer stuck.Stop()
			for _, remove := range backlog {
				r.apply(remove)
			}
			r.check()
		})
	}
}

func TestFullDisk(t *testing.T) {
	for _, kind := range memKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			r, fs, q, backlog := fillDisk(t, kind, 10*time.Millisecond, 4, 1000)
			for _, remove := range backlog {
				r.apply(remove)
			}
			eventually(t, "there is room", func() bool {
				status := r.store.Status()
				return status == storage.Status{UsedBytes: status.UsedBytes, LargestBytes: status.LargestBytes}
			})
			eventually(t, "the log shrinks", func() bool { return fs.Used() < capacity/3 })
			r.send(q, 100, 1000)
			r.check()
		})
	}
}

// A quota refuses writes while the file system still reports free space.
func TestFullUntilWritesSucceedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := newRig(t, amq.Kind(), journal.Options{FS: fs})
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

func TestAFailingIndexIsNotTakenForAFullDisk(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, amq.Kind(), journal.Options{FS: fs, CheckpointEntries: 64})
	q := r.queue("orders")
	fs.SetHook(func(op vfs.Op) error {
		if op.Kind == "rename" {
			return syscall.EIO
		}
		return nil
	})
	for !r.store.Status().Full {
		r.send(q, 1000, 1)
	}
	eventually(t, "the index's error is given", func() bool { return errors.Is(r.store.Status().Degraded, syscall.EIO) })
	if status := r.store.Status(); !status.Behind {
		t.Errorf("the status is %+v", status)
	}
	fs.SetHook(nil)
	r.checkpoint()
	if status := r.store.Status(); status.Full || status.Behind {
		t.Errorf("after a checkpoint, the status is %+v", status)
	}
}

func TestIndexIsReadWhileItCannotBeWritten(t *testing.T) {
	fs := vfs.NewMem()
	r := newRig(t, leveldb.Kind(), journal.Options{FS: fs, CheckpointInterval: time.Hour})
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

type decliningIndex struct{ journal.Index }

func (decliningIndex) Commit(context.Context, *journal.Changes) error {
	return journal.ErrCheckpointTooLarge
}

func TestACheckpointThatIsTooLargeHoldsNoSendsWhileTheLogHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kind := wrapped(amq.Kind(), func(x journal.Index) journal.Index { return decliningIndex{x} })
		r := newRig(t, kind, journal.Options{FS: vfs.NewMem()})
		r.send(r.queue("orders"), 10, 100)
		if time.Sleep(time.Minute); !r.log.has("cannot write a checkpoint") || r.log.has("held back") {
			t.Errorf("the log is %s", r.log)
		}
	})
}

func TestAHugeBatchThatWasConsumedMakesWayForTheNext(t *testing.T) {
	onSmallDisk(t, "of the largest size", func(r *rig, _ *vfs.Mem) {
		q, need := r.queue("orders"), storage.Need{Bytes: r.store.Status().LargestBytes, Queues: 1}
		if need.Bytes < smallDiskBytes/3 {
			r.Fatalf("it is sure to take only %d bytes", need.Bytes)
		}
		for range 3 {
			eventually(r, "there is room", func() bool {
				reserved, ok := r.store.Reserve(need)
				r.store.Release(reserved)
				return ok
			})
			r.apply(r.send(q, 64, int(need.Bytes/64))) // The segment of this batch has room left for its removes.
		}
		r.check()
	})
}

// Each subscriber's remove takes more of the log than its part of the add did, so consuming needs room that sending must leave.
func TestADiskFullOfMessagesToAWideTopicCanBeEmptied(t *testing.T) {
	const subscribers, size = 200, 16
	for name, order := range map[string]func(a, b storage.Remove) int{
		"by all together":      func(a, b storage.Remove) int { return cmp.Compare(a.Seq, b.Seq) },
		"by one after another": func(a, b storage.Remove) int { return cmp.Compare(a.Queue, b.Queue) },
	} {
		onSmallDisk(t, name, func(r *rig, _ *vfs.Mem) {
			refs := make([]storage.Ref, subscribers)
			for i := range refs {
				refs[i].Queue = r.queue(fmt.Sprint(i))
			}
			var removes []storage.Remove
			for refusals := 0; refusals < 10; time.Sleep(10 * time.Millisecond) {
				reserved, ok := r.store.Reserve(storage.Need{Bytes: size, Subscriptions: subscribers})
				if !ok {
					refusals++
					time.Sleep(time.Second)
					continue
				}
				r.seq++
				add := storage.Add{Seq: r.seq, Data: payload(r.seq, size), Refs: refs}
				must(r, storage.ApplyAndWait(r.store, &storage.Batch{Adds: []storage.Add{add}, Reserved: reserved}))
				for _, ref := range refs {
					removes = append(removes, storage.Remove{Key: storage.Key{Queue: ref.Queue, Seq: r.seq}, Size: size})
				}
			}
			if messages := len(removes) / subscribers; messages < 500 {
				r.Fatalf("it took only %d messages", messages)
			}
			slices.SortStableFunc(removes, order)
			for some := range slices.Chunk(removes, subscribers) {
				must(r, storage.ApplyAndWait(r.store, &storage.Batch{Removes: some}))
			}
			r.check()
		})
	}
}
