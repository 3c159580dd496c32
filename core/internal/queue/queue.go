package queue

import (
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// A store cursor caches this much at most: enough to hand messages straight
// through, and for a first prefetch while there is no consumer.
const (
	storeCacheBytes     = 8 << 20
	idleStoreCacheBytes = 1 << 20
)

// Queue holds messages for consumers. These fields are all that an idle one keeps, until it is packed.
type Queue struct {
	// Destination is the queue's own or, for a subscription, the first that it names.
	Destination  message.Destination
	Subscription *Subscription
	// Owner is the session of a temporary or exclusive queue, and otherwise 0.
	Owner uint64
	ID    storage.QueueID

	shared  *Shared
	policy  atomic.Pointer[policy.Policy]
	Bound   Bound
	deleted atomic.Bool
	Stored  bool
	// Committing belongs to the holder of the commit lock.
	Committing bool

	paused, pinned, packed, holdsMemory bool // These, too, are guarded by mu.
	final                               bool // no message makes it anew
	touched                             bool // a change is about to dispatch the queue

	mu                     sync.Mutex
	deliveredBeforeRestart storage.Seq
	// lastUsed is in epoch milliseconds.
	lastUsed int64
	timer    *timer.Timer
	// declared is nil for a queue that was only made by use.
	declared *declared
	// idleCounters has the counters, unless they are all 0, while active is nil.
	idleCounters *Counters
	// active is nil while the queue has no message and no consumer. Lock makes it.
	*active
}

// active is the rest of a queue.
type active struct {
	cursor     *cursors.Cursor
	dispatcher dispatch.Dispatcher
	counters   Counters
	// arriving wait for a sync, their own or that of one ahead of them.
	arriving collect.Fifo[gated]
	// arrived says that a message has come since the last dispatch, and continuing that a goroutine is about to dispatch.
	arrived, continuing bool
	// fetchers counts those of the dispatcher's consumers that count as none.
	fetchers int

	account  account
	limits   limits
	evictor  evictor
	removals removals
	holds    holds
	marks    marks
	jobs     jobs
	oldest   knownOldest
}

// Of returns the queue that a dispatcher belongs to.
func Of(d *dispatch.Dispatcher) *Queue { return d.Queue.(*Queue) }

// Open brings a new queue to life.
func (q *Queue) Open(s *Shared) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shared, q.lastUsed, q.ID = s, timer.Now(), storage.QueueID(s.Sequence.Add(1))
	q.configureLocked()
	q.saveLocked()
	q.setTimerLocked(q.idleAtLocked())
	s.countIdle()
}

// Lock locks the queue for work that ends in DispatchAndUnlock, or in Unlock after TouchLocked.
func (q *Queue) Lock() {
	if q.mu.Lock(); q.active == nil {
		q.activateLocked(cursors.New(q.backing(), cursors.Options{}))
	}
}

func (q *Queue) Unlock() { q.mu.Unlock() }

func (q *Queue) backing() cursors.Backing {
	return cursors.Backing{Store: q.shared.Store, Queue: q.ID, Scratch: q.shared.Scratch, Check: CheckRecord}
}

// CheckRecord vets what comes from the store.
func CheckRecord(r *storage.Record) error {
	_, err := message.Parse(r.Data)
	if err == nil {
		err = message.CheckNote(r.Note)
	}
	return err
}

func (q *Queue) activateLocked(cursor *cursors.Cursor) {
	q.active = &active{
		cursor: cursor, account: account{queue: q}, limits: limits{queue: q}, evictor: evictor{queue: q}, removals: removals{queue: q},
		holds: holds{queue: q}, marks: marks{queue: q, asked: q.deliveredBeforeRestart},
	}
	if q.idleCounters != nil {
		q.counters, q.idleCounters = *q.idleCounters, nil
	}
	q.dispatcher.Init(&q.shared.Shared, q.Source(), q, cursor)
	q.configureLocked()
}

func (q *Queue) deactivateIfUnusedLocked() {
	q.evictor.closeIfUnused()
	if !q.cursor.IsUnused() || !q.dispatcher.IsUnused() || q.limits.keepsAny() || q.arriving.Len() > 0 || q.jobs.awaitMemory || q.jobs.granted > 0 || q.deleted.Load() {
		return
	}
	if q.counters != (Counters{}) {
		q.idleCounters = new(q.counters)
	}
	q.listAsHolderLocked(false)
	q.active = nil
	q.shared.countIdle()
}

// Source needs no lock.
func (q *Queue) Source() dispatch.Source {
	return dispatch.Source{Destination: q.Destination, DeliveredBeforeRestart: q.deliveredBeforeRestart}
}

// Envelope presents an entry. It needs no lock.
func (q *Queue) Envelope(e *cursors.Entry) message.Envelope {
	source := q.Source()
	return source.Envelope(e, dispatch.NoteOf(e.Note))
}

func (q *Queue) Policy() *policy.Policy { return q.policy.Load() }
func (q *Queue) IsDeleted() bool        { return q.deleted.Load() }

// Configure applies the rules in force. A Dispatch must follow.
func (q *Queue) Configure() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.configureLocked(); q.active != nil { // Under a new policy, what waits for the disk may need none.
		q.removals.reconsider()
		q.holds.reconsider()
	}
}

