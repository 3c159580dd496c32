package core

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/storage"
)

// recover makes a queue for each that the store holds. It reads no message.
func (b *Broker) recover() error {
	states, err := b.store.Queues()
	if err != nil {
		return err
	}
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	var delayed []storage.QueueState
	for i := range states {
		state := &states[i]
		var q *queue
		switch state.Kind {
		case storage.KindQueue:
			q = &queue{destination: message.Destination{Name: state.Name}}
		case storage.KindSubscription:
			if q, err = recoveredSubscription(state.Queue); err != nil {
				return err
			}
		case storage.KindDelayed, storage.KindDelayedTransient:
			delayed = append(delayed, *state)
			continue
		case storage.KindUnfinished:
			return errors.New("the restore or copy that was filling this store did not finish; run it again")
		default:
			continue
		}
		q.stored = true
		b.registerLocked(q, state)
		b.recovered.queues++
		b.recovered.messages += state.Total().Count
	}
	waiting, err := b.scheduler.recover(delayed)
	b.recovered.messages += waiting
	return err
}

func recoveredSubscription(record storage.Queue) (*queue, error) {
	sub := &subscription{
		subscriptionKey: subscriptionKey{clientID: record.ClientID, name: record.Subscription, durable: true},
		noLocal:         record.NoLocal, shared: record.Shared,
	}
	for name := range strings.SplitSeq(record.Name, ",") {
		sub.topics = append(sub.topics, message.Destination{Kind: message.Topic, Name: name})
	}
	if record.Selector != "" {
		var err error
		if sub.selector, err = selector.Parse(record.Selector); err != nil {
			return nil, fmt.Errorf("subscription %q of client %q: %w", sub.name, sub.clientID, err)
		}
	}
	return sub.newQueue(), nil
}

// recordLocked returns what the store keeps of the queue itself.
func (q *queue) recordLocked() storage.Queue {
	record := storage.Queue{ID: q.id, Kind: storage.KindQueue, Name: q.destination.Name, Paused: q.paused}
	if sub := q.subscription; sub != nil {
		record.Kind, record.Name = storage.KindSubscription, sub.topicList()
		record.ClientID, record.Subscription, record.Selector = sub.clientID, sub.name, sub.selector.String()
		record.NoLocal, record.Shared = sub.noLocal, sub.shared
	}
	return record
}
