package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

// Subscription says what a consumer wants, and how.
type Subscription struct {
	// Destinations are names or patterns. Queues and topics may be mixed.
	Destinations []message.Destination
	Selector     string
	// StrictSelector converts no text to a number or a boolean, as in JMS.
	StrictSelector bool
	// Label is the client's own name for the consumer, for operators.
	Label string

	// Name is that of a Durable or Shared subscription. It belongs to the
	// session's client id, unless it is Global.
	Name                    string
	Durable, Shared, Global bool

	NoLocal, Exclusive, Browse, Retroactive bool
	Priority                                int

	// Declared reads one queue, which must exist and whose name is literal. With it, Sole refuses to share that queue
	// with other consumers, and Fetch counts as no consumer of it: the client is only taking a message or two.
	Declared, Sole, Fetch bool

	// AutoAck consumes a message when a WriteBatch says that it has been written. No prefetch then applies.
	AutoAck bool
	// Credit delivers only what Grant allows, in place of a prefetch.
	Credit bool
	// ReportsSeen says that the client calls Consumer.Seen.
	ReportsSeen bool
	// Prefetch is the most unsettled deliveries, and PendingLimit the most
	// messages that a plain subscription keeps beyond those. 0 takes the policy's.
	Prefetch, PendingLimit int
	// SharedPrefetch, unless nil, bounds them too.
	SharedPrefetch *SharedPrefetch
	// DispatchAsync is nil to take the policy's.
	DispatchAsync *bool
}

func (s *Session) keyFor(name string, global, durable bool) queue.SubscriptionKey {
	key := queue.SubscriptionKey{ClientID: s.info.ClientID, Name: name, Durable: durable}
	if global {
		key.ClientID = ""
	}
	return key
}

// Subscribe starts a consumer. It is an intake method. Messages wait in the
// consumer's outbox until the front-end first calls Take.
func (s *Session) Subscribe(spec Subscription) (*Consumer, error) {
	b, checked := s.broker, s.broker.rules()
	c, err := s.newConsumer(spec)
	if err != nil {
		return nil, err
	}
	request, err := c.request()
	if err == nil {
		err = s.consumers.add(c, b.Limits().ConsumersPerSession)
	}
	if err != nil {
		return nil, err
	}
	s.changes.commit()
	attach := c.attach
	if c.spec.Destinations[0].Kind == message.Exchange {
		attach = c.attachPrivately
	}
	if err := attach(request); err != nil {
		s.consumers.remove(c)
		return nil, err
	}
	if queue.Start(&c.inner) {
		s.changes.noteUnsynced() // The queue may be new.
	}
	if c.advise(true); b.rules() != checked {
		s.reauthorize()
	}
	return c, nil
}

func (s *Session) newConsumer(spec Subscription) (c *Consumer, err error) {
	if spec.Declared && len(spec.Destinations) == 1 && spec.Destinations[0].Kind == message.Queue {
		spec.Destinations = []message.Destination{{Name: strings.Clone(spec.Destinations[0].Name)}}
	} else if spec.Destinations, err = checkList(spec.Destinations); err != nil {
		return nil, err
	}
	spec.Selector, spec.Label, spec.Name = strings.Clone(spec.Selector), strings.Clone(spec.Label), strings.Clone(spec.Name)
	if err := checkSubscription(&spec); err != nil {
		return nil, err
	}
	c = &Consumer{session: s, spec: spec, since: time.Now()}
	c.configure()
	if spec.Selector != "" {
		if c.inner.Selector, err = selector.Parse(spec.Selector); err != nil {
			return nil, refuse(ErrInvalid, "the selector is not valid: %v", err)
		}
		if spec.StrictSelector {
			c.inner.Selector = c.inner.Selector.Strict()
		}
	}
	return c, nil
}

