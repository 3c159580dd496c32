package core

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// Look asks to see messages, and to change nothing.
type Look struct {
	// Selector is nil for every message.
	Selector *selector.Selector
	// After is the Next of an earlier look, or empty.
	After string
	// Until, unless zero, is when to stop, though some progress is always made.
	Until time.Time
	// Visit is lent each message that matches. If it returns false the look ends,
	// and the next begins with that message.
	Visit func(*Peeked) bool
}

// Peeked is a message that a Look has found.
type Peeked struct {
	message.Envelope
	InFlight bool
	// Due is when a delayed message is, in epoch milliseconds, and otherwise 0.
	Due int64
}

// Looked says how a Look ended.
type Looked struct {
	// Total counts the messages that there are, matching or not.
	Total int64
	// Next is empty if it has seen the last of them.
	Next string
}

// bookmark is a place in a walk: a message's number, and its priority or due time.
type bookmark struct {
	rank int64
	seq  storage.Seq
}

func (m bookmark) String() string { return fmt.Sprintf("%d-%d", m.rank, m.seq) }

func parseBookmark(text string, highestRank int64) (bookmark, error) {
	rankText, seqText, _ := strings.Cut(cmp.Or(text, "0-0"), "-")
	rank, rankErr := strconv.ParseUint(rankText, 10, 63)
	seq, seqErr := strconv.ParseUint(seqText, 10, 63)
	if rankErr != nil || seqErr != nil || int64(rank) > highestRank {
		return bookmark{}, refuse(ErrInvalid, "%q is not a place to go on after", text)
	}
	return bookmark{int64(rank), storage.Seq(seq)}, nil
}

// looking is a Look under way.
type looking struct {
	Look
	start, at bookmark
	stopped   bool
}

// offer shows the message at a place if it is wanted, and reports whether to go on.
func (l *looking) offer(at bookmark, found *Peeked, wanted bool) bool {
	if l.stopped = wanted && l.Selector.Matches(&found.Envelope) && !l.Visit(found); !l.stopped {
		l.at = at
	}
	return !l.stopped
}

func (l *looking) hasTime() bool {
	l.stopped = l.at != l.start && !l.Until.IsZero() && time.Now().After(l.Until)
	return !l.stopped
}

func (l *looking) result(total int64) Looked {
	if l.stopped {
		return Looked{Total: total, Next: l.at.String()}
	}
	return Looked{Total: total}
}

// Peek shows the messages of a queue or subscription in order of delivery, those
// in flight included.
func (b *Broker) Peek(ctx context.Context, address Address, look Look) (Looked, error) {
	q, err := b.findQueue(address)
	if err != nil {
		return Looked{}, err
	}
	from, err := parseBookmark(look.After, message.MaxPriority)
	if err != nil {
		return Looked{}, err
	}
	l, found := looking{Look: look, start: from, at: from}, new(Peeked)
	err = q.scan(ctx, scan{after: from.seq, priority: uint8(from.rank)}, func(lot []cursors.Entry) (bool, error) {
		for i := range lot {
			e := &lot[i]
			*found = Peeked{Envelope: q.envelopeOf(e, decodeNote(e.Note)), InFlight: e.IsTaken()}
			if !l.offer(bookmark{int64(e.Priority), e.Seq}, found, true) {
				return false, nil
			}
		}
		return l.hasTime(), nil
	})
	return l.result(q.totals().Count), err
}

func (q *queue) totals() cursors.Totals {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.cursor.Totals()
}

// Head returns the first message of a queue or subscription that no consumer
// holds, or nil if there is none to be had at once.
func (b *Broker) Head(ctx context.Context, address Address) *message.Envelope {
	q, err := b.findQueue(address)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	e := q.first(ctx, func(e *cursors.Entry) bool { return !e.IsTaken() })
	if e == nil {
		return nil
	}
	return new(q.envelopeOf(e, decodeNote(e.Note)))
}

// first returns the first entry that is wanted, or nil if the scan ends or fails before one.
func (q *queue) first(ctx context.Context, wanted func(*cursors.Entry) bool) (first *cursors.Entry) {
	_ = q.scan(ctx, scan{}, func(lot []cursors.Entry) (bool, error) {
		for i := 0; i < len(lot) && first == nil; i++ {
			if wanted(&lot[i]) {
				first = new(lot[i])
			}
		}
		return first == nil, nil
	})
	return first
}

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
	byDue := func(a, b storage.Record) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Seq, b.Seq)) }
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
	slices.SortFunc(merged, byDue)
	for i := range merged {
		if err := checkMessage(merged[i].Data); err != nil {
			return nil, fmt.Errorf("delayed message %d: %w", merged[i].Seq, err)
		}
	}
	return merged, nil
}
