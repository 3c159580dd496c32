package openwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
	"github.com/ferrymq/ferry/protocol/transport"
)

// The prefetches that the Java client asks for unless its program chooses one. A policy takes the place of these alone.
const queuePrefetch, topicPrefetch, durablePrefetch, browserPrefetch = 1000, 32767, 100, 500

// consumer is one of a client's. This file has the reader's part, and deliveries.go the writer's.
type consumer struct {
	conn        *conn
	id          wire.ID
	destination message.Destination
	inner       *core.Consumer
	base        int64 // as in client
	isBrowser   bool
	// defaultPrefetch is the one that leaves the choice to the policy, or 0 if none does.
	defaultPrefetch int
	// prefetch is the one in force.
	prefetch int
	// seen is the latest delivery that the client has said that its program has.
	seen core.Tag
	// pullTimeout is that of the latest pull.
	pullTimeout int64
	oldCopies

	// The rest is guarded by Conn.Mu, and only the reader changes pulls.
	frontend.Turn
	// pulls says that it has no prefetch, and asks for each message.
	pulls bool
	pullState
	// resting says that it is to wait for restTime.
	resting bool
	// written is the latest delivery.
	written core.Tag
}

func (c *conn) addConsumer(info *wire.ConsumerInfo) error {
	if c.isNetwork { // It asks to hear of consumers, so as to forward on demand.
		c.confirm(&info.Header, frontend.ForNothing)
		return nil
	}
	if watchesTemporaries(info) {
		c.temporaries.start(c, c.own(info.Consumer))
		c.awaitPrefetch(info)
	}
	key := keyOf(&info.Consumer)
	if c.temporaries.isFor(key) || c.consumers[key] != nil { // After a reconnection it may come twice.
		c.confirm(&info.Header, frontend.ForNothing)
		return nil
	}
	s := &consumer{
		conn: c, id: c.own(info.Consumer), base: c.base, isBrowser: info.Browser, defaultPrefetch: defaultPrefetchOf(info),
		destination: message.Destination{Kind: info.Destination.Kind, Name: strings.Clone(info.Destination.Name)},
		pulls:       info.Prefetch <= 0 && !info.Browser, // A browser would take an empty pull for the end.
	}
	var err error
	if s.inner, err = c.Session.Subscribe(s.subscription(info)); err != nil {
		return subscribeError(info, err)
	}
	if c.consumers == nil {
		c.consumers = make(map[objectKey]*consumer)
	}
	c.consumers[key] = s
	s.rest()
	s.tellPrefetch(info.Prefetch)
	if info.SubscriptionName != "" {
		c.confirm(&info.Header, frontend.ForEverything)
	} else {
		c.confirm(&info.Header, frontend.ForNothing)
	}
	c.Replies.Then(func(*transport.Output) { c.Deliveries.Start(s.inner, s) })
	return nil
}

func defaultPrefetchOf(info *wire.ConsumerInfo) int {
	switch {
	case info.OptimizedAcknowledge: // It acknowledges nothing until it has had most of the prefetch that it asked for.
		return 0
	case info.Browser:
		return browserPrefetch
	case info.SubscriptionName != "":
		return durablePrefetch
	case info.Destination.Kind.IsTopic():
		return topicPrefetch
	default:
		return queuePrefetch
	}
}

// chosenPrefetch returns 0 for the policy's.
func (s *consumer) chosenPrefetch(asked int32) int {
	if int(asked) == s.defaultPrefetch {
		return 0
	}
	return int(max(asked, 0))
}

func (s *consumer) tellPrefetch(asked int32) {
	s.prefetch = s.inner.Prefetch()
	if given := int32(s.prefetch); given != asked && asked > 0 {
		s.conn.reply(frontend.ForNothing, &wire.ConsumerControl{Consumer: s.id, Destination: s.destination, Prefetch: given})
	}
}

