package core

import (
	"context"
	"errors"

	"github.com/ferrymq/ferry/cursors"
)

const (
	// maxDoomed bounds the messages on their way out of a queue for expiry or eviction.
	maxDoomed = 1024
	// maxDoomedBytes bounds expiry too. Eviction must keep up with a publisher that waits for no sync.
	maxDoomedBytes = 2 << 20
	// retryMillis is the wait after a failed read, and between looks at a memory limit.
	retryMillis = 250
)

// upkeep is the work that a queue does besides dispatching: its cursor's I/O,
// expiry, eviction, and its own deletion when idle.
type upkeep struct {
	arrived bool // a message has come since the last dispatch
	// unfinished says that a dispatch stopped only to let others have the lock.
	unfinished bool
	// doomed are taken, and wait for a change to remove them.
	doomed      []departure
	doomedBytes int64
	deferrals
	// starved says that no more are doomed for want of memory, or because the broker is stopping.
	starved bool
	// tidying says that a goroutine is seeing to the doomed and to what is unfinished.
	tidying bool

	// jobDone, unless nil, is closed when the cursor's job has finished.
	jobDone chan struct{}
	// fault is why the last job failed. No load is tried before retryAt.
	fault                  error
	retryAt, faultLoggedAt int64

	sweeping bool
	sweptAt  int64
	evictor  *cursors.Reader
}

// upkeepLocked starts whatever the queue needs next.
func (q *queue) upkeepLocked() (lagging <-chan struct{}) {
	u := &q.upkeep
	if u.arrived {
		u.arrived, q.lastUsed = false, q.now
	}
	if u.passedOver && q.mayDeferLocked() {
		u.passedOver = false
		if u.evictor != nil {
			u.evictor.Restart()
		}
		u.beginSweep(nowMillis())
	}
	if q.subscription != nil && q.subscription.name == "" {
		q.evictLocked()
	}
	if u.sweeping {
		q.sweepLocked()
	}
	q.takeMarkBackLocked()
	if q.now >= u.retryAt {
		if job := q.cursor.NextJob(); job != nil {
			q.broker.spawn(func() { q.run(job) })
		}
	}
	if !u.tidying && (u.unfinished || len(u.doomed) > 0 || u.isDue(q.now)) {
		u.tidying = true
		q.broker.spawn(q.tidy)
	}
	q.bookVisitLocked()
	if q.cursor.IsLagging() {
		return q.jobDoneLocked()
	}
	return nil
}

// accountLocked tells the broker and the producers what the queue now holds.
func (q *queue) accountLocked() {
	q.broker.charge(q.cursor.CollectCharge())
	memory := q.cursor.Totals().Memory
	if change := memory - q.published; change != 0 {
		q.held.Add(change)
		q.published = memory
		if change < 0 && q.awaited.Load() {
			signal(q.broker.stalls.changed)
		}
	}
}

func (q *queue) jobDoneLocked() <-chan struct{} {
	if q.upkeep.jobDone == nil {
		q.upkeep.jobDone = make(chan struct{})
	}
	return q.upkeep.jobDone
}

func (q *queue) run(job *cursors.Job) {
	b, u := q.broker, &q.upkeep
	slots := b.scratchSlots
	if job.ReadsStore() {
		slots = b.storeSlots
	}
	slots <- struct{}{}
	job.Run(b.memory.isPressed())
	<-slots

	q.mu.Lock()
	err := q.cursor.Finish(job)
	if err != nil && nowMillis()-u.faultLoggedAt > stallLogInterval.Milliseconds() {
		u.faultLoggedAt = nowMillis()
		b.log.Error().Err(err).Stringer("destination", q.destination).Msg("cannot move messages to or from memory; will keep trying")
	}
	if u.fault = err; err != nil && !errors.Is(err, cursors.ErrSpill) {
		u.retryAt = nowMillis() + retryMillis
	}
	if u.jobDone != nil {
		close(u.jobDone)
		u.jobDone = nil
	}
	q.dispatchAndUnlock()
}

// tidy removes the doomed messages and those deferred that now have room, and goes on with a dispatch that yielded.
func (q *queue) tidy() {
	u, ch, room := &q.upkeep, q.broker.newChange(), q.broker.roomForDeferred()
	q.mu.Lock()
	ch.departures = append(q.resumeLocked(ch.departures, room), u.doomed...)
	u.doomed, u.doomedBytes = nil, 0
	q.mu.Unlock()
	if len(ch.departures) > 0 {
		// Waiting keeps a long sweep from outrunning the disk. A failure is the broker's, and reported.
		_ = ch.commitAndWait(context.Background())
	} else {
		ch.recycle()
	}
	q.mu.Lock()
	u.tidying, u.unfinished = false, false
	q.dispatchAndUnlock()
}

// mayDoomLocked reports whether another message may expire or be evicted now. No memory limit
// holds a dead letter back, so a backlog on disk waits while memory is full. All wait at a stop.
func (q *queue) mayDoomLocked() bool {
	if b := q.broker; b.memory.isFull() && q.cursor.Mode() != cursors.Direct || b.stopping.Load() {
		q.upkeep.starved = true
		return false
	}
	return len(q.upkeep.doomed) < maxDoomed
}

