// Package paged is the journal's index over any ordered table: LevelDB, a B-tree
// or a map.
//
// A row holds a page of up to 128 entries, about 12 bytes each, so the table does
// a hundredth of the work of a row a message. A directory in memory says which
// pages exist, about half a byte a message, so reads fetch rows by key and never
// pass over deleted ones.
//
// The table is not trusted. Each row has a checksum, each queue a count, and the
// head row a digest of all the others. Load checks them all, which catches a row
// that is wrong, missing or stale; the journal then rebuilds the index.
package paged

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/codec"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

// Index implements journal.Index.
type Index struct {
	view
	totals
	// pending is a commit that the table has not confirmed.
	pending   *plan
	snapshots atomic.Int64
}

// totals sum over the rows.
type totals struct {
	digest   uint64
	segments map[int64]int64
}

func (t *totals) weigh(e *journal.Entry, sign int64) {
	if t.segments[e.At.Segment] += sign * e.Weight(); t.segments[e.At.Segment] == 0 {
		delete(t.segments, e.At.Segment)
	}
}

// view is the directory of an index or of a snapshot.
type view struct {
	table Table

	mu     sync.RWMutex
	queues map[storage.QueueID]*queue
}

// queue never changes once it is in a view; a commit replaces it.
type queue struct {
	journal.QueueChange
	crc uint32
	// lists has only those with pages, ascending, so an idle queue is small.
	lists []list
}

type list struct {
	number int
	usage  storage.Usage
	pages  []*page
}

func (q *queue) count() (n int64) {
	for _, l := range q.lists {
		if l.number != timeList {
			n += l.usage.Count
		}
	}
	return n
}

// New returns an index over a table that is not yet open.
func New(table Table) *Index {
	x := &Index{view: view{table: table}}
	x.clear()
	return x
}

func (x *Index) clear() {
	x.queues, x.totals = map[storage.QueueID]*queue{}, totals{segments: map[int64]int64{}}
}

// Load implements journal.Index.
func (x *Index) Load(ctx context.Context) ([]byte, error) {
	l := loader{index: x}
	err := x.table.Open()
	if err == nil {
		err = x.table.Each(func(key, value []byte) error { return errors.Join(ctx.Err(), l.row(key, value)) })
	}
	if err == nil {
		err = l.finishQueue()
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case vfs.IsFull(err):
		return nil, err
	case err != nil:
		return nil, damaged("%w", err)
	case l.digest != x.digest:
		return nil, damaged("rows are missing or out of date")
	}
	return l.checkpoint, nil
}

// loader builds the directory from the rows, in order.
type loader struct {
	index      *Index
	checkpoint []byte
	digest     uint64
	queue      *queue
	count      int64 // that the queue's row states
	entries    []journal.Entry
}

var errBadRow = errors.New("a row fails its checksum or is out of place")

func (l *loader) row(key, value []byte) error {
	payload, crc, ok := unseal(key, value)
	r := codec.Reader{Rest: payload}
	switch {
	case !ok:
		return errBadRow
	case string(key) == headKey:
		l.digest, l.checkpoint = r.Uint(), append([]byte(nil), r.Bytes()...)
		return nil
	case len(key) == queueKeyBytes:
		if err := l.finishQueue(); err != nil {
			return err
		}
		l.queue = &queue{QueueChange: journal.QueueChange{Queue: r.Queue(), Delivered: storage.Seq(r.Uint())}, crc: crc}
		l.count = r.Int()
		l.index.queues[l.queue.ID] = l.queue
	case len(key) != pageKeyBytes || l.queue == nil || binary.BigEndian.Uint64(key[1:]) != uint64(l.queue.ID):
		return errBadRow
	default:
		if !l.page(int(key[queueKeyBytes]), payload, crc) {
			return errBadRow
		}
	}
	l.index.digest += uint64(crc)
	return nil
}

func (l *loader) page(number int, payload []byte, crc uint32) (ok bool) {
	if l.entries, ok = appendEntries(l.entries[:0], payload); !ok || len(l.entries) == 0 || number >= lists {
		return false
	}
	q := l.queue
	if len(q.lists) == 0 || q.lists[len(q.lists)-1].number != number {
		q.lists = append(q.lists, list{number: number})
	}
	into := &q.lists[len(q.lists)-1]
	into.pages = append(into.pages, newPage(number, l.entries, crc))
	for i := range l.entries {
		l.index.account(into, &l.entries[i], 1)
	}
	return true
}

func (l *loader) finishQueue() error {
	if l.queue != nil && l.queue.count() != l.count {
		return errors.New("a queue does not have as many records as it should")
	}
	return nil
}

func newPage(list int, entries []journal.Entry, crc uint32) *page {
	return &page{first: placeOf(list, &entries[0]), last: placeOf(list, &entries[len(entries)-1]), crc: crc}
}

// account counts an entry into a list, or with sign -1 out of it.
func (t *totals) account(l *list, e *journal.Entry, sign int64) {
	if l.number != timeList {
		l.usage.Count += sign
		l.usage.Bytes += sign * int64(e.Size)
		t.weigh(e, sign)
	}
}

// Reset implements journal.Index.
func (x *Index) Reset() error {
	_ = x.table.Close() // it is about to be destroyed
	x.clear()
	if err := x.table.Destroy(); err != nil {
		return err
	}
	return x.table.Open()
}

// Usage implements journal.Index.
func (x *Index) Usage() journal.IndexUsage {
	usage := journal.IndexUsage{Segments: x.segments}
	for _, weight := range x.segments {
		usage.Bytes += weight
	}
	return usage
}

// Outage implements journal.Index. A local table fails instead of waiting.
func (x *Index) Outage() error { return nil }

// Snapshot implements journal.Index. The pages that are replaced while it is
// open stay in memory until it is closed.
func (x *Index) Snapshot(context.Context) (journal.IndexSnapshot, error) {
	x.snapshots.Add(1)
	return &snapshot{view: view{table: x.table, queues: maps.Clone(x.queues)}, index: x}, nil
}

type snapshot struct {
	view
	index *Index
}

func (s *snapshot) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues = nil
	s.index.snapshots.Add(-1)
	return nil
}

// Close implements journal.Index.
func (x *Index) Close() error { return x.table.Close() }
