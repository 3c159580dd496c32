package core

import (
	"slices"
	"sync"

	"github.com/ferrymq/ferry/core/internal/collect"
)

// consumers are those of one session.
type consumers struct {
	// lingering are closed AutoAck consumers with deliveries still being written. They belong to the intake.
	lingering []*Consumer

	mu sync.Mutex
	// cancelled may still hold deliveries: see Consumer.Cancel.
	open, cancelled collect.Set[*Consumer]
}

func (cs *consumers) add(c *Consumer, limit int) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open.Members)+len(cs.cancelled.Members) >= limit {
		return refuse(ErrLimit, "the connection has %d subscriptions, open or with deliveries to acknowledge, which is its limit (limits.consumersPerConnection)", limit)
	}
	cs.open.Add(c)
	return nil
}

func (cs *consumers) addCancelled(c *Consumer) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.cancelled.Add(c)
}

func (cs *consumers) addClosed(c *Consumer) {
	cs.lingering = slices.DeleteFunc(append(cs.lingering, c), func(c *Consumer) bool { return c.inner.Unsettled() == 0 })
}

func (cs *consumers) remove(c *Consumer) (had bool)          { return cs.removeFrom(&cs.open, c) }
func (cs *consumers) removeCancelled(c *Consumer) (had bool) { return cs.removeFrom(&cs.cancelled, c) }

func (cs *consumers) removeFrom(set *collect.Set[*Consumer], c *Consumer) (had bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	had = set.Index(c) >= 0
	set.Remove(c)
	return had
}

func (cs *consumers) count() (open, cancelled int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open.Members), len(cs.cancelled.Members)
}

func (cs *consumers) allOpen() []*Consumer      { return cs.copyOf(&cs.open) }
func (cs *consumers) allCancelled() []*Consumer { return cs.copyOf(&cs.cancelled) }

func (cs *consumers) copyOf(set *collect.Set[*Consumer]) []*Consumer {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Clone(set.Members)
}

// holders returns all that may have deliveries. It is an intake method.
func (cs *consumers) holders() []*Consumer {
	return slices.Concat(cs.allOpen(), cs.allCancelled(), cs.lingering)
}
