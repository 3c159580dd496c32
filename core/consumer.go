package core

import (
	"math"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/cursors"
)

type (
	// Tag numbers a consumer's deliveries from 1, in the order taken.
	Tag = dispatch.Tag
	// Delivery is a message on its way to a client.
	Delivery = dispatch.Delivery
	// Flow says what follows a Take.
	Flow = dispatch.Flow
	// Outcome is what a consumer says of a delivery.
	Outcome = dispatch.Outcome
)

const (
	// More asks for another Take when there is room. Ready does not list the consumer meanwhile.
	More = dispatch.More
	// Empty means that Ready will tell of the next message.
	Empty = dispatch.Empty
	// Drained answers Drain: nothing more is at hand, and the credit is now 0.
	Drained = dispatch.Drained
	// Ended is for good: a browser has seen all, or Err says why not.
	Ended = dispatch.Ended
)

const (
	// Accept consumes the message.
	Accept = dispatch.Accept
	// Release makes it available again, as if it had not been delivered.
	Release = dispatch.Release
	// Fail makes it available again at once, and counts toward a retry limit.
	Fail = dispatch.Fail
	// Reject has it retried after a delay, or dead-lettered.
	Reject = dispatch.Reject
	// Expire says that it expired at the client. It ends as if it had in its queue.
	Expire = dispatch.Expired
	// Lost makes it available again as Close would: counted as delivered, and toward no limit.
	Lost = dispatch.Lost
)

// UnlimitedPrefetch is one that only the limits on memory bound.
const UnlimitedPrefetch = math.MaxInt32

// maxCauseBytes bounds the reason that a client gives for rejecting a message.
const maxCauseBytes = 1024

// Consumer receives from one or more queues. They fill its outbox while it has
// room, and the front-end's writer takes from that.
type Consumer struct {
	inner   dispatch.Consumer
	session *Session
	spec    Subscription
	since   time.Time
	// patterns are those by which it wants queues yet to come, and own is the queue of its subscription, if it names topics.
	patterns []string
	own      *queue.Queue
}

// Take appends deliveries, about maxBytes of them but at least one if there is
// one. The front-end does not call it while it cannot send.
func (c *Consumer) Take(into []Delivery, maxBytes int) ([]Delivery, Flow) {
	taken, flow := queue.Take(&c.inner, into, maxBytes, isLeaseOver(c.session.broker.shared.Store.Status()))
	if c.session.info.Bridge {
		showCopyIDs(taken[len(into):])
	}
	return taken, flow
}

// Err says why the consumer has Ended, and is nil for a browser that has seen all.
func (c *Consumer) Err() error { return c.inner.Err() }

// Grant lets Take return this many more deliveries from now on, in place of any
// earlier grant or prefetch, and cancels a Drain. The front-end serialises it with Take.
func (c *Consumer) Grant(credit uint32) {
	if recalled, settler := c.inner.Grant(credit), c.session.broker.settler; len(recalled) > 0 {
		ch := settler.NewChange()
		ch.Departures = append(ch.Departures, recalled...)
		settler.Settle(ch)
	}
	queue.Refill(&c.inner)
}

// SetPrefetch takes the place of an earlier prefetch, or of credit. 0 takes the policy's.
func (c *Consumer) SetPrefetch(prefetch int) {
	c.inner.SetPrefetch(c.prefetchFor(prefetch))
	queue.Refill(&c.inner)
}

// Prefetch returns the one in force, or 0 if there is none.
func (c *Consumer) Prefetch() int { return c.inner.Prefetch() }

// Seen says that the client's program has so many more of its deliveries. Until they are accepted they take
// no place in the prefetch, and nor do those that a rollback leaves with the consumer. It needs ReportsSeen,
// and the policy's PrefetchExtension.
func (c *Consumer) Seen(count int) {
	if c.inner.ReportsSeen {
		c.inner.Seen(int64(count))
		queue.Refill(&c.inner)
	}
}

// CountUnsettled counts the deliveries from one tag to another that are neither settled nor in a transaction.
func (c *Consumer) CountUnsettled(from, to Tag) int { return c.inner.CountUnsettled(from, to) }

// Drain asks Take to report Drained once the credit is used up or nothing more is at hand.
func (c *Consumer) Drain() { c.inner.Drain() }

// TagOf finds the oldest unsettled delivery of a message with this id. It is an intake method.
func (c *Consumer) TagOf(messageID string) (Tag, bool) { return c.inner.TagOf(messageID) }

// Holds reports whether a delivery is still with an open consumer, in a transaction or not.
func (c *Consumer) Holds(tag Tag) bool { return c.inner.Holds(tag) }

// Returned counts the deliveries that a closed consumer gave back, and could still settle. It is an intake method.
func (c *Consumer) Returned() int { return c.inner.CountReturned() }

