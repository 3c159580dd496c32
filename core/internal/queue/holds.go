package queue

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"strconv"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// holds follows the messages that stay in the queue, and go to no consumer, until their dead letters
// or retries can be made. The hold itself is in each one's note, so it leaves memory with it and survives a restart.
type holds struct {
	queue *Queue
	count int64
	// They all lie from first to last. saved, unless 0, is last or beyond, and the queue's stored record reaches that far.
	first, last, saved storage.Seq
	// smallest is the size of the smallest that has been put back since the worker last came, or math.MaxInt while that has them all in hand.
	smallest int
	listed   bool
	retryAt  int64
}

func (h *holds) len() int64 { return h.count }

// awaitingDisk counts them unless the worker is about to try them.
func (h *holds) awaitingDisk() int64 {
	if h.listed {
		return 0
	}
	return h.count
}

// IsHeld reports whether a message only waits for its dead letter or its retry to be made.
func IsHeld(e *cursors.Entry) bool { return isHeld(dispatch.NoteOf(e.Note)) }

func isHeld(note *message.Note) bool { return note != nil && note.Hold != message.NoHold }

func (h *holds) add(seq storage.Seq) {
	if h.count++; h.count == 1 {
		h.first, h.last, h.smallest = seq, seq, math.MaxInt
	}
	h.first, h.last = min(h.first, seq), max(h.last, seq)
}

// ExpectHold says that a message is about to be put back with a hold. It comes before that note reaches the store.
func (q *Queue) ExpectHold(e *cursors.Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holds.expect(e)
}

func (h *holds) expect(e *cursors.Entry) {
	if h.add(e.Seq); e.Stored && e.Seq > h.saved {
		h.saved = e.Seq + minStride
		h.queue.saveLocked()
	}
}

// follow takes note of a departure.
func (h *holds) follow(d *dispatch.Departure) {
	switch {
	case !isHeld(h.queue.dispatcher.Note(&d.Entry)):
	case d.End == dispatch.Returned:
		if h.smallest = min(h.smallest, d.Entry.Size()); d.Outcome != dispatch.Held {
			h.retryAt = 0
		}
	case h.count > 1:
		h.count--
	default:
		saved := h.saved
		if *h = (holds{queue: h.queue, listed: h.listed}); saved != 0 {
			h.queue.saveLocked()
		}
	}
}

// plan asks for the worker if some copy may find room, and otherwise returns when to look again.
func (h *holds) plan(now int64) int64 {
	q := h.queue
	switch {
	case h.count == 0 || h.smallest == math.MaxInt || h.listed || q.shared.Life.Stopping.Load():
		return 0
	case now < h.retryAt:
	case h.smallest == 0 || q.shared.mayCopy(h.smallest):
		h.listed = true
		q.shared.Holding.add(q)
		return 0
	default:
		h.retryAt = now + timer.RetryMillis
	}
	return h.retryAt
}

// TakeHeld hands the held messages to release, a chunk at a time. It must give each a departure.
// If they cannot be read, the queue reports that fault, and asks for the worker again.
func (q *Queue) TakeHeld(ctx context.Context, release func([]dispatch.Departure)) {
	var err error
	q.Lock()
	scan, count := q.holds.beginTaking(), q.holds.len()
	q.mu.Unlock()
	if count > 0 {
		err = q.Scan(ctx, scan, func(chunk []cursors.Entry) (bool, error) {
			release(q.AppendDepartures(nil, chunk, dispatch.Held))
			return !q.shared.Life.Stopping.Load(), nil
		})
	}
	q.Lock()
	defer q.DispatchAndUnlock()
	q.holds.endTaking(err)
}

// beginTaking returns the scan that takes them all.
func (h *holds) beginTaking() Scan {
	h.smallest, h.retryAt = math.MaxInt, timer.Now()+timer.RetryMillis
	return Scan{
		After: h.first - 1, Priority: storage.AnyPriority, Through: h.last, PendingOnly: true,
		Claim: func(e *cursors.Entry) bool { return isHeld(h.queue.dispatcher.Note(e)) },
	}
}

func (h *holds) endTaking(err error) {
	if h.listed = false; err != nil {
		h.smallest = 0
	}
}

// reconsider asks for the worker again, whatever room there is.
func (h *holds) reconsider() { h.smallest, h.retryAt = 0, 0 }

// addTo adds holdsAttr to the queue's stored record.
func (h *holds) addTo(attrs url.Values) {
	if h.saved != 0 {
		attrs.Set(holdsAttr, strconv.FormatUint(uint64(h.saved-min(h.queue.cursor.Floor(), h.saved)+1), 10))
	}
}

// recover counts those that an earlier run left, in the part of the queue that its record names.
func (h *holds) recover(within int64) error {
	q := h.queue
	all := storage.Range{Queue: q.ID, Priority: storage.AnyPriority, Through: storage.MaxSeq}
	err := ReadAll(q.shared.Store, all, func(records []storage.Record) bool {
		for i := range records {
			if isHeld(dispatch.NoteOf(records[i].Note)) {
				h.add(records[i].Seq)
			}
		}
		within -= int64(len(records))
		return within > 0
	})
	if err != nil {
		return fmt.Errorf("find the held messages of %s: %w", q.Destination, err)
	}
	if h.smallest, h.saved = 0, h.last; h.count == 0 {
		q.saveLocked()
	}
	return nil
}
