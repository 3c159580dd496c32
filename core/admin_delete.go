package core

import (
	"context"
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/storage"
)

// Contents is what the deletion of a destination would touch.
type Contents struct {
	// Messages go with it, and so do a topic's Subscriptions. Its Consumers are ended.
	Messages      int64 `json:"messages"`
	Subscriptions int   `json:"subscriptions"`
	Consumers     int   `json:"consumers"`
	// Delayed messages stay. When they are due, Returning ones make the destination
	// again, and Orphaned ones, which were to be retried on a subscription, are dropped.
	Returning int64 `json:"returning"`
	Orphaned  int64 `json:"orphaned"`
}

// CountContents is the dry run of DeleteCounted.
func (a Admin) CountContents(address Address) (Contents, *Count, error) {
	queues, t, err := a.findToDelete(address)
	if err != nil {
		return Contents{}, nil, err
	}
	d, err := a.Inspect(address)
	contents, count := Contents{Returning: d.Scheduled}, &Count{instance: a.broker.Instance(), arrivals: map[storage.QueueID]int64{}}
	if t != nil {
		contents.Subscriptions = len(queues)
	}
	if t != nil || d.Subscription != nil {
		contents.Orphaned = d.Retrying
	} else {
		contents.Returning += d.Retrying
	}
	for _, q := range queues {
		use := q.Use()
		contents.Messages, contents.Consumers = contents.Messages+use.Messages+use.Arriving, contents.Consumers+use.Consumers
		count.arrivals[q.ID] = use.Arrivals
	}
	return contents, count, err
}

// Delete deletes a queue, a subscription, or a topic with the subscriptions to it
// alone, and returns how many messages went with it. Unless forced it refuses one
// that has consumers; if forced, it ends them.
func (a Admin) Delete(ctx context.Context, address Address, force bool) (messages int64, err error) {
	return a.DeleteCounted(ctx, address, force, nil)
}

// DeleteCounted is Delete, but with a Count it refuses to destroy a message or a subscription that has come since.
func (a Admin) DeleteCounted(ctx context.Context, address Address, force bool, count *Count) (messages int64, err error) {
	queues, t, err := a.findToDelete(address)
	if err == nil && count != nil {
		err = a.checkInstance(count.instance, "the messages were counted")
	}
	objection := func(q *queue.Queue, use queue.Use) error {
		if !force && !route.Unused(use) {
			return refuse(ErrInUse, "%s has consumers", address)
		}
		if count == nil {
			return nil
		}
		if arrivals, counted := count.arrivals[q.ID]; !counted || use.Arrivals != arrivals && use.Messages+use.Arriving > 0 {
			return refuse(ErrStale, "more has come to %s since it was counted", address)
		}
		return nil
	}
	for i := 0; err == nil && i < len(queues); i++ {
		err = objection(queues[i], queues[i].Use())
	}
	if err != nil {
		return 0, err
	}
	for i, q := range queues {
		err = a.broker.deleteQueue(q, dispatch.DroppedDeleted, func(use queue.Use) (err error) {
			if err = objection(q, use); err == nil {
				messages += use.Messages + use.Arriving
			}
			return err
		})
		if err != nil && i > 0 {
			err = fmt.Errorf("%w; %d of its subscriptions had already been deleted", err, i)
		}
		if err != nil {
			return messages, err
		}
	}
	if t != nil {
		a.broker.registry.DeleteTopic(t)
	}
	return messages, a.sync(ctx)
}

// findToDelete returns the queues that go with a destination, and the topic if it is one.
func (a Admin) findToDelete(address Address) ([]*queue.Queue, *route.Topic, error) {
	q, t, err := a.find(address)
	if err != nil {
		return nil, nil, err
	}
	if d, ok := address.Destination(); ok && d.Kind.IsTemporary() {
		return nil, nil, refuse(ErrInvalid, "%s is temporary, and goes when its owner's connection is closed", address)
	}
	if t == nil {
		return []*queue.Queue{q}, nil, nil
	}
	return slices.DeleteFunc(t.Subscriptions(), func(q *queue.Queue) bool { return q.Subscription.HearsMany }), t, nil
}
