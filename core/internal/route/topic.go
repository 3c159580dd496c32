package route

import (
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

// mostKeysInEachTopic bounds the index of a subscription to a pattern or a list, since every topic that it hears has its own.
const mostKeysInEachTopic = 4

// Topic routes to its subscriptions, and remembers what its policy says to.
type Topic struct {
	Destination message.Destination
	// Published counts what was sent, and Unheard what of it reached no queue or
	// subscription by any route, the latest at the epoch millisecond LastUnheard.
	Published, Unheard, LastUnheard atomic.Int64
	// Born is its place among all that the broker has made.
	Born uint64

	registry *Registry
	owner    uint64 // the session of a temporary topic
	// standsIn says that it does not exist, and belongs to one route.
	standsIn bool
	policy   atomic.Pointer[policy.Policy]
	deleted  atomic.Bool
	// subscribers is nil when the subscriptions have changed.
	subscribers atomic.Pointer[Subscribers]
	timer       timer.Timer
	// former is the accounts of its past subscriptions. The registry's lock guards it.
	former queue.Counters

	mu      sync.Mutex
	history history
	// forgetful says that the history has been cut short for want of memory.
	forgetful bool
	// publishedBefore is the count at quietSince, by which idleness is told.
	publishedBefore, quietSince int64
}

func newTopic(r *Registry, d message.Destination, owner uint64) *Topic {
	t := &Topic{registry: r, Destination: d, owner: owner, Born: r.Sequence.Add(1), quietSince: timer.Now()}
	t.timer.Fire = t.fire
	t.configure()
	return t
}

func (t *Topic) Policy() *policy.Policy { return t.policy.Load() }

func (t *Topic) configure() {
	t.policy.Store(t.registry.Rules.Load().PolicyOf(t.Destination))
	t.subscribers.Store(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tidyLocked(timer.Now())
}

// tidyLocked forgets what the recovery policy no longer covers, and sets the timer.
func (t *Topic) tidyLocked(now int64) {
	p := t.Policy()
	t.charge(-t.history.trim(p.Recovery, now))
	if due := t.history.nextDue(p.Recovery); due != 0 {
		t.registry.Timers.Set(&t.timer, due)
	}
	if p.IdleTimeout > 0 && t.owner == 0 {
		t.registry.Timers.Set(&t.timer, t.quietSince+p.IdleTimeout.Milliseconds())
	}
}

func (t *Topic) fire(now int64) {
	r := t.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.deleted.Load() {
		return
	}
	timeout := t.Policy().IdleTimeout.Milliseconds()
	t.mu.Lock()
	idle := timeout > 0 && t.owner == 0 && now >= t.quietSince+timeout
	if idle && (t.Published.Load() != t.publishedBefore || len(r.Subscriptions.ofLocked(t.Destination)) > 0) {
		idle, t.publishedBefore, t.quietSince = false, t.Published.Load(), now
	}
	t.tidyLocked(now)
	t.mu.Unlock()
	if idle {
		r.deleteTopicLocked(t)
	}
}

func (t *Topic) close() {
	t.subscribers.Store(nil)
	t.registry.Timers.Cancel(&t.timer)
	t.registry.Retired.Unheard.Add(t.Unheard.Load())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.charge(-t.history.clear())
}

// removeSubscriber takes the final counters of a subscription. The caller holds the registry's write lock.
func (t *Topic) removeSubscriber(q *queue.Queue, counters *queue.Counters) {
	if t.subscribers.Store(nil); !q.Subscription.HearsMany {
		t.former.Add(counters)
	}
}

// Accounts returns the topic's subscriptions, and the counters of those to it alone that are gone.
func (t *Topic) Accounts() ([]*queue.Queue, queue.Counters) {
	t.registry.mu.RLock()
	defer t.registry.mu.RUnlock()
	return t.registry.Subscriptions.ofLocked(t.Destination), t.former
}

// Subscribers is the subscriptions of one topic at one moment.
type Subscribers struct {
	All []*queue.Queue
	// Stored counts the durable ones.
	Stored int
	// others must each be asked. The rest are looked up by the message's headers.
	others []*queue.Queue
	index  selector.Index[*queue.Queue]
	// bounded are those of them all that can hold a producer back.
	bounded []*queue.Queue
}

func (t *Topic) Subscribers() *Subscribers {
	if s := t.subscribers.Load(); s != nil {
		return s
	}
	r := t.registry
	r.mu.RLock()
	defer r.mu.RUnlock()
	s := newSubscribers(r.Subscriptions.ofLocked(t.Destination))
	if !t.deleted.Load() { // Nobody would tell a deleted topic of a change.
		t.subscribers.Store(s)
	}
	return s
}

func newSubscribers(queues []*queue.Queue) *Subscribers {
	s := &Subscribers{All: queues}
	for _, q := range queues {
		if q.Stored {
			s.Stored++
		}
		if q.Bound.IsSet() {
			s.bounded = append(s.bounded, q)
		}
		mostKeys := selector.MostKeys
		if q.Subscription.HearsMany {
			mostKeys = mostKeysInEachTopic
		}
		if s.index.Add(q, q.Subscription.Selector, mostKeys) == nil {
			s.others = append(s.others, q)
		}
	}
	return s
}

// candidates returns, once each, the indexed subscriptions that may want e. It may put them in room, which is empty.
func (s *Subscribers) candidates(room []*queue.Queue, e *message.Envelope) []*queue.Queue {
	var first []*queue.Queue
	for queues := range s.index.Candidates(e) {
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

func (t *Topic) publish(ch *commit.Change, e *message.Envelope, notes targetNotes, publisher string) {
	ch.EnterTopic(t.Destination.Name)
	ch.Ordered = ch.Ordered || t.Policy().StrictOrder
	offer := func(queues []*queue.Queue) {
		for _, q := range queues {
			switch sub := q.Subscription; {
			case !sub.Wants(e, publisher):
			case sub.HearsMany:
				ch.Place(q, notes.withTopic)
			default:
				ch.Place(q, notes.plain)
			}
		}
	}
	s := t.remember(e, ch.Now())
	offer(s.others)
	var room [16]*queue.Queue
	offer(s.candidates(room[:0], e))
}

// remember counts e, keeps it if that is wanted, and returns who is to get it
// now. A subscription that is made meanwhile gets it from one or the other.
func (t *Topic) remember(e *message.Envelope, now int64) *Subscribers {
	t.Published.Add(1)
	recovery := t.Policy().Recovery
	retain := isToBeRetained(e.Message)
	for {
		s := t.Subscribers()
		if !retain && recovery == (policy.Recovery{}) || t.standsIn {
			return s
		}
		t.mu.Lock()
		deleted, current := t.deleted.Load(), t.subscribers.Load() == s
		if current && !deleted {
			t.charge(t.history.add(e, retain, recovery, now))
			t.fitHistoryLocked(retain)
			t.tidyLocked(now)
		}
		t.mu.Unlock()
		if current || deleted {
			return s
		}
	}
}
