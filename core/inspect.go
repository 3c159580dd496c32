package core

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"
)

// survey gathers the operator's view. It holds one lock at a time, and each only
// for as long as it takes to copy some counters.
type survey struct {
	broker *Broker
	rules  *rules
	// detailed adds the consumers and the policy to the statistics.
	detailed bool
	delayed  map[delayedKey]delayedCount
	blocked  map[Address][]BlockedProducer
	// lookUntil is when it stops reading from the disk for the oldest messages'
	// times. What it has learned is kept, so the next survey goes further.
	lookUntil time.Time
}

const lookTime = 150 * time.Millisecond

func (b *Broker) newSurvey(detailed bool) *survey {
	s := &survey{broker: b, rules: b.rules.Load(), detailed: detailed, blocked: b.blockedProducers(), lookUntil: time.Now().Add(lookTime)}
	b.scheduler.mu.Lock()
	defer b.scheduler.mu.Unlock()
	s.delayed = maps.Clone(b.scheduler.waiting)
	return s
}

// Destinations describes every queue, topic and subscription, in no order.
func (b *Broker) Destinations() []DestinationStats {
	var all []DestinationStats
	b.newSurvey(false).each(func(total int, d *DestinationDetail) {
		all = append(slices.Grow(all, total-len(all)), d.DestinationStats)
	})
	return all
}

// InspectAll is Inspect for every queue, topic and subscription, in no order.
func (b *Broker) InspectAll() []DestinationDetail {
	var all []DestinationDetail
	b.newSurvey(true).each(func(total int, d *DestinationDetail) {
		all = append(slices.Grow(all, total-len(all)), *d)
	})
	return all
}

// Inspect describes one queue, topic or subscription.
func (b *Broker) Inspect(address Address) (d DestinationDetail, err error) {
	err = b.newSurvey(true).describe(address, &d)
	return d, err
}

// InspectEach is Inspect for each of the listed destinations that is still there.
// It lends one description at a time, so that they are never all in memory.
func (b *Broker) InspectEach(listed []DestinationStats) iter.Seq[*DestinationDetail] {
	return func(yield func(*DestinationDetail) bool) {
		s, d := b.newSurvey(true), new(DestinationDetail)
		for i := range listed {
			if s.describe(listed[i].Address, d) == nil && !yield(d) {
				return
			}
		}
	}
}

func (s *survey) describe(address Address, d *DestinationDetail) error {
	q, t, err := s.broker.find(address)
	if q != nil {
		s.describeQueue(q, d)
	} else if t != nil {
		s.describeTopic(t, d)
	}
	return err
}

// each lends visit one description at a time, and tells it how many there are.
func (s *survey) each(visit func(total int, d *DestinationDetail)) {
	r := &s.broker.registry
	r.mu.RLock()
	queues, topics := r.allQueuesLocked(), slices.Collect(maps.Values(r.topics))
	r.mu.RUnlock()
	d := new(DestinationDetail)
	for _, q := range queues {
		s.describeQueue(q, d)
		visit(len(queues)+len(topics), d)
	}
	for _, t := range topics {
		s.describeTopic(t, d)
		visit(len(queues)+len(topics), d)
	}
}

// Stats sums up the broker.
func (b *Broker) Stats() BrokerStats {
	limits, status := b.Limits(), b.store.Status()
	stats := BrokerStats{
		Name: b.name, Started: b.started, DiskFull: isDiskFull(status), Sync: b.syncs.latency(),
		Memory: Gauge{b.memory.used.Load(), limits.MemoryBytes}, Store: Gauge{status.UsedBytes, limits.StoreBytes},
		Temp: Gauge{Limit: limits.TempBytes}, Destinations: Gauge{Limit: int64(limits.Destinations)},
	}
	stats.DelayedAwaitDisk = b.scheduler.awaitsDisk.Load()
	if status.Err != nil {
		stats.StoreError = status.Err.Error()
	}
	if status.Degraded != nil {
		stats.StoreWarning = status.Degraded.Error()
	}
	if b.scratch != nil {
		stats.Temp.Used = b.scratch.UsedBytes()
	}
	b.sumQueues(&stats)
	b.scheduler.mu.Lock()
	for _, count := range b.scheduler.waiting {
		stats.add(b.backlogOf(count))
	}
	b.scheduler.mu.Unlock()
	for _, s := range b.sessions.all() {
		s.mu.Lock()
		stats.Connections, stats.Consumers = stats.Connections+1, stats.Consumers+len(s.consumers)
		s.mu.Unlock()
	}
	stats.BlockedProducers = len(b.stalls.standing())
	return stats
}

