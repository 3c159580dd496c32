package route

import (
	"slices"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Send adds the arrivals of a message, whose note may be nil, and charges the change for them. The caller has
// reserved its Need. publisher is the sender's client id, and empty for the broker's own sends, which no right or limit stops.
func (r *Route) Send(ch *commit.Change, m message.Message, note *message.Note, publisher string) {
	r = r.For(m)
	e := &ch.Envelope
	*e = message.Envelope{Message: m, Note: note}
	ch.Begin(e, "")
	for i := range r.targets {
		t := &r.targets[i]
		if !t.passes(e) {
			continue
		}
		notes := t.notes
		if note != nil {
			notes = t.notesFor(note)
		}
		if t.queue != nil {
			ch.Place(t.queue, notes.plain)
		} else {
			t.topic.publish(ch, e, notes, publisher)
		}
	}
	if r.exchange != nil {
		r.countPublished(ch, m)
	}
	switch places := ch.Places(); {
	case places > 0:
		ch.Charge(commit.CostOf(m) + int64(places-1)*commit.PlaceBytes)
	case !ch.Spares:
		r.countUnheard(ch.Now())
	}
}

func (r *Route) countUnheard(now int64) {
	if i := slices.IndexFunc(r.targets, func(t target) bool { return t.topic != nil && !t.topic.standsIn }); i >= 0 {
		r.targets[i].topic.Unheard.Add(1)
		r.targets[i].topic.LastUnheard.Store(now)
	} else {
		r.registry.Retired.Unheard.Add(1)
	}
}

// Need is the most that the store writes for a message that is sent now. e is room for it, which is overwritten.
func (r *Route) Need(e *message.Envelope, m message.Message, note *message.Note) storage.Need {
	need := storage.Need{Bytes: int64(len(m))}
	if *e = (message.Envelope{Message: m, Note: note}); !e.Persistent() {
		return need
	}
	r = r.For(m)
	for i := range r.targets {
		switch t := &r.targets[i]; {
		case !t.passes(e):
		case t.topic != nil:
			need.Subscriptions += t.topic.current().countDurable()
		case t.queue.Stored:
			need.Queues++
		}
	}
	return need
}

// Places is the most queues that a message could reach.
func (r *Route) Places() (places int) {
	for i := range r.targets {
		if t := &r.targets[i]; t.topic != nil {
			places += t.topic.current().count()
		} else {
			places++
		}
	}
	return places
}

// Stores reports whether a persistent message can reach the store.
func (r *Route) Stores() bool {
	return slices.ContainsFunc(r.targets, func(t target) bool {
		return t.queue != nil && t.queue.Stored || t.topic != nil && t.topic.current().countDurable() > 0
	})
}

// OnlyQueue returns the queue, if every message goes to it and nowhere else, and otherwise nil.
func (r *Route) OnlyQueue() *queue.Queue {
	if len(r.targets) != 1 || r.exchange != nil || r.grounds.NeedsMessage || len(r.targets[0].ways[0]) > 0 {
		return nil
	}
	return r.targets[0].queue
}

// FindQueue returns the first queue or subscription on the route that passes test, or nil.
func (r *Route) FindQueue(test func(*queue.Queue) bool) *queue.Queue {
	for i := range r.targets {
		if t := &r.targets[i]; t.topic != nil {
			if q := t.topic.current().find(test); q != nil {
				return q
			}
		} else if test(t.queue) {
			return t.queue
		}
	}
	return nil
}

// FullQueue returns a queue that has no room for so many bytes and that m would reach, or any message if m is nil.
func (r *Route) FullQueue(bytes int64, m message.Message, publisher string) *queue.Queue {
	for i := range r.targets {
		t := &r.targets[i]
		queues := []*queue.Queue{t.queue}
		if t.topic != nil {
			queues = t.topic.current().mayBeFull()
		}
		for _, q := range queues {
			if q.IsFullFor(bytes) && (m == nil || t.reaches(q, m, publisher)) {
				return q
			}
		}
	}
	return nil
}

func (t *target) reaches(q *queue.Queue, m message.Message, publisher string) bool {
	e := message.Envelope{Message: m}
	return t.passes(&e) && (q.Subscription == nil || q.Subscription.Wants(&e, publisher))
}

// Refusing returns the queues that m would reach and that refuse sends at their maximum. r must be the route that m takes.
func (r *Route) Refusing(m message.Message) (queues []*queue.Queue) {
	for i := range r.targets {
		if t := &r.targets[i]; t.queue != nil && t.queue.Policy().Refuses() && t.reaches(t.queue, m, "") {
			queues = append(queues, t.queue)
		}
	}
	return queues
}
