package settle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

const (
	// One round of expiry takes from no more queues once it has about this much.
	roundDepartures = 4096
	roundBytes      = 2 << 20
	// joinedDepartures bounds what one subscription's expired messages come to, with those of the others.
	joinedDepartures = 1 << 14
	// joinPatience bounds the wait for one subscription's copies of some expired messages to be read.
	joinPatience = time.Second
	// maxGap is how far apart in sequence numbers two messages may be, for one read to fetch both.
	maxGap = 16
)

// removeExpired is the worker that removes expired and evicted messages, and idle queues.
func (s *Settler) removeExpired() {
	for s.Expiring.Await(s.Life.Stopped) {
		for s.removeRound() {
		}
	}
}

// removeRound makes one change, and reports whether any queue had asked for it.
func (s *Settler) removeRound() bool {
	ch, bytes := s.NewChange(), 0
	var asked []*queue.Queue
	for len(ch.Departures)+len(asked) < roundDepartures && bytes < roundBytes {
		q := s.Expiring.Next()
		if q == nil {
			break
		}
		from, most, isDurable := len(ch.Departures), joinedDepartures, q.Subscription != nil && q.Stored
		if isDurable {
			most = 1 + most/(1+len(s.Subscriptions.Of(q.Destination)))
		}
		asked, ch.Departures = append(asked, q), q.TakeRemovals(ch.Departures, most, s.Advisor.IsAdvising())
		for i := range ch.Departures[from:] {
			bytes += len(ch.Departures[from+i].Entry.Data)
		}
		if isDurable {
			ch.Departures = s.joinOthers(q, ch.Departures, from)
		}
	}
	s.settleAndWait(ch)
	for _, q := range asked { // Their dead letters come first.
		s.DeleteIfIdle(q)
	}
	return len(asked) > 0
}

// joinOthers follows a durable subscription's expired messages, which are departures[from:], with the same
// messages of their topics' other subscriptions, if those are many. So their dead letters can share a body.
func (s *Settler) joinOthers(q *queue.Queue, departures []dispatch.Departure, from int) []dispatch.Departure {
	byTopic, latest := map[message.Destination]map[storage.Seq]bool{}, int64(0)
	for _, d := range departures[from:] {
		if e := q.Envelope(&d.Entry); d.Entry.Stored && d.Entry.HasBody() && q.DeadLetterRules().Keeps(&e, message.HoldExpired) {
			if byTopic[e.Destination] == nil {
				byTopic[e.Destination] = map[storage.Seq]bool{}
			}
			byTopic[e.Destination][d.Entry.Seq], latest = true, max(latest, d.Entry.Due)
		}
	}
	own := len(departures)
	for topic, wanted := range byTopic {
		others := slices.DeleteFunc(s.Subscriptions.Of(topic), func(other *queue.Queue) bool { return other == q || !other.Stored })
		for _, other := range others {
			if len(others) >= fewSubscriptions && len(departures)-own < 2*joinedDepartures && other.MayHaveExpired(latest) {
				departures = claim(other, wanted, latest, departures)
			}
		}
	}
	if len(departures) > own {
		slices.SortStableFunc(departures[from:], func(a, b dispatch.Departure) int { return cmp.Compare(a.Entry.Seq, b.Entry.Seq) })
	}
	return departures
}

// claim appends the departures of those of the wanted messages that wait in q and had expired by then.
func claim(q *queue.Queue, wanted map[storage.Seq]bool, by int64, departures []dispatch.Departure) []dispatch.Departure {
	ctx, cancel := context.WithTimeout(context.Background(), joinPatience)
	defer cancel()
	for seqs := slices.Sorted(maps.Keys(wanted)); len(seqs) > 0; {
		n := 1
		for n < len(seqs) && seqs[n]-seqs[n-1] <= maxGap {
			n++
		}
		scan := queue.Scan{After: seqs[0] - 1, Priority: storage.AnyPriority, Through: seqs[n-1], PendingOnly: true}
		scan.Claim = func(e *cursors.Entry) bool { return wanted[e.Seq] && e.Due != 0 && e.Due <= by }
		// What is not reached in time expires by itself.
		_ = q.Scan(ctx, scan, func(chunk []cursors.Entry) (bool, error) {
			departures = q.AppendDepartures(departures, chunk, dispatch.Expired)
			return true, nil
		})
		seqs = seqs[n:]
	}
	return departures
}
