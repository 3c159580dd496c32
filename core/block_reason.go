package core

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/storage"
)

// blockReason is a limit that stands in a send's way. The zero blockReason is none.
type blockReason struct {
	limit string
	// queue is the one that is full, for LimitDestinationMemory, or that cannot spill, for LimitDisk.
	queue *queue.Queue
	// bytes is the memory that is needed or, for LimitStore and a queue that cannot spill, the use at which sends wait.
	bytes int64
	// need is what the store's disk had no room for, if that was asked.
	need storage.Need

	// Who waits, and to send where. They are set when the wait begins.
	session *Session
	route   *route.Route
}

func (r blockReason) Resume() { r.session.client.Resume() }

func (r blockReason) Stands() bool {
	b := r.session.broker
	store, scratch := b.shared.Store, b.shared.Scratch
	if r.queue != nil {
		r.queue.Bound.Watch() // before the look, so that no release goes unheard
	}
	switch r.limit {
	case LimitDestinationMemory:
		return r.queue.IsFullFor(r.bytes)
	case LimitMemory:
		return b.memory.IsFull()
	case LimitStore:
		return store.Status().UsedBytes >= r.bytes
	case LimitDisk:
		if r.queue != nil {
			return scratch.IsFull() && r.queue.Bound.Held() >= max(r.bytes, 1) && !r.queue.IsDeleted()
		}
		return isDiskFull(store.Status()) || r.need.Bytes > 0 && !b.shared.HasRoom(r.need)
	case LimitStoreBehind:
		return store.Status().Behind
	case LimitStoreFailing:
		return store.Status().Err != nil
	case LimitTemp:
		return scratch.UsedBytes() >= b.Limits().TempBytes
	default:
		return b.memory.Reading.Load()+r.bytes > b.memory.Limit()/2 && !b.mayOverdraw()
	}
}

func (r blockReason) describe(b *Broker) string {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	switch r.limit {
	case LimitDestinationMemory:
		return fmt.Sprintf("%s is at its memoryLimit of %s", r.queue.Destination, size(r.queue.Bound.Limit()))
	case LimitMemory:
		return "the broker is at its memory limit of " + size(b.Limits().MemoryBytes)
	case LimitStore:
		return "the store is at its limit of " + size(r.bytes)
	case LimitDisk:
		if r.queue != nil {
			return fmt.Sprintf("%s cannot spill, because the scratch folder's disk is full", r.queue.Destination)
		}
		if r.need.Bytes > 0 {
			return "the store's disk has no room for " + size(r.need.Bytes) + " more"
		}
		return "the store's disk is full"
	case LimitStoreBehind:
		if err := b.shared.Store.Status().Degraded; err != nil && !errors.Is(err, storage.ErrBehind) {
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
