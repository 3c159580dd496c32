// Package commit numbers a change, stores it, and hands it to its queues.
//
// Every movement of messages is a [Change]: arrivals in queues and departures from them, which reach the store
// as one atomic batch. Sends, acknowledgements, transactions, dead letters, retries and an operator's moves all are.
package commit

import (
	"time"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

const (
	// PlaceBytes is what a change costs for each queue that a message reaches, beside the message itself.
	PlaceBytes = 400
	// maxArrivals is where a change should be committed, since a few messages times a topic's subscribers could be millions.
	maxArrivals = 1 << 14
)

// Change is filled by one goroutine, which holds no lock. Once committed it belongs to the pipeline, which uses it again.
type Change struct {
	// Departures have their End set by the time of the commit.
	Departures []dispatch.Departure
	// Batch may be given parts of its own. Its Sync has it synced even if it stores no message.
	Batch storage.Batch

	// Ordered makes every queue see the arrivals in one order, as storing any of them does.
	Ordered bool
	// Atomic keeps the arrivals from consumers until the departures are on disk too.
	Atomic bool
	// Spares leaves a message that reaches nobody where it was, so it is not counted as dropped.
	Spares bool
	// Light has whoever commits the change also write it to its consumers' sockets.
	Light bool
	// Refusable lets a queue at its maximum refuse the present message, which then lists that queue in Refusers.
	Refusable bool
	Refusers  []*queue.Queue
	// Charged is memory that the change gives back once the queues have its messages.
	Charged int64
	// OnComplete, unless nil, is called once the batch is done and its messages are visible.
	OnComplete func(error)
	// Envelope is room for the message that is being placed, which selectors would otherwise move to the heap.
	Envelope message.Envelope

	pipeline *Pipeline
	arrivals []arrival
	refs     []storage.Ref
	current  placing
	now      int64
	// arrived counts the arrivals that an interrupted commit has handed over, and touched are the queues that it must dispatch.
	arrived int
	touched []*queue.Queue
	// checked are the stored messages that are to enter the duplicate check.
	checked    []checkedSend
	checkedSet duplicate.Set

	// What the commit leaves for the batch's completion.
	awaiting  []awaitingSync
	through   storage.Seq
	firstDue  int64
	appliedAt time.Time
	complete  func(error)
}

// arrival puts a message in a queue or, if that is nil, in a hidden one that only the store has.
type arrival struct {
	queue  *queue.Queue
	hidden storage.QueueID
	entry  cursors.Entry
	// opens starts a record: it and the arrivals up to the next such are one Add.
	opens    bool
	expected queue.Expected
	topic    string
}

// awaitingSync is a queue whose arrivals are revealed by the batch's sync, with the mark that the batch has for it.
type awaitingSync struct {
	queue *queue.Queue
	mark  queue.Mark
}

// placing is the message whose arrivals are being added.
type placing struct {
	data       message.Message
	due        int64
	share      *cursors.Share
	persistent bool
	topic      string
	// first is the index of its first arrival, and record that of its present record's.
	first, record int
}

// CostOf is the memory of a message that is in one place.
func CostOf(m message.Message) int64 { return int64(len(m) + cursors.Overhead) }

// Discard ends a change that has no arrival and no departure.
func (ch *Change) Discard() {
	p, batch := ch.pipeline, &ch.Batch
	p.Memory.Charge(-ch.Charged)
	p.Store.Release(batch.Reserved)
	ch.recycle()
}

func (ch *Change) recycle() {
	batch := &ch.Batch
	*ch = Change{
		pipeline: ch.pipeline, complete: ch.complete,
		arrivals: collect.Emptied(ch.arrivals), Departures: collect.Emptied(ch.Departures), refs: collect.Emptied(ch.refs),
		touched: collect.Emptied(ch.touched), awaiting: collect.Emptied(ch.awaiting), checked: collect.Emptied(ch.checked),
		Batch: storage.Batch{Adds: collect.Emptied(batch.Adds), Notes: collect.Emptied(batch.Notes), Removes: batch.Removes[:0], Marks: batch.Marks[:0]},
	}
	ch.pipeline.changes.Put(ch)
}

// IsLight reports whether the change brings so little that writing it out costs
// less than waking another thread to do so.
func (ch *Change) IsLight() bool {
	const fewArrivals, fewBytes = 4, 16 << 10
	return !ch.Ordered && len(ch.arrivals) > 0 && len(ch.arrivals) <= fewArrivals && ch.Charged <= fewBytes
}

// IsLarge reports whether the change should be committed before any more is added.
func (ch *Change) IsLarge() bool { return len(ch.arrivals) >= maxArrivals }

// Now reads the clock once for the whole change.
func (ch *Change) Now() int64 {
	if ch.now == 0 {
		ch.now = timer.Now()
	}
	return ch.now
}

// Charge counts memory against the broker until the change is complete.
func (ch *Change) Charge(bytes int64) {
	ch.Charged += bytes
	ch.pipeline.Memory.Charge(bytes)
}

// Reserve keeps room on the store's disk until the change is complete, if there is enough.
// A batch that did not fit would hold up all later ones, the acknowledgements too.
func (ch *Change) Reserve(need storage.Need) bool {
	if need.Queues+need.Subscriptions == 0 {
		return true
	}
	reserved, ok := ch.pipeline.Store.Reserve(need)
	ch.Batch.Reserved += reserved
	return ok
}

// Begin starts on a message, which calls to Place then put in queues. topic is the one that it was published to, if any.
func (ch *Change) Begin(e *message.Envelope, topic string) {
	c := &ch.current
	c.data, c.due, c.share, c.persistent = e.Message, e.Expires(), nil, e.Persistent()
	c.topic, c.first, c.record = topic, len(ch.arrivals), len(ch.arrivals)
	if ch.Refusers = nil; e.Note != nil {
		c.due = timer.Earliest(c.due, e.Note.Due)
	}
	if c.due < 0 { // The store takes no such time.
		c.due = 1
	}
}

// EnterTopic says that the next places are a topic's subscriptions. A second
// topic starts a second record, since one subscription may hear both.
func (ch *Change) EnterTopic(name string) {
	c := &ch.current
	if c.topic != "" {
		c.record = len(ch.arrivals)
	} else if c.record < len(ch.arrivals) {
		ch.arrivals[c.record].topic = name
	}
	c.topic = name
}

// Places counts the queues that the present message has been put in, or refused by.
func (ch *Change) Places() int { return len(ch.arrivals) - ch.current.first + len(ch.Refusers) }

// Place puts the present message in a queue that it is not in yet, with an encoded note.
func (ch *Change) Place(q *queue.Queue, note []byte) {
	c, p := &ch.current, q.Policy()
	keeps := p.Refuses()
	if keeps && !q.Keep(queue.PlaceFor(c.data), ch.Refusable) {
		ch.Refusers = append(ch.Refusers, q)
		return
	}
	priority := p.PriorityOf(c.data)
	if c.record < len(ch.arrivals) && ch.arrivals[c.record].entry.Priority != priority { // A record has one priority.
		c.record = len(ch.arrivals)
	}
	if len(ch.arrivals) > c.first && c.share == nil {
		c.share = new(cursors.Share)
		ch.arrivals[c.first].entry.Share = c.share
	}
	a := collect.Extend(&ch.arrivals)
	a.queue, a.opens, a.topic = q, len(ch.arrivals)-1 == c.record, c.topic
	a.entry.Data, a.entry.Due, a.entry.Share = c.data, c.due, c.share
	a.entry.Note, a.entry.Stored, a.entry.Priority = note, c.persistent && q.Stored, priority
	if p.MessageTTL.Given {
		a.entry.Due = timer.Earliest(a.entry.Due, ch.Now()+p.MessageTTL.Value.Milliseconds())
	}
	ch.Ordered = ch.Ordered || a.entry.Stored
	a.expected = queue.Expected{Memory: q.Bound.Expect(&a.entry), Place: keeps}
}

// PlaceHidden stores a message in a queue that only the store has. Unless due is 0, Pipeline.NextDue is told of it.
func (ch *Change) PlaceHidden(id storage.QueueID, m message.Message, note *message.Note, due int64, sync bool) {
	entry := cursors.Entry{Due: due, Data: m, Note: note.Encode(), Priority: m.Priority(), Stored: sync}
	ch.arrivals = append(ch.arrivals, arrival{hidden: id, entry: entry, opens: true})
	ch.Ordered = true
	ch.Charge(CostOf(m))
}

// RemoveHidden takes a record out of such a queue.
func (ch *Change) RemoveHidden(r *storage.Record) {
	ch.Batch.Removes = append(ch.Batch.Removes, storage.Remove{Key: r.Key, Due: r.Due, Size: len(r.Data)})
}

// Targets appends the queue of each arrival.
func (ch *Change) Targets(into []*queue.Queue) []*queue.Queue {
	for i := range ch.arrivals {
		if q := ch.arrivals[i].queue; q != nil {
			into = append(into, q)
		}
	}
	return into
}

// Redirect sends to a new queue what was to arrive in one that Commit has found deleted.
func (ch *Change) Redirect(deleted, to *queue.Queue) {
	for i := ch.arrived; i < len(ch.arrivals); i++ {
		if a := &ch.arrivals[i]; a.queue == deleted {
			a.queue, a.expected = to, queue.Expected{}
		}
	}
}
