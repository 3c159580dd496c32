package journal_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/kahadb"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/transfer"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestAnIndexDamagedUnderARunningStoreIsRebuilt(t *testing.T) {
	meetings := map[string]func(*rig, storage.QueueID, *storage.Batch){
		"reads": func(r *rig, q storage.QueueID, remove *storage.Batch) {
			var readers sync.WaitGroup
			for range 3 {
				readers.Go(func() {
					if records, err := r.store.Read(everything(q)); err != nil || len(records) < len(remove.Removes) {
						r.Errorf("read %d records, %v", len(records), err)
					}
				})
			}
			for range 20 {
				r.apply(&storage.Batch{Removes: r.send(q, 2, 1000).Removes[1:]})
			}
			readers.Wait()
		},
		"a checkpoint": func(r *rig, _ storage.QueueID, remove *storage.Batch) {
			r.apply(&storage.Batch{Removes: remove.Removes[:4000]})
			r.checkpoint()
		},
		"a backup": func(r *rig, _ storage.QueueID, remove *storage.Batch) {
			summary, err := transfer.Backup(r.Context(), r.store, io.Discard)
			if want := len(remove.Removes) + 10; err != nil || summary.Messages != int64(want) {
				r.Errorf("the backup has %d messages of %d: %v", summary.Messages, want, err)
			}
		},
	}
	for _, kind := range []journal.Kind{leveldb.Kind(), kahadb.Kind()} { // amq reads its file only at start
		for name, meet := range meetings {
			t.Run(kind.Name+" by "+name, func(t *testing.T) {
				r := newRig(t, kind, journal.Options{SegmentBytes: 16 << 10, CheckpointInterval: time.Hour})
				q, idle := r.queue("orders"), r.queue("idle")
				r.apply(&storage.Batch{Marks: []storage.Mark{{Queue: idle, Delivered: 2}}})
				eventually(t, "the queues' first records are reclaimed", func() bool {
					r.apply(r.send(q, 10, 1000))
					return !slices.Contains(r.segments(), kind.SegmentPrefix+"1.log")
				})
				remove := r.send(q, 5000, 1)
				r.close()
				must(t, r.open())
				r.send(q, 10, 1)
				r.spoilIndex()
				meet(r, q, remove)
				if r.send(q, 10, 1); !r.log.has("the index is rebuilt") {
					t.Errorf("the log is %s", r.log)
				}
				r.check()
				r.close()
				r.opts.CheckIndex = true
				must(t, r.open())
				if r.check(); r.log.has("rebuilding") {
					t.Error("the new index is damaged")
				}
			})
		}
	}
}

// brokenIndex is damaged from when broken is set until it is reset.
type brokenIndex struct {
	journal.Index
	broken *atomic.Bool
}

func breakable(kind journal.Kind, broken *atomic.Bool) journal.Kind {
	return wrapped(kind, func(x journal.Index) journal.Index { return brokenIndex{x, broken} })
}

func (x brokenIndex) Commit(ctx context.Context, changes *journal.Changes) error {
	if x.broken.Load() {
		return journal.ErrIndexDamaged
	}
	return x.Index.Commit(ctx, changes)
}

func (x brokenIndex) Reset() error {
	x.broken.Store(false)
	return x.Index.Reset()
}

// A disk that fails for a moment can cause both.
func TestARebuildFollowsAFailedDelete(t *testing.T) {
	var deleting, broken atomic.Bool
	fs, kind := vfs.NewMem(), breakable(amq.Kind(), &broken)
	r := newRig(t, kind, journal.Options{FS: fs, SegmentBytes: 16 << 10, CheckpointInterval: 10 * time.Millisecond})
	q := r.queue("orders")
	remove := r.send(q, 10, 1000)
	r.send(q, 10, 1000)
	fs.SetHook(func(op vfs.Op) error {
		if strings.HasSuffix(op.Path, "data-2.log") && (op.Kind == "rename" || op.Kind == "remove") {
			deleting.Store(true)
		} else if op.Kind == "syncdir" && deleting.Swap(false) {
			return syscall.EIO
		}
		return nil
	})
	r.apply(remove)
	eventually(t, "the delete fails", func() bool { return r.log.has("delete a segment") })
	broken.Store(true)
	r.send(q, 1, 10)
	eventually(t, "the index is reset", func() bool { return !broken.Load() })
	fs.SetHook(nil)
	if r.check(); !r.log.has("the index is rebuilt") {
		t.Errorf("the log is %s", r.log)
	}
}

// Each snapshot is read only after the index that it was taken of has been replaced.
func TestSnapshotsKeepTheirMomentThroughARebuild(t *testing.T) {
	for _, kind := range memKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			var broken atomic.Bool
			r, random := newRig(t, breakable(kind, &broken), tiny(vfs.NewMem())), rand.New(rand.NewPCG(1, 1))
			work := func() {
				for range random.IntN(40) {
					must(t, storage.ApplyAndWait(r.store, r.model.RandomBatch(random)))
				}
			}
			for range 10 {
				work() // With no snapshot open, segments are reclaimed.
				snapshots := map[storage.Snapshot]*storetest.Model{}
				for range 3 {
					snapshot, err := r.store.Snapshot()
					must(t, err)
					snapshots[snapshot] = r.model.Clone()
					work()
				}
				for snapshot, want := range snapshots {
					broken.Store(true)
					must(t, storage.ApplyAndWait(r.store, r.model.RandomBatch(random)))
					r.check()
					must(t, errors.Join(want.Diff(snapshot), snapshot.Close()))
				}
			}
			if !r.log.has("the index is rebuilt") {
				t.Errorf("the log is %s", r.log)
			}
		})
	}
}

func TestARebuildThatMeetsABadFrameSaysWhereUntilItIsRepaired(t *testing.T) {
	var broken atomic.Bool
	r := newRig(t, breakable(amq.Kind(), &broken), journal.Options{FS: vfs.NewMem(), CheckpointInterval: time.Hour})
	q := r.queue("orders")
	r.send(q, 1, 100)
	lost := r.send(q, 1, 100)
	snapshot, err := r.store.Snapshot()
	must(t, err)
	path, offset := r.spoil("<message 3>", -20) // the frame's header
	broken.Store(true)
	r.send(q, 1, 100)

	_, err = r.store.Queues()
	r.wantDamage(err, path, offset)
	for _, reader := range []storage.Reader{r.store, snapshot, r.store} {
		_, err := reader.Read(everything(q))
		r.wantDamage(err, path, offset)
		r.wantDamage(r.store.Status().Degraded, path, offset)
	}
	r.send(q, 1, 100)
	must(t, snapshot.Close())
	r.close()

	r.wantDamage(r.open(), path, offset)
	if report, err := journal.Repair(t.Context(), r.common(), r.opts, r.kind); err != nil || len(report.Damage) != 1 || !report.Damage[0].Unknown {
		t.Fatalf("got %+v, %v", report, err)
	}
	r.model.Apply(lost)
	must(t, r.open())
	r.check()
}
