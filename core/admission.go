package core

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

const (
	// largeMessageBytes is the size from which a front-end reserves memory as it reads.
	largeMessageBytes = 64 << 10
	// shedGrace is the time that queues get to make room before a send is refused for want of it.
	shedGrace = 250 * time.Millisecond
	// unknownCost is what Room assumes of a producer that has sent nothing.
	unknownCost = 4 << 10
	// deadlockPercent of memory in open transactions means that they could all be waiting for one another.
	deadlockPercent = 60
)

// blockReasonFor returns the limit that stands in the way of m, or of any message if m is nil.
// A message that is delayed or staged goes to the store whether it is persistent or not.
func (p *Producer) blockReasonFor(m message.Message, delayed, staged bool) blockReason {
	s, r := p.session, p.route
	b, scratch := s.broker, s.broker.shared.Scratch
	if b.memory.IsFull() {
		return blockReason{limit: LimitMemory}
	}
	if delayed || staged || p.persistent {
		status := s.changes.storeStatus()
		highWater := r.Rules.Limits.StoreBytes / 100 * int64(r.Policy.StoreHighWater)
		if delayed && scratch == nil { // The store is memory too, and no cursor counts these.
			highWater = min(highWater, r.Rules.Limits.MemoryBytes)
		}
		switch {
		case status.Err == nil && !status.Full && status.UsedBytes < highWater, !delayed && !staged && !r.Stores():
		case isDiskFull(*status):
			return blockReason{limit: LimitDisk}
		case status.Err != nil:
			return blockReason{limit: LimitStoreFailing}
		case status.Behind:
			return blockReason{limit: LimitStoreBehind}
		default:
			return blockReason{limit: LimitStore, bytes: highWater}
		}
	}
	if delayed {
		return blockReason{}
	}
	if scratch != nil && scratch.UsedBytes() >= r.Rules.Limits.TempBytes && r.FindQueue(func(q *queue.Queue) bool { return q.MaySpill(p.persistent) }) != nil {
		return blockReason{limit: LimitTemp}
	}
	if scratch != nil && scratch.IsFull() { // Only a queue that could take the message by spilling alone must wait.
		if q := r.FindQueue(func(q *queue.Queue) bool { return q.MaySpill(p.persistent) && q.IsOverfull() }); q != nil {
			return blockReason{limit: LimitDisk, queue: q, bytes: q.Bound.Held()}
		}
	}
	cost := commit.CostOf(m)
	if m == nil {
		cost = max(cost, p.usualCost)
	}
	if q := r.FullQueue(cost, m, s.info.ClientID); q != nil {
		return blockReason{limit: LimitDestinationMemory, queue: q, bytes: cost}
	}
	return blockReason{}
}

func whenFull(r *route.Route, reason blockReason) policy.WhenFull {
	p := r.Policy
	if reason.queue != nil {
		p = reason.queue.Policy()
	}
	if p.WhenFull != nil {
		return *p.WhenFull
	}
	return r.Rules.Limits.WhenFull
}

// holdBack returns ErrFull, or ErrNoSpace if m has waited as long as it may.
func (p *Producer) holdBack(reason blockReason, m message.Message, tx *Tx) error {
	b := p.session.broker
	if tx != nil && reason.limit == LimitMemory && b.memory.Transactions.Load() > b.memory.Percent(deadlockPercent) {
		return refuse(ErrNoSpace, "%s, and open transactions hold most of it", reason.describe(b))
	}
	var deadline time.Time
	if when := whenFull(p.route, reason); when.Fail {
		if reason.limit == LimitMemory && b.shared.Scratch != nil {
			when.After = max(when.After, shedGrace)
		}
		if deadline = p.wait.Deadline; deadline.IsZero() {
			deadline = time.Now().Add(when.After)
		}
		if !time.Now().Before(deadline) {
			p.logWait(reason, "send refused")
			return refuse(ErrNoSpace, "no space for the message: %s", reason.describe(b))
		}
	}
	if size := int64(len(m)); size > max(p.parked, largeMessageBytes) {
		b.memory.Reading.Add(size - p.parked)
		p.parked = size
	}
	p.heldBack = true
	p.beginWait(reason, deadline)
	return ErrFull
}

func (p *Producer) beginWait(reason blockReason, deadline time.Time) {
	p.logWait(reason, "producer blocked; it resumes when there is room")
	reason.session, reason.route = p.session, p.route
	p.session.broker.waits.Enter(&p.wait, reason, deadline)
}

