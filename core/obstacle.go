package core

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/ferrymq/ferry/storage"
)

// limitReading is the bound on half-read messages.
const limitReading = "reading"

// obstacle is a limit that stands in a send's way. The zero obstacle is none.
type obstacle struct {
	limit string
	// queue is the one that is full, for LimitDestinationMemory, or that cannot spill, for LimitDisk.
	queue *queue
	// bytes is the room that is needed or, for LimitStore and a queue that cannot spill, the use at which sends wait.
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
		return isDiskFull(b.store.Status()) || o.bytes > 0 && !b.hasDiskRoom(b.diskClaims.Load()+o.bytes)
	case LimitStoreBehind:
		return b.store.Status().Behind
	case LimitStoreFailing:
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
		if o.bytes > 0 {
			return "the store's disk has no room for " + size(o.bytes) + " more"
		}
		return "the store's disk is full"
	case LimitStoreBehind:
		if err := b.store.Status().Degraded; err != nil && !errors.Is(err, storage.ErrBehind) {
			return fmt.Sprintf("%v: %v", storage.ErrBehind, err)
		}
		return storage.ErrBehind.Error()
	case LimitTemp:
		return "the spilled messages are at the temp limit of " + size(b.Limits().TempBytes)
	default:
		return "the store is not taking writes"
	}
}

func isDiskFull(status storage.Status) bool { return status.Full && !status.Behind }

// isFullFor reports whether a bounded queue lacks room. An empty one takes any message.
func (q *queue) isFullFor(bytes int64) bool {
	bound, held := q.bound.Load(), q.held.Load()
	return bound > 0 && held > 0 && held+bytes > bound && !q.deleted.Load()
}
