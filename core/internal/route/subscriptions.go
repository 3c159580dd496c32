package route

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
)

// Subscriptions has the queues that topics fill. The registry's lock guards it.
type Subscriptions struct {
	registry *Registry
	// byID has them all, and byKey the durable and shared ones.
	byID  map[storage.QueueID]*queue.Queue
	byKey map[queue.SubscriptionKey]*queue.Queue
	// By pattern: those to topics, and those to temporary topics.
	lasting, temporary collect.Trie[queue.Queue]
	// listeners counts those that could hear an advisory. It is read with no lock, so that an event costs little while there is none.
	listeners atomic.Int64
}

func (ss *Subscriptions) hearAdvisories() bool { return ss.listeners.Load() > 0 }

func (ss *Subscriptions) findOrMakeLocked(want *Request) (*queue.Queue, error) {
	r, sub := ss.registry, want.Subscription
	switch old := ss.byKey[sub.SubscriptionKey]; {
	case old != want.Existing:
		return nil, ErrChanged
	case old == nil:
		if err := r.CheckRoom(); err != nil {
			return nil, err
		}
	case sub.IsLike(old.Subscription) && (sub.Shared || Unused(old.Use())):
		return old, nil
	default: // The new one takes its room, whatever the limit.
		if err := CheckNoneHeld(old, old.Use()); err != nil && old.Stored {
			return nil, err
		}
		if r.deleteLocked(old, dispatch.DroppedUnsubscribed, Unused); !old.IsDeleted() {
			return nil, refusal.New(refusal.ErrInUse, "the subscription %q already has a consumer", sub.Name)
		}
	}
	q := sub.NewQueue()
	if q.Open(r.Shared); !sub.Durable && hearsAdvisories(sub) && r.Rules.Load().Advisories {
		tell := want.TellOfPresent
		r.Advisor.Announce(func(*commit.Change) { tell(q) })
	}
	r.addLocked(q)
	return q, nil
}

func (ss *Subscriptions) addLocked(q *queue.Queue) {
	sub := q.Subscription
	if ss.byID[q.ID] = q; sub.Name != "" {
		ss.byKey[sub.SubscriptionKey] = q
	}
	if hearsAdvisories(sub) { // It is to hear of the topics that it makes itself.
		ss.listeners.Add(1)
	}
	for _, d := range sub.Topics {
		if !policy.IsPattern(d.Name) {
			ss.registry.findOrMakeLocked(d)
		}
		ss.byPattern(d.Kind).Add(d.Name, q)
	}
	ss.greetLocked(q)
}

// greetLocked makes a new subscription known to its topics and, if it is retroactive, first gives it what they remember.
func (ss *Subscriptions) greetLocked(q *queue.Queue) {
	ch, topics := ss.registry.NewChange(), ss.registry.destinations.topicsHeardBy(q.Subscription)
	next := make([]*subscribers, len(topics))
	for i, t := range topics {
		next[i] = t.greet(ch, q)
	}
	ch.Commit() // It has only a subscription's arrivals, and those are never made anew.
	for i, t := range topics {
		t.setSubscribers(next[i])
	}
}

func (ss *Subscriptions) removeLocked(q *queue.Queue, counters *queue.Counters) {
	sub := q.Subscription
	if hearsAdvisories(sub) {
		ss.listeners.Add(-1)
	}
	delete(ss.byID, q.ID)
	delete(ss.byKey, sub.SubscriptionKey)
	for _, d := range sub.Topics {
		ss.byPattern(d.Kind).Remove(d.Name, q)
	}
	for _, t := range ss.registry.destinations.topicsHeardBy(sub) {
		t.removeSubscriber(q, counters)
	}
}

func (ss *Subscriptions) byPattern(kind message.Kind) *collect.Trie[queue.Queue] {
	if kind.IsTemporary() {
		return &ss.temporary
	}
	return &ss.lasting
}

func (ss *Subscriptions) ofLocked(topic message.Destination) []*queue.Queue {
	return Distinct(ss.byPattern(topic.Kind).Covering(topic.Name))
}

// Of returns the subscriptions that hear a topic, which need not exist.
func (ss *Subscriptions) Of(topic message.Destination) []*queue.Queue {
	ss.registry.mu.RLock()
	defer ss.registry.mu.RUnlock()
	return ss.ofLocked(topic)
}

// Named returns a durable or shared subscription, and Numbered any. They return nil if there is none.
func (ss *Subscriptions) Named(key queue.SubscriptionKey) *queue.Queue {
	ss.registry.mu.RLock()
	defer ss.registry.mu.RUnlock()
	return ss.byKey[key]
}

func (ss *Subscriptions) Numbered(id storage.QueueID) *queue.Queue {
	ss.registry.mu.RLock()
	defer ss.registry.mu.RUnlock()
	return ss.byID[id]
}

func (ss *Subscriptions) addToLocked(all *Contents) {
	all.Queues, all.Subscriptions = slices.AppendSeq(all.Queues, maps.Values(ss.byID)), len(ss.byID)
}
