package route

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

// publish adds the targets of a destination of kind Exchange. A key makes no queue or topic, since keys may be without number.
func (p *planner) publish(d message.Destination) {
	route, r, to := p.route, p.route.registry, d.Routing()
	r.Exchanges.Look(func(t *exchange.Table) {
		if route.exchange = t.Find(to.Exchange); route.exchange == nil {
			route.Missing, route.grounds.Watches = d, append(route.grounds.Watches, exchange.WatchOf(&t.Made))
		} else {
			route.Internal = route.exchange.Internal
		}
	})

	keys := to.Keys()
	byDefault, topics := r.Exchanges.builtIn()
	switch route.Routing, p.via = to, d.Name; route.exchange {
	case nil:
	case byDefault:
		if len(keys) == 1 {
			p.via = ""
		}
		for _, key := range keys {
			p.enter(NamedByKey(key), nil, nil)
		}
	case topics:
		p.topicTellsAll = len(keys) == 1
		p.enterTopics(keys, nil, nil)
	default:
		p.cross(route.exchange, keys, nil, nil)
	}
	if len(route.targets) > 0 {
		route.Policy = route.targets[0].policy()
	}
}

// NamedByKey returns the destination that a key of the default exchange stands for.
func NamedByKey(key string) message.Destination {
	d, _ := message.ParseDestination(key)
	return d
}

func (p *planner) enterTopics(keys []string, path []message.Destination, way []*selector.Selector) {
	for _, key := range keys {
		if d := (message.Destination{Kind: message.Topic, Name: key}); !slices.Contains(path, d) {
			p.enter(d, path, way)
		}
	}
}

// enter follows a destination that a key names, and that need not exist.
func (p *planner) enter(d message.Destination, path []message.Destination, way []*selector.Selector) {
	route := p.route
	made := route.registry.Router.watchMisses()
	if q, t := route.registry.findExisting(d); q == nil && t == nil {
		if route.grounds.Watches = append(route.grounds.Watches, made); d.Kind != message.Topic && !route.Rules.Configures(d) {
			return
		}
	}
	outer := p.keyed
	p.keyed = d
	p.follow(d, path, way)
	p.keyed = outer
}

// findKeyed is FindOrMake for a destination that a key names.
func (p *planner) findKeyed(d message.Destination) (*queue.Queue, *Topic) {
	r, rules := p.route.registry, p.route.Rules
	q, t := r.findExisting(d)
	switch {
	case q != nil || t != nil:
		return q, t
	case rules.Configures(d):
		return r.FindOrMake(d)
	case d.Kind != message.Topic || d.Name == "" || !utf8.ValidString(d.Name) || strings.ContainsAny(d.Name, ",\x00"):
		return nil, nil
	}
	// A topic is made only to remember. Otherwise a stand-in routes to the subscribers of the patterns that match it.
	own := rules.PolicyOf(d)
	if (own.Recovery != policy.Recovery{} || isToBeRetained(p.message)) && r.CheckRoom() == nil {
		return r.FindOrMake(d)
	}
	p.route.lacksTopic = true
	subscribers := r.Subscriptions.Of(d)
	if len(subscribers) == 0 {
		return nil, nil
	}
	t = &Topic{Destination: d, registry: r, standsIn: true}
	t.policy.Store(own)
	t.subscribers.Store(newSubscribers(subscribers))
	return nil, t
}

// hear adds the queues that the bindings of message.TopicExchange give a topic's messages to.
func (p *planner) hear(topic message.Destination, path []message.Destination, way []*selector.Selector) {
	outer := p.via
	_, topics := p.route.registry.Exchanges.builtIn()
	p.cross(topics, []string{topic.Name}, path, way)
	p.via = outer
}

// cross adds the targets that an exchange's bindings lead to. A bound queue is the end of the way: no composite or mirror applies.
func (p *planner) cross(x *exchange.Exchange, keys []string, path []message.Destination, way []*selector.Selector) {
	route, r := p.route, p.route.registry
	walk, queues := r.Exchanges.walk(x, keys, p.message, &route.grounds)

	if p.via == "" && len(queues) > 0 {
		p.via = message.Routing{Exchange: message.TopicExchange, Key: keys[0]}.Destination().Name
	}
	route.targets = slices.Grow(route.targets, len(queues))
	for i, q := range queues {
		d := message.Destination{Name: walk.Queues[i].Target}
		if q == nil { // It is dormant, or has been deleted.
			q, _ = p.findKeyed(d)
		}
		if q != nil && !p.revisit(d, way, false) {
			route.PersistentByDefault = route.PersistentByDefault || q.Policy().PersistentByDefault
			p.add(target{queue: q}, path, way)
		}
	}
	if walk.ReachesTopics {
		p.enterTopics(keys, path, way)
	}
}

// For returns the route that m takes, where that depends on its headers. It is r itself otherwise.
func (r *Route) For(m message.Message) *Route {
	if r.grounds.NeedsMessage || r.lacksTopic && isToBeRetained(m) {
		return r.registry.Router.plan(r.To, m)
	}
	return r
}

// Again is For, for a caller that has kept its last answer. That often serves once more.
func (r *Route) Again(last *Route, m message.Message) *Route {
	if r.grounds.NeedsMessage && last != r && last.grounds.Evidence.Fits(m) && !last.IsStale() {
		r = last
	}
	return r.For(m)
}

// Reached returns the queues and topics that it leads to.
func (r *Route) Reached() (all []message.Destination) {
	for i := range r.targets {
		all = append(all, r.targets[i].destination())
	}
	return all
}

// Without returns a route that leaves out the named queues which pass a test. r must be the answer of For.
func (r *Route) Without(test func(*queue.Queue) bool) *Route {
	unwanted := func(t target) bool { return t.queue != nil && test(t.queue) }
	if !slices.ContainsFunc(r.targets, unwanted) {
		return r
	}
	rest := *r
	rest.targets = slices.DeleteFunc(slices.Clone(r.targets), unwanted)
	return &rest
}

// Weight is about the memory that the route takes, where one to a single queue has 1.
func (r *Route) Weight() int {
	const bytesEach = 256
	return max(len(r.targets), 1) + len(r.grounds.Watches)/16 + len(r.To[0].Name)/bytesEach*(1+len(r.targets)/8)
}

// CountUnroutable counts a message that was published to an exchange, and has not been sent because it leads nowhere.
func (r *Route) CountUnroutable(m message.Message, now int64) {
	r.exchange.Published.Add(1)
	if r.exchange.CountMiss(r.Routing.Key, m, now) {
		r.registry.Log.Warn().Str("exchange", r.Routing.Exchange).Str("key", r.Routing.Key).
			Msg("a message was published that leads to no queue; further ones to this exchange are only counted")
	}
}

func (r *Route) countPublished(ch *commit.Change, m message.Message) {
	if ch.Places() > 0 || r.Places() > 0 {
		r.exchange.Published.Add(1)
	} else {
		r.CountUnroutable(m, ch.Now())
	}
}
