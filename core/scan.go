package core

import (
	"context"

	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// A scan hands over at most this much at a time.
const (
	scanEntries = 512
	scanBytes   = 1 << 20
)

// scan is a walk through what a queue holds, in order of delivery.
type scan struct {
	// filter is nil for every message.
	filter *selector.Selector
	// after leaves out the messages up to a sequence number.
	after storage.Seq
	// take claims each message found, and so leaves out those in flight. The
	// visitor must then give every one a departure, if only a Release.
	take bool
}

// scan calls visit, with no lock held, for each lot of the messages that were in
// the queue when it began, until visit returns an error or false. It holds one lot at a time.
func (q *queue) scan(ctx context.Context, s scan, visit func([]cursors.Entry) (bool, error)) error {
	through := storage.Seq(q.broker.sequence.Load())
	q.mu.Lock()
	newReader := q.cursor.NewBrowser
	if s.take {
		newReader = q.cursor.NewReader
	}
	r := newReader(q.filterFor(s.filter, 0))
	r.Seek(s.after)
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		r.Close()
		q.dispatchAndUnlock()
	}()

	for ctx.Err() == nil {
		lot, result, loaded, err := q.nextLot(r, s.take, through)
		if len(lot) > 0 {
			if more, err := visit(lot); err != nil || !more {
				return err
			}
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
func (q *queue) nextLot(r *cursors.Reader, take bool, through storage.Seq) (
	lot []cursors.Entry, result cursors.Result, loaded <-chan struct{}, err error,
) {
	q.mu.Lock()
	defer q.dispatchAndUnlock()
	for passes, size := 0, 0; passes < scanEntries && size < scanBytes; passes++ {
		var e *cursors.Entry
		switch e, result = r.Peek(); {
		case result == cursors.Loading && nowMillis() < q.upkeep.retryAt:
			return lot, result, nil, q.upkeep.fault
		case result == cursors.Loading:
			return lot, result, q.jobDoneLocked(), nil
		case result != cursors.Found:
			return lot, result, nil, nil
		case e.Seq > through && !q.policy.Load().Prioritized:
			return lot, cursors.End, nil, nil
		case e.Seq > through:
			r.Skip()
		case take:
			size += len(e.Data)
			lot = append(lot, r.Take())
		default:
			size += len(e.Data)
			lot = append(lot, *e)
			r.Skip()
		}
	}
	return lot, cursors.Yield, nil, nil
}
