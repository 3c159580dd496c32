package queue

import (
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// maxEvictions bounds the messages that eviction looks at with the lock held.
const maxEvictions = 1 << 14

// evictor takes the oldest messages out of a queue that is over its limit.
type evictor struct {
	queue  *Queue
	reader *cursors.Reader
	// evicted may need dead letters, and wait for TakeRemovals.
	evicted []dispatch.Departure
}

func (v *evictor) hasEvicted() bool { return len(v.evicted) > 0 }

func (v *evictor) take(into []dispatch.Departure) []dispatch.Departure {
	into, v.evicted = append(into, v.evicted...), nil
	return into
}

// closeIfUnused lets an empty queue fall idle.
func (v *evictor) closeIfUnused() {
	if q := v.queue; v.reader != nil && q.dispatcher.IsUnused() && q.cursor.Totals().Count == 0 {
		v.reader.Close()
		v.reader = nil
	}
}

// excess counts the messages by which the queue is over a limit that evicts. By size, it knows only that there is one.
func (v *evictor) excess() int64 {
	q := v.queue
	p, ready := q.Policy(), q.limits.ready()
	if q.Subscription == nil {
		if p.Overflow == policy.DropOldest && p.Exceeds(ready.Count, ready.Bytes) {
			return 1
		}
		return 0
	}
	c, room := q.dispatcher.Sole()
	if c == nil || c.PendingLimit == 0 && !p.PendingLimit.Enabled {
		return 0
	}
	most := int64(c.PendingLimit)
	if most == 0 {
		most = int64(p.PendingLimit.Count) + int64(p.PendingLimit.PrefetchMultiple*float64(c.Window.Load()))
	}
	return ready.Count - room - most
}

// evict holds a queue to its maximum, and a plain subscription to its pending-message limit.
// It reports whether it stopped only to let others have the lock.
func (v *evictor) evict() (unfinished bool) {
	q := v.queue
	life := q.shared.Life
	switch sub := q.Subscription; {
	case sub == nil && !q.Policy().IsLimited(), sub != nil && sub.Name != "":
		return false
	case !life.Started.Load(): // Some that look ready may belong to a prepared transaction.
		q.setTimerLocked(timer.Now())
		return false
	}
	q.limits.startMeter()
	why, end := q.DeadLetterRules().Eviction()
	var stored []dispatch.Departure
	for passes := 0; v.excess() > 0 && len(v.evicted) < maxRemovals && !life.Stopping.Load(); passes++ {
		if v.reader == nil {
			v.reader = q.cursor.NewEvictor()
		}
		e, result := v.reader.Peek()
		if unfinished = result == cursors.Found && passes == maxEvictions; unfinished || result != cursors.Found {
			break
		}
		if isHeld(q.dispatcher.Note(e)) {
			v.reader.Skip()
			continue
		}
		switch d := (dispatch.Departure{From: &q.dispatcher, Entry: v.reader.Take(), Outcome: dispatch.Evicted, End: end}); {
		case q.mayNeedCopyLocked(&d.Entry, why):
			d.End = dispatch.Returned
			v.evicted = append(v.evicted, d)
		case d.Entry.Stored:
			stored = append(stored, d)
		default:
			q.DepartLocked(&d)
		}
	}
	v.dropStored(stored)
	return unfinished
}

// dropStored waits for no worker and no sync, so that no producer can outrun it. What a crash brings back is evicted again.
func (v *evictor) dropStored(departures []dispatch.Departure) {
	q := v.queue
	if len(departures) == 0 {
		return
	}
	batch := &storage.Batch{Removes: make([]storage.Remove, len(departures))}
	for i := range departures {
		batch.Removes[i] = q.RemovalOf(&departures[i].Entry)
	}
	q.shared.Store.Apply(batch)
	for i := range departures {
		q.DepartLocked(&departures[i])
	}
}