func (q *Queue) configureLocked() {
	r := q.shared.Rules.Load()
	p, sub := q.declared.arguments().Over(r.PolicyOf(q.Destination)), q.Subscription
	if sub != nil {
		p = p.ForSubscription()
	}
	q.policy.Store(p)
	var bound int64
	if q.cursorKind() == policy.VMCursor && p.FlowControl {
		bound = p.MemoryLimitBytes
	}
	if q.Bound.set(bound); q.active == nil {
		return
	}
	q.configureCursorLocked()
	q.limits.configure()
	q.dispatcher.Configure(dispatch.Options{
		Selectors: sub == nil, Groups: sub == nil || sub.Shared, StrictOrder: sub == nil && p.StrictOrder, Exclusive: sub == nil && p.Exclusive,
		ConsumerPriority: p.ConsumerPriority, Retries: r.Retries.Lookup(q.Destination) != nil,
		BrowseLimit: p.BrowseLimit, BodyBytes: q.memoryLimit(), AckTimeout: p.AckTimeout,
	})
}

func (q *Queue) cursorKind() policy.Cursor {
	switch p := q.Policy(); {
	case q.shared.Scratch == nil:
		return policy.VMCursor
	case q.Subscription == nil:
		return p.QueueCursor
	case q.Subscription.Durable:
		return p.DurableCursor
	default:
		return p.SubscriberCursor
	}
}

// memoryLimit is the policy's or the broker's.
func (q *Queue) memoryLimit() int64 {
	limit := q.shared.Memory.Limit()
	if own := q.Policy().MemoryLimitBytes; own > 0 {
		return min(own, limit)
	}
	return limit
}

func (q *Queue) configureCursorLocked() {
	p := q.Policy()
	highWater := q.memoryLimit() * int64(p.CursorHighWater) / 100
	options := cursors.Options{Prioritized: p.Prioritized, PageSize: p.PageSize, CacheBytes: highWater, HighWaterBytes: highWater}
	switch q.cursorKind() {
	case policy.VMCursor:
		options.Kind = cursors.VM
	case policy.FileCursor:
		options.Kind = cursors.File
	case policy.StoreCursor:
		options.Kind, options.NoCache, options.CacheBytes = cursors.Store, !p.UseCache, min(highWater, storeCacheBytes)
		if q.dispatcher.Consumers() == 0 {
			options.CacheBytes = min(highWater, idleStoreCacheBytes)
		}
	}
	q.cursor.Configure(options)
}

// SetPaused stops or resumes deliveries, and saves that. It reports false if the queue has been deleted.
func (q *Queue) SetPaused(paused bool) bool {
	q.Lock()
	defer q.DispatchAndUnlock()
	q.paused = paused
	q.saveLocked()
	return !q.deleted.Load()
}

// Use is what decides whether a queue may be deleted.
type Use struct {
	// Ready counts the messages that no consumer has, with those that only await their sync.
	Messages, Ready int64
	Consumers       int
	// Arriving counts those that await their sync, which are not in Messages. Arrivals counts all that have ever come, with those.
	Arriving, Arrivals int64
	// Held counts those whose dead letters or retries have had to wait.
	Held int64
	// ExpiryWaits says that expired messages stay because their dead letters would find no room.
	ExpiryWaits bool
	// Idle says that its policy or its x-expires wants it deleted by now, and Abandoned that its auto-delete does.
	Idle, Abandoned bool
}

func (q *Queue) Use() Use {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.useLocked()
}

func (q *Queue) useLocked() (use Use) {
	if q.active != nil {
		use.Messages, use.Consumers, use.Arriving = q.cursor.Totals().Count, q.consumersLocked(), int64(q.arriving.Len())
		use.Ready = q.limits.ready().Count + use.Arriving
		use.Arrivals = q.counters.Enqueued + use.Arriving
		use.Held, use.ExpiryWaits = q.holds.len(), q.removals.isBlocked()
	} else if q.idleCounters != nil {
		use.Arrivals = q.idleCounters.Enqueued
	}
	use.Abandoned = q.declared.isAbandoned(use.Consumers)
	at := q.idleAtLocked()
	use.Idle = at != 0 && at <= timer.Now()
	return use
}

// DeleteIf drops all that the queue holds, if a condition is met and it has not been deleted. It returns its
// final counters, or else nil, and the attachments that must Forget it once the caller holds no lock.
func (q *Queue) DeleteIf(reason dispatch.EndReason, condition func(Use) bool) (*Counters, []*dispatch.Attachment) {
	s := q.shared
	q.Lock()
	defer q.mu.Unlock()
	use := q.useLocked()
	if q.deleted.Load() || !condition(use) {
		q.deactivateIfUnusedLocked()
		return nil, nil
	}
	q.deleted.Store(true)
	q.endLocked()
	q.counters.Enqueued += int64(q.arriving.Len())
	q.counters.Ended[reason] += q.cursor.Totals().Count + int64(q.arriving.Len())
	s.Retired.add(&q.counters)
	q.dropArrivingLocked(q.arriving.Len())
	q.cursor.Close()
	q.account.update()
	q.listAsHolderLocked(false)
	q.jobs.announce()
	s.Memory.Charge(-q.jobs.granted)
	q.removals, q.evictor = removals{queue: q}, evictor{queue: q}
	if q.timer != nil {
		s.Timers.Cancel(q.timer)
	}
	if q.Stored {
		s.Store.Apply(&storage.Batch{Drops: []storage.QueueID{q.ID}})
	}
	s.Memory.Freed()
	return &q.counters, q.dispatcher.DetachAll()
}