func (p *Producer) endWait() {
	if b := p.session.broker; !p.wait.Since.IsZero() {
		b.waits.Leave(&p.wait)
		b.memory.Reading.Add(-p.parked)
		p.parked, p.heldBack = 0, false
	}
}

// HeldBecause says, after ErrFull, which limit stands in the way.
func (p *Producer) HeldBecause() string {
	if !p.heldBack {
		return "a large transaction is being committed"
	}
	return p.wait.Reason.describe(p.session.broker)
}

// ShouldSetAside reports, after ErrFull, that the message takes memory which other senders may need.
// Only one that waits for its own destination may take, with its file, the room that the store needs.
func (p *Producer) ShouldSetAside() bool {
	b := p.session.broker
	return p.parked > 0 && b.memory.Reading.Load() > b.memory.Limit()/4 && !p.ShouldStayInMemory() &&
		(p.wait.Reason.limit == LimitDestinationMemory || b.LeavesRoomToStore(p.parked))
}

// ShouldStayInMemory reports, after ErrFull, that the message waits for room on the disk, which it could take
// itself in a scratch file. Even so it must leave memory if other large messages could not be read beside it.
func (p *Producer) ShouldStayInMemory() bool {
	return p.heldBack && p.wait.Reason.need.Bytes > 0 && p.session.broker.leavesRoomToRead()
}

// SetAside says that the message which was held back has left memory. The producer goes on waiting.
func (p *Producer) SetAside() {
	m := p.session.broker.memory
	m.Reading.Add(-p.parked)
	p.parked = 0
	m.Freed()
}

// MustWait reports whether the message that was held back would be held back again. Client.Resume follows if so.
func (p *Producer) MustWait() bool {
	w := &p.wait
	if !p.heldBack || p.route.IsStale() || !w.Deadline.IsZero() && !time.Now().Before(w.Deadline) || !w.Reason.Stands() {
		return false
	}
	p.beginWait(w.Reason, w.Deadline)
	return true
}

func (p *Producer) logWait(reason blockReason, what string) {
	if s := p.session; p.wait.Since.IsZero() && p.waitLog.Allows() {
		s.broker.shared.Log.Warn().Str("client", s.info.ClientID).Str("remote", s.info.Remote).
			Stringer("destination", p.route.To[0]).Str("limit", reason.limit).Str("reason", reason.describe(s.broker)).Msg(what)
	}
}

// Room returns how many messages, up to most, the client may be invited to send.
// After 0, Client.Resume is called when there may be more.
func (p *Producer) Room(most int) int {
	if p.refreshRoute() != nil {
		return min(most, 1) // The next Send says what is wrong.
	}
	if p.heldBack {
		return 0
	}
	if reason := p.blockReasonFor(nil, false, false); reason.limit != "" {
		if whenFull(p.route, reason).Fail {
			return min(most, 1) // A send must come before it can be refused.
		}
		p.beginWait(reason, time.Time{})
		return 0
	}
	p.endWait()
	m := p.session.broker.memory
	free := (m.Limit() - m.Used()) / 4
	p.route.FindQueue(func(q *queue.Queue) bool {
		if q.Bound.IsSet() {
			free = min(free, q.Bound.Limit()-q.Bound.Held())
		}
		return false
	})
	return int(min(max(free/cmp.Or(p.usualCost, unknownCost), 1), int64(most)))
}

// errAtMaximum is the answer to a send that q has refused.
func errAtMaximum(q *queue.Queue) error {
	return refuse(ErrNoSpace, "no space for the message: %s is at its maximum length or size", q.Destination)
}

func errDiskTooSmall(bytes, largest int64) error {
	return refuse(ErrNoSpace, "no space for the message: the store's disk is too small for %s at once, and is sure to take only %s even when it is empty",
		humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(largest)))
}

// keptPlaces are those that a transaction's sends have in queues which refuse sends at their maximum.
// So a send is refused when it is made, and the commit never is.
type keptPlaces map[*queue.Queue]queue.Places

// keep keeps a place for m in each such queue on its route, or in none.
func (k *keptPlaces) keep(r *route.Route, m message.Message) error {
	queues := r.Refusing(m)
	for i, q := range queues {
		if place := queue.PlaceFor(m); !q.Keep(place, true) {
			for _, earlier := range queues[:i] {
				earlier.Free(place)
			}
			return errAtMaximum(q)
		}
	}
	for _, q := range queues {
		if *k == nil {
			*k = keptPlaces{}
		}
		places := (*k)[q]
		places.Add(queue.PlaceFor(m))
		(*k)[q] = places
	}
	return nil
}

func (k keptPlaces) free() {
	for q, places := range k {
		q.Free(places)
	}
}
