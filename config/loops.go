package config

import (
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

const (
	maxRoutes = 10_000
	// maxLoopWork keeps the search for loops, which compares each target with every
	// wildcard and virtual topic, short. It counts the bytes of the names.
	maxLoopWork = 100 << 20
)

// route is one way in which a message moves without a client's help.
type route struct {
	from, to   message.Destination
	deadLetter bool
	// path is the key that made it.
	path string
	// copies are the patterns of the queues that virtual topics feed from to.
	copies []string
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

// loopSearch reports the route that closes each loop. It goes depth first.
type loopSearch struct {
	*builder
	routes           []route
	index            routeIndex
	visited, onTrail []bool
	trail            []*route
	work             int
}

func (b *builder) checkLoops(routes []route) {
	if len(routes) > maxRoutes {
		b.errorf(routes[maxRoutes].path, "there are more than %d forwarding and dead-letter targets; use wildcards to need fewer", maxRoutes)
		return
	}
	s := loopSearch{builder: b, routes: routes, index: indexRoutes(routes), visited: make([]bool, len(routes)), onTrail: make([]bool, len(routes))}
	for i := range routes {
		if !s.visited[i] {
			s.visit(i)
		}
	}
	if s.work > maxLoopWork {
		b.warnf("composites", "the wildcards and virtual topics are too many to search for loops through them; "+
			"a forwarded message stops where it has already been")
	}
}

func (s *loopSearch) visit(i int) {
	r := &s.routes[i]
	s.visited[i], s.onTrail[i], s.trail = true, true, append(s.trail, r)
	r.copies = s.virtualQueues(r.to)
	reported := false
	for _, candidates := range s.index.after(r) {
		for _, j := range candidates {
			switch next := &s.routes[j]; {
			case s.visited[j] && !s.onTrail[j] || !s.leadsTo(r, next):
			case !s.visited[j]:
				s.visit(j)
			case !reported:
				reported = true
				s.reportLoop(s.trail[slices.Index(s.trail, next):])
			}
		}
	}
	s.onTrail[i], s.trail = false, s.trail[:len(s.trail)-1]
}

// mayCompare counts the work on two names, and reports whether there is time for it.
func (s *loopSearch) mayCompare(a, b string) bool {
	const overhead = 16
	s.work += overhead + len(a) + len(b)
	return s.work <= maxLoopWork
}

// virtualQueues returns the patterns of the queues to which what is sent to d is copied.
func (s *loopSearch) virtualQueues(d message.Destination) (patterns []string) {
	for _, v := range s.Settings.VirtualTopics {
		if !d.Kind.IsTopic() || !s.mayCompare(v.Topic, d.Name) {
			break
		}
		if policy.Match(v.Topic, d.Name) {
			patterns = append(patterns, v.Prefix+d.Name+v.Suffix)
			s.work += len(v.Prefix) + len(v.Suffix)
		}
	}
	return patterns
}

// leadsTo reports whether what r delivers is taken further by next.
func (s *loopSearch) leadsTo(r, next *route) bool {
	from := next.from.Name
	if next.from.Kind == r.to.Kind {
		return from == r.to.Name || s.mayCompare(from, r.to.Name) && policy.Match(from, r.to.Name)
	}
	return s.work <= maxLoopWork && slices.ContainsFunc(r.copies, func(queues string) bool {
		return s.mayCompare(queues, from) && (policy.Covers(queues, from) || policy.Covers(from, queues))
	})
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
