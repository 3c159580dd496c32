package queue

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// A queue's Attrs are names and values, encoded as a URL's query. holdsAttr says that no message is held
// beyond so many of the oldest. It is no sequence number, because a restore changes those.
// strictAttr says that a subscription's selector is strict.
// punctualAttr is removals.punctual.
const holdsAttr, strictAttr, punctualAttr = "holds", "strict", "punctual"

// saveLocked writes the queue's own record, and waits for nothing.
func (q *Queue) saveLocked() {
	if !q.Stored || q.deleted.Load() { // Saving it would bring it back.
		return
	}
	record := storage.Queue{ID: q.ID, Kind: storage.KindQueue, Name: q.Destination.Name, Paused: q.paused}
	attrs := q.declared.addTo(url.Values{})
	if s := q.Subscription; s != nil {
		if s.Selector.IsStrict() {
			attrs.Set(strictAttr, "true")
		}
		record.Kind, record.Name = storage.KindSubscription, s.TopicList()
		record.ClientID, record.Subscription, record.Selector = s.ClientID, s.Name, s.Selector.String()
		record.NoLocal, record.Shared = s.NoLocal, s.Shared
	}
	if q.active != nil {
		q.holds.addTo(attrs)
		q.removals.addTo(attrs)
	}
	record.Attrs = attrs.Encode()
	q.shared.Store.Apply(&storage.Batch{Queues: []storage.Queue{record}})
}

// MayHaveHolds reports whether Recover could have to read the queue's messages.
func MayHaveHolds(state *storage.QueueState) bool {
	return strings.Contains(state.Attrs, holdsAttr+"=")
}

// Recover returns the queue or durable subscription that the store holds. It reads no message unless some may be held.
// A Dispatch must follow.
func Recover(s *Shared, state *storage.QueueState) (*Queue, error) {
	q := &Queue{Destination: message.Destination{Name: state.Name}, Stored: true}
	if state.Kind == storage.KindSubscription {
		sub, err := recoverSubscription(&state.Queue)
		if err != nil {
			return nil, err
		}
		q = sub.NewQueue()
	}
	var holdsWithin uint64
	attrs, err := url.ParseQuery(state.Attrs)
	if err == nil && attrs.Has(holdsAttr) {
		holdsWithin, err = strconv.ParseUint(attrs.Get(holdsAttr), 10, 63)
	}
	if err == nil {
		q.declared, err = parseDeclared(q.Destination.Name, attrs)
	}
	if err != nil {
		return nil, fmt.Errorf("the attributes of %s: %w", q.Destination, err)
	}
	if sub := q.Subscription; sub != nil && attrs.Has(strictAttr) {
		sub.Selector = sub.Selector.Strict()
	}
	q.shared, q.lastUsed, q.ID = s, timer.Now(), state.ID
	q.paused, q.deliveredBeforeRestart = state.Paused, state.Delivered
	if q.configureLocked(); state.Total().Count == 0 && holdsWithin == 0 {
		s.countIdle()
		return q, nil
	}
	q.activateLocked(cursors.Recover(q.backing(), cursors.Options{Prioritized: q.Policy().Prioritized}, state, s.Store.LastSeq()))
	q.counters.Recovered = state.Total().Count
	q.removals.recover(attrs)
	if holdsWithin != 0 {
		err = q.holds.recover(int64(holdsWithin))
	}
	return q, err
}

func recoverSubscription(record *storage.Queue) (sub *Subscription, err error) {
	sub = &Subscription{
		SubscriptionKey: SubscriptionKey{ClientID: record.ClientID, Name: record.Subscription, Durable: true},
		NoLocal:         record.NoLocal, Shared: record.Shared,
	}
	for name := range strings.SplitSeq(record.Name, ",") {
		sub.Topics = append(sub.Topics, message.Destination{Kind: message.Topic, Name: name})
	}
	if record.Selector != "" {
		if sub.Selector, err = selector.Parse(record.Selector); err != nil {
			return nil, fmt.Errorf("subscription %q of client %q: %w", sub.Name, sub.ClientID, err)
		}
	}
	return sub, nil
}

// KeyOf names the record of one of the queue's stored entries, and RemovalOf deletes it.
func (q *Queue) KeyOf(e *cursors.Entry) storage.Key {
	return storage.Key{Queue: q.ID, Priority: e.Priority, Seq: e.Seq}
}

func (q *Queue) RemovalOf(e *cursors.Entry) storage.Remove {
	return storage.Remove{Key: q.KeyOf(e), Due: e.Due, Size: e.Size()}
}