// reauthorize ends the consumers that the rules in force do not allow.
func (s *Session) reauthorize() {
	for _, c := range s.consumers.allOpen() {
		for _, d := range c.spec.Destinations {
			if err := s.rights.check(auth.Read, d); err != nil {
				c.inner.End(err)
				break
			}
		}
	}
}

func checkSubscription(spec *Subscription) error {
	named := spec.Durable || spec.Shared
	for _, d := range spec.Destinations {
		switch {
		case named && !d.Kind.IsTopic(), spec.Durable && d.Kind.IsTemporary():
			return refuse(ErrInvalid, "a durable or shared subscription needs a topic, and %s is not one", d)
		case spec.Browse && (d.Kind.IsTopic() || d.Kind == message.Exchange):
			return refuse(ErrInvalid, "only a queue can be browsed, and %s is not one", d)
		}
	}
	if !named {
		spec.Name = ""
	} else if spec.Name == "" {
		return refuse(ErrInvalid, "a durable or shared subscription needs a name")
	}
	return checkName("subscription's name", spec.Name)
}

// prefetchFor takes the policy's for 0.
func (c *Consumer) prefetchFor(asked int) int64 {
	first := c.spec.Destinations[0]
	p := c.session.broker.rules().PolicyOf(first)
	prefetch := p.QueuePrefetch
	switch {
	case c.spec.Browse:
		prefetch = p.BrowserPrefetch
	case c.spec.Durable:
		prefetch = p.DurablePrefetch
	case first.Kind.IsTopic():
		prefetch = p.TopicPrefetch
	}
	return int64(max(cmp.Or(asked, prefetch), 1))
}

func (c *Consumer) configure() {
	spec, inner := &c.spec, &c.inner
	first := spec.Destinations[0]
	p := c.session.broker.rules().PolicyOf(first)
	if inner.Credit = spec.Credit; !spec.Credit {
		inner.Window.Store(c.prefetchFor(spec.Prefetch))
	}
	if spec.SharedPrefetch != nil {
		c.Share(spec.SharedPrefetch)
	}
	inner.Connection, inner.Owner, inner.Timer.Fire = &c.session.connection, c, func(int64) { queue.Refill(inner) }
	inner.Preferences = dispatch.Preferences{
		Priority: spec.Priority, PendingLimit: spec.PendingLimit, Untimed: c.session.info.Trusted,
		NoLocal: spec.NoLocal, Exclusive: spec.Exclusive, Browse: spec.Browse, AutoAck: spec.AutoAck, ReportsSeen: spec.ReportsSeen && p.PrefetchExtension,
		Inline: !*cmp.Or(spec.DispatchAsync, &p.DispatchAsync), ManyQueues: len(spec.Destinations) > 1 || first.Kind == message.Queue && !spec.Declared && policy.IsPattern(first.Name),
		Fetch: spec.Fetch,
	}
}

// request checks the client's rights, and sorts the consumer's destinations by what they stand for.
func (c *Consumer) request() (*route.Request, error) {
	s, spec, request := c.session, &c.spec, &route.Request{Declared: c.spec.Declared, Sole: c.spec.Sole}
	if d := spec.Destinations[0]; spec.Declared && d.Kind == message.Queue {
		request.Queues = spec.Destinations
		return request, s.rights.check(auth.Read, d)
	}
	var topics []message.Destination
	for _, d := range spec.Destinations {
		if err := s.rights.authorize(auth.Read, d); err != nil {
			return nil, err
		}
		switch {
		case d.Kind.IsTopic():
			topics = append(topics, d)
		case d.Kind != message.Queue || !policy.IsPattern(d.Name):
			request.Queues = append(request.Queues, d)
		default:
			c.patterns = append(c.patterns, d.Name)
			if named, err := c.isAlsoAName(d); err != nil {
				return nil, err
			} else if named {
				request.Queues = append(request.Queues, d)
			}
		}
	}
	if request.Patterns = c.patterns; len(topics) > 0 {
		request.TellOfPresent, request.Subscription = s.broker.tellOfPresent, &queue.Subscription{
			SubscriptionKey: s.keyFor(spec.Name, spec.Global, spec.Durable), Topics: topics, Selector: c.inner.Selector,
			NoLocal: spec.NoLocal, Shared: spec.Shared, Retroactive: spec.Retroactive, Session: s.id,
		}
	}
	return request, nil
}

