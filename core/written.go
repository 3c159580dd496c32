package core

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
	w.marks = emptied(w.marks)
}

// Written says that an AutoAck consumer's deliveries up to a tag have reached the
// socket, which consumes them.
func (c *Consumer) Written(through Tag) {
	c.session.consumeWritten([]writeMark{{consumer: c, tag: through}})
}

func (s *Session) consumeWritten(marks []writeMark) {
	ch := s.broker.newChange()
	for i, m := range marks {
		if c := m.consumer; i+1 == len(marks) || marks[i+1].consumer != c {
			c.mu.Lock()
			c.settleLocked(ch, Settlement{Tag: m.tag, Through: true})
			c.mu.Unlock()
		}
	}
	if ch.commit().unsynced {
		s.tickets.unsynced.Store(true)
	}
}
