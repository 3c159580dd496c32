package journal_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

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
	r := newRig(t, leveldb.Kind(), tiny(vfs.NewMem()))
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
	r := newRig(t, leveldb.Kind(), tiny(vfs.NewMem()))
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

// widestIndex notes the most edits of one lane in a commit.
type widestIndex struct {
	journal.Index
	edits *atomic.Int64
}

func (x widestIndex) Commit(ctx context.Context, changes *journal.Changes) error {
	for _, lane := range changes.Lanes {
		x.edits.Store(max(x.edits.Load(), int64(len(lane.Edits))))
	}
	return x.Index.Commit(ctx, changes)
}

func TestCompactionHoldsFewMovedEntriesInMemory(t *testing.T) {
	var edits atomic.Int64
	kind := wrapped(amq.Kind(), func(x journal.Index) journal.Index { return widestIndex{x, &edits} })
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), SegmentBytes: 512 << 10, CheckpointEntries: 100})
	q := r.queue("orders")
	for range 30 {
		r.send(q, 100, 1)
		r.checkpoint()
	}
	eventually(t, "the first segments are compacted", func() bool {
		r.apply(r.send(q, 10, 1000))
		return !slices.Contains(r.segments(), "data-1.log") && !slices.Contains(r.segments(), "data-2.log")
	})
	if r.check(); edits.Load() > 600 {
		t.Errorf("a checkpoint had %d edits", edits.Load())
	}
}

// The log could make up for an index that was not synced, but only by being read whole.
func TestACheckpointIsDurableBeforeItsSegmentsGo(t *testing.T) {
	for _, kind := range memKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			fs := vfs.NewMem()
			r := newRig(t, kind, tiny(fs))
			q := r.queue("orders")
			r.send(q, 1, 100)
			r.checkpoint()
			eventually(t, "the first segment is reclaimed", func() bool {
				r.apply(r.send(q, 1, 1000))
				return !slices.Contains(r.segments(), kind.SegmentPrefix+"1.log")
			})
			r.opts.FS = fs.Crash(rand.New(rand.NewPCG(0, 0)), 0)
			r.close()
			must(t, r.open())
			if r.check(); r.log.has("rebuilding") {
				t.Errorf("the log is %s", r.log)
			}
		})
	}
}

// The checkpoints are large, and the index is opened twice, so that each table also moves on to new files.
func TestEveryCommitOfAnIndexSurvivesAPowerCut(t *testing.T) {
	for _, kind := range memKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			fs, random := vfs.NewMem(), rand.New(rand.NewPCG(0, 0))
			for life, commits := range []int{8, 2} {
				index := kind.NewIndex(fs, memDir, false)
				_, err := index.Load(t.Context())
				must(t, err)
				for n := range commits {
					want := bytes.Repeat([]byte{byte(life), byte(n)}, 100<<10)
					must(t, index.Commit(t.Context(), &journal.Changes{Checkpoint: want}))
					for _, survival := range []float64{0, 0.3, 0.5, 0.5, 0.7} {
						left := kind.NewIndex(fs.Crash(random, survival), memDir, false)
						got, err := left.Load(t.Context())
						if err = errors.Join(err, left.Close()); err != nil || !bytes.Equal(got, want) {
							t.Errorf("a cut after checkpoint %.2x leaves %.2x, %v", want, got, err)
						}
					}
				}
				must(t, index.Close())
			}
		})
	}
}

// stalledIndex waits in each commit for a turn, or for turns to be closed.
type stalledIndex struct {
	journal.Index
	turns <-chan struct{}
}

func (x stalledIndex) Commit(ctx context.Context, changes *journal.Changes) error {
	<-x.turns
	return x.Index.Commit(ctx, changes)
}

// The index counts nothing as live in the segments that were filled while it wrote a checkpoint.
func TestNoSegmentGoesBeforeACheckpointHasPassedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := make(chan struct{})
		kind := wrapped(amq.Kind(), func(x journal.Index) journal.Index { return stalledIndex{x, turns} })
		r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), SegmentBytes: 4 << 10, CheckpointBytes: 1 << 20, CheckpointInterval: time.Second})
		defer close(turns)
		q := r.queue("orders")
		time.Sleep(2 * time.Second)
		for range 8 {
			r.send(q, 1, 1000)
		}
		filled := r.segments()
		turns <- struct{}{}
		synctest.Wait()
		if left := r.segments(); len(filled) < 3 || !slices.Equal(left, filled) {
			t.Errorf("of %v, %v are left", filled, left)
		}
	})
}
