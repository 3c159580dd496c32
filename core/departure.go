package core

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// deadLetterRest is how long a dead letter that is rejected again stays away
// from its queue. It has nowhere further to go, and is not to be lost.
const deadLetterRest = time.Minute

// Outcome is what a consumer says of a delivery.
type Outcome uint8

const (
	// Accept consumes the message.
	Accept Outcome = iota
	// Release makes it available again, as if it had not been delivered.
	Release
	// Fail makes it available again at once, and counts toward a retry limit.
	Fail
	// Reject has it retried after a delay, or dead-lettered.
	Reject

	// What the broker says of one.
	lost      // its consumer went away; counted as delivered, and toward no limit
	abandoned // the same, where it is that consumer's oldest and a retry policy is set
	expired
	evicted // it is the oldest of a slow subscriber's backlog
	decided // its fate is already set
)

// departure ends the time for which an entry was taken.
type departure struct {
	queue *queue
	// attachment is nil unless a consumer had it.
	attachment *attachment
	entry      cursors.Entry
	outcome    Outcome
	cause      string
	// fate is returned if it goes back to its place.
	fate fate
	// deferred keeps it taken, among its queue's doomed, until the disk has room for its copy.
	deferred bool
	// transacted says that a commit has claimed that room.
	transacted bool
}

// remove adds the departure of a taken entry whose fate is known.
func (ch *change) remove(q *queue, entry cursors.Entry, fate fate) {
	ch.departures = append(ch.departures, departure{queue: q, entry: entry, outcome: decided, fate: fate})
}

// decideFates applies the policies to the departures. That may add arrivals.
func (ch *change) decideFates() {
	for i := range ch.departures {
		d := &ch.departures[i]
		switch {
		case d.outcome == Accept:
			d.fate = acknowledged
		case d.outcome == Release || d.outcome == decided || d.queue.deleted.Load():
		default:
			d.deferred = false
			if ch.decideFailure(d); d.deferred {
				d.fate = returned
			}
		}
		if d.entry.Stored && d.fate != returned {
			ch.batch.Removes = append(ch.batch.Removes, storage.Remove{Key: d.key(), Due: d.entry.Due, Size: len(d.entry.Data)})
		}
	}
}

func (d *departure) key() storage.Key {
	return storage.Key{Queue: d.queue.id, Priority: d.entry.Priority, Seq: d.entry.Seq}
}

func (ch *change) decideFailure(d *departure) {
	q := d.queue
	e := q.envelopeOf(&d.entry, decodeNote(d.entry.Note))
	e.Note = e.Note.Clone()
	switch d.outcome {
	case expired:
		d.fate = expiredAway
		ch.deadLetter(d, &e, "expired at "+time.UnixMilli(d.entry.Due).UTC().Format(time.RFC3339))
	case evicted:
		d.fate = droppedEvicted
		if ch.deadLetter(d, &e, "evicted from a slow subscriber's backlog by the pending-message limit") {
			d.fate = deadLettered
		}
	default:
		e.Note.Deliveries++
		ch.decideRedelivery(d, &e)
	}
}

func (ch *change) decideRedelivery(d *departure, e *message.Envelope) {
	q, note := d.queue, e.Note
	retry := q.retry.Load()
	isDead := note.Cause != ""
	fleeting := q.subscription != nil && !q.subscription.durable // A retry would have nowhere to return to.
	if d.outcome == abandoned && (retry == nil || isDead || fleeting) {
		d.outcome = lost
	}
	if d.outcome != lost {
		note.Failures++
	}
	exhausted := retry != nil && !isDead && retry.Limit >= 0 && int(note.Failures) > retry.Limit
	switch {
	case d.outcome == lost || d.outcome == Fail && !exhausted:
		d.entry.Note = note.Encode()
		if d.entry.Stored {
			ch.batch.Notes = append(ch.batch.Notes, storage.NoteChange{Key: d.key(), Note: d.entry.Note})
		}
	case fleeting:
		d.fate = droppedRejected
	case isDead:
		ch.retryLater(d, e, deadLetterRest)
	case retry != nil && !exhausted:
		ch.retryLater(d, e, retryDelay(retry, note.Failures))
	case retry != nil && retry.Discard, retry == nil && ch.broker.rules.Load().DiscardWithoutRetry:
		d.fate = droppedRejected
	case ch.deadLetter(d, e, d.describe(retry)):
		d.fate = deadLettered
	default:
		d.fate = droppedRejected
	}
}

