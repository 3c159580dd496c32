package amqp

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/amqpmsg"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// Capabilities of a terminus.
const (
	capabilityQueue     = "queue"
	capabilityTopic     = "topic"
	capabilityTempQueue = "temporary-queue"
	capabilityTempTopic = "temporary-topic"
	capabilityShared    = "shared"
	capabilityGlobal    = "global"
)

// kindOf is the kind of destination that a terminus asks for by its capabilities.
func kindOf(t *wire.Terminus) message.Kind {
	for _, capability := range t.Capabilities {
		switch capability {
		case capabilityTopic:
			return message.Topic
		case capabilityTempQueue:
			return message.TempQueue
		case capabilityTempTopic:
			return message.TempTopic
		}
	}
	return message.Queue
}

// parseAddress reads "a", "topic://a" or a list such as "topic://a,b,queue://c",
// in which a name without a prefix is of the first one's kind. Options may
// follow a "?". The result shares no memory with the address.
func (c *conn) parseAddress(address amqpmsg.Address) (all []message.Destination, options string) {
	list, options, _ := strings.Cut(strings.Clone(address.Text), "?")
	for item := range strings.SplitSeq(list, ",") {
		address.Text = strings.TrimSpace(item)
		all = append(all, address.Destination(c.exists))
		address.Bare = all[0].Kind
	}
	return all, options
}

// exists is asked about an address such as "/queue/a", which a destination may have as its very name.
func (c *conn) exists(d message.Destination) bool {
	found := c.Broker.Exists(d)
	if found {
		c.hint("this destination has an address for its name, and so hides the one that the address spells; "+
			"empty it with ferry move, and then delete it", d.String())
	}
	return found
}

// spellAddress reverses parseAddress.
func spellAddress(all []message.Destination) string {
	items := make([]string, len(all))
	for i, d := range all {
		items[i] = d.String()
	}
	return strings.Join(items, ",")
}

// resolve returns the destinations of the terminus that the client asks the
// broker for, and the terminus to answer with. It makes a dynamic node (§3.5.3).
func (l *link) resolve(asked *wire.Terminus) (all []message.Destination, options url.Values, given wire.Terminus, err error) {
	given = wire.Terminus{Address: asked.Address, Durable: asked.Durable, ExpiryPolicy: asked.ExpiryPolicy, Dynamic: asked.Dynamic,
		Capabilities: only(asked.Capabilities, capabilityQueue, capabilityTopic, capabilityTempQueue, capabilityTempTopic,
			capabilityShared, capabilityGlobal)}
	if asked.Dynamic {
		kind := message.TempQueue
		if kindOf(asked).IsTopic() {
			kind = message.TempTopic
		}
		if l.temporary, err = l.session.conn.Session.Destinations.CreateTemporary(kind); err != nil {
			return nil, nil, given, err
		}
		given.Address = l.temporary.String()
		return []message.Destination{l.temporary}, nil, given, nil
	}
	if asked.Address == "" {
		return nil, nil, given, nil
	}
	all, query := l.session.conn.parseAddress(amqpmsg.Address{Text: asked.Address, Bare: kindOf(asked)})
	if options, err = url.ParseQuery(query); err != nil {
		return nil, nil, given, wire.Errorf(wire.InvalidField, "the options of the address: %v", err)
	}
	return all, options, given, nil
}

// only returns those of the known symbols that were asked for.
func only(asked []string, known ...string) []string {
	return slices.DeleteFunc(known, func(symbol string) bool { return !slices.Contains(asked, symbol) })
}
