package settle

import (
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
)

const (
	// A message that expires for more than fewSubscriptions durable subscriptions at once gets one dead letter for them all.
	fewSubscriptions = 4
	// maxNamesBytes bounds the names in one such letter.
	maxNamesBytes = 32 << 10
)

// copier adds the dead letters and retries of one change's departures.
type copier struct {
	settler *Settler
	change  *commit.Change
	routes  route.Cache

	// letters are the dead letters, yet to be sent, of the message with that number. They may share its body.
	seq     storage.Seq
	message message.Message
	letters []deadLetter
}

type deadLetter struct {
	route *route.Route
	note  *message.Note
}

// copy makes what e's note calls for, and ends d. It reports false, and leaves the note as it is, if the disk has no room.
func (c *copier) copy(q *queue.Queue, d *dispatch.Departure, e *message.Envelope) bool {
	hold := e.Note.Hold
	if hold == message.HoldForRetry {
		return c.retry(q, d, e)
	}
	kept, fits := c.deadLetter(q, d, e)
	if !fits {
		return false
	}
	advisor := &c.settler.Advisor
	switch {
	case hold == message.HoldExpired:
		d.End = dispatch.EndedByExpiry
		advisor.AdviseOfMessage("Expired", e, "expired")
	case kept:
		d.End = dispatch.DeadLettered
	case hold == message.HoldEvicted, hold == message.HoldOverLength:
		_, d.End = q.DeadLetterRules().Eviction()
	case hold == message.HoldExhausted:
		d.End = dispatch.DroppedExhausted
	default:
		d.End = dispatch.DroppedRejected
	}
	if kept {
		advisor.AdviseOfMessage("MessageDLQd", e, e.Note.HoldCause)
	}
	return true
}

// deadLetter makes the dead letter that e's note calls for, if the queue's strategy keeps one and the disk has room.
func (c *copier) deadLetter(q *queue.Queue, d *dispatch.Departure, e *message.Envelope) (kept, fits bool) {
	if !q.DeadLetterRules().Keeps(e, e.Note.Hold) {
		return false, true
	}
	if q.Policy().DeadLetter.Strategy == policy.ToExchange {
		return c.republish(q, e)
	}
	clientID, name := q.DurableName()
	to, kept := q.Policy().DeadLetter.Target(e.Destination, clientID, name)
	return kept, !kept || c.addDeadLetter(q, d, e, to)
}

// deadLetterRefused makes the dead letters of the queues that have just refused a message, where they
// ask for that. Its sender still has it, so one that finds no room on the disk is left out.
func (s *Settler) deadLetterRefused(ch *commit.Change, send *Send) {
	c := copier{settler: s, change: ch, routes: route.Cache{Registry: s.Registry}}
	for _, q := range ch.Refusers {
		if q.Policy().Overflow != policy.RefuseAndDeadLetter {
			continue
		}
		note := &message.Note{Hold: message.HoldOverLength, HoldCause: "refused by a queue at its maximum length or size"}
		if to := send.Route.To[0]; to.Kind == message.Exchange {
			note.Via = to.Name
		}
		c.deadLetter(q, new(dispatch.Departure), &message.Envelope{Message: send.Message, Note: note, Destination: q.Destination})
	}
	c.sendDeadLetters()
}

// retry moves a message to the delayed ones, to return to the tail of its queue.
func (c *copier) retry(q *queue.Queue, d *dispatch.Departure, e *message.Envelope) bool {
	s, ch, note := c.settler, c.change, e.Note
	if !s.ReserveCopy(ch, storage.Need{Bytes: int64(len(e.Message)), Queues: 1}) {
		return false
	}
	note.Hold, note.Retry, note.Destination, note.Due = message.NoHold, true, e.Destination, d.Entry.Due
	if note.Fleeting = q.IsFleeting(); q.Subscription != nil {
		note.ClientID, note.Subscription = q.Subscription.ClientID, q.Subscription.Name
	}
	delay := retryDelay(s.Rules.Load().Retries.Lookup(q.Destination), note, q.DeadLetterRules().IsFinal(note))
	s.Scheduler.place(ch, e.Message, note, ch.Now()+delay.Milliseconds(), d.Entry.Stored)
	d.End = dispatch.Retried
	return true
}

// letterNote returns the note for the dead letter of e.
func (c *copier) letterNote(q *queue.Queue, e *message.Envelope) *message.Note {
	ch := c.change
	note := &message.Note{
		Origin: e.Destination, Cause: e.Note.HoldCause, DiedAt: ch.Now(), Attempts: e.Note.Deliveries,
		ReplacesExpires: true, Persistent: true, JobID: e.Note.JobID,
	}
	note.ClientID, note.Subscription = q.DurableName()
	if lifetime := q.Policy().DeadLetter.Lifetime; lifetime > 0 {
		note.Expires = ch.Now() + lifetime.Milliseconds()
	}
	return note
}

func (c *copier) addDeadLetter(q *queue.Queue, d *dispatch.Departure, e *message.Envelope, to message.Destination) bool {
	ch, r, note := c.change, c.routes.To(to), c.letterNote(q, e)
	var seq storage.Seq // Only subscriptions that let the same stored message expire have their letters together.
	if d.Outcome == dispatch.Expired && d.Entry.Stored && q.Subscription != nil {
		seq = d.Entry.Seq
	}
	if seq == 0 || seq != c.seq {
		c.sendDeadLetters()
	}
	// The letters that follow the first are all but free if there are many, and otherwise need room too.
	if n := len(c.letters); (n <= fewSubscriptions || c.letters[n-1].route != r) && !c.settler.ReserveCopy(ch, r.Need(&ch.Envelope, e.Message, note)) {
		return false
	}
	c.seq, c.message, c.letters = seq, e.Message, append(c.letters, deadLetter{r, note})
	return true
}

// sendDeadLetters sends those that have gathered. Those for plain queues are one record, so the store has the body once.
func (c *copier) sendDeadLetters() {
	ch, letters := c.change, c.letters
	if len(letters) > fewSubscriptions {
		letters = merged(letters)
	}
	var placed map[*queue.Queue]bool
	for _, l := range letters {
		q := l.route.OnlyQueue()
		if q != nil && placed != nil && !placed[q] && l.note.Expires == letters[0].note.Expires {
			ch.Place(q, l.note.Encode())
			ch.Charge(commit.PlaceBytes)
			placed[q] = true
			continue
		}
		l.route.Send(ch, c.message, l.note, "")
		if placed = nil; q != nil && len(letters) > 1 && l.note.Expires == letters[0].note.Expires {
			placed = map[*queue.Queue]bool{q: true}
		}
	}
	c.letters = nil
}

// merged returns one letter for each destination, which names all the subscriptions whose letters go there.
func merged(letters []deadLetter) (distinct []deadLetter) {
	byDestination := map[message.Destination]*message.Note{}
	for _, l := range letters {
		if first := byDestination[l.route.To[0]]; first != nil && len(first.Others) < maxNamesBytes {
			first.AddSubscription(l.note.ClientID, l.note.Subscription)
		} else {
			byDestination[l.route.To[0]], distinct = l.note, append(distinct, l)
		}
	}
	return distinct
}