func (d *departure) describe(retry *policy.Retry) string {
	cause := "rejected by its consumer"
	switch d.outcome {
	case Fail:
		cause = "failed at its consumer"
	case abandoned:
		cause = "its consumer disconnected without acknowledging it"
	}
	if retry != nil {
		cause += fmt.Sprintf(", past the limit of %d redeliveries", retry.Limit)
	}
	if d.cause != "" {
		cause += ": " + d.cause
	}
	return cause
}

// retryDelay returns the wait after a message's nth failure.
func retryDelay(r *policy.Retry, failures uint32) time.Duration {
	const longest = 100 * 365 * 24 * time.Hour
	delay := float64(r.FirstDelay)
	switch {
	case failures <= 1:
	case r.Multiplier <= 1:
		delay = float64(r.Delay)
	case r.FirstDelay > 0:
		delay *= math.Pow(r.Multiplier, float64(failures-1))
	case r.Delay > 0:
		delay = float64(r.Delay) * math.Pow(r.Multiplier, float64(failures-2))
	}
	if r.MaxDelay > 0 {
		delay = min(delay, float64(r.MaxDelay))
	}
	return time.Duration(min(delay, float64(longest)) * (1 + r.Jitter*(2*rand.Float64()-1)))
}

// retryLater moves a message to the delayed ones, to return to the tail of its queue.
func (ch *change) retryLater(d *departure, e *message.Envelope, delay time.Duration) {
	if !ch.mayCopy(d) {
		return
	}
	note := e.Note
	note.Retry, note.Destination = true, e.Destination
	if sub := d.queue.subscription; sub != nil {
		note.ClientID, note.Subscription = sub.clientID, sub.name
	}
	ch.placeDelayed(e.Message, note, ch.time()+delay.Milliseconds(), d.entry.Stored)
	d.fate = retried
}

// keepsDeadLetter reports whether the dead-letter strategy wants a message.
func (q *queue) keepsDeadLetter(e *message.Envelope, outcome Outcome) bool {
	strategy := &q.policy.Load().DeadLetter
	switch {
	case strategy.Strategy == policy.Discard, e.Note != nil && e.Note.Cause != "", outcome == expired && !strategy.KeepExpired:
		return false
	case e.Persistent() || strategy.KeepNonPersistent:
		return true
	default:
		return strategy.KeepRejected && outcome != expired && outcome != evicted
	}
}

// deadLetter sends a message on as its policy says, and reports whether that is anywhere.
func (ch *change) deadLetter(d *departure, e *message.Envelope, cause string) bool {
	q := d.queue
	if !q.keepsDeadLetter(e, d.outcome) {
		return false
	}
	if !ch.mayCopy(d) {
		return false
	}
	note := &message.Note{
		Origin: e.Destination, Cause: cause, DiedAt: ch.time(), Attempts: e.Note.Deliveries,
		ReplacesExpires: true, Persistent: true, JobID: e.Note.JobID,
	}
	if sub := q.subscription; sub != nil && sub.durable {
		note.ClientID, note.Subscription = sub.clientID, sub.name
	}
	strategy := &q.policy.Load().DeadLetter
	if strategy.Lifetime > 0 {
		note.Expires = ch.time() + strategy.Lifetime.Milliseconds()
	}
	target, ok := strategy.Target(e.Destination, note.ClientID, note.Subscription)
	if ok {
		ch.forward(target, e.Message, note)
		ch.broker.adviseOfMessage("MessageDLQd", e, cause)
	}
	return ok
}

// forward sends a message on the broker's own behalf. No right or limit stops it.
func (ch *change) forward(to message.Destination, m message.Message, note *message.Note) {
	if ch.lastRoute == nil || ch.lastRoute.to[0] != to {
		ch.lastRoute = ch.broker.routeTo(to)
	}
	ch.hold(costOf(m))
	ch.send(ch.lastRoute, m, note, nil)
}

// depart takes the departures out of their queues, or puts them back.
func (ch *change) depart() {
	for run := ch.departures; len(run) > 0; {
		q := run[0].queue
		q.mu.Lock()
		for ; len(run) > 0 && run[0].queue == q; run = run[1:] {
			q.departLocked(&run[0])
		}
		ch.touchLocked(q)
		q.mu.Unlock()
	}
}

// refillConsumers uses the room that the departures have made.
func (ch *change) refillConsumers() {
	var last *attachment
	for i := range ch.departures {
		if a := ch.departures[i].attachment; a != nil && a != last {
			a.consumer.refill()
			last = a
		}
	}
}

// decodeNote reads a note that the broker wrote. One that it cannot read is as
// none, since the message matters more.
func decodeNote(data []byte) *message.Note {
	note, _ := message.DecodeNote(data)
	return note
}