// doomLocked removes a taken entry that has expired or is evicted.
func (q *queue) doomLocked(e cursors.Entry, outcome Outcome) {
	envelope := q.envelopeOf(&e, q.noteLocked(&e))
	if outcome == expired {
		q.broker.adviseOfMessage("Expired", &envelope, "expired")
	}
	switch {
	case e.Stored || q.keepsDeadLetter(&envelope, outcome):
		q.upkeep.doomed = append(q.upkeep.doomed, departure{queue: q, entry: e, outcome: outcome})
		q.upkeep.doomedBytes += costOf(e.Data)
	case outcome == expired:
		q.removeLocked(&e, expiredAway)
	default:
		q.removeLocked(&e, droppedEvicted)
	}
}

// evictLocked holds a plain subscription to its pending-message limit.
func (q *queue) evictLocked() {
	if len(q.attachments.members) != 1 {
		return
	}
	a, u := q.attachments.members[0], &q.upkeep
	limit, window := q.policy.Load().PendingLimit, a.consumer.window.Load()
	most := int64(limit.Count) + int64(limit.PrefetchMultiple*float64(window))
	if own := a.consumer.spec.PendingLimit; own > 0 {
		most = int64(own)
	} else if !limit.Enabled {
		return
	}
	totals := q.cursor.Totals()
	excess := totals.Count - totals.Taken - max(window-a.inFlight, 0) - most
	for passes := 0; excess > 0 && q.mayDoomLocked(); {
		if u.evictor == nil {
			u.evictor = q.cursor.NewEvictor()
		}
		e, result := u.evictor.Peek()
		if result != cursors.Found {
			return
		}
		if !q.mustStayLocked(e, evicted) {
			q.doomLocked(u.evictor.Take(), evicted)
			excess--
			continue
		}
		u.evictor.Skip()
		u.passedOver = true
		if passes++; passes == maxPasses {
			u.unfinished = true
			return
		}
	}
}

func (u *upkeep) beginSweep(now int64) { u.sweeping, u.sweptAt = true, now }

// sweepLocked takes the next lot of expired messages, wherever they are.
func (q *queue) sweepLocked() {
	u := &q.upkeep
	if u.tidying || len(u.doomed) > 0 || !q.mayDoomLocked() {
		return
	}
	totals, left := q.cursor.Totals(), false
	limit := min(1+maxDoomedBytes*totals.Count/max(totals.Bytes, 1), maxDoomed)
	found, result := q.cursor.TakeExpiredIf(u.sweptAt, nil, int(limit), func(e *cursors.Entry) bool {
		stays := q.mustStayLocked(e, expired)
		left = left || stays
		return !stays
	})
	for _, e := range found {
		q.doomLocked(e, expired)
	}
	// Loading more is of no use while what is loaded must stay.
	u.sweeping = result == cursors.Yield || result == cursors.Loading && !left
	u.unfinished, u.passedOver = u.unfinished || result == cursors.Yield, u.passedOver || left
}

// nextSweepLocked returns when to look for expired messages, or 0.
func (q *queue) nextSweepLocked() int64 {
	due, period := q.cursor.NextDue(), q.policy.Load().ExpiryPeriod.Milliseconds()
	if due == 0 || period == 0 || q.upkeep.sweeping {
		return 0
	}
	return max(due, q.upkeep.sweptAt+period)
}

// idleAtLocked returns when the queue is to be deleted if nothing happens, or 0.
func (q *queue) idleAtLocked() int64 {
	timeout := q.policy.Load().IdleTimeout.Milliseconds()
	if timeout == 0 || q.subscription != nil || q.owner != nil || q.paused ||
		q.cursor.Totals().Count > 0 || q.arriving.len() > 0 || q.named > 0 {
		return 0
	}
	return q.lastUsed + timeout
}

func (q *queue) bookVisitLocked() {
	when := earliest(q.nextSweepLocked(), q.idleAtLocked())
	if q.upkeep.retryAt > q.now {
		when = earliest(when, q.upkeep.retryAt)
	}
	if len(q.upkeep.waiting) > 0 && q.upkeep.restUntil > q.now {
		when = earliest(when, q.upkeep.restUntil)
	}
	if q.tight && len(q.throttled) > 0 || q.upkeep.starved || q.upkeep.passedOver {
		q.upkeep.starved = false
		when = earliest(when, q.now+retryMillis)
	}
	if when != 0 {
		q.broker.agenda.book(&q.visit, when)
	}
}

func (q *queue) keepAppointment(now int64) {
	q.mu.Lock()
	if at := q.nextSweepLocked(); at != 0 && at <= now {
		q.upkeep.beginSweep(now)
	}
	idle := q.isIdleLocked(now)
	q.dispatchAndUnlock()
	if idle {
		q.broker.deleteQueueIf(q, droppedDeleted, func() bool { return q.isIdleLocked(now) })
	}
}

func (q *queue) isIdleLocked(now int64) bool {
	at := q.idleAtLocked()
	return at != 0 && at <= now
}
