package queue

import (
	"net/url"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
)

const (
	// A queue hands over at most about this much at a time for expiry or eviction.
	maxRemovals     = 1024
	maxRemovalBytes = 2 << 20
	// sweepGapMillis is the least time between the sweeps that consumers ask for, by passing expired messages.
	sweepGapMillis = 100
	// punctualGapMillis is that between the sweeps of a queue whose messages expire on time.
	punctualGapMillis = 50
)

// removals are the messages that the broker itself takes out of a queue, because they have expired or are evicted.
// Those that need no write are dropped here. The others go to the worker of Shared.Expiring.
type removals struct {
	queue  *Queue
	listed bool
	// punctual says that a message with an AMQP 0-9-1 expiration has come since the queue was last idle.
	punctual bool

	// A sweep takes what had expired by sweptAt. loading says that it waits for a job.
	sweeping, loading, wanted bool
	sweptAt                   int64
	// blocked says that expired messages were left, because their dead letters would find no room. It is reviewed at retryAt.
	// refused counts those for which the disk had none, of which the smallest has refusedBytes.
	blocked               bool
	retryAt               int64
	refused, refusedBytes int
}

func (q *Queue) mayNeedCopyLocked(e *cursors.Entry, why message.Hold) bool {
	note := q.dispatcher.Note(e)
	if !e.HasBody() || isHeld(note) {
		return true
	}
	envelope := q.dispatcher.Envelope(e, note)
	return q.DeadLetterRules().Keeps(&envelope, why)
}

// expect is for an arrival that will expire. An AMQP 0-9-1 expiration must be punctual, since programs build delays of it.
func (r *removals) expect(m message.Message) {
	if !r.punctual && m.Encoding() == message.AMQP091 && m.Expires() != 0 {
		r.punctual = true
		r.queue.saveLocked()
	}
}

// isPunctual reports whether messages expire on time, whatever the policy's period is.
// At a maximum they must, or expired ones would take the places of others.
func (r *removals) isPunctual() bool {
	p := r.queue.Policy()
	return r.punctual || p.MessageTTL.Given || p.IsLimited() && p.ExpiryPeriod != 0
}

// plan begins a sweep that is due, asks for the worker if that has anything to do, and returns when to look again.
func (r *removals) plan(passedExpired bool, now int64) (when int64) {
	q := r.queue
	if r.blocked && now >= r.retryAt {
		if r.retryAt = now + timer.RetryMillis; !r.lacksMemoryForCopies() && (r.refusedBytes == 0 || q.shared.mayCopy(r.refusedBytes)) {
			r.blocked, r.refused, r.refusedBytes, r.sweeping, r.sweptAt = false, 0, 0, true, now
		}
	}
	if r.wanted = r.wanted || passedExpired; !r.sweeping {
		switch due, period := q.cursor.NextDue(), q.Policy().ExpiryPeriod.Milliseconds(); {
		case due == 0:
		case r.isPunctual():
			when = max(due, r.sweptAt+punctualGapMillis)
		case period != 0:
			when = max(due, r.sweptAt+period)
		}
		if r.wanted {
			when = timer.Earliest(when, r.sweptAt+sweepGapMillis)
		}
		if when != 0 && when <= now {
			r.sweeping, r.wanted, r.sweptAt, when = true, false, now, 0
		}
	}
	waits := r.loading && (q.isLoadingLocked() || now < q.jobs.retryAt)
	if !r.listed && (q.evictor.hasEvicted() || r.sweeping && !waits) && !q.shared.Life.Stopping.Load() {
		r.listed = true
		q.shared.Expiring.add(q)
	}
	if r.blocked {
		when = timer.Earliest(when, r.retryAt)
	}
	return when
}

// lacksMemoryForCopies keeps a backlog on the disk while memory is full, since no limit holds a dead letter back.
func (r *removals) lacksMemoryForCopies() bool {
	return r.queue.shared.Memory.IsFull() && r.queue.cursor.Mode() != cursors.Direct
}

// TakeRemovals appends the evicted messages and the next of those that have expired, up to most. Each needs a departure.
// If all is false, it drops those that neither the store nor a dead letter needs to know of.
func (q *Queue) TakeRemovals(into []dispatch.Departure, most int, all bool) []dispatch.Departure {
	if q.mu.Lock(); q.active == nil {
		q.setTimerLocked(q.idleAtLocked())
		q.mu.Unlock()
		return into
	}
	defer q.DispatchAndUnlock()
	return q.removals.take(into, most, all)
}

func (r *removals) take(into []dispatch.Departure, most int, all bool) []dispatch.Departure {
	q := r.queue
	if into, r.listed = q.evictor.take(into), false; !r.sweeping {
		return into
	}
	totals, left, lacksMemory := q.cursor.Totals(), false, r.lacksMemoryForCopies()
	limit := min(1+maxRemovalBytes*totals.Count/max(totals.Bytes, 1), maxRemovals, int64(most))
	found, result := q.cursor.TakeExpired(r.sweptAt, nil, int(limit), func(e *cursors.Entry) bool {
		stays := (lacksMemory || r.refusedBytes > 0 && e.Size() >= r.refusedBytes) && q.mayNeedCopyLocked(e, message.HoldExpired)
		left = left || stays
		return !stays && !q.dispatcher.IsNewcomer(e, r.sweptAt)
	})
	for _, e := range found {
		if d := (dispatch.Departure{From: &q.dispatcher, Entry: e, Outcome: dispatch.Expired}); all || e.Stored || q.mayNeedCopyLocked(&e, message.HoldExpired) {
			into = append(into, d)
		} else {
			d.End = dispatch.EndedByExpiry
			q.DepartLocked(&d)
		}
	}
	r.sweeping, r.loading, r.blocked = result != cursors.End, result == cursors.Loading, r.blocked || left
	return into
}

// DelayExpiry says that the disk has no room for the dead letter of an expired message, which is about to be put back.
func (q *Queue) DelayExpiry(e *cursors.Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.removals.delay(e)
}

func (r *removals) delay(e *cursors.Entry) {
	if r.refusedBytes == 0 || e.Size() < r.refusedBytes {
		r.refusedBytes = e.Size()
	}
	r.blocked, r.refused = true, r.refused+1
}

// reconsider forgets what size the disk had no room for.
func (r *removals) reconsider() { r.refusedBytes = 0 }

func (r *removals) isBlocked() bool     { return r.blocked }
func (r *removals) isUnfinished() bool  { return r.blocked || r.sweeping }
func (r *removals) awaitingDisk() int64 { return int64(r.refused) }

// addTo adds punctualAttr to the queue's stored record, and recover reads it.
func (r *removals) addTo(attrs url.Values) {
	if r.punctual {
		attrs.Set(punctualAttr, "true")
	}
}

func (r *removals) recover(attrs url.Values) { r.punctual = attrs.Has(punctualAttr) }

// MayHaveExpired reports whether any waiting message could have expired by then.
func (q *Queue) MayHaveExpired(by int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active != nil && q.cursor.NextDue() != 0 && q.cursor.NextDue() <= by
}
