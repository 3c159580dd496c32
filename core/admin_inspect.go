package core

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/message"
)

// Destinations describes every queue, topic and subscription, in no order.
func (a Admin) Destinations() []DestinationStats {
	var all []DestinationStats
	a.newSurvey(false).each(func(total int, d *DestinationDetail) {
		all = append(slices.Grow(all, total-len(all)), d.DestinationStats)
	})
	return all
}

// Inspect describes one queue, topic or subscription.
func (a Admin) Inspect(address Address) (d DestinationDetail, err error) {
	err = a.newSurvey(true).describe(address, &d)
	return d, err
}

// InspectEach is Inspect for each of the listed destinations that is still there.
// It lends one description at a time, so that they are never all in memory.
func (a Admin) InspectEach(listed []DestinationStats) iter.Seq[*DestinationDetail] {
	return func(yield func(*DestinationDetail) bool) {
		s, d := a.newSurvey(true), new(DestinationDetail)
		for i := range listed {
			if s.describe(listed[i].Address, d) == nil && !yield(d) {
				return
			}
		}
	}
}

// Stats sums up the broker.
func (a Admin) Stats() BrokerStats {
	b := a.broker
	limits, status, all := b.Limits(), b.shared.Store.Status(), b.registry.Contents()
	stats := BrokerStats{
		Name: b.name, Started: b.started, DiskFull: isDiskFull(status), Sync: latencyOf(&b.registry.Syncs),
		Memory: Gauge{b.memory.Used(), limits.MemoryBytes}, Store: Gauge{status.UsedBytes, limits.StoreBytes},
		Temp: Gauge{Limit: limits.TempBytes}, Destinations: Gauge{int64(len(all.Queues) + all.Dormant + len(all.Topics)), int64(limits.Destinations)},
		Queues: len(all.Queues) + all.Dormant - all.Subscriptions, Topics: len(all.Topics), Subscriptions: all.Subscriptions,
		BlockedProducers: len(b.waits.Standing()), DelayedAwaitDisk: b.settler.Scheduler.AwaitsDisk.Load(),
		Duplicates: b.duplicateStats(), Branches: a.branchTotals(), Received: b.sessions.sent(),
	}
	if status.Err != nil {
		stats.StoreError = status.Err.Error()
	}
	if status.Degraded != nil {
		stats.StoreWarning = status.Degraded.Error()
	}
	if scratch := b.shared.Scratch; scratch != nil {
		stats.Temp.Used = scratch.UsedBytes()
	}
	for _, q := range all.Queues {
		state := q.State(false)
		all.Retired.Add(&state.Counters)
		stats.add(a.backlogOf(&state))
	}
	stats.Totals = totalsOf(&all.Retired, all.Unheard)
	for _, count := range b.settler.Scheduler.Counts() {
		stats.add(a.delayedBacklog(count))
	}
	for _, s := range b.sessions.all() {
		open, _ := s.consumers.count()
		stats.Connections, stats.Consumers = stats.Connections+1, stats.Consumers+open
	}
	return stats
}

func (b *Backlog) add(other Backlog) {
	b.Depth += other.Depth
	b.Bytes += other.Bytes
	b.InFlight += other.InFlight
	b.Scheduled += other.Scheduled
	b.Retrying += other.Retrying
	b.NonPersistent += other.NonPersistent
}

func totalsOf(c *queue.Counters, unheard int64) Totals {
	t := Totals{
		Enqueued: c.Enqueued, Redelivered: c.Redelivered, Acknowledged: c.Ended[dispatch.Acknowledged], Expired: c.Ended[dispatch.EndedByExpiry],
		DeadLettered: c.Ended[dispatch.DeadLettered], Retried: c.Ended[dispatch.Retried], Moved: c.Ended[dispatch.Moved],
		Refused: c.Refused, AckTimeouts: c.AckTimeouts,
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
		drop(reason, c.Ended[int(dispatch.DroppedRejected)+i])
	}
	return t
}

func latencyOf(h *commit.Histogram) Latency {
	l := Latency{SumSeconds: time.Duration(h.Sum.Load()).Seconds()}
	for i := range h.Counts {
		if l.Count += h.Counts[i].Load(); i < commit.Buckets {
			l.Buckets = append(l.Buckets, LatencyBucket{(commit.FirstBucket << i).Seconds(), l.Count})
		}
	}
	return l
}

// blockedProducers lists each under what it sends to, and under the queue that
// is full if that is another, the longest wait first.
func (a Admin) blockedProducers() map[Address][]BlockedProducer {
	waits := a.broker.waits.Standing()
	slices.SortFunc(waits, func(a, b quota.Wait[blockReason]) int { return a.Since.Compare(b.Since) })
	blocked := map[Address][]BlockedProducer{}
	for _, w := range waits {
		if w.Reason.route == nil { // It is still reading a message, whose destination is not known.
			continue
		}
		s, places := w.Reason.session, w.Reason.route.To
		if places[0].Kind == message.Exchange {
			places = w.Reason.route.Reached()
		}
		p := BlockedProducer{Connection: s.number(), ClientID: s.info.ClientID, Remote: s.info.Remote, Limit: w.Reason.limit, Since: w.Since}
		if q := w.Reason.queue; q != nil {
			if p.Full = addressOfQueue(q); q.Subscription == nil && !slices.Contains(places, q.Destination) {
				places = append(slices.Clip(places), q.Destination)
			}
		}
		for _, d := range places {
			blocked[addressOf(d)] = append(blocked[addressOf(d)], p)
		}
	}
	return blocked
}

// number stands for the session's id, which is too long to type and for JavaScript to hold.
func (s *Session) number() uint64 { return s.id - s.broker.firstProducer + s.broker.firstNumber() }

// firstNumber is random and has ten digits, so that a number from an earlier run names nobody.
func (b *Broker) firstNumber() uint64 { return 1e9 + b.firstProducer%8e9 }

// Connections describes every session, oldest first.
func (a Admin) Connections() []ConnectionStats {
	blocked := map[*Session]bool{}
	for _, w := range a.broker.waits.Standing() {
		blocked[w.Reason.session] = true
	}
	var all []ConnectionStats
	for _, s := range a.broker.sessions.all() {
		stats := ConnectionStats{
			ID: s.number(), ClientID: s.info.ClientID, Name: s.info.Name, User: s.info.Identity.Name,
			Protocol: s.info.Protocol, Listener: s.info.Listener, Remote: s.info.Remote,
			Since: s.since, IdleSeconds: s.client.Idle().Seconds(), Sent: s.changes.countSent(), Blocked: blocked[s],
			InTransaction: s.connection.InTransaction.Load(),
		}
		stats.Unsettled = stats.InTransaction
		for _, c := range s.consumers.allOpen() {
			stats.Consumers, stats.Unsettled = stats.Consumers+1, stats.Unsettled+c.inner.Unsettled()
		}
		for _, c := range s.consumers.allCancelled() {
			stats.Unsettled += c.inner.Unsettled()
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b ConnectionStats) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
