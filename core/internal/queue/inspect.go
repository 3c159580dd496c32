package queue

import (
	"context"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// State is a queue at one moment.
type State struct {
	cursors.Totals
	Counters    Counters
	Consumers   int
	Paused      bool
	AtMaximum   bool
	Cursor      policy.Cursor
	Mode        cursors.Mode
	MemoryLimit int64
	// Held counts the messages that are held, and AwaitingDisk those whose dead letter or retry has found no room.
	Held, AwaitingDisk int64
	// Oldest is the first message's timestamp, or 0 if there is none. Unless it is certain, it is the last that was.
	Oldest          int64
	OldestIsCertain bool

	// The rest is only in a detailed State.
	Attached []AttachedConsumer
	// Branches counts the messages that each prepared XA branch holds.
	Branches map[string]int64
	// Fault says why the cursor cannot read or spill messages, if it cannot.
	Fault error
	// MostRedelivered is the id of the message that has come back most often, unless Deliveries is 0.
	MostRedelivered string
	Deliveries      uint32
}

// AttachedConsumer is one of a State's.
type AttachedConsumer struct {
	Consumer *dispatch.Consumer
	dispatch.AttachmentState
}

func (q *Queue) State(detailed bool) State {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := State{Paused: q.paused, Cursor: q.cursorKind(), MemoryLimit: q.memoryLimit(), OldestIsCertain: true}
	if q.active == nil {
		s.AtMaximum = q.Policy().Exceeds(1, 0)
		if q.idleCounters != nil {
			s.Counters = *q.idleCounters
		}
		return s
	}
	s.Totals, s.Counters, s.Consumers, s.Mode = q.cursor.Totals(), q.counters, q.dispatcher.Consumers(), q.cursor.Mode()
	s.Oldest, s.OldestIsCertain = q.oldest.update(q.cursor, q.counters.departed())
	ready := q.limits.ready()
	s.AtMaximum = q.Policy().Exceeds(ready.Count+1, ready.Bytes+ready.Bytes/max(ready.Count, 1))
	s.Held = q.holds.awaitingDisk()
	s.AwaitingDisk = s.Held + q.removals.awaitingDisk()
	if detailed {
		for _, a := range append(q.dispatcher.Attachments(), q.dispatcher.Holders()...) {
			s.Attached = append(s.Attached, AttachedConsumer{a.Consumer, a.State()})
		}
		s.MostRedelivered, s.Deliveries = q.dispatcher.MostRedelivered()
		s.Fault, s.Branches = q.jobs.fault, q.dispatcher.Branches()
	}
	return s
}

// Census says which messages a queue has at one moment: Count of them, numbered up to Through, of which Taken are in flight.
type Census struct {
	Count   int64
	Through storage.Seq
	Taken   []storage.Seq
}

func (q *Queue) Census() Census {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := Census{Through: q.lastArrivedLocked()}
	if q.active != nil {
		c.Count, c.Taken = q.cursor.Totals().Count, q.cursor.Taken()
	}
	return c
}

// knownOldest is the timestamp that a queue's first message had when so many had
// left. It saves reading that message again while it is not in memory.
type knownOldest struct{ timestamp, departed int64 }

func (k *knownOldest) set(timestamp, departed int64) { *k = knownOldest{timestamp, departed} }

func (k *knownOldest) update(cursor *cursors.Cursor, departed int64) (timestamp int64, certain bool) {
	if first, certain := cursor.Oldest(); certain && first != nil {
		k.set(message.Message(first.Data).Timestamp(), departed)
	} else if cursor.Totals().Count == 0 {
		*k = knownOldest{}
		return 0, true
	}
	return k.timestamp, k.timestamp != 0 && k.departed == departed
}

// LookUpOldest reads the timestamp of which a State is not certain from the disk. If it cannot, it returns the State's.
func (q *Queue) LookUpOldest(s *State, until time.Time) int64 {
	ctx, cancel := context.WithDeadline(context.Background(), until)
	defer cancel()
	var first []byte
	if s.Stored == s.Count && s.Taken == 0 {
		first = q.firstStored(ctx) // One record, where the cursor would load a page.
	} else if e := q.First(ctx, false); e != nil {
		first = e.Data
	}
	m, err := message.Parse(first)
	if err != nil {
		return s.Oldest
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.active != nil {
		q.oldest.set(m.Timestamp(), s.Counters.departed())
	}
	return m.Timestamp()
}

// firstStored gives up on a store that is slow or away, which must not hold up a scrape.
func (q *Queue) firstStored(ctx context.Context) []byte {
	s, read := q.shared, make(chan []byte, 1)
	if s.Store.Status().Err != nil {
		return nil
	}
	s.Life.Go(func() {
		defer close(read)
		head := storage.Range{Queue: q.ID, Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: 1, MaxBytes: 1}
		if records, err := s.Store.Read(head); err == nil && len(records) > 0 {
			read <- records[0].Data
		}
	})
	select {
	case data := <-read:
		return data
	case <-ctx.Done():
		return nil
	}
}

// First returns the first entry, or the first that waits for a consumer. It is nil if the scan ends or fails before one.
func (q *Queue) First(ctx context.Context, waiting bool) (first *cursors.Entry) {
	_ = q.Scan(ctx, Scan{PendingOnly: waiting}, func(chunk []cursors.Entry) (bool, error) {
		for i := 0; i < len(chunk) && first == nil; i++ {
			if !waiting || !isHeld(dispatch.NoteOf(chunk[i].Note)) {
				first = new(chunk[i])
			}
		}
		return first == nil, nil
	})
	return first
}
