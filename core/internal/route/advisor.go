package route

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

const (
	advisoryPrefix = exchange.AdvisoryPrefix
	// maxAnnouncements bounds those that wait. More are dropped, and counted.
	maxAnnouncements = 4096
)

// Advisor sends the broker's own messages: advisories and statistics. It works
// on a goroutine of its own, so an event may be reported under any lock.
//
// Events and all that is made are numbered from one counter. A listener is told what was made
// before itself as being present, and hears only of later events. What is made takes its number
// under the registry's lock, so nothing is told twice or missed.
type Advisor struct {
	registry *Registry
	name     string
	pending  chan func(*commit.Change)
	// producer and sequence give the messages their ids.
	producer, sequence uint64
}

// Object is JSON.
type Object = map[string]any

// Advisory is an event, in the shape that ActiveMQ gives it for STOMP clients.
type Advisory struct {
	// Topic is what follows "ActiveMQ.Advisory.".
	Topic      string
	Body       Object
	Properties map[string]message.Value
}

// Announce has the advisor's goroutine fill a change, and commit it.
func (a *Advisor) Announce(fill func(*commit.Change)) {
	select {
	case a.pending <- fill:
	default:
		a.registry.Retired.Unheard.Add(1)
	}
}

func (a *Advisor) Run() {
	for r := a.registry; ; {
		select {
		case <-r.Life.Stopped:
			return
		case fill := <-a.pending:
			ch := r.NewChange()
			fill(ch)
			r.Commit(ch)
		}
	}
}

// Compose makes a non-persistent message with a JSON body, or with none if that is nil. It is for the advisor's goroutine.
func (a *Advisor) Compose(body Object, complete func(*message.Builder)) message.Message {
	var builder message.Builder
	builder.Reset()
	builder.SetPersistent(false)
	builder.BodyKind, builder.Timestamp = message.TextBody, timer.Now()
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // It holds only strings, numbers and the like.
		builder.SetField(message.ContentType, "application/json")
	}
	complete(&builder)
	m := builder.Build(text)
	a.sequence++
	m.SetOrigin(a.producer, a.sequence)
	return m
}

// hearsAdvisories reports whether a subscription's topics could include an advisory one.
func hearsAdvisories(sub *queue.Subscription) bool {
	return slices.ContainsFunc(sub.Topics, func(d message.Destination) bool {
		segments := strings.SplitN(d.Name, ".", 3)
		if len(segments) == 3 {
			segments[2] = "*"
		}
		return d.Kind == message.Topic && policy.Match(strings.Join(segments, "."), advisoryPrefix+"any")
	})
}

// IsAdvising reports whether anyone may be listening. Callers ask before they make an Advisory.
func (a *Advisor) IsAdvising() bool {
	return (a.registry.Subscriptions.hearAdvisories() || a.IsBound()) && a.registry.Rules.Load().Advisories
}

// IsBound reports whether some binding asks for advisories. It hears of events, but is not told what exists.
func (a *Advisor) IsBound() bool { return a.registry.Exchanges.hearAdvisories() }

// Number gives an event the next number, and stores it in born unless that has one.
func (a *Advisor) Number(born *atomic.Uint64) uint64 {
	a.registry.mu.RLock()
	defer a.registry.mu.RUnlock()
	n := a.registry.Sequence.Add(1)
	born.CompareAndSwap(0, n)
	return n
}

// Advise publishes the event of that number.
func (a *Advisor) Advise(number uint64, event Advisory) {
	a.Announce(func(ch *commit.Change) {
		a.place(ch, event, slices.DeleteFunc(a.Listeners(event.Topic), func(q *queue.Queue) bool { return uint64(q.ID) > number }), a.IsBound())
	})
}

// Listeners returns those of an Advisory's Topic.
func (a *Advisor) Listeners(topic string) []*queue.Queue {
	return a.registry.Subscriptions.Of(message.Destination{Kind: message.Topic, Name: advisoryPrefix + topic})
}

// Hears reports whether a listener is one of them.
func Hears(listener *queue.Queue, topic string) bool {
	return listener.Subscription.Hears(advisoryPrefix + topic)
}

