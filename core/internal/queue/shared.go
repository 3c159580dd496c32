// Package queue keeps one backlog: its cursor, its counters, its stored record and its delivery mark.
// Everything that holds messages for consumers is a [Queue], whether clients name it or it is a subscription.
//
// One mutex guards a queue, with its cursor and its dispatcher, and is never held across I/O. A queue
// has no goroutine: whoever changes it dispatches it, and each piece of I/O gets a short-lived one.
//
// The Queue has the lock and the order of the work. Its parts keep their own state, and but for the first need the lock held:
//
//	[Bound]   the memory at which producers wait
//	account   what the broker has been told of its memory
//	declared  what a client has declared, and when such a queue ends
//	limits    what counts against a maximum length or size
//	evictor   takes out what is over a limit
//	removals  sweeps for expired messages, and hands them and the evicted ones to a worker
//	holds     the messages that wait for their dead letters or retries
//	marks     the delivery mark
//
// A queue makes no change that involves another. For that it puts itself on a [WorkList].
package queue

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/lifecycle"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// maxJobs bounds the jobs under way on the store, and on the scratch area.
const maxJobs = 8

// Shared is what all of a broker's queues, and the parts above them, have in common.
type Shared struct {
	dispatch.Shared
	Life  *lifecycle.State
	Log   zerolog.Logger
	Rules atomic.Pointer[rules.Rules]
	Store storage.Store
	// Scratch is nil if nothing may be spilled, as beside the memory store.
	Scratch *cursors.Scratch
	// Sequence numbers messages and queues, and orders whatever else is made.
	Sequence atomic.Uint64
	Retired  Retired
	// Expiring lists the queues that need TakeRemovals, or may be idle. Holding lists those that need TakeHeld.
	Expiring, Holding WorkList
	// TimesIdle counts the times that a queue has fallen idle, and FellIdle is signalled after each IdleBatch.
	TimesIdle atomic.Int64
	FellIdle  chan struct{}
	// TimeOut ends a consumer that has not acknowledged a queue's messages in time. It has a goroutine to itself.
	TimeOut func(*dispatch.Consumer, *Queue)

	arrivals collect.Pool[gated]
	// Jobs that need only the scratch area have slots of their own, so that they go on through a store outage.
	storeSlots, scratchSlots chan struct{}

	holdersMu sync.Mutex
	// holders has every queue that holds memory, and some that did.
	holders collect.Set[*Queue]
}

func NewShared(store storage.Store, scratch *cursors.Scratch, r *rules.Rules, log zerolog.Logger) *Shared {
	s := &Shared{
		Life: lifecycle.New(), Log: log, Store: store, Scratch: scratch, FellIdle: make(chan struct{}, 1),
		storeSlots: make(chan struct{}, maxJobs), scratchSlots: make(chan struct{}, maxJobs),
	}
	s.Memory, s.Timers = quota.NewMemory(r.Limits.MemoryBytes), timer.NewTimers()
	s.Expiring.added, s.Holding.added = make(chan struct{}, 1), make(chan struct{}, 1)
	s.Rules.Store(r)
	s.Sequence.Store(uint64(store.LastSeq()))
	return s
}

// HasRoom reports whether the store's disk has room for a message now.
func (s *Shared) HasRoom(need storage.Need) bool {
	reserved, ok := s.Store.Reserve(need)
	s.Store.Release(reserved)
	return ok
}

func (s *Shared) mayCopy(bytes int) bool {
	return s.Store.Status().Err == nil && s.HasRoom(storage.Need{Bytes: int64(bytes), Queues: 1, Copy: true})
}

// WorkList is the queues that wait for one background worker, in the order in which they asked.
type WorkList struct {
	added chan struct{}

	mu     sync.Mutex
	queues []*Queue
}

func (l *WorkList) add(q *Queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queues = append(l.queues, q)
	timer.Signal(l.added)
}

// Next returns the first queue, or nil if there is none.
func (l *WorkList) Next() (q *Queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queues) > 0 {
		q, l.queues[0], l.queues = l.queues[0], nil, l.queues[1:]
	}
	return q
}

// Await waits until there may be a queue, and reports false if it was stopped.
func (l *WorkList) Await(stop <-chan struct{}) bool { return timer.SleepUntil(0, l.added, stop) }

// WatchMemory has the largest queues give up memory when the broker is short of
// it, and returns the scratch area's disk space when that is unused.
func (s *Shared) WatchMemory() {
	if s.Scratch == nil {
		return
	}
	tidy := time.NewTicker(2 * time.Second)
	defer tidy.Stop()
	for {
		select {
		case <-s.Life.Stopped:
			return
		case <-tidy.C:
			if err := s.Scratch.Tidy(); err != nil {
				s.Log.Warn().Err(err).Msg("cannot tidy the scratch folder")
			}
		case <-s.Memory.Pressed:
			started := time.Now()
			s.shed()
			// Where memory cannot be freed, trying must not take more than a part of a core.
			timer.SleepUntil(timer.Now()+5+4*time.Since(started).Milliseconds(), nil, s.Life.Stopped)
		}
		s.Memory.CheckPressure()
	}
}

// shed takes the bodies of stale deliveries first, then what waits in the queues, and then the bodies of other deliveries.
func (s *Shared) shed() {
	if !s.Memory.IsPressed() {
		return
	}
	type holder struct {
		queue *Queue
		bytes int64
	}
	s.holdersMu.Lock()
	holders := make([]holder, len(s.holders.Members))
	for i, q := range s.holders.Members {
		holders[i] = holder{q, q.Bound.Held()}
	}
	s.holdersMu.Unlock()
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	excess := s.Memory.Excess()
	for _, ageMillis := range [...]int64{dispatch.StaleMillis, 0, dispatch.RecentMillis} {
		for _, h := range holders {
			if excess <= 0 {
				return
			}
			excess -= h.queue.shed(ageMillis)
		}
	}
}

// shed gives up the bodies of deliveries of some age or, if that is 0, what waits. It returns how much memory it expects to free.
func (q *Queue) shed(ageMillis int64) (freed int64) {
	q.mu.Lock()
	switch {
	case !q.holdsMemory:
	case q.account.isEmpty():
		q.listAsHolderLocked(false)
	case ageMillis > 0:
		freed = q.dispatcher.Unload(timer.Now(), ageMillis)
	default:
		if freed = q.cursor.Sheddable(); freed > 0 {
			q.cursor.Shed()
		}
	}
	if freed == 0 {
		q.mu.Unlock()
		return 0
	}
	q.DispatchAndUnlock()
	return freed
}

func (q *Queue) listAsHolderLocked(holds bool) {
	if q.holdsMemory == holds {
		return
	}
	s := q.shared
	s.holdersMu.Lock()
	defer s.holdersMu.Unlock()
	if q.holdsMemory = holds; holds {
		s.holders.Add(q)
	} else {
		s.holders.Remove(q)
	}
}