// Settlement is a consumer's word on a delivery.
type Settlement struct {
	Tag Tag
	// Through covers every earlier delivery too, back to From.
	Through bool
	From    Tag
	Outcome Outcome
	// NotHere, with Release or Fail, keeps the message from this consumer in future.
	// If no other consumer would take it, it is dead-lettered.
	NotHere bool
	// Cause is the client's reason for a Reject, if it gave one.
	Cause string
	// Tx, unless nil, applies the outcome at its commit. The prefetch is freed at once.
	Tx *Tx
	// Forget makes a rollback a Fail. Otherwise it leaves the delivery with the consumer.
	Forget bool
}

// Settle is an intake method. Repeating a settlement is harmless, and one that cannot be
// carried out is refused with ErrTooLate, which fails its transaction too.
// After Close it settles a message that still waits.
func (c *Consumer) Settle(s Settlement) error {
	if s.Tx != nil && s.Tx.branch != nil {
		return s.Tx.branch.settle(c, s)
	}
	inner := dispatch.Settlement{
		Tag: s.Tag, From: s.From, Through: s.Through, Outcome: s.Outcome, Forget: s.Forget,
		NotHere: s.NotHere && (s.Outcome == Release || s.Outcome == Fail),
	}
	if s.Cause != "" {
		inner.Cause = strings.Clone(strings.ToValidUTF8(s.Cause[:min(len(s.Cause), maxCauseBytes)], ""))
	}
	if s.Tx != nil {
		inner.Tx = &s.Tx.settled
	}
	returned, err := c.inner.Returned(&inner)
	if len(returned) > 0 {
		err = c.retake(returned)
	}
	if ch := c.session.changes.pending(); err == nil {
		err = c.inner.Settle(&ch.Departures, inner, ch.Now())
	}
	switch {
	case err != nil && s.Tx != nil:
		s.Tx.Fail(err)
	case err == nil && (s.Tx != nil || c.spec.Browse): // No departure will do it.
		queue.Refill(&c.inner)
	}
	return err
}

// retake takes messages that the consumer gave back on closing out of their queues again: all of them, or none.
func (c *Consumer) retake(returned []dispatch.ReturnedDelivery) error {
	ch, entries := c.session.changes.pending(), make([]cursors.Entry, len(returned))
	var undo []dispatch.Departure
	for i, r := range returned {
		q := queue.Of(r.Attachment.Dispatcher)
		e, found := q.Find(r.Seq, func(e *cursors.Entry) bool {
			r.Attachment.Count(e, +1)
			return true
		})
		if entries[i] = e; found {
			undo = q.AppendDepartures(undo, entries[i:i+1], Release)
			undo[len(undo)-1].Attachment = r.Attachment
		} else if !q.IsGone() { // What went with its queue cannot come back.
			ch.Departures = append(ch.Departures, undo...)
			return refuse(ErrTooLate, "message %s went back to %s when its subscription ended, and no longer waits there", r.ID, q.Destination)
		}
	}
	c.inner.Retake(returned, entries, ch.Now())
	return nil
}

// Close is an intake method. Unsettled deliveries go back, counted as delivered,
// and those not yet taken go back as they were. A plain subscription ends with it.
func (c *Consumer) Close() { c.CloseAfter(math.MaxUint64) }

// CloseAfter is Close for a client that says which was the last delivery that its program saw. Later ones go back as they were.
func (c *Consumer) CloseAfter(seen Tag) {
	s := c.session
	if !queue.Shut(&c.inner) && !s.consumers.removeCancelled(c) {
		return
	}
	c.inner.GiveBackUnseen(&s.changes.pending().Departures, seen)
	c.inner.GiveBack(&s.changes.pending().Departures, dispatch.Lost)
	s.changes.commit()
	c.detach()
	queue.Refill(&c.inner) // Its turn with a suspect is over.
	s.consumers.addClosed(c)
}

// Cancel ends a consumer of queues as Close does, except that it keeps the deliveries that have been
// taken. They can be settled until Close, which must follow and gives back the rest. It is an intake method.
func (c *Consumer) Cancel() {
	s := c.session
	if !queue.Shut(&c.inner) {
		return
	}
	c.inner.Recall(&s.changes.pending().Departures)
	s.changes.commit()
	c.detach()
	s.consumers.addCancelled(c)
}

// detach takes a consumer that has given everything back out of the broker.
func (c *Consumer) detach() {
	if b := c.session.broker; c.session.consumers.remove(c) {
		b.shared.Timers.Cancel(&c.inner.Timer)
		attachments := c.inner.Attachments()
		b.registry.Consumers.Detach(&c.inner, c.patterns, c.own)
		for _, a := range attachments {
			c.leave(queue.Of(a.Dispatcher))
		}
		c.advise(false)
	}
}
