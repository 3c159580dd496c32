package core

import "github.com/ferrymq/ferry/core/internal/collect"

// WriteBatch follows the AutoAck deliveries that one write of a session carries.
// They are consumed in one change, however many consumers they belong to.
// The zero WriteBatch is empty, and is for one goroutine at a time.
type WriteBatch struct{ marks []writeMark }

type writeMark struct {
	consumer *Consumer
	tag      Tag
	end      int
}

// Add notes that a delivery ends so many bytes into the write. Deliveries are added in order.
func (w *WriteBatch) Add(c *Consumer, tag Tag, end int) {
	w.marks = append(w.marks, writeMark{c, tag, end})
}

// IsEmpty reports whether nothing has been added since the last Written.
func (w *WriteBatch) IsEmpty() bool { return len(w.marks) == 0 }

// Written consumes the deliveries that lie within the first n bytes, and empties the batch.
func (w *WriteBatch) Written(n int) {
	sent := w.marks
	for len(sent) > 0 && sent[len(sent)-1].end > n {
		sent = sent[:len(sent)-1]
	}
	if len(sent) > 0 {
		sent[0].consumer.session.consumeWritten(sent)
	}
	w.marks = collect.Emptied(w.marks)
}

func (s *Session) consumeWritten(marks []writeMark) {
	ch := s.broker.settler.NewChange()
	for i, m := range marks {
		if c := m.consumer; i+1 == len(marks) || marks[i+1].consumer != c {
			c.inner.Written(&ch.Departures, m.tag, ch.Now())
		}
	}
	if s.broker.settler.Settle(ch).Unsynced {
		s.changes.noteUnsynced()
	}
}
