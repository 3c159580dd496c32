package core

import "github.com/ferrymq/ferry/core/policy"

const (
	// maxTightRejectedBytes bounds a queue's deferred rejections while the broker is short of memory.
	maxTightRejectedBytes = 64 << 10
	// deferredPercent of the broker's memory may wait for the disk before expiry and eviction add no more to it.
	deferredPercent = 25
)

// deferrals are a queue's departures whose copies wait for the disk. They stay taken, so nothing can shed them.
type deferrals struct {
	// waiting has the oldest first. Only tidy takes from it.
	waiting []departure
	// rejectedBytes is the memory of those that came from consumers.
	rejectedBytes int64
	// restUntil is when to try them again.
	restUntil int64
}

// isRejection tells a consumer's word from an expiry or an eviction.
func (d *departure) isRejection() bool { return d.outcome != expired && d.outcome != evicted }

func (u *deferrals) isDue(now int64) bool { return len(u.waiting) > 0 && now >= u.restUntil }

// deferLocked keeps a departure whose copy has found no room.
func (q *queue) deferLocked(d departure) {
	u := &q.upkeep
	if len(u.waiting) == 0 {
		u.restUntil = nowMillis() + retryMillis
	}
	d.attachment = nil
	u.waiting = append(u.waiting, d)
	q.countDeferredLocked(&d, +1)
}

func (q *queue) countDeferredLocked(d *departure, sign int64) {
	bytes := sign * costOf(d.entry.Data)
	q.broker.memory.deferred.Add(bytes)
	if d.isRejection() {
		q.upkeep.rejectedBytes += bytes
	}
}

// dropDeferredLocked forgets the oldest n.
func (q *queue) dropDeferredLocked(n int) {
	u := &q.upkeep
	for i := range n {
		q.countDeferredLocked(&u.waiting[i], -1)
	}
	clear(u.waiting[:n])
	if u.waiting = u.waiting[n:]; len(u.waiting) == 0 {
		u.waiting = nil
	}
}

// resumeDeferred adds to a change a lot of the oldest deferred departures, up to the first that still has no room.
func (q *queue) resumeDeferred(ch *change) {
	u := &q.upkeep
	for range maxDoomed {
		q.mu.Lock()
		if !u.isDue(nowMillis()) {
			q.mu.Unlock()
			return
		}
		d := u.waiting[0]
		q.mu.Unlock()

		ch.decideFailure(&d)

		q.mu.Lock()
		switch {
		case q.deleted.Load():
		case !d.deferred:
			q.dropDeferredLocked(1)
			ch.remove(q, d.entry, d.fate)
		case len(d.entry.Data) > largeMessageBytes: // It may never fit, where those behind it would.
			q.dropDeferredLocked(1)
			q.deferLocked(d)
			fallthrough
		default:
			u.restUntil = nowMillis() + retryMillis
		}
		q.mu.Unlock()
	}
}

// isCloggedLocked reports whether deferred rejections hold all the memory that they may.
func (q *queue) isCloggedLocked() bool {
	bytes := q.upkeep.rejectedBytes
	return bytes > 0 && (bytes >= q.flightLimit || (q.tight && bytes >= maxTightRejectedBytes))
}

// mayDeferLocked reports whether the queue may doom a message that needs a copy. Once the
// broker's deferrals have their share of memory, it may only if all that it holds would fit.
func (q *queue) mayDeferLocked() bool {
	b := q.broker
	return b.memory.deferred.Load() <= b.memory.percent(deferredPercent) || b.hasDiskRoom(b.diskClaims.Load()+q.cursor.Totals().Bytes)
}

// expiryAwaitsDiskLocked reports whether expired messages are to stay where they are, and can be shed, for now.
func (q *queue) expiryAwaitsDiskLocked() bool {
	strategy := &q.policy.Load().DeadLetter
	copies := strategy.Strategy != policy.Discard && strategy.KeepExpired &&
		(strategy.KeepNonPersistent || !q.stored || q.cursor.Totals().Stored > 0)
	return copies && (len(q.upkeep.waiting) > 0 || !q.mayDeferLocked())
}

// returnDeferred puts back what still waits at a stop, so that the queues' marks are exact.
func (b *Broker) returnDeferred() {
	if b.memory.deferred.Load() == 0 {
		return
	}
	for _, q := range b.registry.allQueues() {
		ch := b.newChange()
		q.mu.Lock()
		for _, d := range q.upkeep.waiting {
			outcome := Release
			if d.isRejection() {
				outcome = lost
			}
			ch.departures = append(ch.departures, departure{queue: q, entry: d.entry, outcome: outcome})
		}
		q.dropDeferredLocked(len(q.upkeep.waiting))
		q.mu.Unlock()
		ch.commit()
	}
}
