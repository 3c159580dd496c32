package queue

import (
	"slices"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Attach adds a consumer, which asked for this very queue or else for a pattern. It does not dispatch: see Start.
func (q *Queue) Attach(c *dispatch.Consumer, named bool) {
	q.Lock()
	defer q.mu.Unlock()
	q.dispatcher.Attach(c, named, storage.Seq(q.shared.Sequence.Load()))
	if c.Fetch {
		q.fetchers++
		q.declared.ask()
	} else if named && !c.Browse {
		q.declared.addConsumer()
	}
	if q.dispatcher.Consumers() == 1 {
		q.configureCursorLocked()
	}
}

// Start serves a consumer that has been attached to all its queues, and reports whether any of them is stored.
func Start(c *dispatch.Consumer) (stored bool) {
	for _, a := range c.Attachments() {
		q := Of(a.Dispatcher)
		stored = stored || q.Stored
		q.Lock()
		q.dispatchForAndUnlock(a)
	}
	if c.Browse {
		c.Wake() // There may be nothing at all to see.
	}
	return stored
}

// Shut stops a consumer's deliveries, and reports whether they had not been stopped. GiveBack and Detach follow at once.
func Shut(c *dispatch.Consumer) bool {
	if !c.Shut() {
		return false
	}
	BeginLeaving(c)
	return true
}

// BeginLeaving is the part of Shut that concerns the consumer's queues.
func BeginLeaving(c *dispatch.Consumer) {
	for _, a := range c.Attachments() {
		q := Of(a.Dispatcher)
		q.mu.Lock()
		a.BeginLeaving()
		q.mu.Unlock()
	}
}

// Detach takes a consumer whose deliveries have been returned off all its queues.
func Detach(c *dispatch.Consumer) {
	for _, a := range c.Attachments() {
		q := Of(a.Dispatcher)
		q.Lock()
		handsOver := a.Detach()
		if c.Fetch {
			q.fetchers--
		} else {
			q.declared.ask()
		}
		if q.lastUsed = timer.Now(); q.dispatcher.Consumers() == 0 {
			q.configureCursorLocked()
		}
		if handsOver {
			q.DispatchAndUnlock()
		} else {
			q.dispatchForAndUnlock(a)
		}
	}
}

// Refill lets the queues that found no room in a consumer try again. The caller holds no lock.
func Refill(c *dispatch.Consumer) {
	if p := c.SharedPrefetch.Load(); p != nil {
		RefillSharers(p)
	}
	refill(c)
}

// RefillSharers offers a shared prefetch's room to the consumers that have waited for it.
func RefillSharers(p *dispatch.SharedPrefetch) {
	for c := p.NextWaiting(); c != nil; c = p.NextWaiting() {
		refill(c)
	}
}

func refill(c *dispatch.Consumer) {
	r := dispatch.Refill{Consumer: c}
	for a := r.Next(); a != nil; a = r.Next() {
		q := Of(a.Dispatcher)
		q.Lock()
		a.Resume(r.MayLoad)
		q.dispatchForAndUnlock(a)
	}
	for _, other := range r.Others {
		Refill(other)
	}
}

// Take is dispatch.Consumer.Take, with all that follows it.
func Take(c *dispatch.Consumer, into []dispatch.Delivery, maxBytes int, fenced bool) ([]dispatch.Delivery, dispatch.Flow) {
	into, flow, emptied := c.Take(into, maxBytes, fenced)
	if !emptied {
		return into, flow
	}
	Refill(c)
	flow, ask, draining := c.Rest()
	if draining && !slices.ContainsFunc(ask, awaits) {
		flow = c.EndDrain()
	}
	return into, flow
}

func awaits(a *dispatch.Attachment) bool {
	q := Of(a.Dispatcher)
	q.mu.Lock()
	defer q.mu.Unlock()
	return a.Awaits(q.paused)
}

// IsWanted reports whether some consumer would take e.
func (q *Queue) IsWanted(e *message.Envelope) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active != nil && q.dispatcher.IsWanted(e)
}

// IsWantedByOthers reports whether a consumer other than the one that had it would take a departure's message.
// If that has been unloaded, it is read again for their selectors.
func (q *Queue) IsWantedByOthers(d *dispatch.Departure) bool {
	e := d.Entry
	if !e.HasBody() {
		if whole, found := q.Find(e.Seq, nil); found {
			e = whole
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dispatcher.IsWantedByOthers(d.Attachment, &e)
}
