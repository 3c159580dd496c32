package queue

import (
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
)

// Bound is the memory at which a queue holds its producers back, and what counts against that. It needs no lock.
type Bound struct {
	// limit is 0 if they never are. held is the cursor's memory, and that of sends on their way.
	limit, held atomic.Int64
	// awaited says that a producer waits for held to fall.
	awaited atomic.Bool
}

func (b *Bound) IsSet() bool     { return b.limit.Load() > 0 }
func (b *Bound) Limit() int64    { return b.limit.Load() }
func (b *Bound) Held() int64     { return b.held.Load() }
func (b *Bound) set(limit int64) { b.limit.Store(limit) }

// Watch asks for quota.Memory.Freed when Held next falls.
func (b *Bound) Watch() { b.awaited.Store(true) }

// Expect counts an entry that is on its way, and reports whether there is a bound.
func (b *Bound) Expect(e *cursors.Entry) bool {
	isSet := b.IsSet()
	if isSet {
		b.held.Add(e.Cost())
	}
	return isSet
}

func (b *Bound) unexpect(e *cursors.Entry, m *quota.Memory) {
	b.held.Add(-e.Cost())
	m.Freed()
}

func (b *Bound) add(bytes int64, m *quota.Memory) {
	if b.held.Add(bytes); bytes < 0 && b.awaited.Load() && b.awaited.Swap(false) {
		m.Freed()
	}
}

// IsFullFor reports whether a bounded queue lacks room. An empty one takes any message.
func (q *Queue) IsFullFor(bytes int64) bool {
	limit, held := q.Bound.Limit(), q.Bound.Held()
	return limit > 0 && held > 0 && held+bytes > limit && !q.deleted.Load()
}

// MaySpill reports whether a message could end up in a scratch file.
func (q *Queue) MaySpill(persistent bool) bool {
	kind := q.cursorKind()
	return kind == policy.FileCursor || kind == policy.StoreCursor && (!persistent || !q.Stored)
}

// IsOverfull reports that it holds more than it would if it could spill.
func (q *Queue) IsOverfull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active != nil && q.cursor.IsOverfull()
}

// account is what the broker and the producers have been told of a queue's memory.
type account struct {
	queue *Queue
	// published is the part of Bound.Held that is accounted for by the cursor or by arrivals that it has since taken.
	// deliveries and sharers are the queue's parts of those in quota.Memory.
	published, deliveries, sharers int64
}

// takeOver is for an entry that Bound.Expect has counted, and that the cursor now has.
func (a *account) takeOver(e *cursors.Entry) { a.published += e.Cost() }

func (a *account) isEmpty() bool { return a.published == 0 }

// update tells them what the queue now holds.
func (a *account) update() {
	q := a.queue
	m, totals := q.shared.Memory, q.cursor.Totals()
	m.Charge(q.cursor.CollectCharge())
	// Coarse steps spare a busy queue's dispatches a write that all queues share.
	const step = 4 << 10
	if rest := q.dispatcher.Kept() / step * step; rest != a.deliveries {
		m.Deliveries.Add(rest - a.deliveries)
		a.deliveries = rest
	}
	if sharers := min(a.deliveries, 1) * int64(q.dispatcher.Consumers()); sharers != a.sharers {
		m.Sharers.Add(sharers - a.sharers)
		a.sharers = sharers
	}
	if totals.Memory != a.published {
		q.Bound.add(totals.Memory-a.published, m)
		a.published = totals.Memory
	}
	if totals.Memory > 0 {
		q.listAsHolderLocked(true)
	}
}
