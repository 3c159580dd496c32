package route

import (
	"slices"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/message"
)

// Router works out routes, and counts the changes that make them stale. It has no lock.
type Router struct {
	registry *Registry
	// generation changes when every route must be worked out again.
	generation atomic.Uint64
	// made changes when a queue, a topic or a subscription is made, and when a subscription ends.
	made atomic.Uint64
}

func (r *Router) expireAll() { r.generation.Add(1) }

// expireMisses makes those routes stale that found something missing, and so have kept a watchMisses.
func (r *Router) expireMisses() { r.made.Add(1) }

func (r *Router) watchMisses() exchange.Watch { return exchange.WatchOf(&r.made) }

// To works out a route, and makes the queues and topics on it.
func (r *Router) To(to ...message.Destination) *Route { return r.plan(to, nil) }

func (r *Router) plan(to []message.Destination, m message.Message) *Route {
	p := r.newPlanner(to, m)
	if to[0].Kind == message.Exchange {
		p.publish(to[0])
	} else if p.route.Service = p.route.Rules.ServiceAt(to[0]); p.route.Service == rules.NoService {
		for _, d := range to {
			p.follow(d, nil, nil)
		}
	}
	return p.finish()
}

// Direct leads to d and nowhere else, for a message whose copies have already been made.
func (r *Router) Direct(d message.Destination) *Route {
	p := r.newPlanner([]message.Destination{d}, nil)
	p.visit(d, nil, nil, false)
	return p.finish()
}

func (r *Router) newPlanner(to []message.Destination, m message.Message) planner {
	route := &Route{To: to, registry: r.registry, generation: exchange.WatchOf(&r.generation), Rules: r.registry.Rules.Load()}
	route.Policy = route.Rules.PolicyOf(to[0])
	return planner{route: route, origin: route.Origin(), message: m}
}

// boundTo returns a route to the queues whose bindings hear a topic, which it does not make.
func (r *Router) boundTo(topic message.Destination, m message.Message) *Route {
	p := r.newPlanner([]message.Destination{topic}, m)
	p.hear(topic, p.route.To, nil)
	return p.finish()
}

// Cache works a route out once for a run of the broker's own sends.
type Cache struct {
	Registry *Registry
	last     *Route
}

func (c *Cache) To(to ...message.Destination) *Route {
	if c.last == nil || !slices.Equal(c.last.To, to) || c.last.IsStale() {
		c.last = c.Registry.Router.To(to...)
	}
	return c.last
}