func (b *Broker) sumQueues(stats *BrokerStats) {
	// Under the registry's lock a queue is either listed or retired, so it counts once.
	r := &b.registry
	r.mu.RLock()
	queues, unheard := r.allQueuesLocked(), b.retired.unheard.Load()
	stats.Queues, stats.Topics, stats.Subscriptions = len(r.queues), len(r.topics), len(r.subscriptions)
	stats.Destinations.Used = r.size.Load()
	for _, t := range r.topics {
		unheard += t.unheard.Load()
	}
	b.retired.mu.Lock()
	sum := b.retired.ledger
	b.retired.mu.Unlock()
	r.mu.RUnlock()

	for _, q := range queues {
		q.mu.Lock()
		sum.add(&q.ledger)
		stats.add(q.backlogLocked())
		q.mu.Unlock()
	}
	stats.Totals = sum.totals(unheard)
}

func (b *Backlog) add(other Backlog) {
	b.Depth += other.Depth
	b.Bytes += other.Bytes
	b.InFlight += other.InFlight
	b.Scheduled += other.Scheduled
	b.Retrying += other.Retrying
	b.NonPersistent += other.NonPersistent
}

// forgetsAll reports whether even the store's messages go with the process,
// which is so for the one store that has no scratch folder beside it.
func (b *Broker) forgetsAll() bool { return b.scratch == nil }

func (b *Broker) backlogOf(count delayedCount) Backlog {
	if b.forgetsAll() {
		count.transient = count.scheduled + count.retrying
	}
	return Backlog{Scheduled: count.scheduled, Retrying: count.retrying, NonPersistent: count.transient}
}

func (l *ledger) totals(unheard int64) Totals {
	t := Totals{
		Enqueued: l.enqueued, Redelivered: l.redelivered, Acknowledged: l.fates[acknowledged], Expired: l.fates[expiredAway],
		DeadLettered: l.fates[deadLettered], Retried: l.fates[retried], Moved: l.fates[moved],
	}
	drop := func(reason string, n int64) {
		if n > 0 && t.Dropped == nil {
			t.Dropped = map[string]int64{}
		}
		if n > 0 {
			t.Dropped[reason] = n
		}
	}
	drop(DroppedNoSubscriber, unheard)
	for i, reason := range dropReasons {
		drop(reason, l.fates[droppedRejected+fate(i)])
	}
	return t
}

func (h *histogram) latency() Latency {
	l := Latency{SumSeconds: time.Duration(h.sum.Load()).Seconds()}
	for i := range h.counts {
		if l.Count += h.counts[i].Load(); i < histogramBuckets {
			l.Buckets = append(l.Buckets, LatencyBucket{(firstBucket << i).Seconds(), l.Count})
		}
	}
	return l
}

// standing returns copies of the waits that are not known to be over.
func (ss *stalls) standing() []stall {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var all []stall
	for w := range ss.waiting {
		if !w.resumed {
			all = append(all, *w)
		}
	}
	return all
}

// blockedProducers lists each under what it sends to, and under the queue that
// is full if that is another, the longest wait first.
func (b *Broker) blockedProducers() map[Address][]BlockedProducer {
	waits := b.stalls.standing()
	slices.SortFunc(waits, func(a, b stall) int { return a.since.Compare(b.since) })
	blocked := map[Address][]BlockedProducer{}
	for _, w := range waits {
		if w.route == nil { // It is still reading a message, whose destination is not known.
			continue
		}
		s, places := w.session, w.route.to
		p := BlockedProducer{Connection: s.number(), ClientID: s.info.ClientID, Remote: s.info.Remote, Limit: w.limit, Since: w.since}
		if q := w.queue; q != nil {
			if p.Full = q.address(); q.subscription == nil && !slices.Contains(places, q.destination) {
				places = append(slices.Clip(places), q.destination)
			}
		}
		for _, d := range places {
			blocked[addressOf(d)] = append(blocked[addressOf(d)], p)
		}
	}
	return blocked
}

// number counts the sessions from 1. Their ids are too long to type, and follow the scheduler's.
func (s *Session) number() uint64 { return s.id - s.broker.scheduler.producer }

// Connections describes every session, oldest first.
func (b *Broker) Connections() []ConnectionStats {
	blocked := map[*Session]bool{}
	for _, w := range b.stalls.standing() {
		blocked[w.session] = true
	}
	var all []ConnectionStats
	for _, s := range b.sessions.all() {
		stats := ConnectionStats{
			ID: s.number(), ClientID: s.info.ClientID, User: s.info.Identity.Name,
			Protocol: s.info.Protocol, Listener: s.info.Listener, Remote: s.info.Remote,
			Since: s.since, IdleSeconds: s.client.Idle().Seconds(), Sent: s.sent.Load(), Blocked: blocked[s],
		}
		for _, c := range s.allConsumers() {
			c.mu.Lock()
			stats.Consumers, stats.Unsettled = stats.Consumers+1, stats.Unsettled+c.unsettled
			c.mu.Unlock()
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b ConnectionStats) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
