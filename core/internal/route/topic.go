package route

import (
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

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
	// subscribers is nil when they must be looked up again.
	subscribers atomic.Pointer[subscribers]
	// mergeAt is the count of Published at which they are, to merge their layers.
	mergeAt atomic.Int64
	timer   timer.Timer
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
	if t.setSubscribers(t.subscribers.Swap(nil).without(q)); !q.Subscription.HearsMany {
		t.former.Add(counters)
	}
}

// Accounts returns the topic's subscriptions, and the counters of those to it alone that are gone.
func (t *Topic) Accounts() ([]*queue.Queue, queue.Counters) {
	t.registry.mu.RLock()
	defer t.registry.mu.RUnlock()
	return t.registry.Subscriptions.ofLocked(t.Destination), t.former
}

// Subscriptions returns those that hear the topic, oldest first.
func (t *Topic) Subscriptions() []*queue.Queue { return t.registry.Subscriptions.Of(t.Destination) }

// setSubscribers takes the answer of with or without. The caller holds the registry's write lock.
func (t *Topic) setSubscribers(s *subscribers) {
	if s != nil {
		t.mergeAt.Store(t.Published.Load() + messagesPerMerged*int64(s.count()))
		t.subscribers.Store(s)
	}
}

func (t *Topic) current() *subscribers {
	if s := t.subscribers.Load(); s != nil {
		return s
	}
	r := t.registry
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := t.subscribers.Load(); s != nil { // It has waited for a change.
		return s
	}
	s := newSubscribers(r.Subscriptions.ofLocked(t.Destination))
	if !t.deleted.Load() { // Nobody would tell a deleted topic of a change.
		t.subscribers.Store(s)
	}
	return s
}

func (t *Topic) publish(ch *commit.Change, e *message.Envelope, notes targetNotes, publisher string) {
	ch.EnterTopic(t.Destination.Name)
	ch.Ordered = ch.Ordered || t.Policy().StrictOrder
	t.remember(e, ch.Now()).place(ch, e, notes, publisher)
}

// remember counts e, keeps it if that is wanted, and returns who is to get it
// now. A subscription that is made meanwhile gets it from one or the other.
func (t *Topic) remember(e *message.Envelope, now int64) *subscribers {
	if t.Published.Add(1) == t.mergeAt.Load() {
		t.subscribers.Store(nil)
	}
	recovery := t.Policy().Recovery
	retain := isToBeRetained(e.Message)
	for {
		s := t.current()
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