func (s *consumer) subscription(info *wire.ConsumerInfo) core.Subscription {
	spec := core.Subscription{
		Destinations: destinationsOf(info.Destination), Label: string(s.id.Append(nil)),
		Selector: strings.TrimSpace(info.Selector), StrictSelector: true,
		Name: info.SubscriptionName, Durable: info.SubscriptionName != "",
		NoLocal:   info.NoLocal && info.Destination.Kind.IsTopic(), // JMS gives it no meaning on a queue.
		Exclusive: info.Exclusive, Browse: info.Browser, Retroactive: info.Retroactive, Priority: int(int8(info.Priority)),
		Credit: s.pulls, ReportsSeen: true, Prefetch: s.chosenPrefetch(info.Prefetch), PendingLimit: int(max(info.PendingLimit, 0)),
	}
	if spec.Selector != "" {
		spec.Selector = info.Selector // A durable subscription with other spaces would be another.
	}
	if !info.DispatchAsync {
		spec.DispatchAsync = new(false)
	}
	return spec
}

func subscribeError(info *wire.ConsumerInfo, err error) error {
	if !errors.Is(err, core.ErrInvalid) {
		return err
	}
	if _, bad := selector.Parse(info.Selector); bad != nil && info.Selector != "" {
		return withClass(invalidSelector, err)
	}
	return withClass(invalidDestination, err)
}

// controlConsumer changes a prefetch. A client that has reconnected starts each consumer with none, and then gives the real one.
func (c *conn) controlConsumer(control *wire.ConsumerControl) error {
	c.prefetchReview.clear()
	s := c.consumers[keyOf(&control.Consumer)]
	if s == nil {
		return nil
	}
	pulls := control.Prefetch <= 0 && !s.isBrowser
	c.Mu.Lock()
	if pulls != s.pulls {
		s.pulls = pulls
		s.endPullLocked()
		s.regrant = pulls
		c.Deliveries.Schedule(s)
	}
	c.Mu.Unlock()
	if c.Replies.Wake(); !pulls {
		s.inner.SetPrefetch(s.chosenPrefetch(control.Prefetch))
		s.tellPrefetch(control.Prefetch)
		s.setDropped(s.dropped)
	}
	return nil
}

func (c *conn) removeConsumer(key objectKey, lastDelivered int64) {
	if c.temporaries.isFor(key) {
		c.temporaries.stop()
	} else if s := c.consumers[key]; s != nil {
		s.stop()
		s.close(lastDelivered)
	}
}

// removeConsumers stops them all first, so that none is sent what another gives back.
func (c *conn) removeConsumers(lastDelivered int64, chosen func(objectKey) bool) {
	var stopped []*consumer
	for key, s := range c.consumers {
		if chosen(key) {
			s.stop()
			stopped = append(stopped, s)
		}
	}
	for _, s := range stopped {
		s.close(lastDelivered)
	}
}

func (c *conn) stopConsumers() {
	for _, s := range c.consumers {
		s.stop()
	}
}

// CloseConsumers is for a client that has gone. Acknowledgements that are yet to be read find their consumers closed.
func (c *conn) CloseConsumers() {
	c.stopConsumers()
	for _, s := range c.consumers {
		s.inner.Close()
	}
}

func (s *consumer) stop() {
	s.conn.Mu.Lock()
	defer s.conn.Mu.Unlock()
	s.conn.Deliveries.Stop(s.inner, s)
	s.endPullLocked()
}

// close counts one more delivery of what the program may have seen. When a session or a connection
// closes, lastDelivered is the highest of all its consumers, which marks too many rather than too few.
func (s *consumer) close(lastDelivered int64) {
	delete(s.conn.consumers, keyOf(&s.id))
	if tag, ours := s.tagOfNumber(lastDelivered); ours || lastDelivered == wire.NoneDelivered {
		s.inner.CloseAfter(max(tag, s.seen))
	} else {
		s.inner.Close()
	}
}

func (c *conn) unsubscribe(info *wire.RemoveSubscriptionInfo) error {
	if info.ClientID != "" && info.ClientID != c.Session.ClientID() {
		return withClass(securityException, fmt.Errorf("only the client %.100q may delete its subscriptions", info.ClientID))
	}
	return c.Session.Unsubscribe(info.SubscriptionName, false)
}
