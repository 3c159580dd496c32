// Package producers keeps the core's producers for a front-end whose client
// names a destination in every message, so that routes and rights are looked up
// once and not for each.
package producers

import (
	"strings"

	"github.com/ferrymq/ferry/core"
)

// A Cache holds at most this many producers, and this many bytes of keys.
const (
	maxEntries  = 4096
	maxKeyBytes = 1 << 20
)

// Cache maps a destination, as the client spells it, to its producer. The zero
// Cache is empty. It belongs to the session's intake, and closing the session
// closes what it still holds.
type Cache struct {
	entries  map[string]*entry
	last     *entry // most clients send to one destination
	keyBytes int
}

type entry struct {
	key      string
	producer *core.Producer
}

// Get returns the producer for key, or nil. It does not keep key.
func (c *Cache) Get(key string) *core.Producer {
	if c.last == nil || c.last.key != key {
		if c.last = c.entries[key]; c.last == nil {
			return nil
		}
	}
	return c.last.producer
}

// Put adds a producer under a copy of key. To make room it closes others,
// chosen at random: unlike the least recently used, that still serves a client
// that cycles through slightly more destinations than fit.
func (c *Cache) Put(key string, producer *core.Producer) {
	c.Remove(key)
	for victim := range c.entries {
		if len(c.entries) < maxEntries && c.keyBytes+len(key) <= maxKeyBytes {
			break
		}
		c.Remove(victim)
	}
	if c.entries == nil {
		c.entries = make(map[string]*entry)
	}
	c.last = &entry{strings.Clone(key), producer}
	c.entries[c.last.key] = c.last
	c.keyBytes += len(key)
}

// Remove closes and forgets the producer for key, if there is one.
func (c *Cache) Remove(key string) {
	if e := c.entries[key]; e != nil {
		delete(c.entries, key)
		c.keyBytes -= len(key)
		c.last = nil
		e.producer.Close()
	}
}
