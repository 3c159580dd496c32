package core

import (
	"cmp"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

const (
	// largeMessageBytes is the size from which a front-end reserves memory as it reads.
	largeMessageBytes = 64 << 10
	// shedGrace is the time that cursors get to make room before a send is refused for want of it.
	shedGrace = 250 * time.Millisecond
	// A producer that stays at a limit is logged once in this time.
	stallLogInterval = 5 * time.Minute
	// unknownCost is what Room assumes of a producer that has sent nothing.
	unknownCost = 4 << 10
)

// obstacleFor returns what stands in the way of m, or of any message if m is nil.
func (p *Producer) obstacleFor(m message.Message, delayed bool) obstacle {
	s, r := p.session, p.route
	b := s.broker
	if b.memory.isFull() {
		return obstacle{limit: LimitMemory}
	}
	if delayed || p.persistent {
		status := s.storeStatus()
		highWater := r.rules.Limits.StoreBytes / 100 * int64(r.policy.StoreHighWater)
		if delayed && b.scratch == nil { // The store is memory too, and no cursor counts these.
			highWater = min(highWater, r.rules.Limits.MemoryBytes)
		}
		switch {
		case status.Err == nil && !status.Full && status.UsedBytes < highWater, !delayed && !r.stores():
		case isDiskFull(*status):
			return obstacle{limit: LimitDisk}
		case status.Err != nil:
			return obstacle{limit: LimitStoreFailing}
		case status.Behind:
			return obstacle{limit: LimitStoreBehind}
		default:
			return obstacle{limit: LimitStore, bytes: highWater}
		}
	}
	if delayed {
		return obstacle{}
	}
	if b.scratch != nil && b.scratch.UsedBytes() >= r.rules.Limits.TempBytes && r.mayNeedScratch(p.persistent) {
		return obstacle{limit: LimitTemp}
	}
	if b.scratch != nil && b.scratch.IsFull() {
		if q := r.overfullQueue(p.persistent); q != nil {
			return obstacle{limit: LimitDisk, queue: q, bytes: q.held.Load()}
		}
	}
	return p.fullQueueFor(m)
}

func (p *Producer) fullQueueFor(m message.Message) obstacle {
	cost := costOf(m)
	if m == nil {
		cost = max(cost, p.usualCost)
	}
	for i := range p.route.stops {
		s := &p.route.stops[i]
		queues := []*queue{s.queue}
		if s.topic != nil {
			queues = s.topic.currentAudience().bounded
		}
		for _, q := range queues {
			if q.isFullFor(cost) && (m == nil || s.reaches(q, m, p.session)) {
				return obstacle{limit: LimitDestinationMemory, queue: q, bytes: cost}
			}
		}
	}
	return obstacle{}
}

func (s *stop) reaches(q *queue, m message.Message, sender *Session) bool {
	e := message.Envelope{Message: m, Destination: s.destination()}
	return s.passes(&e) && (q.subscription == nil || q.subscription.wants(&e, sender))
}

// someQueue reports whether the route leads to a queue or a subscription that passes test.
func (r *route) someQueue(test func(*queue) bool) bool {
	for i := range r.stops {
		s := &r.stops[i]
		queues := []*queue{s.queue}
		if s.topic != nil {
			queues = s.topic.currentAudience().all
		}
		for _, q := range queues {
			if test(q) {
				return true
			}
		}
	}
	return false
}

// stores reports whether a persistent message on the route can reach the store.
func (r *route) stores() bool {
	for i := range r.stops {
		if r.stops[i].stores() {
			return true
		}
	}
	return false
}

func (s *stop) stores() bool {
	if s.topic != nil {
		return s.topic.currentAudience().stores
	}
	return s.queue.stored
}

// mayNeedScratch reports whether a message on the route could end up spilled.
func (r *route) mayNeedScratch(persistent bool) bool {
	return r.someQueue(func(q *queue) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.maySpillLocked(persistent)
	})
}

