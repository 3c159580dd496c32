package config

import (
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// maxRoutes keeps the search for loops, which compares each target with every wildcard, short.
const maxRoutes = 10_000

// route is one way in which a message moves without a client's help.
type route struct {
	from, to   message.Destination
	deadLetter bool
	// path is the key that made it.
	path string
	// copies are the patterns of the queues that virtual topics feed from to.
	copies []string
}

func (b *builder) buildRoutes() {
	k, s := &b.keys, &b.Settings
	s.Mirror = (*policy.Mirror)(k.Mirror)
	for _, name := range k.Destinations {
		s.Destinations = append(s.Destinations, b.destination("destinations", name, false))
	}
	if b.given("virtualTopics") {
		s.VirtualTopics = nil
	}
	for i, v := range k.VirtualTopics {
		path := indexed("virtualTopics", i)
		v.Topic = b.pattern(path+".topic", message.Topic, v.Topic).Name
		if v.Topic == "" {
			b.errorf(path+".topic", "is empty; name a topic, where \">\" stands for all")
		}
		if strings.HasSuffix(v.Prefix, "*") {
			b.warnf(path+".prefix", "the topic's name follows with no dot, so the * is no wildcard; write %q", v.Prefix+".")
		}
		s.VirtualTopics = append(s.VirtualTopics, policy.VirtualTopic(v))
	}
	b.checkLoops(slices.Concat(b.buildComposites(), b.deadLetterRoutes()))
}

func (b *builder) buildComposites() (routes []route) {
	for i, k := range b.keys.Composites {
		path := indexed("composites", i)
		composite := policy.Composite{Keep: !k.ForwardOnly}
		var paths []string
		for j, forward := range k.ForwardTo {
			if path := indexed(path+".forwardTo", j); forward.Destination != "" {
				paths = append(paths, path)
				composite.To = append(composite.To, policy.Forward{
					Destination: b.destination(path+".destination", forward.Destination, false),
					Selector:    b.selector(path+".selector", forward.Selector),
				})
			}
		}
		for _, composite.From = range b.patterns(path, target{Queue: k.Queue, Topic: k.Topic}) {
			b.Settings.Composites = append(b.Settings.Composites, composite)
			for j, forward := range composite.To[:min(len(composite.To), max(0, maxRoutes+1-len(routes)))] {
				routes = append(routes, route{from: composite.From, to: forward.Destination, path: paths[j]})
			}
		}
	}
	return routes
}

// deadLetterRoutes returns the routes of entries that name both one destination
// and where its dead letters go. A wildcard that happens to cover its own
// dead-letter queue is no loop: the broker never dead-letters a dead letter.
func (b *builder) deadLetterRoutes() (routes []route) {
	if p := b.Settings.Policies.Default; p != nil {
		b.checkOwnName("defaultPolicy.deadLetter", message.Destination{Kind: message.Queue, Name: ">"}, &p.DeadLetter)
	}
	for i, entry := range b.Settings.Policies.Entries {
		path, strategy := b.policies[i].path+".deadLetter", &entry.Value.DeadLetter
		if b.checkOwnName(path, entry.Pattern, strategy); strategy.Strategy != policy.Shared || !b.given(path+".destination") {
			continue
		}
		if !policy.IsPattern(entry.Pattern.Name) {
			routes = append(routes, route{from: entry.Pattern, to: strategy.Destination, deadLetter: true, path: path + ".destination"})
		}
	}
	return routes
}

func (b *builder) checkOwnName(path string, source message.Destination, strategy *policy.DeadLetter) {
	if target, _ := strategy.Target(source, "", ""); strategy.Strategy == policy.Individual && target == source {
		b.errorf(path, "with no prefix or suffix, each %s is its own dead-letter queue and feeds itself; set a prefix such as DLQ.", source.Kind)
	}
}

// virtualQueues returns the patterns of the queues to which what is sent to d is copied.
func (b *builder) virtualQueues(d message.Destination) (patterns []string) {
	for _, v := range b.Settings.VirtualTopics {
		if d.Kind.IsTopic() && policy.Match(v.Topic, d.Name) {
			patterns = append(patterns, v.Prefix+d.Name+v.Suffix)
		}
	}
	return patterns
}

// leadsTo reports whether what r delivers is taken further by next.
func (r *route) leadsTo(next *route) bool {
	if next.from.Kind == r.to.Kind {
		return policy.Match(next.from.Name, r.to.Name)
	}
	return slices.ContainsFunc(r.copies, func(queues string) bool {
		return policy.Covers(queues, next.from.Name) || policy.Covers(next.from.Name, queues)
	})
}

// routeIndex holds the places of routes in their list, by where they start.
type routeIndex struct {
	all, fromPattern []int
	fromName         map[message.Destination][]int
}

func indexRoutes(routes []route) routeIndex {
	x := routeIndex{fromName: make(map[message.Destination][]int)}
	for i, r := range routes {
		if x.all = append(x.all, i); policy.IsPattern(r.from.Name) {
			x.fromPattern = append(x.fromPattern, i)
		} else {
			x.fromName[r.from] = append(x.fromName[r.from], i)
		}
	}
	return x
}

// after returns the routes that r may lead to, in two lists.
func (x routeIndex) after(r *route) [2][]int {
	if len(r.copies) > 0 {
		return [2][]int{x.all}
	}
	return [2][]int{x.fromName[r.to], x.fromPattern}
}

// checkLoops reports the route that closes each loop, by a depth-first search.
func (b *builder) checkLoops(routes []route) {
	if len(routes) > maxRoutes {
		b.errorf(routes[maxRoutes].path, "there are more than %d forwarding and dead-letter targets; use wildcards to need fewer", maxRoutes)
		return
	}
	index, visited, onTrail := indexRoutes(routes), make([]bool, len(routes)), make([]bool, len(routes))
	var trail []*route
	var visit func(i int)
	visit = func(i int) {
		visited[i], onTrail[i], trail = true, true, append(trail, &routes[i])
		routes[i].copies = b.virtualQueues(routes[i].to)
		reported := false
		for _, candidates := range index.after(&routes[i]) {
			for _, j := range candidates {
				switch next := &routes[j]; {
				case visited[j] && !onTrail[j] || !routes[i].leadsTo(next):
				case !visited[j]:
					visit(j)
				case !reported:
					reported = true
					b.reportLoop(trail[slices.Index(trail, next):])
				}
			}
		}
		onTrail[i], trail = false, trail[:len(trail)-1]
	}
	for i := range routes {
		if !visited[i] {
			visit(i)
		}
	}
}

func (b *builder) reportLoop(loop []*route) {
	const mostShown = 10
	steps := []string{loop[0].from.String()}
	for _, r := range loop[:min(len(loop), mostShown)] {
		steps = append(steps, r.to.String())
	}
	path, cycle := loop[len(loop)-1].path, strings.Join(steps, " -> ")
	if slices.ContainsFunc(loop, func(r *route) bool { return r.deadLetter }) {
		b.errorf(path, "the dead-letter queue feeds itself (%s); send dead letters somewhere else", cycle)
	} else {
		b.errorf(path, "forwarding loop (%s); remove a step, and set forwardOnly to false where a destination should also keep a copy", cycle)
	}
}
