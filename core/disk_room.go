package core

import (
	"math"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// A batch that the store's disk cannot take holds up all later ones, the removes too. So a
// change claims room for what it will store, and keeps the claim until it has landed.
//
// Sends stop at the disk's reserve, so only one of over largeMessageBytes needs a claim. The
// broker's own copies go on past that: dead letters, retries, moves and messages that come
// due. Each leaves an original to be reclaimed, and waits when it gets ahead of that.

// diskBytes is how much the store writes for a message that is sent on the route now. note may be nil.
func (r *route) diskBytes(m message.Message, note *message.Note, status storage.Status) (bytes int64) {
	e := message.Envelope{Message: m, Note: note}
	if !e.Persistent() {
		return 0
	}
	for i := 0; i < len(r.stops) && (bytes == 0 || status.CopyPerQueue); i++ {
		s := &r.stops[i]
		if e.Destination = s.destination(); s.stores() && s.passes(&e) {
			bytes += int64(len(m))
		}
	}
	return bytes
}

// sentBytes is diskBytes for a client's message. The store has a delayed one once, even if it is not persistent.
func (s *Session) sentBytes(r *route, m message.Message, delayed bool) int64 {
	if delayed {
		return int64(len(m))
	}
	return r.diskBytes(m, nil, *s.storeStatus())
}

// diskBytes is how much the store writes for the dead letter or the retry, if there is one.
func (v *verdict) diskBytes(b *Broker) int64 {
	switch m := v.envelope.Message; {
	case v.grave != nil:
		return v.grave.diskBytes(m, &message.Note{Persistent: true, Origin: v.envelope.Destination, Cause: v.cause}, b.store.Status())
	case v.fate == retried:
		return int64(len(m))
	default:
		return 0
	}
}

// roomBeyond returns the room that claims of so many bytes would leave, which may be less than none.
// The caller has read the claims first, so one that has ended since is in the store's status.
func (b *Broker) roomBeyond(claims int64) int64 {
	if room := b.store.Status().RoomBytes; room != 0 {
		return room - claims
	}
	return math.MaxInt64
}

// hasDiskRoom reports whether claims of so many bytes fit, and asks the store for room if not.
func (b *Broker) hasDiskRoom(claims int64) bool {
	fits := b.roomBeyond(claims) >= 0
	if !fits {
		b.wantDiskRoom()
	}
	return fits
}

func (b *Broker) wantDiskRoom() {
	if store, ok := b.store.(storage.Reclaimer); ok {
		store.WantRoom()
	}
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

// obstacleOnDisk keeps room for the pending change, or says that there is none. Small sends alone need none.
func (s *Session) obstacleOnDisk(sent, copied int64) obstacle {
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
	return p.session.obstacleOnDisk(p.session.sentBytes(p.route, m, delayed), 0)
}

// claimDisk weighs the transaction's sends together, and the copies that its rejections may need.
func (tx *Tx) claimDisk() obstacle {
	s := tx.session
	var sent, copied int64
	for _, send := range tx.sends {
		sent += s.sentBytes(send.route, send.message, send.timetable != nil)
	}
	for _, settled := range tx.settled {
		copied += settled.copyBytes(s.pending())
	}
	return s.obstacleOnDisk(sent, copied)
}

// copyBytes is how much the store would write for the dead letter or retry that the settlement makes, if any.
func (s transactedSettlement) copyBytes(ch *change) int64 {
	c := s.consumer
	if s.outcome != Reject && s.outcome != Fail || c.spec.Browse {
		return 0
	}
	c.mu.Lock()
	it := c.sent.values()[c.indexLocked(s.tag)]
	c.mu.Unlock()
	q := it.attachment.queue
	if q.deleted.Load() {
		return 0
	}
	v := ch.judge(&departure{queue: q, entry: it.entry, outcome: s.outcome})
	return v.diskBytes(ch.broker)
}

// claimCopy keeps room for the broker's own copy of a message.
func (ch *change) claimCopy(bytes int64) bool {
	if bytes == 0 || ch.claimDisk(bytes) {
		return true
	}
	ch.broker.lookAtDiskRoom()
	if b, now := ch.broker, nowMillis(); now-b.copyWaitedAt.Swap(now) > stallLogInterval.Milliseconds() {
		b.log.Warn().Msg("the disk has no room for dead letters, retries, moves or delayed messages; they wait for it")
	}
	return false
}

// roomForDeferred returns the room that deferred copies could have now, and asks the store for more.
func (b *Broker) roomForDeferred() int64 {
	if b.memory.deferred.Load() == 0 {
		return 0
	}
	b.wantDiskRoom()
	return b.lookAtDiskRoom()
}

func (b *Broker) lookAtDiskRoom() int64 {
	room := max(b.roomBeyond(b.diskClaims.Load()), 0)
	b.lastDiskRoom.Store(room)
	return room
}
