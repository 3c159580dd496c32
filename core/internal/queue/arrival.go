package queue

import (
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// gated is an entry that consumers may see once the store has synced up to gate.
// Its change counts its memory until then. With no gate, it counts its own.
type gated struct {
	entry    cursors.Entry
	gate     storage.Seq
	expected Expected
}

// Expected says how an entry that is on its way counts against its queue.
type Expected struct {
	// Memory is toward its bound. Place says that Keep has kept one.
	Memory, Place bool
}

// Unexpect is for an entry that will not arrive after all. The caller does not hold the lock.
func (q *Queue) Unexpect(e *cursors.Entry, expected Expected) {
	if expected.Place {
		q.Free(PlaceFor(e.Data))
	}
	if expected.Memory {
		q.Bound.unexpect(e, q.shared.Memory)
	}
}

// UnexpectLocked is the same for a caller that does.
func (q *Queue) UnexpectLocked(e *cursors.Entry, expected Expected) {
	if expected.Place {
		q.limits.free(PlaceFor(e.Data))
	}
	if expected.Memory {
		q.Bound.unexpect(e, q.shared.Memory)
	}
}

// ReceiveLocked takes a numbered entry, which waits for gate unless that is 0.
func (q *Queue) ReceiveLocked(e *cursors.Entry, gate storage.Seq, expected Expected) {
	if e.Due != 0 {
		q.removals.expect(e.Data)
	}
	switch {
	case q.deleted.Load():
		q.shared.Retired.AddDropped(dispatch.DroppedDeleted, 1)
	case gate != 0 || q.arriving.Len() > 0:
		if gate == 0 {
			q.shared.Memory.Charge(e.Hold())
		}
		q.arriving.Push(&q.shared.arrivals, gated{*e, gate, expected})
	default:
		q.addLocked(e, expected)
	}
}

func (q *Queue) addLocked(e *cursors.Entry, expected Expected) {
	q.cursor.Add(*e)
	q.dispatcher.Announce(e)
	q.counters.Enqueued++
	q.arrived = true
	if expected.Memory {
		q.account.takeOver(e)
	}
	if expected.Place {
		q.limits.free(PlaceFor(e.Data))
	}
	if e.Due != 0 && q.removals.isPunctual() {
		q.dispatcher.Welcome(e.Seq)
	}
}

// lastArrivedLocked is a number that the cursor's messages have reached, and those still arriving are beyond.
func (q *Queue) lastArrivedLocked() storage.Seq {
	if q.active != nil && q.arriving.Len() > 0 {
		return q.arriving.Values()[0].entry.Seq - 1
	}
	return storage.Seq(q.shared.Sequence.Load())
}

// Reveal lets consumers see what waited for the sync of through, whose batch carried mark unless that is zero.
func (q *Queue) Reveal(through storage.Seq, mark Mark) {
	q.Lock()
	q.marks.synced(mark)
	waiting, n := q.arriving.Values(), 0
	for ; n < len(waiting) && waiting[n].gate <= through; n++ {
		q.addLocked(&waiting[n].entry, waiting[n].expected)
	}
	q.dropArrivingLocked(n)
	q.DispatchAndUnlock()
}

func (q *Queue) dropArrivingLocked(n int) {
	var freed int64
	for i, waiting := 0, q.arriving.Values(); i < n; i++ {
		if waiting[i].gate == 0 {
			freed += waiting[i].entry.LetGo()
		}
	}
	q.shared.Memory.Charge(q.cursor.CollectCharge() - freed)
	q.arriving.Drop(&q.shared.arrivals, n)
}

// DepartLocked takes a message out of the queue, or puts it back.
func (q *Queue) DepartLocked(d *dispatch.Departure) {
	if q.deleted.Load() {
		return
	}
	q.dispatcher.Depart(d)
	if d.End != dispatch.Returned {
		q.counters.Ended[d.End]++
		q.limits.forget(d.Entry.Seq)
	}
	if q.holds.len() > 0 {
		q.holds.follow(d)
	}
}
