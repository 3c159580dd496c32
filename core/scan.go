package core

import (
	"context"

	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// A scan hands over at most this much at a time.
const (
	scanEntries = 512
	scanBytes   = 1 << 20
)

// scan is a walk through what a queue holds, in flight or not, in order of delivery.
type scan struct {
	// after, unless 0, resumes behind the message with that number and priority.
	after    storage.Seq
	priority uint8
	// claim, unless nil, is asked about each message under the queue's lock. Only
	// those that it accepts are visited, and they are taken: the visitor must give
	// every one a departure. It must not accept one that is taken already.
	claim func(*cursors.Entry) bool
}

// scan calls visit, with no lock held, for each lot of the messages that were in
// the queue when it began, until visit returns an error or false. It holds one
// lot at a time, and a lot may be empty.
func (q *queue) scan(ctx context.Context, s scan, visit func([]cursors.Entry) (bool, error)) error {
	through := storage.Seq(q.broker.sequence.Load())
	q.mu.Lock()
	r := q.cursor.NewBrowser(nil)
	if s.after != 0 {
		r.SeekPast(s.priority, s.after)
	}
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		r.Close()
		q.dispatchAndUnlock()
	}()

	for ctx.Err() == nil {
		lot, result, loaded, err := q.nextLot(r, s.claim, through)
		if more, err := visit(lot); err != nil || !more {
			return err
		}
		if err != nil || result == cursors.End {
			return err
		}
		if loaded != nil {
			select {
			case <-loaded:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// nextLot returns what r can reach at once and, if it needs a load, a channel that tells of its end.
func (q *queue) nextLot(r *cursors.Reader, claim func(*cursors.Entry) bool, through storage.Seq) (
	lot []cursors.Entry, result cursors.Result, loaded <-chan struct{}, err error,
) {
	q.mu.Lock()
	defer q.dispatchAndUnlock()
	if q.deleted.Load() {
		return nil, cursors.End, nil, nil
	}
	for passes, size := 0, 0; passes < scanEntries && size < scanBytes; passes++ {
		var e *cursors.Entry
		switch e, result = r.Peek(); {
		case result == cursors.Loading && nowMillis() < q.upkeep.retryAt:
			return lot, result, nil, q.upkeep.fault
		case result == cursors.Loading:
			return lot, result, q.jobDoneLocked(), nil
		case result != cursors.Found:
			return lot, result, nil, nil
		case e.Seq > through && !q.cursor.IsPrioritized():
			return lot, cursors.End, nil, nil
		case e.Seq > through:
			r.Skip()
		case claim == nil:
			size += len(e.Data)
			lot = append(lot, *e)
			r.Skip()
		case claim(e):
			size += len(e.Data)
			lot = append(lot, r.Take())
		default:
			r.Skip()
		}
	}
	return lot, cursors.Yield, nil, nil
}
