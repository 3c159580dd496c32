package route

import (
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

const (
	// MaxNameBytes bounds a destination's name, a client id and a subscription's name.
	MaxNameBytes = 1024
	// MaxListLength bounds the destinations of one producer or consumer.
	MaxListLength = 1024
)

// Route is where a send to some destinations leads, once lists, composite
// destinations, virtual topics, mirrors and bindings have been followed. It never changes.
type Route struct {
	To    []message.Destination
	Rules *rules.Rules
	// Policy is that of the first destination named or, through an exchange, reached.
	Policy *policy.Policy
	// PersistentByDefault says that the policy of some destination on the way does.
	PersistentByDefault bool
	// Missing is a temporary destination or an exchange that does not exist, if one was named.
	Missing message.Destination
	// Routing is that of a destination of kind Exchange, which is alone in To. Internal says that its exchange is.
	Routing  message.Routing
	Internal bool
	// Service, if there is one, answers what is sent. The route then leads nowhere.
	Service rules.Service

	registry   *Registry
	generation exchange.Watch
	targets    []target
	// exchange is the one that Routing names. grounds cover those that it passes, and what it found missing.
	exchange *exchange.Exchange
	grounds  exchange.Grounds
	// lacksTopic says that a key names a topic that does not exist, which a message to be retained would make.
	lacksTopic bool
}

// target is one queue or one topic on a route.
type target struct {
	queue *queue.Queue
	topic *Topic
	// origin is what the sender named, if that is something else.
	origin message.Destination
	// via is what its copies' Note.Via is to be. Unless replacesVia, an empty one leaves a message its own.
	via         string
	replacesVia bool
	// ways are the paths that lead here. A message needs to pass all the selectors of one.
	ways [][]*selector.Selector
	// selective passes only what one of the queue's consumers would take.
	selective bool
	// notes are those of a message that has none of its own.
	notes targetNotes
}

// targetNotes are a message's encoded notes at a target. A subscription to a pattern
// or a list needs to be told the topic as well.
type targetNotes struct{ plain, withTopic []byte }

func (t *target) destination() message.Destination {
	if t.topic != nil {
		return t.topic.Destination
	}
	return t.queue.Destination
}

func (t *target) policy() *policy.Policy {
	if t.topic != nil {
		return t.topic.Policy()
	}
	return t.queue.Policy()
}

func (t *target) notesFor(own *message.Note) targetNotes {
	note := own.Clone()
	if note.Origin.IsZero() {
		note.Origin = t.origin
	}
	if t.via != "" || t.replacesVia {
		note.Via = t.via
	}
	notes := targetNotes{plain: note.Encode()}
	if t.topic != nil {
		note.Destination = t.topic.Destination
		notes.withTopic = note.Encode()
	}
	return notes
}

// passes sets e's destination to the target's, and reports whether it goes there.
func (t *target) passes(e *message.Envelope) bool {
	e.Destination = t.destination()
	rejects := func(filter *selector.Selector) bool { return !filter.Matches(e) }
	for _, way := range t.ways {
		if !slices.ContainsFunc(way, rejects) {
			return !t.selective || t.queue.IsWanted(e)
		}
	}
	return false
}

// Origin names a list in the note of each copy that is sent to it, and is zero for a single destination.
// That costs the list's square, so a huge one is cut after the last name that fits in a copy's share.
func (r *Route) Origin() message.Destination {
	const allCopiesBytes = MaxListLength * MaxNameBytes // The first name always fits.
	if len(r.To) == 1 {
		return message.Destination{}
	}
	origin := message.ListOf(r.To)
	if share := allCopiesBytes / len(r.To); len(origin.Name) > share {
		origin.Name = strings.Clone(origin.Name[:strings.LastIndexByte(origin.Name[:share+1], ',')])
	}
	return origin
}

func (r *Route) IsStale() bool {
	for i := range r.targets {
		if t := &r.targets[i]; t.queue != nil && t.queue.IsDeleted() || t.topic != nil && t.topic.deleted.Load() {
			return true
		}
	}
	for _, w := range r.grounds.Watches {
		if w.HasChanged() {
			return true
		}
	}
	return r.generation.HasChanged()
}