// overfullQueue returns a queue on the route that could take a message only by
// spilling, or nil. The others go on while the scratch area's disk is full.
func (r *route) overfullQueue(persistent bool) (overfull *queue) {
	r.someQueue(func(q *queue) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.maySpillLocked(persistent) && q.cursor.IsOverfull() {
			overfull = q
		}
		return overfull != nil
	})
	return overfull
}

func (q *queue) maySpillLocked(persistent bool) bool {
	return q.kind == policy.FileCursor || q.kind == policy.StoreCursor && (!persistent || !q.stored)
}

func (r *route) whenFull(o obstacle) policy.WhenFull {
	p := r.policy
	if o.queue != nil {
		p = o.queue.policy.Load()
	}
	if p.WhenFull != nil {
		return *p.WhenFull
	}
	return r.rules.Limits.WhenFull
}

// holdBack returns ErrFull, or ErrNoSpace if m has waited as long as it may.
func (p *Producer) holdBack(o obstacle, m message.Message, tx *Tx) error {
	b := p.session.broker
	if tx != nil && o.limit == LimitMemory && b.memory.inTransactions.Load() > b.memory.percent(relievedPercent) {
		// They could all be waiting for one another.
		return refuse(ErrNoSpace, "%s, and open transactions hold most of it", o.describe(b))
	}
	var deadline time.Time
	if when := p.route.whenFull(o); when.Fail {
		if o.limit == LimitMemory && b.scratch != nil {
			when.After = max(when.After, shedGrace)
		}
		if deadline = p.stall.deadline; deadline.IsZero() {
			deadline = time.Now().Add(when.After)
		}
		if !time.Now().Before(deadline) {
			p.logStall(o, "send refused")
			return refuse(ErrNoSpace, "no space for the message: %s", o.describe(b))
		}
	}
	if size := int64(len(m)); size > max(p.parked, largeMessageBytes) {
		b.memory.reading.Add(size - p.parked)
		p.parked = size
	}
	p.heldBack = true
	p.beginStall(o, deadline)
	return ErrFull
}

func (p *Producer) beginStall(o obstacle, deadline time.Time) {
	p.logStall(o, "producer blocked; it resumes when there is room")
	p.session.broker.stalls.enter(&p.stall, p.session, o, p.route, deadline)
}

func (p *Producer) endStall() {
	if p.stall.since.IsZero() {
		return
	}
	b := p.session.broker
	if q := p.stall.queue; q != nil {
		q.awaited.Store(false)
		signal(b.stalls.changed) // It raises the flag again for those who still wait.
	}
	b.stalls.leave(&p.stall)
	b.memory.reading.Add(-p.parked)
	p.parked, p.heldBack = 0, false
}

func (p *Producer) logStall(o obstacle, what string) {
	s := p.session
	if p.stall.since.IsZero() && (p.loggedAt.IsZero() || time.Since(p.loggedAt) > stallLogInterval) {
		p.loggedAt = time.Now()
		s.broker.log.Warn().Str("client", s.info.ClientID).Str("remote", s.info.Remote).
			Stringer("destination", p.route.to[0]).Str("limit", o.limit).Str("reason", o.describe(s.broker)).Msg(what)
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
	if o := p.obstacleFor(nil, false); o.limit != "" {
		if p.route.whenFull(o).Fail {
			return min(most, 1) // A send must come before it can be refused.
		}
		p.beginStall(o, time.Time{})
		return 0
	}
	p.endStall()
	m := &p.session.broker.memory
	free := (m.limit.Load() - m.used.Load()) / 4
	p.route.someQueue(func(q *queue) bool {
		if bound := q.bound.Load(); bound > 0 {
			free = min(free, bound-q.held.Load())
		}
		return false
	})
	return int(min(max(free/cmp.Or(p.usualCost, unknownCost), 1), int64(most)))
}
