package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ferrymq/ferry/storage"
)

const (
	// limitReading is the bound on half-read messages, and limitOutage a store that is failing.
	limitReading = "reading"
	limitOutage  = "storeFailing"

	// stallPollMillis is how often limits that announce no change are looked at, while anyone waits.
	stallPollMillis = 20
)

// obstacle is a limit that stands in a send's way. The zero obstacle is none.
type obstacle struct {
	limit string
	// queue is the one that is full, for LimitDestinationMemory, or that cannot spill, for LimitDisk.
	queue *queue
	// bytes is the room that is needed or, for LimitStore and LimitDisk, the use at which sends wait.
	bytes int64
}

// stands reports whether the obstacle is still there.
func (o obstacle) stands(b *Broker) bool {
	switch o.limit {
	case LimitDestinationMemory:
		return o.queue.isFullFor(o.bytes)
	case LimitMemory:
		return b.memory.isFull()
	case LimitStore:
		return b.store.Status().UsedBytes >= o.bytes
	case LimitDisk:
		if o.queue != nil {
			return b.scratch.IsFull() && o.queue.held.Load() >= max(o.bytes, 1) && !o.queue.deleted.Load()
		}
		return b.store.Status().Full
	case limitOutage:
		return b.store.Status().Err != nil
	case LimitTemp:
		return b.scratch.UsedBytes() >= b.Limits().TempBytes
	default:
		return b.memory.reading.Load()+o.bytes > b.memory.limit.Load()/2 && !b.mayOverdraw()
	}
}

func (o obstacle) describe(b *Broker) string {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	switch o.limit {
	case LimitDestinationMemory:
		return fmt.Sprintf("%s is at its memoryLimit of %s", o.queue.destination, size(o.queue.bound.Load()))
	case LimitMemory:
		return "the broker is at its memory limit of " + size(b.Limits().MemoryBytes)
	case LimitStore:
		return "the store is at its limit of " + size(o.bytes)
	case LimitDisk:
		if o.queue != nil {
			return fmt.Sprintf("%s cannot spill, because the scratch folder's disk is full", o.queue.destination)
		}
		if err := b.store.Status().Degraded; errors.Is(err, storage.ErrBehind) {
			return err.Error()
		}
		return "the store's disk is full"
	case LimitTemp:
		return "the spilled messages are at the temp limit of " + size(b.Limits().TempBytes)
	default:
		return "the store is not taking writes"
	}
}

// isFullFor reports whether a bounded queue lacks room. An empty one takes any message.
func (q *queue) isFullFor(bytes int64) bool {
	bound, held := q.bound.Load(), q.held.Load()
	return bound > 0 && held > 0 && held+bytes > bound && !q.deleted.Load()
}

// stall is a producer's wait, or a session's wait to read on. Its owner may read
// its fields freely, and changes them through stalls.
type stall struct {
	session *Session
	obstacle
	route *route
	// since is zero while there is no wait, and deadline if it may last for ever.
	since, deadline time.Time
	// resumed says that the client has been told to try again. stalls.mu guards it.
	resumed bool
}

// stalls is everyone who waits at a limit.
type stalls struct {
	changed chan struct{}

	mu      sync.Mutex
	waiting map[*stall]struct{}
}

func (ss *stalls) init() { ss.changed, ss.waiting = make(chan struct{}, 1), map[*stall]struct{}{} }

// enter begins a wait, or goes on with it after another refusal.
func (ss *stalls) enter(w *stall, s *Session, o obstacle, r *route, deadline time.Time) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if w.since.IsZero() {
		w.since = time.Now()
	}
	w.session, w.obstacle, w.route, w.deadline, w.resumed = s, o, r, deadline, false
	ss.waiting[w] = struct{}{}
	signal(ss.changed)
}

func (ss *stalls) leave(w *stall) {
	if w.since.IsZero() {
		return
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.waiting, w)
	*w = stall{}
}

func (ss *stalls) resumeAll() {
	for _, client := range ss.pick(func(*stall) bool { return true }) {
		client.Resume()
	}
}

// pick returns the clients of the waits that are over.
func (ss *stalls) pick(isOver func(*stall) bool) []Client {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	over := map[*Session]Client{}
	for w := range ss.waiting {
		if !w.resumed && isOver(w) {
			w.resumed, over[w.session] = true, w.session.client
		}
	}
	return slices.Collect(maps.Values(over))
}

// watchStalls resumes each waiting client when its obstacle has gone or its time is up.
func (b *Broker) watchStalls() {
	var next int64
	for sleepUntil(next, b.stalls.changed, b.stop) {
		next = 0
		now := time.Now()
		b.memory.awaited.Store(false)
		for _, client := range b.stalls.pick(func(w *stall) bool {
			// The flags are raised before the look, so that no release goes unheard.
			if w.queue != nil {
				w.queue.awaited.Store(true)
			} else if w.limit == LimitMemory {
				b.memory.awaited.Store(true)
			}
			over := !w.stands(b) || !w.deadline.IsZero() && !now.Before(w.deadline)
			if !over {
				next = now.UnixMilli() + stallPollMillis
			}
			return over
		}) {
			client.Resume()
		}
	}
}