// isAlsoAName reports whether a pattern names a virtual topic's consumer queue too, which exists or is to be made.
// A client that may not make it can still read the queues that the pattern matches, if there are any.
func (c *Consumer) isAlsoAName(pattern message.Destination) (bool, error) {
	s, registry := c.session, c.session.broker.registry
	if !s.broker.rules().IsWildcardConsumerQueue(pattern) {
		return false, nil
	}
	if _, exists := registry.OwnerOf(pattern); exists || c.spec.Browse || !s.rights.allows(auth.Admin, pattern) && len(registry.Matching(pattern)) > 0 {
		return exists, nil
	}
	return true, s.rights.authorizeMaking(pattern)
}

// attach checks the rights to a subscription of the same name, since the consumer will read or replace that.
func (c *Consumer) attach(request *route.Request) (err error) {
	for registry := c.session.broker.registry; ; {
		if sub := request.Subscription; sub != nil {
			if request.Existing, err = c.session.findSubscription(sub.SubscriptionKey); err != nil {
				return err
			}
		}
		if c.own, err = registry.Consumers.Attach(&c.inner, request); !errors.Is(err, route.ErrChanged) {
			return err
		}
	}
}

// findSubscription returns nil if there is none of that name, and an error if the client may not read it.
func (s *Session) findSubscription(key queue.SubscriptionKey) (*queue.Queue, error) {
	q := s.broker.registry.Subscriptions.Named(key)
	if q == nil {
		return nil, nil
	}
	for _, d := range q.Subscription.Topics {
		if err := s.rights.check(auth.Read, d); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// FindSubscription describes one of the client's durable subscriptions, if it may read it.
func (s *Session) FindSubscription(name string, global bool) (Subscription, bool) {
	q, _ := s.findSubscription(s.keyFor(name, global, true))
	if q == nil {
		return Subscription{}, false
	}
	sub := q.Subscription
	return Subscription{
		Destinations: slices.Clone(sub.Topics), Selector: sub.Selector.String(), Name: sub.Name,
		Durable: true, Shared: sub.Shared, Global: global, NoLocal: sub.NoLocal,
	}, true
}

// Unsubscribe deletes a durable subscription that has no consumer. It is an intake method.
func (s *Session) Unsubscribe(name string, global bool) error {
	s.changes.commit()
	q, err := s.findSubscription(s.keyFor(name, global, true))
	switch {
	case err != nil:
		return err
	case q == nil:
		return refuse(ErrNotFound, "the client %q has no durable subscription %q", s.info.ClientID, name)
	}
	s.changes.noteUnsynced()
	return s.broker.deleteQueue(q, dispatch.DroppedUnsubscribed, func(use queue.Use) error {
		if !route.Unused(use) {
			return refuse(ErrInUse, "the subscription %q cannot be deleted while it has a consumer", name)
		}
		return nil
	})
}

// deleteQueue deletes q unless objection, which may be nil, returns an error. It first makes the dead letters of held
// messages. If the disk has no room for them, it deletes only a queue that belongs to a connection, and so has to end.
func (b *Broker) deleteQueue(q *queue.Queue, reason dispatch.EndReason, objection func(queue.Use) error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), queue.ReadPatience)
	defer cancel()
	b.settler.ReleaseHeld(ctx, q)
	b.registry.Delete(q, reason, func(use queue.Use) bool {
		if q.Owner == 0 {
			err = route.CheckNoneHeld(q, use)
		}
		if err == nil && objection != nil {
			err = objection(use)
		}
		return err == nil
	})
	return err
}