// Tell gives an event to one listener, if it hears of such. It is for the advisor's goroutine.
func (a *Advisor) Tell(listener *queue.Queue, event Advisory) {
	if Hears(listener, event.Topic) {
		ch := a.registry.NewChange()
		a.place(ch, event, []*queue.Queue{listener}, false)
		a.registry.Commit(ch)
	}
}

// place gives an event straight to subscriptions and perhaps to bound queues, so that no topic is made for it.
func (a *Advisor) place(ch *commit.Change, event Advisory, listeners []*queue.Queue, toBound bool) {
	if len(listeners) == 0 && !toBound {
		return
	}
	m := a.Compose(event.Body, func(builder *message.Builder) {
		builder.SetField(message.Type, "Advisory")
		builder.SetField(message.Report, message.AdvisoryReport)
		builder.AddProperty("originBrokerName", message.StringValue(a.name))
		builder.AddProperty("originBrokerId", message.StringValue(a.name))
		for name, value := range event.Properties {
			builder.AddProperty(name, value)
		}
	})
	note := &message.Note{Destination: message.Destination{Kind: message.Topic, Name: advisoryPrefix + event.Topic}}
	e := message.Envelope{Message: m, Note: note, Destination: note.Destination}
	ch.Begin(&e, "")
	offer := func(q *queue.Queue, note []byte) {
		if a.registry.Memory.IsFull() || q.IsFullFor(commit.CostOf(m)) { // There is no producer to hold back.
			a.registry.Retired.Unheard.Add(1)
		} else {
			ch.Place(q, note)
		}
	}
	for _, q := range listeners {
		if q.Subscription.Wants(&e, "") {
			offer(q, note.Encode())
		}
	}
	if toBound {
		for _, t := range a.registry.Router.boundTo(note.Destination, m).targets {
			offer(t.queue, t.notes.plain)
		}
	}
}

// IsAdvisory reports whether d is a topic of advisories, of which there are none themselves.
func IsAdvisory(d message.Destination) bool {
	return d.Kind == message.Topic && strings.HasPrefix(d.Name, advisoryPrefix)
}

// TopicOf returns the Topic of an event that concerns one destination.
func TopicOf(event string, d message.Destination) string {
	if d.Kind.IsTopic() {
		return event + ".Topic." + d.Name
	}
	return event + ".Queue." + d.Name
}

func destinationAdvisory(d message.Destination, made bool) Advisory {
	operation := 1
	if made {
		operation = 0
	}
	return Advisory{
		Topic: [...]string{"Queue", "Topic", "TempQueue", "TempTopic"}[d.Kind],
		Body:  Object{"DestinationInfo": Object{"destination": d.String(), "operationType": operation}},
	}
}

func (a *Advisor) adviseOfDestination(d message.Destination, made bool) {
	if a.IsAdvising() && !IsAdvisory(d) {
		a.Advise(a.registry.Sequence.Add(1), destinationAdvisory(d, made))
	}
}

// TellOfDestinations tells a new listener of the queues and topics that were made before it.
func (a *Advisor) TellOfDestinations(listener *queue.Queue) {
	all := a.registry.ContentsWithDormant()
	for _, q := range all.Queues {
		if q.Subscription == nil && q.ID < listener.ID {
			a.Tell(listener, destinationAdvisory(q.Destination, true))
		}
	}
	for _, t := range all.Topics {
		if t.Born < uint64(listener.ID) && !IsAdvisory(t.Destination) {
			a.Tell(listener, destinationAdvisory(t.Destination, true))
		}
	}
}

// AdviseOfMessage tells that a message has Expired, or was MessageDLQd.
func (a *Advisor) AdviseOfMessage(event string, e *message.Envelope, cause string) {
	if !a.IsAdvising() || IsAdvisory(e.Destination) {
		return
	}
	id, from := e.Message.ID(), e.Destination.String()
	a.Advise(a.registry.Sequence.Add(1), Advisory{
		Topic: TopicOf(event, e.Destination),
		Body:  Object{"ActiveMQMessage": Object{"messageId": id, "destination": from, "expiration": e.Expires(), "cause": cause}},
		// ActiveMQ spells them so.
		Properties: map[string]message.Value{"orignalMessageId": message.StringValue(id), "orignalDestination": message.StringValue(from)},
	})
}
