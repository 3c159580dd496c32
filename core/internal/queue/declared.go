package queue

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/policy"
)

// The prefixes of the names that the broker makes up for queues. Use does not make such a queue anew.
const (
	GeneratedPrefix = policy.ReservedPrefix + "gen-"
	ReplyPrefix     = policy.ReservedPrefix + "rabbitmq.reply-to."
)

func IsServerNamed(name string) bool {
	return strings.HasPrefix(name, GeneratedPrefix) || strings.HasPrefix(name, ReplyPrefix)
}

// declared is what a queue has once a client has said what it is to be. The queue's lock guards it.
// Where a queue was only made by use it is nil, and then never expires.
type declared struct {
	policy.Queue
	// expiresMillis is its x-expires, which counts from askedAt. A send is no use of the queue.
	expiresMillis, askedAt int64
	// spared says that only its dead letters have kept it from its auto-delete.
	hadConsumer, spared bool
}

func newDeclared(spec policy.Queue) *declared {
	return &declared{Queue: spec, expiresMillis: spec.Arguments.Expires().Milliseconds(), askedAt: timer.Now()}
}

func (d *declared) arguments() policy.Arguments {
	if d == nil {
		return policy.Arguments{}
	}
	return d.Arguments
}

func (d *declared) expires() bool { return d != nil && d.expiresMillis > 0 }

// ask puts off its x-expires.
func (d *declared) ask() {
	if d.expires() {
		d.askedAt = timer.Now()
	}
}

func (d *declared) addConsumer() {
	if d != nil {
		d.hadConsumer, d.spared = true, false
	}
}

func (d *declared) isAbandoned(consumers int) bool {
	return d != nil && d.AutoDelete && d.hadConsumer && consumers == 0
}

func (d *declared) spare(consumers int) { d.spared = d.isAbandoned(consumers) }

func (d *declared) renew(consumers int) {
	if d != nil && d.spared {
		d.spared, d.hadConsumer = false, consumers > 0
	}
	d.ask()
}

// endsAt returns when a queue that has no consumer and owes no dead letter is to be deleted, or 0.
func (d *declared) endsAt(lastUsed int64, paused bool) int64 {
	switch {
	case d.spared:
		return lastUsed
	case d.expires() && !paused:
		return d.askedAt + d.expiresMillis
	}
	return 0
}

// NewDeclared returns a queue that is yet to be opened. session is the one that declares it.
func NewDeclared(spec policy.Queue, session uint64) *Queue {
	q := &Queue{Stored: spec.Durable && !spec.Exclusive, declared: newDeclared(spec)}
	if q.Destination.Name = spec.Name; spec.Exclusive {
		q.Owner = session
	}
	return q
}

// Declare records what a queue that exists is to be from now on. A Dispatch must follow.
func (q *Queue) Declare(spec policy.Queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	spec.Name = q.Destination.Name
	q.declared = newDeclared(spec)
	q.configureLocked()
	q.saveLocked()
}

// Declaration returns nil unless the queue has been declared.
func (q *Queue) Declaration() *policy.Queue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.declared == nil {
		return nil
	}
	return new(q.declared.Queue)
}

// IsFleeting reports whether the queue was declared to go by itself some day, with all that it has.
func (q *Queue) IsFleeting() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.declared != nil && (!q.Stored || q.declared.AutoDelete || q.declared.expires())
}

// Ask is Use for a client, whose interest puts off the queue's x-expires.
func (q *Queue) Ask() Use {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.declared.ask()
	return q.useLocked()
}

// DeleteLater has an abandoned queue fall idle as soon as its dead letters have been made.
func (q *Queue) DeleteLater() {
	q.Lock()
	defer q.DispatchAndUnlock()
	q.declared.spare(q.consumersLocked())
}

// Renew is Ask for a client that has declared the queue again. To that client, one that awaits DeleteLater's deletion is new.
func (q *Queue) Renew() Use {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.declared.renew(q.consumersLocked())
	return q.useLocked()
}

func (q *Queue) consumersLocked() int {
	if q.active == nil {
		return 0
	}
	return q.dispatcher.Consumers() - q.fetchers
}

// IsToBeRemadeLocked reports whether the queue looks deleted, and a message that was on its way there is to make it anew.
// For one that has ended as its clients asked, the message counts as sent just before that.
func (q *Queue) IsToBeRemadeLocked() bool {
	return q.deleted.Load() && !q.final && q.Subscription == nil && q.Owner == 0
}

// endLocked decides that for a queue which is being deleted.
func (q *Queue) endLocked() {
	q.final = q.declared != nil || IsServerNamed(q.Destination.Name)
}

// EndIfDeclared decides it for a queue that was packed, and has since been woken and deleted. It reports whether the queue has ended.
func (q *Queue) EndIfDeclared() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.packed {
		q.endLocked()
	}
	return q.final
}

// The Attrs of a declared queue.
const durableAttr, autoDeleteAttr, argumentsAttr = "durable", "autoDelete", "arguments"

// addTo adds nothing for a nil d.
func (d *declared) addTo(attrs url.Values) url.Values {
	if d != nil {
		attrs.Set(durableAttr, strconv.FormatBool(d.Durable))
		if d.AutoDelete {
			attrs.Set(autoDeleteAttr, "true")
		}
		if arguments := d.Arguments.String(); arguments != "" {
			attrs.Set(argumentsAttr, arguments)
		}
	}
	return attrs
}

// parseDeclared reverses addTo.
func parseDeclared(name string, attrs url.Values) (*declared, error) {
	if !attrs.Has(durableAttr) {
		return nil, nil
	}
	arguments, err := policy.ParseArguments(attrs.Get(argumentsAttr))
	return newDeclared(policy.Queue{Name: name, Durable: attrs.Get(durableAttr) == "true", AutoDelete: attrs.Has(autoDeleteAttr), Arguments: arguments}), err
}
