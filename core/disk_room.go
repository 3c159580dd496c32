package core

import (
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// A batch that the store's disk cannot take holds up all later ones, the removes too.
// Small ones are left to the disk's reserve. A send or a commit of over
// largeMessageBytes claims its room first, and keeps the claim until it has landed.

// diskBytes is how much the store writes, at most, for a message that is sent on the route now.
func (r *route) diskBytes(m message.Message, delayed bool, status *storage.Status) int64 {
	if delayed {
		return int64(len(m))
	}
	if !m.Persistent() || !r.stores() {
		return 0
	}
	copies := 1
	if status.CopyPerQueue {
		copies = len(r.stops)
	}
	return int64(copies) * int64(len(m))
}

// hasDiskRoom reports whether claims of so many bytes fit. The caller has read the
// claims first, so one that has ended since is in the store's status.
func (b *Broker) hasDiskRoom(claims int64) bool {
	room := b.store.Status().RoomBytes
	return room == 0 || claims <= room
}

// claimDisk keeps room for the session's pending change, or else returns the obstacle.
func (s *Session) claimDisk(bytes int64) obstacle {
	b := s.broker
	if bytes <= largeMessageBytes {
		return obstacle{}
	}
	if b.hasDiskRoom(b.diskClaims.Add(bytes)) {
		s.pending().diskClaim += bytes
		return obstacle{}
	}
	b.endDiskClaim(bytes)
	if store, ok := b.store.(storage.Reclaimer); ok {
		store.WantRoom(bytes)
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
