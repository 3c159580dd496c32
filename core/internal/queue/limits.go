package queue

import (
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Places are some messages, with the bytes of their bodies, as a maximum length and size count them.
type Places struct{ Count, Bytes int64 }

// PlaceFor returns the one that a message takes.
func PlaceFor(m message.Message) Places { return Places{1, BodyBytes(m)} }

func (p *Places) Add(other Places) { p.Count, p.Bytes = p.Count+other.Count, p.Bytes+other.Bytes }

func (p *Places) subtract(other Places) { p.Add(Places{-other.Count, -other.Bytes}) }

// limits counts what a queue has against its maximum length and size.
type limits struct {
	queue *Queue
	// kept are the places of messages on their way, if the queue refuses sends.
	kept Places
	// meter is nil unless it has a maximum size.
	meter *meter
}

func (l *limits) keep(places Places) { l.kept.Add(places) }
func (l *limits) free(places Places) { l.kept.subtract(places) }
func (l *limits) keepsAny() bool     { return l.kept.Count > 0 }

// configure gives the queue a meter if its policy needs one, and otherwise takes that away.
func (l *limits) configure() {
	if q := l.queue; !q.Policy().MaxBytes.Given {
		l.meter, q.cursor.Watch = nil, nil
	} else if l.meter == nil {
		l.meter = newMeter(q)
	}
}

func (l *limits) startMeter() {
	if l.meter != nil {
		l.meter.startLocked()
	}
}

// forget is for a message that has left for good.
func (l *limits) forget(seq storage.Seq) {
	if l.meter != nil {
		l.meter.forget(seq)
	}
}

func (l *limits) ready() Places {
	totals := l.queue.cursor.Totals()
	ready := Places{Count: max(totals.Count-totals.Taken-l.queue.holds.count, 0)}
	if l.meter != nil {
		ready.Bytes = l.meter.sum()
	}
	return ready
}

// Keep keeps a place for a message that is on its way to a queue which refuses sends at its maximum. If it is
// refusable, it reports false and counts it when there is none.
func (q *Queue) Keep(place Places, refusable bool) bool {
	q.Lock()
	defer q.mu.Unlock()
	if refusable && q.limits.lacksPlace(place) {
		q.counters.Refused++
		q.deactivateIfUnusedLocked()
		return false
	}
	q.limits.keep(place)
	return true
}

// lacksPlace counts the messages that are yet to be dispatched, except as many as the consumers have room for.
func (l *limits) lacksPlace(place Places) bool {
	q := l.queue
	p, coming := q.Policy(), l.kept
	if q.arrived {
		coming.Add(l.ready())
	} else {
		place.Add(l.ready())
	}
	exceeds := func() bool { return p.Exceeds(place.Count+coming.Count, place.Bytes+coming.Bytes) }
	if exceeds() && coming.Count > 0 && !q.paused {
		passing := q.dispatcher.Room(coming.Count)
		coming.subtract(Places{passing, coming.Bytes / coming.Count * passing})
	}
	return exceeds()
}

// Free gives up places that Keep has kept, for messages that will not arrive in them.
func (q *Queue) Free(places Places) {
	q.Lock()
	defer q.mu.Unlock()
	q.limits.free(places)
	q.deactivateIfUnusedLocked()
}
