package core

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Scheduled shows the messages that wait on a delay or a retry, in order of due
// time. boundFor, unless empty, narrows them to those of one destination.
func (b *Broker) Scheduled(ctx context.Context, boundFor Address, look Look) (Looked, error) {
	from, err := parseBookmark(look.After, math.MaxInt64)
	if err != nil {
		return Looked{}, err
	}
	total, err := b.countDelayed(boundFor)
	l := looking{Look: look, start: from, at: from}
	for err == nil && l.hasTime() {
		var lot []storage.Record
		if lot, err = b.scheduler.lotAfter(ctx, l.at); len(lot) == 0 {
			break
		}
		l.lotCame = time.Now()
		for i := range lot {
			found := peekDelayed(&lot[i])
			if !l.offer(bookmark{lot[i].Due, lot[i].Seq}, found, isBoundFor(found.Note, boundFor)) {
				return l.result(total), nil
			}
		}
	}
	return l.result(total), err
}

func peekDelayed(r *storage.Record) *Peeked {
	note := decodeNote(r.Note).Clone()
	return &Peeked{
		Envelope: message.Envelope{Message: r.Data, Note: note, Destination: note.Destination, Deliveries: note.Deliveries},
		Due:      r.Due,
	}
}

// isBoundFor takes a subscription's retries to be its topic's too.
func isBoundFor(note *message.Note, address Address) bool {
	key, isSubscription := address.durableKey()
	return address == "" || address == addressOf(note.Destination) || isSubscription && delayedKeyOf(note).subscription == key
}

// countDelayed counts the delayed messages for an address, or for all. One may be
// bound for a topic that does not exist yet, so only an address with none is unknown.
func (b *Broker) countDelayed(address Address) (int64, error) {
	if address != "" {
		if d, err := b.Inspect(address); err == nil {
			return d.Scheduled + d.Retrying, nil
		}
	}
	var n int64
	b.scheduler.mu.Lock()
	defer b.scheduler.mu.Unlock()
	for key, count := range b.scheduler.waiting {
		if address == "" || address == addressOf(key.destination) {
			n += count.scheduled + count.retrying
		}
	}
	if address != "" && n == 0 {
		return 0, &UnknownError{address}
	}
	return n, nil
}

// lotAfter returns the next delayed messages of both hidden queues, in order of due time.
func (s *scheduler) lotAfter(ctx context.Context, after bookmark) ([]storage.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var merged, lasts []storage.Record
	for _, id := range [...]storage.QueueID{s.lasting, s.transient} {
		lot, _, err := s.broker.store.Due(storage.DueRange{
			Queue: id, AfterDue: after.rank, AfterSeq: after.seq, Until: math.MaxInt64, MaxCount: scanEntries, MaxBytes: scanBytes,
		})
		if err != nil {
			return nil, fmt.Errorf("read the delayed messages: %w", err)
		}
		merged, lasts = append(merged, lot...), append(lasts, lot[max(len(lot)-1, 0):]...)
	}
	if len(merged) == 0 {
		return nil, nil
	}
	// Beyond the earlier of the two ends, one queue may have more that comes first.
	end := slices.MinFunc(lasts, byDue)
	merged = slices.DeleteFunc(merged, func(r storage.Record) bool { return byDue(r, end) > 0 })
	if err := checkAndSort(merged); err != nil {
		return nil, err
	}
	return merged, nil
}

// CancelScheduled removes messages that wait on a delay or a retry. boundFor,
// unless empty, narrows them to those of one destination.
func (b *Broker) CancelScheduled(ctx context.Context, boundFor Address, s Selection) (p Progress, err error) {
	p.Total, err = b.countDelayed(boundFor)
	for at, more := (bookmark{}), true; err == nil && more && !s.isMet(&p); s.report(&p) {
		more, err = b.scheduler.cancelLot(ctx, &at, boundFor, &s, &p)
	}
	return p, err
}

// cancelLot goes on from a place, which it advances, and reports whether there was more.
func (s *scheduler) cancelLot(ctx context.Context, at *bookmark, boundFor Address, choice *Selection, p *Progress) (bool, error) {
	s.moving.Lock()
	defer s.moving.Unlock()
	lot, err := s.lotAfter(ctx, *at)
	if len(lot) == 0 {
		return false, err
	}
	ch, cancelled := s.broker.newChange(), new(ledger)
	for i := 0; i < len(lot) && !choice.isMet(p); i++ {
		*at = bookmark{lot[i].Due, lot[i].Seq}
		found := peekDelayed(&lot[i])
		if !isBoundFor(found.Note, boundFor) {
			continue
		}
		if p.Scanned++; !choice.Selector.Matches(&found.Envelope) {
			continue
		}
		if p.Affected++; !choice.DryRun {
			s.withdraw(ch, &lot[i], found.Note)
			cancelled.enqueued++
			cancelled.fates[droppedPurged]++
		}
	}
	if cancelled.enqueued == 0 {
		ch.recycle()
		return true, nil
	}
	s.broker.retired.add(cancelled)
	// The lock must outlast the write, or the scheduler could still read these and deliver them.
	return true, ch.commitAndWait(context.WithoutCancel(ctx))
}
