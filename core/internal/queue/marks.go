package queue

import "github.com/ferrymq/ferry/storage"

const (
	minStride = 1 << 10
	maxStride = 1 << 20
	// strideMillis is how often a busy queue should need a mark of its own.
	strideMillis = 250
)

// marks keeps the promise that a message which was delivered before a crash is
// marked as redelivered after it, with no write for each delivery.
//
// The store has one number for the queue, and no stored message beyond it is delivered
// until it has been moved and synced. While consumers keep up, it is saved with new
// messages. During a backlog it is saved at least minStride sequence numbers ahead.
// When the last consumer leaves, what came back has its own count in a note, so
// the mark is taken back, and a clean stop marks nothing needlessly.
type marks struct {
	queue         *Queue
	asked, stride storage.Seq
	strodeAt      int64
	// era changes when the mark is taken back, which voids those on their way.
	era uint32
}

// Mark is one on its way to the disk. The zero Mark is none.
type Mark struct {
	Through storage.Seq
	of      *active
	era     uint32
}

func (m *marks) ask(through storage.Seq) Mark {
	m.asked = through
	return Mark{through, m.queue.active, m.era}
}

func (m *marks) synced(mark Mark) {
	if mark.of == m.queue.active && mark.era == m.era {
		m.queue.dispatcher.Marked = mark.Through
	}
}

// MarkForLocked returns the mark that a batch is to carry for its own messages, if they are about to be delivered.
func (q *Queue) MarkForLocked(through storage.Seq) Mark { return q.marks.askWithBatch(through) }

func (m *marks) askWithBatch(through storage.Seq) Mark {
	q := m.queue
	totals := q.cursor.Totals()
	if q.Stored && q.dispatcher.Consumers() > 0 && !q.paused && m.asked < through && totals.Count-totals.Taken < minStride {
		return m.ask(through)
	}
	return Mark{}
}

// advance sees to it that the stored message seq may soon be delivered.
func (m *marks) advance(seq storage.Seq, now int64) {
	q := m.queue
	if seq <= m.asked {
		return
	}
	if now-m.strodeAt < strideMillis {
		m.stride = min(2*m.stride, maxStride)
	} else {
		m.stride = max(m.stride/2, minStride)
	}
	m.strodeAt = now
	mark := m.ask(seq + m.stride)
	q.shared.Store.Apply(&storage.Batch{Marks: []storage.Mark{{Queue: q.ID, Delivered: mark.Through}}, Sync: true, Done: func(err error) {
		if err != nil {
			q.shared.Life.Fail(err)
		} else {
			q.Reveal(0, mark)
		}
	}})
}

// takeBack returns the mark to where an earlier run left it, if nothing is out.
func (m *marks) takeBack() {
	q := m.queue
	if before := q.deliveredBeforeRestart; m.asked > before && q.dispatcher.Consumers() == 0 && q.cursor.Totals().Taken == 0 {
		*m, q.dispatcher.Marked = marks{queue: q, asked: before, era: m.era + 1}, before
		q.shared.Store.Apply(&storage.Batch{Marks: []storage.Mark{{Queue: q.ID, Delivered: before}}})
	}
}
