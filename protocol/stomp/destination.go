package stomp

import (
	"fmt"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/exchangepath"
	"github.com/ferrymq/ferry/protocol/internal/stompmsg"
)

// destinations resolves a destination header, which may be a list, to its distinct items.
func (c *conn) destinations(header string) ([]message.Destination, error) {
	// A key may have commas and question marks, so an exchange takes the whole header.
	if to, isExchange := exchangepath.Parse(strings.TrimSpace(header)); isExchange && !c.hidesExchange(header[:strings.IndexAny(header+",", ",?")]) {
		return []message.Destination{to.Destination()}, nil
	}
	var list []message.Destination
	seen := make(map[message.Destination]bool)
	for item := range strings.SplitSeq(header, ",") {
		item, options, _ := strings.Cut(item, "?")
		if options != "" {
			c.hint(optionsHint)
		}
		d, prefixed, own := stompmsg.ParseDestination(strings.TrimSpace(item))
		if d.Name == "" {
			return nil, fatalf("destination %.100q has an empty name", header)
		}
		if !prefixed {
			if _, isExchange := exchangepath.Parse(d.Name); isExchange && !c.hidesExchange(d.Name) {
				return nil, fatalf("destination %.100q has an exchange in a list; send to it by itself", header)
			}
			c.hintAtPrefix(d.Name)
		}
		d.Name = strings.Clone(d.Name)
		if own {
			var err error
			if d, err = c.Temporary(d); err != nil {
				return nil, err
			}
		}
		if !seen[d] {
			seen[d] = true
			list = append(list, d)
		}
	}
	return list, nil
}

// hidesExchange reports whether a queue has an exchange's address as its very name.
func (c *conn) hidesExchange(address string) bool {
	found := c.Broker.Exists(message.Destination{Name: strings.TrimSpace(address)})
	if found {
		c.Hint(hiddenExchangeHint).Str("queue", address).Msg(hiddenExchangeHint)
	}
	return found
}

// Temporary returns the real destination behind one of the connection's own
// names, and makes it on first use.
func (c *conn) Temporary(own message.Destination) (message.Destination, error) {
	if actual, known := c.temporaries[own]; known {
		return actual, nil
	}
	actual, err := c.Session.Destinations.CreateTemporary(own.Kind)
	if err != nil {
		return actual, fmt.Errorf("create /%s/%.100s: %w", own.Kind, own.Name, err)
	}
	if c.temporaries == nil {
		c.temporaries = make(map[message.Destination]message.Destination)
	}
	own.Name = strings.Clone(own.Name)
	c.temporaries[own] = actual
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.encoder.NameTemporary(actual, own.Name)
	return actual, nil
}
