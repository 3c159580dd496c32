package core

import (
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

func (p *peer) exchange(name string, kind policy.ExchangeType) {
	p.r.Helper()
	p.r.must(p.Exchanges.Declare(policy.Exchange{Name: name, Type: kind, Durable: true}))
}

func (p *peer) declareAs(spec QueueSpec) string {
	p.r.Helper()
	info, err := p.Queues.Declare(spec)
	p.r.must(err)
	p.sync()
	return info.Name
}

// bound declares a durable queue, and binds it.
func (p *peer) bound(queue, exchange, key string, arguments ...policy.Argument) {
	p.r.Helper()
	p.declareAs(QueueSpec{Name: queue, Durable: true})
	p.r.must(p.Exchanges.Bind(policy.Binding{Source: exchange, Target: queue, Key: key, Arguments: arguments}))
	p.sync()
}

func (p *peer) link(source, target, key string) {
	p.r.Helper()
	p.r.must(p.Exchanges.Bind(policy.Binding{Source: source, Target: target, ToExchange: true, Key: key}))
}

func header(name, value string) policy.Argument {
	return policy.Argument{Name: name, Value: message.StringValue(value)}
}

func (r *rig) queueArguments(name string, value message.Value) (a policy.Arguments) {
	r.Helper()
	r.must(a.Set(name, value))
	return a
}

// publish publishes a message whose body is its key, for each word of keys. It returns those that were routed.
func (p *peer) publish(exchange, keys string, traits ...trait) string {
	p.r.Helper()
	producer := p.Publisher()
	defer producer.Close()
	var routed []string
	for key := range strings.FieldsSeq(keys) {
		ok, err := producer.Publish(&message.Routing{Exchange: exchange, Key: key}, build(key, traits...), nil, false)
		if p.r.must(err); ok {
			routed = append(routed, key)
		}
	}
	p.sync()
	return strings.Join(routed, " ")
}

func (p *peer) tryRead(queue string, spec Subscription) (*taker, error) {
	spec.Destinations, spec.Declared = []message.Destination{{Name: queue}}, true
	c, err := p.Subscribe(spec)
	return &taker{Consumer: c, p: p}, err
}

func (p *peer) read(queue string, spec Subscription) *taker {
	p.r.Helper()
	c, err := p.tryRead(queue, spec)
	p.r.must(err)
	p.sync()
	return c
}

// wantHeld empties a queue, and returns what was in it.
func (p *peer) wantHeld(queue, bodies string) []Delivery {
	p.r.Helper()
	c := p.read(queue, Subscription{Fetch: true})
	defer c.leave()
	c.expectToConsume(bodies)
	return c.got
}

func (r *rig) hasQueue(name string) bool { return r.Exists(message.Destination{Name: name}) }

func (r *rig) hasExchange(name string) bool {
	_, err := r.Exchange(name)
	return err == nil
}
