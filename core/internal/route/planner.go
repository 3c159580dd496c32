package route

import (
	"slices"

	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

// planner works out one route. publish.go has the steps that pass exchanges.
type planner struct {
	route  *Route
	origin message.Destination
	// message, unless nil, is the one message that the route is for.
	message message.Message
	// known has the index of each destination's target, once there are too many to search.
	known map[message.Destination]int
	// keyed is the destination that the routing key in hand names, and via the Note.Via of the way in hand.
	keyed message.Destination
	via   string
	// topicTellsAll says that the topic's name is all of via, for those who subscribe to it.
	topicTellsAll bool
}

func (p *planner) finish() *Route {
	route := p.route
	for i := range route.targets {
		t := &route.targets[i]
		if before := &route.targets[max(i-1, 0)]; i > 0 && t.queue != nil && t.origin == before.origin && t.via == before.via {
			t.notes.plain = before.notes.plain
		} else if t.topic == nil && t.origin.IsZero() {
			t.notes.plain = message.NoteOfVia(t.via)
		} else {
			t.notes = t.notesFor(nil)
		}
	}
	route.lacksTopic = route.lacksTopic && !isToBeRetained(p.message)
	return route
}

// follow adds the targets for d, reached by way of path and its selectors.
func (p *planner) follow(d message.Destination, path []message.Destination, way []*selector.Selector) {
	if slices.Contains(path, d) { // A loop ends where it began.
		p.visit(d, path, way, false)
		return
	}
	rules, onward, keep := p.route.Rules, append(slices.Clip(path), d), true
	p.passBy(d)
	for _, composite := range rules.Composites {
		if composite.From.Kind != d.Kind || !policy.Match(composite.From.Name, d.Name) {
			continue
		}
		keep = keep && composite.Keep
		for _, forward := range composite.To {
			p.follow(forward.Destination, onward, append(slices.Clip(way), forward.Selector))
		}
	}
	if !keep {
		return
	}
	p.visit(d, path, way, false)
	if d.Kind == message.Topic {
		p.hear(d, onward, way)
	}
	if mirror := rules.Mirror; mirror != nil && d.Kind == message.Queue {
		p.follow(message.Destination{Kind: message.Topic, Name: mirror.Prefix + d.Name + mirror.Suffix}, onward, way)
	}
	for _, virtual := range rules.VirtualTopics {
		if d.Kind == message.Topic && policy.Match(virtual.Topic, d.Name) {
			for _, q := range p.consumerQueues(virtual, d.Name) {
				p.passBy(q.Destination)
				p.visit(q.Destination, onward, way, virtual.SelectorAware)
			}
		}
	}
}

func (p *planner) passBy(d message.Destination) {
	r := p.route
	r.PersistentByDefault = r.PersistentByDefault || r.Rules.PolicyOf(d).PersistentByDefault
}

func (p *planner) visit(d message.Destination, path []message.Destination, way []*selector.Selector, selective bool) {
	if p.revisit(d, way, selective) {
		return
	}
	t := target{selective: selective}
	if d == p.keyed {
		t.queue, t.topic = p.findKeyed(d)
	} else if t.queue, t.topic = p.route.registry.FindOrMake(d); t.topic == nil && t.queue == nil {
		p.route.Missing = d
	}
	if t.topic != nil || t.queue != nil {
		p.add(t, path, way)
	}
}

// revisit adds a way to d's target, and reports false if it has none yet.
func (p *planner) revisit(d message.Destination, way []*selector.Selector, selective bool) bool {
	targets := p.route.targets
	i, known := p.known[d]
	for j := 0; p.known == nil && !known && j < len(targets); j++ {
		i, known = j, targets[j].destination() == d
	}
	if known {
		t := &targets[i]
		if t.selective = t.selective && selective; len(t.ways[0]) > 0 { // Otherwise every message passes already.
			t.ways = append(t.ways, way)
		}
	}
	return known
}

func (p *planner) add(t target, path []message.Destination, way []*selector.Selector) {
	const fewTargets = 8
	route, d := p.route, t.destination()
	t.origin, t.ways, t.replacesVia = p.origin, [][]*selector.Selector{way}, route.exchange != nil
	if t.origin.IsZero() && len(path) > 0 && path[0] != d {
		t.origin = path[0]
	}
	if !p.topicTellsAll || d != p.keyed {
		t.via = p.via
	}
	if route.targets = append(route.targets, t); p.known == nil && len(route.targets) > fewTargets {
		p.known = make(map[message.Destination]int, cap(route.targets))
	}
	for i := len(p.known); p.known != nil && i < len(route.targets); i++ {
		p.known[route.targets[i].destination()] = i
	}
}

func (p *planner) consumerQueues(virtual policy.VirtualTopic, topic string) []*queue.Queue {
	r := p.route.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.destinations.consumerQueues(r.Rules.Load(), virtual, topic)
}
