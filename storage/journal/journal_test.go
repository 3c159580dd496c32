package journal_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestContractWithConstantCheckpoints(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		opts := tiny(vfs.NewMem())
		return func() (storage.Store, error) {
			return journal.Open(t.Context(), storage.Options{Dir: memDir}, opts, leveldb.Kind())
		}
	})
}

// A checkpoint rewrites rows for each queue, so a large topic must not bring one for every message.
func TestChangesSpreadOverManyQueuesShareACheckpoint(t *testing.T) {
	const entries, subscribers = 1000, 1000
	synctest.Test(t, func(t *testing.T) {
		index := new(countingIndex)
		kind := wrapped(amq.Kind(), func(inner journal.Index) journal.Index { index.Index = inner; return index })
		r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), SegmentBytes: 1 << 20, CheckpointEntries: entries})
		var refs []storage.Ref
		for i := range subscribers {
			refs = append(refs, storage.Ref{Queue: r.queue(fmt.Sprint(i))})
		}
		r.checkpoint()
		checkpointsOver := func(messages int) int64 {
			index.commits.Store(0)
			for range messages {
				r.seq++
				r.apply(&storage.Batch{Adds: []storage.Add{{Seq: r.seq, Data: payload(r.seq, 16), Refs: refs}}, Sync: true})
				synctest.Wait()
			}
			return index.commits.Load()
		}
		if n := checkpointsOver(6); n != 0 {
			t.Errorf("six messages brought %d checkpoints", n)
		}
		r.opts.FS = r.opts.FS.(*vfs.Mem).Kill()
		r.close()
		index.commits.Store(0)
		if must(t, r.open()); index.commits.Load() > 1 {
			t.Errorf("replaying them took %d checkpoints", index.commits.Load())
		}
		if n := checkpointsOver(7); n != 1 {
			t.Errorf("with eight times the usual changes in memory, there were %d checkpoints", n)
		}
		r.check()
	})
}

type countingIndex struct {
	journal.Index
	commits atomic.Int64
}

func (x *countingIndex) Commit(ctx context.Context, changes *journal.Changes) error {
	x.commits.Add(1)
	return x.Index.Commit(ctx, changes)
}

// Lists of many pages, edited all over, are beyond the contract suite's sizes.
func TestDeepQueuesEditedAtRandom(t *testing.T) {
	r := newRig(t, amq.Kind(), journal.Options{FS: vfs.NewMem(), SegmentBytes: 16 << 10, CheckpointEntries: 500})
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

func TestListsOfManyChapters(t *testing.T) {
	r := newRig(t, amq.Kind(), journal.Options{FS: vfs.NewMem(), CheckIndex: true})
	q, random := r.queue("orders"), rand.New(rand.NewPCG(1, 1))
	waiting := r.send(q, 40_000, 1).Removes
	snapshot, err := r.store.Snapshot()
	must(t, err)
	want := r.model.Clone()
	for range 8 {
		at := random.IntN(len(waiting) - 200)
		r.apply(&storage.Batch{Removes: waiting[at : at+200]})
		waiting = append(waiting[:at], waiting[at+200:]...)
		waiting = append(waiting, r.send(q, 300, 1).Removes...)
		r.checkpoint()
	}
	r.check()
	r.apply(&storage.Batch{Drops: []storage.QueueID{q}})
	r.checkpoint()
	must(t, errors.Join(want.Diff(snapshot), snapshot.Close()))
	if used := r.store.Status().UsedBytes; used != 0 || r.log.has("rebuilding") {
		t.Errorf("%d bytes are in use, and the log is %s", used, r.log)
	}
}
