package queue

import (
	"context"

	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// meter adds up the bodies of a queue's ready messages. Only a queue with a maximum size has one, and its lock guards it.
//
// The store knows only whole sizes, so a backlog that was there first is read once, in the
// background. Until then the sum is too low, which lets messages in and removes none.
type meter struct {
	queue *Queue
	bytes int64
	// through, unless 0, ends that backlog. counted is how far each priority of it has been read.
	through storage.Seq
	counted [storage.Lanes]storage.Seq
	reading bool
	// sizes are those of the messages that have no body in memory, or are out and may come back without one.
	sizes map[storage.Seq]int64
}

// BodyBytes is what a message counts toward a maximum size.
func BodyBytes(m message.Message) int64 {
	if m.BodyKind() == message.StructuredBody {
		return int64(len(m.Payload()))
	}
	return int64(len(m.Body()))
}

func newMeter(q *Queue) *meter {
	m := &meter{queue: q, sizes: map[storage.Seq]int64{}}
	if q.cursor.Watch = m.follow; q.cursor.Totals().Count > 0 {
		m.through = q.lastArrivedLocked()
	}
	return m
}

func (m *meter) sum() int64             { return m.bytes }
func (m *meter) forget(seq storage.Seq) { delete(m.sizes, seq) }

// follow counts an entry that begins to wait, or ceases to.
func (m *meter) follow(e *cursors.Entry, sign int64) {
	size, known := m.sizes[e.Seq]
	if e.HasBody() && (!known || sign > 0) {
		size = BodyBytes(e.Data)
	}
	if !e.HasBody() || sign < 0 && e.SeparateBytes() > 0 {
		m.sizes[e.Seq] = size
	} else if known {
		delete(m.sizes, e.Seq)
	}
	if (e.Seq > m.through || e.Seq <= m.counted[e.Priority]) && !isHeld(m.queue.dispatcher.Note(e)) {
		m.bytes += sign * size
	}
}

// startLocked begins to read the backlog, if that is yet to be done.
func (m *meter) startLocked() {
	if m.through != 0 && !m.reading {
		m.reading = true
		m.queue.shared.Life.Go(m.readBacklog)
	}
}

func (m *meter) readBacklog() {
	q := m.queue
	count := func(e *cursors.Entry) bool {
		if e.Seq > m.counted[e.Priority] {
			if m.counted[e.Priority] = e.Seq; !e.IsTaken() {
				m.follow(e, +1)
			}
		}
		return false
	}
	goOn := func([]cursors.Entry) (bool, error) { return !q.shared.Life.Stopping.Load(), nil }
	for q.Scan(context.Background(), Scan{Through: m.through, Claim: count}, goOn) != nil { // The queue reports the fault.
		if !timer.SleepUntil(timer.Now()+timer.RetryMillis, nil, q.shared.Life.Stopped) {
			return
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	m.through = 0
}
