package core

import (
	"slices"

	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

const (
	// A message has up to maxFurtherKeys in its CC and BCC, of maxFurtherKeyBytes together. Each copy's note has them all.
	maxFurtherKeys, maxFurtherKeyBytes = 256, 8 << 10
	// maxCachedWeight bounds the routes that a session keeps for keys that it may use again, to some 100 KiB.
	maxCachedWeight = 128
)

// Publisher returns a producer for a client that names an exchange and a key with each message.
// Aim or Publish must come before any Send.
func (s *Session) Publisher() *Producer {
	p := &Producer{session: s}
	s.producers[p] = struct{}{}
	return p
}

// Publish is Aim and Send. It reports whether m leads to any queue or subscription now, even if it is delayed or in
// a transaction. If it does not and is mandatory, the caller still owns it, and returns it to the client.
func (p *Producer) Publish(to *message.Routing, m message.Message, tx *Tx, mandatory bool) (routed bool, err error) {
	if err := p.Aim(to); err != nil {
		return false, err
	}
	if mandatory {
		return p.SendIfRouted(m, tx)
	}
	err = p.SendOnce(m, tx, Sender{}) // A bridge names what it publishes.
	return err == nil && p.route.Places() > 0, err
}

// SendIfRouted is Send, and reports whether it has sent m. It leaves with the caller one that an exchange leads to no queue.
func (p *Producer) SendIfRouted(m message.Message, tx *Tx) (sent bool, err error) {
	if p.plan.To[0].Kind == message.Exchange {
		if routed, err := p.Routes(m); !routed {
			return false, err
		}
		if p.keepsRoute = true; tx != nil {
			tx.promised = true
		}
	}
	err = p.SendOnce(m, tx, Sender{})
	p.keepsRoute = false
	return err == nil, err
}

// Aim has the producer send to an exchange from now on, if it exists and the client may.
func (p *Producer) Aim(to *message.Routing) error {
	if r := p.plan; r != nil && r.To[0].Kind == message.Exchange && isSameRouting(&r.Routing, to) {
		return p.refreshRoute()
	}
	if err := checkKeys(to); err != nil {
		return err
	}
	cache := &p.session.routes
	cache.name = to.AppendName(cache.name[:0])
	if r := cache.routes[string(cache.name)]; r != nil && !r.IsStale() {
		p.plan, p.route = r, r
		return nil
	}
	return p.findRoute([]message.Destination{{Kind: message.Exchange, Name: string(cache.name)}})
}

// Routes reports whether m leads to any queue or subscription. If not, it counts as published and unroutable, and is not to be sent.
func (p *Producer) Routes(m message.Message) (bool, error) {
	if err := p.routeFor(m); err != nil {
		return false, err
	}
	if p.route.Places() > 0 {
		return true, nil
	}
	if p.session.changes.isBusy() { // Its return must not overtake the work before it.
		return false, ErrFull
	}
	p.endWait()
	p.route.CountUnroutable(m, timer.Now())
	return false, nil
}

func isSameRouting(a, b *message.Routing) bool {
	return a.Key == b.Key && a.Exchange == b.Exchange && slices.Equal(a.CC, b.CC) && slices.Equal(a.BCC, b.BCC)
}

func checkKeys(to *message.Routing) error {
	longest, further := max(len(to.Exchange), len(to.Key)), 0
	for _, keys := range [...][]string{to.CC, to.BCC} {
		for _, key := range keys {
			longest, further = max(longest, len(key)), further+len(key)
		}
	}
	switch count := len(to.CC) + len(to.BCC); {
	case longest > policy.MaxKeyBytes:
		return refuse(ErrInvalid, "an exchange's name or a routing key is %d bytes long, and the limit is %d", longest, policy.MaxKeyBytes)
	case count > maxFurtherKeys || further > maxFurtherKeyBytes:
		return refuse(ErrLimit, "CC and BCC have %d keys of %d bytes, and the limits are %d and %d", count, further, maxFurtherKeys, maxFurtherKeyBytes)
	}
	return nil
}

// routeCache has routes through exchanges that a session has been found to have the right to. It starts afresh when it is full.
type routeCache struct {
	routes map[string]*route.Route
	weight int
	// name is room for a route's.
	name []byte
}

func (c *routeCache) keep(r *route.Route) {
	if r.To[0].Kind != message.Exchange {
		return
	}
	if c.routes == nil {
		c.routes = map[string]*route.Route{}
	}
	// A few are kept whatever they weigh, for a client that takes turns between large fan-outs.
	const fewRoutes = 8
	if c.weight += r.Weight(); c.weight > maxCachedWeight && len(c.routes) >= fewRoutes {
		clear(c.routes)
		c.weight = r.Weight()
	}
	c.routes[r.To[0].Name] = r
}
