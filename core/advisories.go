package core

import (
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
)

// tellOfPresent tells a new listener of the connections, destinations, consumers and producers that exist.
func (b *Broker) tellOfPresent(listener *queue.Queue) {
	advisor, sessions := &b.registry.Advisor, b.sessions.all()
	isOlder := func(born uint64) bool { return born != 0 && born < uint64(listener.ID) }
	for _, s := range sessions {
		if isOlder(s.born.Load()) {
			advisor.Tell(listener, s.advisory(true))
		}
	}
	advisor.TellOfDestinations(listener)
	counts := map[message.Destination]int{}
	for _, s := range sessions {
		for _, c := range s.consumers.allOpen() {
			for _, d := range c.spec.Destinations {
				if isOlder(c.inner.Born.Load()) && c.isAdvisedOn(d) && route.Hears(listener, consumerTopic(d)) {
					if counts[d] == 0 {
						counts[d] = b.countConsumers(d)
					}
					advisor.Tell(listener, c.advisory(d, true, counts[d]))
				}
			}
		}
		for _, a := range b.announcements.of(s) {
			for _, d := range a.to {
				if isOlder(a.born.Load()) {
					advisor.Tell(listener, a.advisory(d, true, b.announcements.count(d)))
				}
			}
		}
	}
}

func (s *Session) advisory(connected bool) route.Advisory {
	id := route.Object{"value": s.uniqueName()}
	body := route.Object{"RemoveInfo": route.Object{"objectId": id, "clientId": s.info.ClientID}}
	if connected {
		body = route.Object{"ConnectionInfo": route.Object{
			"connectionId": id, "clientId": s.info.ClientID, "clientIp": "tcp://" + s.info.Remote, "userName": s.info.Identity.Name,
		}}
	}
	return route.Advisory{Topic: "Connection", Body: body}
}

func (s *Session) advise(connected bool) {
	advisor := &s.broker.registry.Advisor
	if number := advisor.Number(&s.born); advisor.IsAdvising() {
		advisor.Advise(number, s.advisory(connected))
	}
}

func (c *Consumer) isAdvisedOn(d message.Destination) bool {
	return !route.IsAdvisory(d) && d.Kind != message.Exchange && !c.spec.Browse && !c.spec.Fetch
}

func consumerTopic(d message.Destination) string { return route.TopicOf("Consumer", d) }

// advisory tells of the consumer on d, which has count of them in all.
func (c *Consumer) advisory(d message.Destination, started bool, count int) route.Advisory {
	s := c.session
	id := route.Object{"connectionId": s.uniqueName(), "value": c.spec.Label}
	body := route.Object{"RemoveInfo": route.Object{"objectId": id}}
	if started {
		body = route.Object{"ConsumerInfo": route.Object{
			"consumerId": id, "destination": d.String(), "clientId": s.info.ClientID, "subscriptionName": c.spec.Name,
			"selector": c.spec.Selector, "prefetchSize": c.inner.Window.Load(), "exclusive": c.spec.Exclusive, "priority": c.spec.Priority,
		}}
	}
	properties := map[string]message.Value{"consumerCount": message.IntValue(message.Int, int64(count))}
	return route.Advisory{Topic: consumerTopic(d), Body: body, Properties: properties}
}

func (c *Consumer) advise(started bool) {
	b, number := c.session.broker, c.inner.Born.Load()
	advisor := &b.registry.Advisor
	if !advisor.IsAdvising() {
		return
	}
	if !started {
		number = advisor.Number(&c.inner.Born)
	}
	for _, d := range c.spec.Destinations {
		if c.isAdvisedOn(d) && (advisor.IsBound() || len(advisor.Listeners(consumerTopic(d))) > 0) { // Counting costs a step for each subscriber.
			advisor.Advise(number, c.advisory(d, started, b.countConsumers(d)))
		}
	}
}

func (b *Broker) countConsumers(d message.Destination) (count int) {
	for _, q := range b.registry.Matching(d) {
		count += q.Use().Consumers
	}
	return count
}
