package journal_test

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/memory"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

// heldIndex holds bodies, in a memory store that stands for a database.
type heldIndex struct {
	heldReader
	checkpoint     []byte
	failure        atomic.Pointer[error]
	added, visited atomic.Int64
	// full refuses any checkpoint that adds a message.
	full atomic.Bool
	// declines has it do so in advance, and so with ErrCheckpointTooLarge.
	declines bool
}

type heldReader struct{ storage.Reader }

func newHeldIndex(t *testing.T) (*heldIndex, journal.Kind) {
	database := memory.New()
	t.Cleanup(func() { must(t, database.Close()) })
	x := &heldIndex{heldReader: heldReader{database}}
	return x, journal.Kind{
		Name: "held", SegmentPrefix: "held-", HoldsBodies: true,
		NewIndex: func(vfs.FS, string, bool) journal.Index { return x },
	}
}

func (x *heldIndex) database() storage.Store              { return x.Reader.(storage.Store) }
func (x *heldIndex) Load(context.Context) ([]byte, error) { return x.checkpoint, nil }
func (x *heldIndex) Reset() error                         { return errors.ErrUnsupported }
func (x *heldIndex) Usage() journal.IndexUsage            { return journal.IndexUsage{} }
func (x *heldIndex) Outage() error                        { return nil }
func (x *heldIndex) Close() error                         { return nil }

func (x *heldIndex) Commit(_ context.Context, c *journal.Changes) error {
	if err := x.failure.Load(); err != nil {
		return *err
	}
	var all storage.Batch
	for b, err := range c.Batches(1000) {
		if err != nil {
			return err
		}
		if len(b.Adds) == 0 {
			all = *b
		}
		all.Adds = append(all.Adds, b.Adds...)
	}
	if x.full.Load() && len(all.Adds) > 0 {
		if x.declines {
			return journal.ErrCheckpointTooLarge
		}
		return syscall.ENOSPC
	}
	x.added.Add(int64(len(all.Adds)))
	x.checkpoint = c.Checkpoint
	return storage.ApplyAndWait(x.database(), &all)
}

func (x *heldIndex) Read(ctx context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	entries, err := x.heldReader.Read(ctx, r, room)
	x.visited.Add(int64(len(entries)))
	if failure := x.failure.Load(); failure != nil {
		return nil, *failure
	}
	return entries, err
}

func (x *heldIndex) Snapshot(context.Context) (journal.IndexSnapshot, error) {
	snapshot, err := x.database().Snapshot()
	return heldReader{snapshot}, err
}

func (h heldReader) EachQueue(_ context.Context, visit func(*storage.QueueState) error) error {
	return storage.EachQueue(h.Reader, visit)
}

func (h heldReader) Close() error { return h.Reader.(storage.Snapshot).Close() }

func (h heldReader) Read(_ context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	records, err := h.Reader.Read(r)
	return journal.Held(records, room), err
}

func (h heldReader) Due(_ context.Context, r storage.DueRange, room []journal.Entry) ([]journal.Entry, error) {
	records, _, err := h.Reader.(storage.Store).Due(r)
	return journal.Held(records, room), err
}

func TestContractWithAnIndexThatHoldsBodies(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		_, kind := newHeldIndex(t)
		opts := tiny(vfs.NewMem())
		return func() (storage.Store, error) {
			return journal.Open(t.Context(), storage.Options{Dir: memDir}, opts, kind)
		}
	})
}

func TestMessagesConsumedInTimeNeverReachTheIndex(t *testing.T) {
	x, kind := newHeldIndex(t)
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), CheckpointInterval: time.Hour})
	q := r.queue("orders")
	r.apply(r.send(q, 100, 10))
	r.send(q, 3, 10)
	if r.checkpoint(); x.added.Load() != 3 {
		t.Errorf("the index got %d messages, want 3", x.added.Load())
	}
}

func TestReadsFromTheHeadPassARemovedRecordOnce(t *testing.T) {
	x, kind := newHeldIndex(t)
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), CheckpointInterval: time.Hour})
	q := r.queue("orders")
	removes := r.send(q, 2000, 10).Removes
	r.checkpoint()
	r.apply(&storage.Batch{Removes: removes[:1900]})
	head := everything(q)
	head.MaxCount = 1
	for range 100 {
		if records, err := r.store.Read(head); err != nil || records[0].Seq != removes[1900].Seq {
			t.Fatalf("read %v, %v", records, err)
		}
	}
	if n := x.visited.Load(); n > 2200 {
		t.Errorf("100 reads visited %d entries", n)
	}
}

