package route

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/message"
)

// Consumers attaches consumers to queues. The registry's lock guards it.
type Consumers struct {
	registry *Registry
	// wildcards are those that want every queue of some pattern.
	wildcards collect.Trie[dispatch.Consumer]
	// soles has the queues with a consumer that refuses others.
	soles map[*queue.Queue]*dispatch.Consumer
}

// Request is what a consumer wants to be attached to.
type Request struct {
	// Queues are found or made by name, and Patterns stand for every queue that they match, now or later.
	Queues   []message.Destination
	Patterns []string
	// Declared makes no queue, and Sole lets no other consumer share them.
	Declared, Sole bool
	// Subscription, unless nil, is found or made. Existing is the one of its name whose topics the client has been found to have the right to.
	Subscription *queue.Subscription
	Existing     *queue.Queue
	// TellOfPresent is announced for a new subscription that is to hear of what exists.
	TellOfPresent func(listener *queue.Queue)
}

// ErrChanged says that a Request's Existing is out of date.
var ErrChanged = errors.New("the subscription has changed")

// Attach attaches a consumer to all its queues, or to none, and returns that of its subscription. queue.Start must follow.
func (cs *Consumers) Attach(c *dispatch.Consumer, want *Request) (own *queue.Queue, err error) {
	r := cs.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	var queues []*queue.Queue
	named := map[*queue.Queue]bool{}
	for _, d := range want.Queues {
		q, err := cs.admitLocked(c, d, want)
		if err != nil {
			return nil, err
		}
		queues, named[q] = append(queues, q), true
	}
	if want.Subscription != nil {
		if own, err = r.Subscriptions.findOrMakeLocked(want); err != nil {
			return nil, err
		}
		queues, named[own] = append(queues, own), true
	}
	for _, pattern := range want.Patterns {
		queues = append(queues, slices.DeleteFunc(r.destinations.queuesMatching(pattern), cs.isHiddenFromPatternsLocked)...)
		if !c.Browse {
			cs.wildcards.Add(pattern, c)
		}
	}
	for _, q := range Distinct(queues) {
		if q.Attach(c, named[q]); want.Sole {
			q.Pin()
			cs.soles[q] = c
		}
	}
	c.Born.Store(r.Sequence.Add(1))
	return own, nil
}

// admitLocked returns a queue that a consumer has named, if it may read that.
func (cs *Consumers) admitLocked(c *dispatch.Consumer, d message.Destination, want *Request) (q *queue.Queue, err error) {
	if want.Declared && d.Kind == message.Queue {
		q, err = cs.registry.Declarations.queueForLocked(d.Name, c.Connection.ID)
	} else if q, _ = cs.registry.findOrMakeLocked(d); q == nil {
		err = ErrGone(d)
	} else {
		err = CheckOwner(q, c.Connection.ID)
	}
	if err == nil && !c.Browse && !c.Fetch && (cs.soles[q] != nil || want.Sole && q.Use().Consumers > 0) {
		err = refusal.New(refusal.ErrExclusive, "queue '%s' in exclusive use: an exclusive consumer shares it with no other", d.Name)
	}
	return q, err
}

// isHiddenFromPatternsLocked is true of a queue that is another's alone, and of a pattern's
// consumer queue, which has copies of what the consumer of a wider pattern gets anyway.
func (cs *Consumers) isHiddenFromPatternsLocked(q *queue.Queue) bool {
	return q.Owner != 0 || cs.soles[q] != nil || cs.registry.Rules.Load().IsWildcardConsumerQueue(q.Destination)
}

func (cs *Consumers) attachWildcardsLocked(q *queue.Queue) {
	if cs.isHiddenFromPatternsLocked(q) {
		return
	}
	consumers := cs.wildcards.Covering(q.Destination.Name)
	slices.SortFunc(consumers, func(a, b *dispatch.Consumer) int { return cmp.Compare(a.Born.Load(), b.Born.Load()) })
	for _, c := range slices.Compact(consumers) { // Several of a consumer's patterns may match.
		q.Attach(c, false)
	}
}

// Share opens a queue to other consumers, once its sole one has been detached.
func (cs *Consumers) Share(q *queue.Queue, sole *dispatch.Consumer) {
	cs.registry.mu.Lock()
	if cs.soles[q] == sole {
		delete(cs.soles, q)
		cs.attachWildcardsLocked(q)
	}
	cs.registry.mu.Unlock()
	q.Dispatch()
}

// Detach reverses Attach, for a consumer that has given everything back.
func (cs *Consumers) Detach(c *dispatch.Consumer, patterns []string, own *queue.Queue) {
	r := cs.registry
	for _, pattern := range patterns {
		r.mu.Lock()
		cs.wildcards.Remove(pattern, c)
		r.mu.Unlock()
	}
	if queue.Detach(c); own != nil && !own.Stored {
		r.Delete(own, dispatch.DroppedUnsubscribed, Unused)
	}
}

func (cs *Consumers) forgetQueueLocked(q *queue.Queue) { delete(cs.soles, q) }
