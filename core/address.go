package core

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Address names whatever an operator can look into: a destination as it prints
// ("queue://orders"), a durable subscription ("subscription://CLIENT/NAME", with
// the client id escaped as a URL path segment), or any other ("subscriber://42").
type Address string

const (
	subscriptionScheme = "subscription://"
	subscriberScheme   = "subscriber://"
)

// ParseAddress reads an Address, "/queue/x", "/topic/x" or a queue's bare name.
func ParseAddress(text string) Address {
	if a := Address(text); a.IsSubscription() {
		return a
	}
	return Address(message.ParseAnyDestination(text).String())
}

// DurableAddress names a durable subscription.
func DurableAddress(clientID, name string) Address {
	return Address(subscriptionScheme + url.PathEscape(clientID) + "/" + name)
}

// IsSubscription reports whether a names a subscription of any kind.
func (a Address) IsSubscription() bool {
	return strings.HasPrefix(string(a), subscriptionScheme) || strings.HasPrefix(string(a), subscriberScheme)
}

// Destination returns the queue or topic that a names, or false for a subscription.
func (a Address) Destination() (message.Destination, bool) {
	return message.ParseDestination(string(a))
}

// UnknownError says that nothing has an address. It matches ErrNotFound.
type UnknownError struct{ Address Address }

func (e *UnknownError) Error() string { return fmt.Sprintf("there is no destination %s", e.Address) }
func (e *UnknownError) Unwrap() error { return ErrNotFound }

func addressOf(d message.Destination) Address { return Address(d.String()) }

func addressOfQueue(q *queue.Queue) Address {
	switch sub := q.Subscription; {
	case sub == nil:
		return addressOf(q.Destination)
	case sub.Durable:
		return DurableAddress(sub.ClientID, sub.Name)
	default:
		return Address(subscriberScheme + strconv.FormatUint(uint64(q.ID), 10))
	}
}

// durableKey reverses DurableAddress.
func (a Address) durableKey() (key queue.SubscriptionKey, ok bool) {
	rest, ok := strings.CutPrefix(string(a), subscriptionScheme)
	escaped, name, _ := strings.Cut(rest, "/")
	clientID, err := url.PathUnescape(escaped)
	return queue.SubscriptionKey{ClientID: clientID, Name: name, Durable: true}, ok && err == nil
}

// find returns the queue or else the topic at an address. It makes neither.
func (a Admin) find(address Address) (*queue.Queue, *route.Topic, error) {
	return a.findWith(a.broker.registry.Find, address)
}

func (a Admin) findWith(byName func(message.Destination) (*queue.Queue, *route.Topic), address Address) (q *queue.Queue, t *route.Topic, err error) {
	r := a.broker.registry
	if d, ok := address.Destination(); ok {
		q, t = byName(d)
	} else if key, ok := address.durableKey(); ok {
		q = r.Subscriptions.Named(key)
	} else if id, err := strconv.ParseUint(strings.TrimPrefix(string(address), subscriberScheme), 10, 64); err == nil {
		q = r.Subscriptions.Numbered(storage.QueueID(id))
	}
	if q == nil && t == nil {
		return nil, nil, &UnknownError{address}
	}
	return q, t, nil
}

// findQueue is find for work that needs somewhere that holds messages.
func (a Admin) findQueue(address Address) (*queue.Queue, error) {
	q, t, err := a.find(address)
	if t == nil {
		return q, err
	}
	if subscriptions := t.Subscriptions(); len(subscriptions) > 0 {
		return nil, refuse(ErrInvalid, "%s is a topic, which holds no messages: name one of its subscriptions, such as %s",
			address, addressOfQueue(subscriptions[0]))
	}
	return nil, refuse(ErrInvalid, "%s is a topic, which holds no messages, and it has no subscriptions", address)
}
