package core

import (
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// change is one atomic movement of messages. One goroutine fills it, holding no
// lock, and commits it; it then belongs to the broker, which uses it again.
type change struct {
	broker     *Broker
	arrivals   []arrival
	departures []departure
	batch      storage.Batch
	refs       []storage.Ref

	// ordered makes every queue see the arrivals in one order, as storing any of them does.
	ordered bool
	// atomic keeps the arrivals from consumers until the departures are on disk too.
	atomic bool
	// spares leaves a message that reaches nobody where it was, so it is not counted as dropped.
	spares bool
	// light has whoever commits the change also write it to its consumers' sockets.
	light bool
	// charged is memory that the change gives back once the queues have its messages.
	charged int64
	// diskClaim is the room that it has claimed on the store's disk.
	diskClaim int64
	// landed, unless nil, is called once the batch is done and its messages are visible.
	landed func(error)

	current  placing
	envelope message.Envelope
	now      int64
	// lastRoute is the latest that routeTo has worked out.
	lastRoute *route

	// What commit leaves for landing.
	queues    []*queue
	marks     []askedMark
	through   storage.Seq
	firstDue  int64
	appliedAt time.Time
	land      func(error)
}

// arrival puts a message in a queue or, if that is nil, among the delayed ones.
type arrival struct {
	queue *queue
	entry cursors.Entry
	// opens starts a record: it and the arrivals up to the next such are one Add.
	opens bool
	// reserved says that the entry already counts against its queue's limit.
	reserved bool
	topic    string
}

// placing is the message whose arrivals are being added.
type placing struct {
	entry      cursors.Entry
	persistent bool
	topic      string
	// first is the index of its first arrival, and record that of its present record's.
	first, record int
}

func newChange(b *Broker) *change {
	ch := &change{broker: b}
	ch.land = ch.landBatch
	return ch
}

func (b *Broker) newChange() *change { return b.changes.Get().(*change) }

func (ch *change) recycle() {
	batch := &ch.batch
	*ch = change{
		broker: ch.broker, land: ch.land,
		arrivals: emptied(ch.arrivals), departures: emptied(ch.departures), refs: emptied(ch.refs),
		queues: emptied(ch.queues), marks: emptied(ch.marks),
		batch: storage.Batch{
			Adds: emptied(batch.Adds), Notes: emptied(batch.Notes), Removes: batch.Removes[:0], Marks: batch.Marks[:0],
		},
	}
	ch.broker.changes.Put(ch)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// isLight reports whether the change brings so little that writing it out costs
// less than waking another thread to do so.
func (ch *change) isLight() bool {
	const fewArrivals, fewBytes = 4, 16 << 10
	return !ch.ordered && len(ch.arrivals) > 0 && len(ch.arrivals) <= fewArrivals && ch.charged <= fewBytes
}

// time reads the clock once for the whole change.
func (ch *change) time() int64 {
	if ch.now == 0 {
		ch.now = nowMillis()
	}
	return ch.now
}

// hold counts memory against the broker until the change has landed.
func (ch *change) hold(bytes int64) {
	ch.charged += bytes
	ch.broker.charge(bytes)
}

// begin starts on a message, which calls to place then put in queues.
func (ch *change) begin(e *message.Envelope, topic string) {
	ch.current = placing{
		entry:      cursors.Entry{Due: dueOf(e.Expires()), Data: e.Message, Priority: e.Message.Priority()},
		persistent: e.Persistent(), topic: topic, first: len(ch.arrivals), record: len(ch.arrivals),
	}
}

// dueOf turns an expiry into a due time, which is never negative.
func dueOf(expires int64) int64 {
	if expires < 0 {
		return 1
	}
	return expires
}

// enterTopic says that the next places are a topic's subscriptions. A second
// topic starts a second record, since one subscription may hear both.
func (ch *change) enterTopic(name string) {
	c := &ch.current
	if c.topic != "" {
		c.record = len(ch.arrivals)
	} else if c.record < len(ch.arrivals) {
		ch.arrivals[c.record].topic = name
	}
	c.topic = name
}

func (ch *change) isPlaced() bool { return len(ch.arrivals) > ch.current.first }

func (ch *change) place(q *queue, note []byte) {
	c := &ch.current
	if ch.isPlaced() && c.entry.Share == nil {
		c.entry.Share = new(cursors.Share)
		ch.arrivals[c.first].entry.Share = c.entry.Share
	}
	ch.arrivals = append(ch.arrivals, arrival{queue: q, entry: c.entry, opens: len(ch.arrivals) == c.record, topic: c.topic})
	a := &ch.arrivals[len(ch.arrivals)-1]
	a.entry.Note, a.entry.Stored = note, c.persistent && q.stored
	ch.ordered = ch.ordered || a.entry.Stored
	if a.reserved = q.bound.Load() > 0; a.reserved {
		q.held.Add(a.entry.Cost())
	}
}

// placeDelayed keeps a message, whose note says where it is going, until due.
// The entry's Stored then says whether it is to survive a restart.
func (ch *change) placeDelayed(m message.Message, note *message.Note, due int64, persistent bool) {
	entry := cursors.Entry{Due: max(due, 1), Data: m, Note: note.Encode(), Priority: m.Priority(), Stored: persistent}
	ch.arrivals = append(ch.arrivals, arrival{entry: entry, opens: true})
	ch.ordered = true
	ch.broker.scheduler.tally(note, persistent, +1)
}
