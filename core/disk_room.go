package core

import (
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// A batch that the store's disk cannot take holds up all later ones, the removes too.
// Small ones are left to the disk's reserve. A send or a commit of over
// largeMessageBytes claims its room first, and keeps the claim until it has landed.

// diskBytes is how much the store writes for a message that is sent on the route now.
func (r *route) diskBytes(m message.Message, delayed bool, status *storage.Status) (bytes int64) {
	if delayed {
		return int64(len(m))
	}
	for i := 0; m.Persistent() && i < len(r.stops) && (bytes == 0 || status.CopyPerQueue); i++ {
		if s := &r.stops[i]; s.stores() && s.takes(m) {
			bytes += int64(len(m))
		}
	}
	return bytes
}

func (s *stop) takes(m message.Message) bool {
	return s.passes(&message.Envelope{Message: m, Destination: s.destination()})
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

// claimDisk keeps room for the session's pending change, or else returns the obstacle.
func (s *Session) claimDisk(bytes int64) obstacle {
	b := s.broker
	if bytes <= largeMessageBytes {
		return obstacle{}
	}
	// A claim that is bound to fail is not made, since it could make another fail.
	if b.hasDiskRoom(b.diskClaims.Load() + bytes) {
		if b.hasDiskRoom(b.diskClaims.Add(bytes)) {
			s.pending().diskClaim += bytes
			return obstacle{}
		}
		b.endDiskClaim(bytes)
	}
	return obstacle{limit: LimitDisk, bytes: bytes}
}

func (b *Broker) endDiskClaim(bytes int64) {
	if bytes > 0 {
		b.diskClaims.Add(-bytes)
	}
}

// claimDisk weighs a message that is sent outside a transaction.
func (p *Producer) claimDisk(m message.Message, delayed bool) obstacle {
	if len(m)*len(p.route.stops) <= largeMessageBytes && !delayed {
		return obstacle{}
	}
	return p.session.claimDisk(p.route.diskBytes(m, delayed, p.session.storeStatus()))
}

// claimDisk weighs the transaction's sends together.
func (tx *Tx) claimDisk() obstacle {
	var bytes int64
	for _, send := range tx.sends {
		bytes += send.route.diskBytes(send.message, send.timetable != nil, tx.session.storeStatus())
	}
	return tx.session.claimDisk(bytes)
}
