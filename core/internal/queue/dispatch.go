package queue

import (
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
)

// occasion is what the cause of a dispatch knows about it.
type occasion struct {
	now int64
	// only, unless nil, is the one attachment that there can be anything new for.
	only *dispatch.Attachment
	// light has the dispatcher write to a consumer's socket itself, if it wakes just one.
	light bool
	// refill are consumers that need a Refill afterwards.
	refill []*dispatch.Consumer
}

// Dispatch gives out what can be given out.
func (q *Queue) Dispatch() {
	if q.mu.Lock(); q.active != nil {
		q.DispatchAndUnlock()
		return
	}
	q.setTimerLocked(q.idleAtLocked())
	q.mu.Unlock()
}

// TouchLocked reports whether the caller is the first to owe the queue a DispatchTouched.
// So it is dispatched once, when a whole change has been made.
func (q *Queue) TouchLocked() bool {
	first := !q.touched
	q.touched = true
	return first
}

// DispatchTouched dispatches the queue for a change. If the cursor is behind with
// its spilling, it returns a channel that is closed when its job is done.
func (q *Queue) DispatchTouched(now int64, light bool) <-chan struct{} {
	q.Lock()
	q.touched = false
	return q.dispatchOnAndUnlock(occasion{now: now, light: light})
}

// DispatchAndUnlock ends every piece of work on the queue: it dispatches, starts
// the maintenance that is due, releases the lock and wakes those who got something.
func (q *Queue) DispatchAndUnlock() { q.dispatchOnAndUnlock(occasion{now: timer.Now()}) }

// dispatchForAndUnlock follows work that concerns only a. The other consumers have had all that
// they can take, since whoever makes more available dispatches before unlocking, or touches the queue.
func (q *Queue) dispatchForAndUnlock(a *dispatch.Attachment) {
	o := occasion{now: timer.Now()}
	if !q.touched && a.Dispatcher == &q.dispatcher {
		o.only = a
	}
	q.dispatchOnAndUnlock(o)
}

func (q *Queue) dispatchOnAndUnlock(o occasion) (lagging <-chan struct{}) {
	if !q.deleted.Load() {
		q.maintainLocked(q.dispatcher.Dispatch(o.now, q.paused, o.only), o.now)
		if q.cursor.IsLagging() {
			lagging = q.jobs.next()
		}
	}
	if !q.isLoadingLocked() {
		o.refill = q.dispatcher.EndLoads(o.refill)
	}
	var room [4]*dispatch.Consumer
	woken := q.dispatcher.TakeWoken(room[:0])
	q.account.update()
	q.deactivateIfUnusedLocked()
	q.mu.Unlock()
	for _, c := range woken {
		c.Connection.Client.Wake(c.Inline || o.light && len(woken) == 1)
	}
	for _, c := range o.refill {
		Refill(c)
	}
	return lagging
}

// maintainLocked starts whatever the queue needs next.
func (q *Queue) maintainLocked(needs dispatch.Needs, now int64) {
	if q.arrived {
		q.arrived, q.lastUsed = false, now
	}
	q.counters.Redelivered += needs.Redelivered
	for _, c := range needs.Overdue {
		q.counters.AckTimeouts++
		q.shared.Life.Go(func() { q.shared.TimeOut(c, q) })
	}
	q.marks.advance(needs.Mark, now)
	q.marks.takeBack()
	again := needs.Mark == 0 && q.evictor.evict() || needs.Again // What waits only for its mark has a consumer.
	q.startJobLocked(now)
	if again && !q.continuing {
		q.continuing = true
		q.shared.Life.Go(func() {
			q.Lock()
			q.continuing = false
			q.DispatchAndUnlock()
		})
	}
	when := timer.Earliest(needs.At, q.idleAtLocked())
	if q.jobs.retryAt > now {
		when = timer.Earliest(when, q.jobs.retryAt)
	}
	q.setTimerLocked(timer.Earliest(when, timer.Earliest(q.removals.plan(needs.Sweep, now), q.holds.plan(now))))
}

// idleAtLocked returns when the queue is to be deleted if nothing happens, or 0.
func (q *Queue) idleAtLocked() int64 {
	if q.declared != nil { // The policy's time-out does not apply, since no publish would make it again.
		if q.active != nil && (q.consumersLocked() > 0 || q.holds.len() > 0 || q.removals.isUnfinished()) {
			return 0
		}
		return q.declared.endsAt(q.lastUsed, q.paused)
	}
	timeout := q.Policy().IdleTimeout.Milliseconds()
	if timeout == 0 || q.Subscription != nil || q.Owner != 0 || q.paused ||
		q.active != nil && (q.cursor.Totals().Count > 0 || q.arriving.Len() > 0 || q.dispatcher.Named() > 0) {
		return 0
	}
	return q.lastUsed + timeout
}

// Touch starts the policy's idle time-out again.
func (q *Queue) Touch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastUsed = timer.Now()
	q.setTimerLocked(q.idleAtLocked())
}

func (q *Queue) setTimerLocked(when int64) {
	if when == 0 || q.deleted.Load() {
		return
	}
	if q.timer == nil {
		q.timer = &timer.Timer{Fire: q.fire}
	}
	q.shared.Timers.Set(q.timer, when)
}

func (q *Queue) fire(int64) {
	if q.Use().Idle {
		q.shared.Expiring.add(q)
	} else {
		q.Dispatch()
	}
}