func TestWorkGoesOnWhileTheIndexIsAway(t *testing.T) {
	x, kind := newHeldIndex(t)
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), SegmentBytes: 64 << 10, CheckpointInterval: 10 * time.Millisecond, CheckpointEntries: 1})
	q := r.queue("orders")
	old := r.send(q, 5, 10)
	r.checkpoint()
	away := errors.New("away")
	x.failure.Store(&away)

	recent := everything(q)
	recent.After = r.seq
	r.apply(old)
	const sent = 20_000
	r.send(q, sent, 10)
	if records, err := r.store.Read(recent); err != nil || len(records) != sent || r.store.Status().Err != nil {
		t.Fatalf("read %d records of %d: %v, with status %+v", len(records), sent, err, r.store.Status())
	}

	x.failure.Store(nil)
	eventually(t, "the log is reclaimed", func() bool { return len(r.segments()) == 1 && !r.store.Status().Full })
	r.check()
}

func TestSendsOverflowWhileTheIndexIsAway(t *testing.T) {
	for _, ending := range []string{"catch up", "close", "restart"} {
		t.Run(ending, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { testOverflow(t, ending) })
		})
	}
}

func testOverflow(t *testing.T, ending string) {
	x, kind := newHeldIndex(t)
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), SegmentBytes: 64 << 10, CheckpointEntries: 1})
	away := errors.New("away")
	x.failure.Store(&away)
	q, dropped := r.queue("orders"), r.queue("dropped")
	synctest.Wait() // A checkpoint that began later would take some of the messages, and so leave room for the rest.
	for range 45 {  // memory takes 32,768 changes
		r.send(q, 1000, 10)
	}
	r.apply(&storage.Batch{Drops: []storage.QueueID{dropped}})
	r.send(dropped, 1, 10)
	late := r.queue("late")
	r.apply(r.send(late, 5, 10))
	used := r.store.Status().UsedBytes
	r.send(late, 3, 1000)
	synctest.Wait()
	if s := r.store.Status(); s.Full || s.Err != nil || !errors.Is(s.Degraded, away) || s.UsedBytes < used+3000 || r.store.LastSeq() != r.seq {
		t.Fatalf("status %+v and LastSeq %d, after %d bytes and number %d", s, r.store.LastSeq(), used, r.seq)
	}

	read := make(chan error, 1)
	go func() {
		records, err := r.store.Read(everything(late))
		if err == nil && len(records) != 3 {
			t.Errorf("read %d records, want 3", len(records))
		}
		read <- err
	}()
	if synctest.Wait(); len(read) > 0 {
		t.Fatal("a read did not wait for what has overflowed")
	}
	if ending == "restart" {
		r.close()
	}
	x.failure.Store(nil)
	if ending == "catch up" {
		must(t, <-read)
	} else {
		r.close()
		if err := <-read; !errors.Is(err, storage.ErrClosed) {
			t.Errorf("the read gave %v", err)
		}
		if ending == "close" && x.added.Load() != 45_003 {
			t.Errorf("a clean stop left the index with %d messages", x.added.Load())
		}
		must(t, r.open())
	}
	r.send(late, 1, 10)
	r.send(dropped, 1, 10)
	r.check()
	if synctest.Wait(); r.store.Status() != (storage.Status{}) {
		t.Errorf("afterwards, status %+v", r.store.Status())
	}
}

func TestFencedIndexStopsTheStore(t *testing.T) {
	x, kind := newHeldIndex(t)
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), CheckpointInterval: 10 * time.Millisecond})
	x.failure.Store(&storage.ErrFenced)
	r.queue("orders")
	eventually(t, "the status says so", func() bool { return errors.Is(r.store.Status().Err, storage.ErrFenced) })
	if err := storage.ApplyAndWait(r.store, &storage.Batch{}); !errors.Is(err, storage.ErrFenced) {
		t.Errorf("a batch got %v", err)
	}
}

func TestGraceSparesTheIndexWhatWasInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, kind := newHeldIndex(t)
		kind.Grace = time.Second
		r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), CheckpointEntries: 50})
		removes := r.send(r.queue("orders"), 100, 10).Removes
		synctest.Wait()
		r.apply(&storage.Batch{Removes: removes[3:]})
		time.Sleep(2 * time.Second)
		if r.check(); x.added.Load() != 3 {
			t.Errorf("the index got %d messages, want 3", x.added.Load())
		}
	})
}

func TestABacklogThatDoesNotFitTheIndexIsServedAfterARestart(t *testing.T) {
	x, kind := newHeldIndex(t)
	kind.Grace = time.Millisecond
	r := newRig(t, kind, journal.Options{FS: vfs.NewMem(), CheckpointInterval: 10 * time.Millisecond, CheckpointEntries: 50})
	q := r.queue("orders")
	indexed := r.send(q, 5, 10).Removes
	r.checkpoint()
	x.full.Store(true)
	recent := r.send(q, 200, 10).Removes
	r.apply(&storage.Batch{Removes: indexed[:2]})
	r.close()

	must(t, r.open())
	r.check()
	// The checkpoint that was refused shrinks as its messages are consumed.
	r.apply(&storage.Batch{Removes: recent})
	eventually(t, "a checkpoint fits", func() bool {
		states, err := x.database().Queues()
		return err == nil && states[0].Total().Count == 3
	})
	r.check()
}
