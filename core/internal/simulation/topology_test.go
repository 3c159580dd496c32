package simulation

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// The exchange byName is configured, and leads to each destination by its name. Clients declare and delete hub, and bind it to
// the queues. They do the same with the auto-delete exchange leaf and the queue spare, which get no messages, in a chain from amq.direct.
const byName, hub, leaf, spare = "by-name", "hub", "leaf", "spare"

// part is an exchange, the queue spare, or a binding from source.
type part struct{ source, name string }

func configureExchanges(s *policy.Settings) {
	s.Exchanges = []policy.Exchange{{Name: byName}}
	s.Bindings = []policy.Binding{{Source: byName, Target: message.TopicExchange, ToExchange: true, Key: topic}}
	for _, q := range allQueues() {
		if !q.durable {
			s.Bindings = append(s.Bindings, policy.Binding{Source: byName, Target: q.name, Key: q.name})
		}
	}
}

// perhapsThroughExchange returns the destinations, or another way to all of them.
func (l *life) perhapsThroughExchange(to []message.Destination) []message.Destination {
	through := message.Routing{Exchange: byName, Key: to[0].Name}
	for _, d := range to[1:] {
		through.CC = append(through.CC, d.Name)
	}
	// Every key would name a topic too.
	if l.random.IntN(3) > 0 || len(to) > 1 && slices.ContainsFunc(to, func(d message.Destination) bool { return d.Kind.IsTopic() }) {
		return to
	}
	l.seen["sends through a configured exchange"]++
	return []message.Destination{through.Destination()}
}

func (m *model) has(p part) bool { return m.topology[p].now() == home }

// rewire makes a few changes to the topology, and then publishes to hub.
func (l *life) rewire(c *client) {
	for range 1 + l.random.IntN(4) {
		q := pick(l.random, allQueues()...)
		if q.durable || q.control == refusesNewest {
			l.toggle(c, pick(l.random, part{name: hub}, part{name: leaf}, part{name: spare}, part{leaf, spare}, part{leaf, spare}, part{"amq.direct", leaf}))
		} else {
			l.toggle(c, part{hub, q.name})
		}
	}
	l.flush(c)
	l.publish(c)
}

// toggle makes a part, with the ends that it needs, or deletes it.
func (l *life) toggle(c *client, p part) {
	m, binding := l.model, policy.Binding{Source: p.source, Target: p.name, ToExchange: p.name == leaf}
	if m.has(p) {
		c.stored = l.change(c, fmt.Sprint("deletes ", p))
		m.remove(p, c.stored)
		switch {
		case p.source != "":
			must(l.T, c.Exchanges.Unbind(binding))
		case p.name == spare:
			_, err := c.Queues.Delete(spare, false, false)
			must(l.T, err)
		default:
			must(l.T, c.Exchanges.Delete(p.name, false))
		}
		l.seen["exchanges, queues and bindings deleted"]++
		return
	}
	for _, end := range []string{hub, leaf, spare} {
		if p.source != "" && (end == p.source || end == p.name) && !m.has(part{name: end}) {
			l.toggle(c, part{name: end})
		}
	}
	c.stored = l.change(c, fmt.Sprint("makes ", p))
	m.topology[p] = append(m.topology[p], event{c.stored, home})
	switch {
	case p.source != "":
		must(l.T, c.Exchanges.Bind(binding))
	case p.name == spare:
		_, err := c.Queues.Declare(core.QueueSpec{Name: spare, Durable: true})
		must(l.T, err)
	default:
		must(l.T, c.Exchanges.Declare(policy.Exchange{Name: p.name, Type: policy.FanoutExchange, Durable: true, AutoDelete: p.name == leaf}))
	}
}

// remove takes with a part all that cannot stand without it.
func (m *model) remove(p part, change int64) {
	if !m.has(p) {
		return
	}
	m.topology[p] = append(m.topology[p], event{change, gone})
	for other := range m.topology {
		if p.source == "" && (other.source == p.name || other.name == p.name) {
			m.remove(other, change)
		}
	}
	if p.source == leaf {
		m.remove(part{name: leaf}, change)
	}
}

// publish sends to the queues that are bound to hub now.
func (l *life) publish(c *client) {
	s := send{letter: l.newLetter(false)}
	for _, q := range allQueues() {
		if l.model.has(part{hub, q.name}) {
			s.to = append(s.to, q.destination())
		}
	}
	if len(s.to) == 0 {
		return
	}
	producer := c.Publisher()
	defer producer.Close()
	must(l.T, producer.Aim(&message.Routing{Exchange: hub}))
	err := producer.SendOnce(s.build(), nil, s.sender())
	if errors.Is(err, core.ErrFull) || errors.Is(err, core.ErrNoSpace) {
		return
	}
	must(l.T, err)
	l.seen["sends through a declared exchange"]++
	l.route(c, l.change(c, "publishes"), []send{s})
	l.flush(c)
}

// topologyOf returns the parts that clients have made.
func topologyOf(p *process) map[part]bool {
	found := map[part]bool{{name: spare}: p.Exists(message.Destination{Name: spare})}
	for _, x := range p.Exchanges() {
		found[part{name: x.Name}] = !x.BuiltIn && !x.Configured
		for _, b := range p.BindingsFrom(x.Name) {
			found[part{b.Source, b.Target}] = !b.Configured
		}
	}
	return found
}

func (a *audit) misfitOfTopology(change int64) string {
	for _, p := range slices.AppendSeq(slices.Collect(maps.Keys(a.topology)), maps.Keys(a.model.topology)) {
		if want := a.model.topology[p].after(change) == home; a.topology[p] != want {
			return fmt.Sprintf("that %v exists should be %v", p, want)
		}
	}
	return ""
}
