package core

import (
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// A batch that the store's disk cannot take holds up all later ones, the removes too. So a
// change claims room for what it will store, and keeps the claim until it has landed.
//
// Sends stop at the disk's reserve, so only one of over largeMessageBytes needs a claim. The
// broker's own copies go on past that: dead letters, retries, moves and messages that come
// due. Each leaves an original to be reclaimed, and waits when it gets ahead of that.

// diskBytes is how much the store writes for a message that is sent on the route now.
func (r *route) diskBytes(m message.Message, delayed bool, status *storage.Status) (bytes int64) {
	if delayed {
		return int64(len(m))
	}
	for i := 0; m.Persistent() && i < len(r.stops) && (bytes == 0 || status.CopyPerQueue); i++ {
		if s := &r.stops[i]; s.stores() && s.passes(s.envelopeOf(m)) {
			bytes += int64(len(m))
		}
	}
	return bytes
}

// hasDiskRoom reports whether claims of so many bytes fit, and asks the store for room if not.
// The caller has read the claims first, so one that has ended since is in the store's status.
func (b *Broker) hasDiskRoom(claims int64) bool {
	if room := b.store.Status().RoomBytes; room == 0 || claims <= room {
		return true
	}
	if store, ok := b.store.(storage.Reclaimer); ok {
		store.WantRoom()
	}
	return false
}

// claimDisk keeps room for so many bytes, if there is that much.
func (ch *change) claimDisk(bytes int64) bool {
	b := ch.broker
	// A claim that is bound to fail is not made, since it could make another fail.
	if !b.hasDiskRoom(b.diskClaims.Load() + bytes) {
		return false
	}
	if !b.hasDiskRoom(b.diskClaims.Add(bytes)) {
		b.diskClaims.Add(-bytes)
		return false
	}
	ch.diskClaim += bytes
	return true
}

// claimDisk keeps room for the pending change. Small sends alone need none.
func (s *Session) claimDisk(sent, copied int64) obstacle {
	bytes := sent + copied
	if copied == 0 && sent <= largeMessageBytes || s.pending().claimDisk(bytes) {
		return obstacle{}
	}
	return obstacle{limit: LimitDisk, bytes: bytes}
}

func (ch *change) endDiskClaim() {
	if ch.diskClaim > 0 {
		ch.broker.diskClaims.Add(-ch.diskClaim)
	}
}

// claimDisk weighs a message that is sent outside a transaction.
func (p *Producer) claimDisk(m message.Message, delayed bool) obstacle {
	if len(m)*len(p.route.stops) <= largeMessageBytes && !delayed {
		return obstacle{}
	}
	return p.session.claimDisk(p.route.diskBytes(m, delayed, p.session.storeStatus()), 0)
}

// claimDisk weighs the transaction's sends together, and the copies that its rejections may need.
func (tx *Tx) claimDisk() obstacle {
	var sent, copied int64
	for _, send := range tx.sends {
		sent += send.route.diskBytes(send.message, send.timetable != nil, tx.session.storeStatus())
	}
	for _, settled := range tx.settled {
		if settled.outcome == Reject || settled.outcome == Fail {
			copied += settled.consumer.copyBytes(settled.tag, settled.outcome)
		}
	}
	return tx.session.claimDisk(sent, copied)
}

// copyBytes is the size of a delivery in a transaction, if its failure could make it a dead letter or a retry.
func (c *Consumer) copyBytes(tag Tag, outcome Outcome) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := &c.sent.values()[c.indexLocked(tag)]
	if c.spec.Browse || outcome == Fail && it.attachment.queue.retry.Load() == nil {
		return 0
	}
	return int64(len(it.entry.Data))
}

// claimCopy keeps room for the broker's own copy of a message.
func (ch *change) claimCopy(data []byte) bool {
	if ch.claimDisk(int64(len(data))) {
		return true
	}
	if b, now := ch.broker, nowMillis(); now-b.copyWaitedAt.Swap(now) > stallLogInterval.Milliseconds() {
		b.log.Warn().Msg("the disk has no room for dead letters, retries, moves or delayed messages; they wait for it")
	}
	return false
}

// mayCopy reports whether a departure has room for its copy, and defers it if not.
func (ch *change) mayCopy(d *departure) bool {
	d.deferred = !d.transacted && !ch.claimCopy(d.entry.Data)
	return !d.deferred
}
