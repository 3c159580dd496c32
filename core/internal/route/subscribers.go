package route

import (
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/selector"
)

const (
	// mostKeysInEachTopic bounds the index of a subscription to a pattern or a list, since every topic that it hears has its own.
	mostKeysInEachTopic = 4
	// fewSubscribers are simply looked up again after each change.
	fewSubscribers = 64
	// layerRatio is how many times each layer is larger than the next, at least.
	layerRatio = 8
	// messagesPerMerged is how many messages for each subscriber must pass, with no change, to be worth making one layer of all.
	messagesPerMerged = 4
)

// subscribers is the subscriptions of one topic at one moment. It never changes, so messages read it with no lock.
//
// A change makes another that shares most of it. Newcomers are indexed in small layers, which merge as they
// grow, so each is indexed a logarithmic number of times. Those that end stay in their layers, and are passed over.
type subscribers struct {
	// all are oldest first, and bounded are those that can hold a producer back. A successor may append to either.
	all, bounded []*queue.Queue
	layers       []layer
	// ended counts the deleted ones in all, and durable the stored ones among the rest.
	ended, durable int
}

// layer indexes a run of all, which begins at from.
type layer struct {
	from int
	// others must each be asked. The rest are looked up by the message's headers.
	others []*queue.Queue
	index  selector.Index[*queue.Queue]
}

func newSubscribers(queues []*queue.Queue) *subscribers {
	s := &subscribers{all: queues, layers: []layer{newLayer(queues, 0)}}
	for _, q := range queues {
		s.classify(q)
	}
	return s
}

func (s *subscribers) classify(q *queue.Queue) {
	if q.Stored {
		s.durable++
	}
	if q.Bound.IsSet() {
		s.bounded = append(s.bounded, q)
	}
}

// with returns s's one successor. It returns nil if s is, or if it is time to look them all up again.
func (s *subscribers) with(q *queue.Queue) *subscribers {
	if s == nil || len(s.all) < fewSubscribers {
		return nil
	}
	next, kept, from := *s, len(s.layers), len(s.all)
	next.all = append(s.all, q)
	for from-s.layers[kept-1].from < layerRatio*(len(next.all)-from) {
		if kept--; kept == 0 {
			return nil
		}
		from = s.layers[kept].from
	}
	next.layers = append(s.layers[:kept:kept], newLayer(next.all, from))
	next.classify(q)
	return &next
}

// without is the same for a subscription that has been deleted.
func (s *subscribers) without(q *queue.Queue) *subscribers {
	if s == nil || len(s.all) < fewSubscribers || s.ended >= len(s.all)/layerRatio {
		return nil
	}
	next := *s
	if next.ended++; q.Stored {
		next.durable--
	}
	return &next
}

func (s *subscribers) count() int        { return len(s.all) - s.ended }
func (s *subscribers) countDurable() int { return s.durable }

// mayBeFull returns those that can hold a producer back. One that has ended is never full.
func (s *subscribers) mayBeFull() []*queue.Queue { return s.bounded }

func (s *subscribers) hasEnded(q *queue.Queue) bool { return s.ended > 0 && q.IsDeleted() }

// find returns the first that passes test, or nil.
func (s *subscribers) find(test func(*queue.Queue) bool) *queue.Queue {
	for _, q := range s.all {
		if !s.hasEnded(q) && test(q) {
			return q
		}
	}
	return nil
}

// place puts a message in those that want it.
func (s *subscribers) place(ch *commit.Change, e *message.Envelope, notes targetNotes, publisher string) {
	offer := func(queues []*queue.Queue) {
		for _, q := range queues {
			switch sub := q.Subscription; {
			case s.hasEnded(q) || !sub.Wants(e, publisher):
			case sub.HearsMany:
				ch.Place(q, notes.withTopic)
			default:
				ch.Place(q, notes.plain)
			}
		}
	}
	var room [16]*queue.Queue
	for i := range s.layers {
		offer(s.layers[i].others)
		offer(s.layers[i].candidates(room[:0], e))
	}
}

func newLayer(all []*queue.Queue, from int) layer {
	l := layer{from: from}
	for _, q := range all[from:] {
		mostKeys := selector.MostKeys
		if q.Subscription.HearsMany {
			mostKeys = mostKeysInEachTopic
		}
		if l.index.Add(q, q.Subscription.Selector, mostKeys) == nil {
			l.others = append(l.others, q)
		}
	}
	return l
}

// candidates returns, once each, the indexed subscriptions that may want e. It may put them in room, which is empty.
func (l *layer) candidates(room []*queue.Queue, e *message.Envelope) []*queue.Queue {
	var first []*queue.Queue
	for queues := range l.index.Candidates(e) {
		if first == nil {
			first = queues
		} else {
			room = append(room, queues...)
		}
	}
	if len(room) == 0 {
		return first
	}
	return Distinct(append(room, first...))
}
