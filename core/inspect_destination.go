package core

import (
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/message"
)

func (q *queue) backlogLocked() Backlog {
	held := q.cursor.Totals()
	if q.broker.forgetsAll() {
		held.Stored = 0
	}
	return Backlog{Depth: held.Count, Bytes: held.Bytes, InFlight: held.Taken, NonPersistent: held.Count - held.Stored}
}

// describeQueue overwrites d, and returns the ledger that its totals come from.
func (s *survey) describeQueue(q *queue, d *DestinationDetail) ledger {
	*d = DestinationDetail{}
	d.Address, d.Kind, d.Name = q.address(), q.destination.Kind.String(), q.destination.Name
	key := delayedKey{destination: q.destination}
	if sub := q.subscription; sub != nil {
		d.Kind, d.Name, key = KindSubscription, sub.topicList(), delayedKey{subscription: sub.subscriptionKey}
		d.Subscription = &SubscriptionInfo{
			ClientID: sub.clientID, Name: sub.name, Selector: sub.selector.String(), Durable: sub.durable, Shared: sub.shared,
		}
	}
	d.Blocked = s.blocked[d.Address]
	d.BlockedProducers, d.Backlog = len(d.Blocked), s.broker.backlogOf(s.delayed[key])

	q.mu.Lock()
	d.add(q.backlogLocked())
	d.Consumers, d.Paused = q.consumers, q.paused
	d.Cursor, d.CursorMode, d.Memory = q.kind.String(), q.cursor.Mode().String(), Gauge{q.cursor.Totals().Memory, q.memoryLimit}
	if s.detailed {
		q.detailLocked(d)
	}
	accounts := q.ledger
	oldest, certain := q.oldestLocked()
	q.mu.Unlock()

	if !certain && time.Now().Before(s.lookUntil) {
		oldest = q.lookUpOldest(s.lookUntil)
	}
	d.Totals, d.Oldest = accounts.totals(0), timeOf(oldest)
	s.addPolicy(q.destination, d)
	return accounts
}

func (s *survey) addPolicy(destination message.Destination, d *DestinationDetail) {
	if !s.detailed {
		return
	}
	d.Policy, d.Retry = *s.rules.policyOf(destination), s.rules.Retries.Lookup(destination)
	if i := s.rules.Policies.Winner(destination); i >= 0 {
		d.PolicyPattern = s.rules.Policies.Entries[i].Pattern.String()
	}
}

func (q *queue) detailLocked(d *DestinationDetail) {
	for _, a := range slices.SortedFunc(slices.Values(q.attachments.members), byAge) {
		d.Attached = append(d.Attached, a.statsLocked())
	}
	if q.worst.deliveries > 0 && d.Depth+d.Retrying > 0 {
		d.Redelivery = &Redelivery{MessageID: q.worst.id, Deliveries: q.worst.deliveries}
	}
	d.AwaitingDisk = int64(len(q.upkeep.waiting))
	if q.upkeep.fault != nil {
		d.Fault = q.upkeep.fault.Error()
	}
}

// statsLocked gives the times and the count of settlements for the whole
// consumer, which may read other queues too.
func (a *attachment) statsLocked() ConsumerStats {
	c, s := a.consumer, a.consumer.session
	stats := ConsumerStats{
		Connection: s.number(), ClientID: s.info.ClientID, Remote: s.info.Remote,
		Label: c.spec.Label, Selector: c.spec.Selector, Since: c.since, Priority: c.spec.Priority,
		AutoAck: c.spec.AutoAck, Browser: c.spec.Browse, Exclusive: a.queue.exclusive == a, Groups: a.groups, Unsettled: a.inFlight,
	}
	if !c.spec.AutoAck && !c.spec.Credit {
		stats.Prefetch = int(c.window.Load())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats.Full, stats.Settled, stats.LastSettled = !a.isReady() || !c.hasRoomLocked(), c.settled, timeOf(c.lastSettled)
	if q := a.queue; stats.Full && c.hasRoomLocked() && q.mustThrottleLocked(a) {
		switch {
		case q.isCloggedLocked():
			stats.HeldBy = LimitDisk
		case !q.tight && q.flightLimit == q.memoryLimit:
			stats.HeldBy = LimitDestinationMemory
		default:
			stats.HeldBy = LimitMemory
		}
	}
	switch {
	case a.inFlight == 0:
	case c.sent.len() > 0:
		stats.HeldSince = timeOf(c.sent.values()[0].at)
	case c.outbox.len() > 0:
		stats.HeldSince = timeOf(c.outbox.values()[0].at)
	default: // They are settled, and about to depart.
		stats.HeldSince = stats.LastSettled
	}
	return stats
}

// describeTopic overwrites d.
func (s *survey) describeTopic(t *topic, d *DestinationDetail) {
	*d = DestinationDetail{LastUnheard: timeOf(t.lastUnheard.Load())}
	d.Address, d.Kind, d.Name = addressOf(t.destination), t.destination.Kind.String(), t.destination.Name
	d.Blocked = s.blocked[d.Address]
	d.BlockedProducers, d.Backlog = len(d.Blocked), s.broker.backlogOf(s.delayed[delayedKey{destination: t.destination}])
	d.Memory.Limit = s.rules.Limits.MemoryBytes
	if own := t.policy.Load().MemoryLimitBytes; own > 0 {
		d.Memory.Limit = min(own, d.Memory.Limit)
	}
	s.addPolicy(t.destination, d)

	r := &s.broker.registry
	r.mu.RLock()
	sum, subscriptions := t.former, distinct(r.subscribersOf(t.destination.Kind).covering(t.destination.Name))
	r.mu.RUnlock()
	var sub DestinationDetail
	for _, q := range subscriptions {
		accounts := s.describeQueue(q, &sub)
		if d.Consumers += sub.Consumers; s.detailed {
			d.Subscriptions, d.Attached = append(d.Subscriptions, sub.DestinationStats), append(d.Attached, sub.Attached...)
		}
		if q.subscription.hearsMany {
			continue
		}
		sum.add(&accounts)
		d.add(sub.Backlog)
		d.Memory.Used += sub.Memory.Used
		if d.Oldest.IsZero() || !sub.Oldest.IsZero() && sub.Oldest.Before(d.Oldest) {
			d.Oldest = sub.Oldest
		}
	}
	d.Totals = sum.totals(t.unheard.Load())
	d.Totals.Enqueued = t.published.Load()
}

// timeOf reads epoch milliseconds, of which 0 is never. A sender chooses its
// timestamps, so it keeps to the years that can be printed.
func timeOf(millis int64) time.Time {
	const endOfYear9999 = 253402300799999
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(min(max(millis, 0), endOfYear9999)).UTC()
}

// troublemaker is the message of a queue that has come back most often, and has not left for good.
type troublemaker struct {
	producer, sequence uint64
	id                 string
	deliveries         uint32
}

func (t *troublemaker) consider(m message.Message, deliveries uint32) {
	if deliveries > t.deliveries {
		*t = troublemaker{m.Producer(), m.Sequence(), m.ID(), deliveries}
	}
}

func (t *troublemaker) forget(m message.Message) {
	if t.deliveries > 0 && m.Sequence() == t.sequence && m.Producer() == t.producer {
		*t = troublemaker{}
	}
}
