package core

// maxTightRejectedBytes bounds a queue's deferred rejections while the broker is short of memory.
const maxTightRejectedBytes = 64 << 10

// deferrals sums up those of a queue's doomed messages whose copies wait for the disk.
type deferrals struct {
	anyDeferred bool
	// retried counts those that still waited after the last attempt.
	retried int64
	// rejectedBytes is the memory of those that came from consumers.
	rejectedBytes int64
	// restUntil is when to try them again.
	restUntil int64
}

// isRejection tells a consumer's word from an expiry or an eviction.
func (d *departure) isRejection() bool { return d.outcome != expired && d.outcome != evicted }

// deferLocked keeps a departure whose copy has found no room.
func (u *upkeep) deferLocked(d departure) {
	d.attachment = nil
	u.doomed, u.anyDeferred = append(u.doomed, d), true
	if now := nowMillis(); u.restUntil <= now {
		u.restUntil = now + retryMillis
	}
	if d.isRejection() {
		u.rejectedBytes += costOf(d.entry.Data)
	}
}

// recountLocked follows an attempt. Until then, what was being tried still counts.
func (u *upkeep) recountLocked() {
	u.retried, u.rejectedBytes = 0, 0
	for i := range u.doomed {
		d := &u.doomed[i]
		if d.deferred {
			u.retried++
		}
		if d.isRejection() {
			u.rejectedBytes += costOf(d.entry.Data)
		}
	}
	u.anyDeferred = u.retried > 0
}

// isCloggedLocked reports whether deferred rejections hold all the memory that they may.
func (q *queue) isCloggedLocked() bool {
	held := q.upkeep.rejectedBytes
	return held > 0 && held >= q.flightLimit || q.tight && held >= maxTightRejectedBytes
}

// returnDeferred puts back what still waits at a stop, so that the queues' marks are exact.
func (b *Broker) returnDeferred() {
	if b.copyWaitedAt.Load() == 0 {
		return
	}
	for _, q := range b.registry.allQueues() {
		ch := b.newChange()
		q.mu.Lock()
		for _, d := range q.upkeep.doomed {
			outcome := Release
			if d.isRejection() {
				outcome = lost
			}
			ch.departures = append(ch.departures, departure{queue: q, entry: d.entry, outcome: outcome})
		}
		q.upkeep.doomed = nil
		q.mu.Unlock()
		ch.commit()
	}
}
