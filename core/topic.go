package core

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// topic routes to its subscriptions, and remembers what its policy says to.
type topic struct {
	broker      *Broker
	destination message.Destination
	owner       *Session // of a temporary topic
	born        moment
	policy      atomic.Pointer[policy.Policy]
	deleted     atomic.Bool
	// audience is nil when the subscriptions have changed.
	audience atomic.Pointer[audience]
	// published counts what was sent, and unheard what of it reached no queue or
	// subscription by any route, the latest at the epoch millisecond lastUnheard.
	published, unheard, lastUnheard atomic.Int64
	visit                           appointment
	// former is the accounts of its past subscriptions. The registry's lock guards it.
	former ledger

	mu      sync.Mutex
	history history
	// forgetful says that the history has been cut short for want of memory.
	forgetful bool
	// publishedBefore is the count at quietSince, by which idleness is told.
	publishedBefore, quietSince int64
}

func newTopic(b *Broker, d message.Destination, owner *Session) *topic {
	t := &topic{broker: b, destination: d, owner: owner, born: b.nextMoment(), quietSince: nowMillis()}
	t.visit.keep = t.keepAppointment
	t.configure(b.rules.Load())
	return t
}

func (t *topic) configure(r *rules) {
	t.policy.Store(r.policyOf(t.destination))
	t.audience.Store(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tidyLocked(nowMillis())
}

// tidyLocked forgets what the recovery policy no longer covers, and books the next visit.
func (t *topic) tidyLocked(now int64) {
	p := t.policy.Load()
	t.broker.chargeHistory(-t.history.trim(p.Recovery, now))
	if due := t.history.nextDue(p.Recovery); due != 0 {
		t.broker.agenda.book(&t.visit, due)
	}
	if p.IdleTimeout > 0 && t.owner == nil {
		t.broker.agenda.book(&t.visit, t.quietSince+p.IdleTimeout.Milliseconds())
	}
}

func (t *topic) keepAppointment(now int64) {
	b := t.broker
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	if t.deleted.Load() {
		return
	}
	timeout := t.policy.Load().IdleTimeout.Milliseconds()
	t.mu.Lock()
	idle := timeout > 0 && t.owner == nil && now >= t.quietSince+timeout
	if idle && (t.published.Load() != t.publishedBefore || len(b.registry.subscribers.covering(t.destination.Name)) > 0) {
		idle, t.publishedBefore, t.quietSince = false, t.published.Load(), now
	}
	t.tidyLocked(now)
	t.mu.Unlock()
	if idle {
		b.deleteTopicLocked(t)
	}
}

func (t *topic) close() {
	t.audience.Store(nil)
	t.broker.agenda.cancel(&t.visit)
	t.broker.retired.addUnheard(t.unheard.Load())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.broker.chargeHistory(-t.history.clear())
}

// audience is the subscriptions of one topic at one moment.
type audience struct {
	all []*queue
	// others must each be asked. Those with a selector of the form
	// name = 'value' are looked up by the message's value instead.
	others  []*queue
	indexes []equalityIndex
	// bounded are those of them all that can hold a producer back.
	bounded []*queue
	// stores says that one of them is durable.
	stores bool
}

type equalityIndex struct {
	property string
	byValue  map[string][]*queue
}

func (t *topic) currentAudience() *audience {
	if a := t.audience.Load(); a != nil {
		return a
	}
	r := &t.broker.registry
	r.mu.RLock()
	defer r.mu.RUnlock()
	a := newAudience(distinct(r.subscribersOf(t.destination.Kind).covering(t.destination.Name)))
	if !t.deleted.Load() { // Nobody would tell a deleted topic of a change.
		t.audience.Store(a)
	}
	return a
}

// distinct returns each of queues once, oldest first.
func distinct(queues []*queue) []*queue {
	slices.SortFunc(queues, func(a, b *queue) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(queues)
}

func newAudience(queues []*queue) *audience {
	a := &audience{all: queues}
	positions := map[string]int{}
	for _, q := range queues {
		a.stores = a.stores || q.stored
		if q.bound.Load() > 0 {
			a.bounded = append(a.bounded, q)
		}
		property, value, ok := q.subscription.selector.Equality()
		if !ok {
			a.others = append(a.others, q)
			continue
		}
		i, known := positions[property]
		if !known {
			i = len(a.indexes)
			positions[property] = i
			a.indexes = append(a.indexes, equalityIndex{property, map[string][]*queue{}})
		}
		a.indexes[i].byValue[value] = append(a.indexes[i].byValue[value], q)
	}
	return a
}

// candidates returns the subscriptions that may want e.
func (x *equalityIndex) candidates(e *message.Envelope) []*queue {
	value, ok := e.Property(x.property)
	if !ok {
		return nil
	}
	return x.byValue[value.String()]
}

// publish counts e, remembers it if that is wanted, and returns who is to get it
// now. A subscription that is made meanwhile gets it from one or the other.
func (t *topic) publish(e *message.Envelope, now int64) *audience {
	t.published.Add(1)
	recovery := t.policy.Load().Recovery
	retain := e.Message.HasDirectives() && asksToBeRetained(e.Message)
	for {
		a := t.currentAudience()
		if !retain && recovery == (policy.Recovery{}) {
			return a
		}
		t.mu.Lock()
		deleted, current := t.deleted.Load(), t.audience.Load() == a
		if current && !deleted {
			t.broker.chargeHistory(t.history.add(e, retain, recovery, now))
			t.fitHistoryLocked(retain)
			t.tidyLocked(now)
		}
		t.mu.Unlock()
		if current || deleted {
			return a
		}
	}
}
