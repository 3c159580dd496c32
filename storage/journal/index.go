package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/ferrymq/ferry/storage"
)

// ErrIndexDamaged, wrapped in an error from an index that holds no bodies, has the
// index reset and rebuilt from the log.
var ErrIndexDamaged = errors.New("the index is damaged")

// ErrCheckpointTooLarge, wrapped in an error from Commit, says that the index has none of
// the changes, and will not try their puts. It counts as ENOSPC, but the disk may well have
// room for the log. An index that holds bodies is next given the changes without their puts.
var ErrCheckpointTooLarge = fmt.Errorf("%w", syscall.ENOSPC)

// Index holds the store as of its last checkpoint. No commit needs it, so it
// may be slow, or away for a long time.
//
// Read, Due and Outage may run at any time, and may see a Commit that is under
// way as either done or not. The other methods are called one at a time.
type Index interface {
	IndexReader
	// Load opens the index and returns the Checkpoint of the last Commit, or nil.
	Load(ctx context.Context) (checkpoint []byte, err error)
	// Reset leaves the index open and empty. It is never called if the index
	// holds bodies. A read that it overtakes may fail or find anything. An earlier
	// snapshot keeps its queues, and its reads either fail or are still right.
	Reset() error
	// Commit applies changes atomically and durably. After an error it is called
	// again with the same Changes, so it must allow for the first call having taken
	// effect. storage.ErrFenced stops the store.
	Commit(ctx context.Context, changes *Changes) error
	// Usage describes the index as of the last Load or Commit, without I/O.
	Usage() IndexUsage
	// Outage says why reads are waiting, if they are, without I/O.
	Outage() error
	Snapshot(ctx context.Context) (IndexSnapshot, error)
	// Close may follow a Load that failed, or none.
	Close() error
}

// localDatabase is an index that holds bodies, and may keep them on the log's disk.
// Its methods may be called at any time, and do no I/O.
type localDatabase interface {
	// OwedBytes is what it has accepted and not yet put on that disk.
	OwedBytes() int64
	// Writes is how many times its size a body takes there while it is committed.
	Writes() int64
}

// loadIndex loads an index. With whole, it also checks what Load leaves unread,
// if the index has a method for that.
func loadIndex(ctx context.Context, index Index, whole bool) (checkpoint []byte, err error) {
	checkpoint, err = index.Load(ctx)
	if checker, ok := index.(interface{ Check(context.Context) error }); ok && whole && err == nil {
		err = checker.Check(ctx)
	}
	return checkpoint, err
}

// IndexReader reads an index by the rules of storage.Store. An error means
// damage, so an index that is only away waits until it is back or ctx ends.
type IndexReader interface {
	// EachQueue is as storage.EachQueue. visit must not use the index.
	EachQueue(ctx context.Context, visit func(*storage.QueueState) error) error
	// Read and Due append to room, which is empty.
	Read(ctx context.Context, r storage.Range, room []Entry) ([]Entry, error)
	Due(ctx context.Context, r storage.DueRange, room []Entry) ([]Entry, error)
}

// listQueues gathers what an EachQueue visits.
func listQueues(each func(visit func(*storage.QueueState) error) error) (states []storage.QueueState, err error) {
	// Growing the list by steps would take several times its size.
	count := 0
	err = each(func(q *storage.QueueState) error {
		if count++; count <= maxUncountedQueues {
			states = append(states, *q)
		}
		return nil
	})
	if err != nil || count == len(states) {
		return states, err
	}
	states = make([]storage.QueueState, 0, count)
	err = each(func(q *storage.QueueState) error {
		states = append(states, *q)
		return nil
	})
	return states, err
}

func queuesOf(ctx context.Context, index IndexReader) ([]storage.QueueState, error) {
	return listQueues(func(visit func(*storage.QueueState) error) error { return index.EachQueue(ctx, visit) })
}

const maxUncountedQueues = 16 << 10

// IndexSnapshot is an index as it stood between two commits.
type IndexSnapshot interface {
	IndexReader
	Close() error
}

// IndexUsage is the space that an index's entries account for.
type IndexUsage struct {
	Bytes int64
	// Segments sums Entry.Weight by segment. It is nil if the index holds bodies.
	Segments map[int64]int64
	// Emptied, if the index can tell, has the queues whose last entries the last Commit removed.
	Emptied []storage.QueueID
}

// Position is a place in the log.
type Position struct{ Segment, Offset int64 }

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Segment, q.Segment), cmp.Compare(p.Offset, q.Offset))
}

// Entry is a record without its message.
type Entry struct {
	Seq  storage.Seq
	Due  int64
	Note []byte
	// At and Length locate the body in the log. Size is the length of its Data,
	// and Shares the number of queues for which it was written.
	At                   Position
	Length, Size, Shares uint32
	Priority             uint8
	// held replaces At and Length if the index holds the body.
	held *storage.Record
}

// entryOverhead is a little more than the log spends on a reference.
const entryOverhead = 40

// Weight is the entry's share of the bytes in its segment. It is above zero.
func (e *Entry) Weight() int64 {
	return int64(e.Length/max(e.Shares, 1)) + int64(len(e.Note)) + entryOverhead
}

// lacksBody reports whether an index that holds the body left it out of a strict read.
func (e *Entry) lacksBody() bool { return e.held != nil && len(e.held.Data) < e.held.Size }

// Held appends the entries for records that an index holds whole.
func Held(records []storage.Record, entries []Entry) []Entry {
	for i := range records {
		r := &records[i]
		entries = append(entries, Entry{Seq: r.Seq, Due: r.Due, Note: r.Note, Size: uint32(r.Size), Priority: r.Priority, held: r})
	}
	return entries
}

// BySeq is the order of IndexReader.Read.
func BySeq(a, b Entry) int { return cmp.Compare(a.Seq, b.Seq) }

// ByDue is the order of IndexReader.Due.
func ByDue(a, b Entry) int {
	if a.Due != b.Due {
		return cmp.Compare(a.Due, b.Due)
	}
	return cmp.Compare(a.Seq, b.Seq)
}

// Trim returns the first entries, as many as a limit allows.
func Trim(entries []Entry, limit storage.Limit) []Entry {
	for i := range entries {
		if !limit.Take(int(entries[i].Size)) {
			return entries[:i+1]
		}
	}
	return entries
}
