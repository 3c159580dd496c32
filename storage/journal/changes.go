package journal

import (
	"cmp"
	"iter"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

// Changes is the net effect of the batches between two checkpoints. A record
// that came and went between them is not in it. Its parts take effect in the
// order of its fields.
type Changes struct {
	// Drops may name queues that the index never saw.
	Drops []storage.QueueID
	// Queues are those that were made, replaced or marked, by id.
	Queues []QueueChange
	// Lanes ascend by queue, then priority. Their queues exist.
	Lanes []LaneChange
	// Checkpoint is what Index.Load returns from now on: under 100 opaque bytes.
	Checkpoint []byte

	at   Position
	disk *disk
	// offered says that the index has been given them before, and may have them.
	offered bool
	// postponed has the puts that were taken out of them.
	postponed []LaneChange
}

// QueueChange is a queue's record and its mark.
type QueueChange struct {
	storage.Queue
	Delivered storage.Seq
}

// LaneChange holds at most one edit for each record, by sequence number.
type LaneChange struct {
	Queue    storage.QueueID
	Priority uint8
	Edits    []Edit
}

// Edit changes one record.
type Edit struct {
	Entry
	Action Action
}

// Action is what an Edit does.
type Action uint8

const (
	// Put adds the entry, or replaces one whose body has moved.
	Put Action = iota
	// SetNote gives the record, if it exists, the entry's Note.
	SetNote
	// Remove deletes the record if it exists. Seq, Due and Size are set.
	Remove
)

// Batches presents the changes as ordinary batches, for an index that holds
// bodies to apply in one transaction. It reads about maxBytes of bodies for each.
func (c *Changes) Batches(maxBytes int) iter.Seq2[*storage.Batch, error] {
	return func(yield func(*storage.Batch, error) bool) {
		first, puts := c.split()
		if !first.IsEmpty() && !yield(first, nil) {
			return
		}
		for len(puts) > 0 {
			n, size := 0, 0
			for ; n < len(puts); n++ {
				if n > 0 && puts[n].Seq == puts[n-1].Seq {
					continue
				}
				if n > 0 && size >= maxBytes {
					break
				}
				size += int(puts[n].Length)
			}
			batch, err := c.addBatch(puts[:n])
			if !yield(batch, err) || err != nil {
				return
			}
			puts = puts[n:]
		}
	}
}

// placed is an entry and its queue.
type placed struct {
	*Entry
	queue storage.QueueID
}

// split returns all but the puts as a batch, and the puts by sequence number.
func (c *Changes) split() (*storage.Batch, []placed) {
	b := &storage.Batch{Drops: c.Drops}
	for _, q := range c.Queues {
		b.Queues = append(b.Queues, q.Queue)
		b.Marks = append(b.Marks, storage.Mark{Queue: q.ID, Delivered: q.Delivered})
	}
	var puts []placed
	for _, lane := range c.Lanes {
		for i := range lane.Edits {
			e := &lane.Edits[i]
			key := storage.Key{Queue: lane.Queue, Priority: lane.Priority, Seq: e.Seq}
			switch e.Action {
			case Put:
				puts = append(puts, placed{&e.Entry, lane.Queue})
			case SetNote:
				b.Notes = append(b.Notes, storage.NoteChange{Key: key, Note: e.Note})
			case Remove:
				b.Removes = append(b.Removes, storage.Remove{Key: key, Due: e.Due, Size: int(e.Size)})
			}
		}
	}
	slices.SortStableFunc(puts, func(a, b placed) int { return cmp.Compare(a.Seq, b.Seq) })
	return b, puts
}

func (c *Changes) addBatch(puts []placed) (*storage.Batch, error) {
	b := &storage.Batch{}
	var entries []Entry
	for i, p := range puts {
		if i == 0 || p.Seq != puts[i-1].Seq {
			entries = append(entries, *p.Entry)
			b.Adds = append(b.Adds, storage.Add{Seq: p.Seq, Priority: p.Priority})
		}
		add := &b.Adds[len(b.Adds)-1]
		add.Refs = append(add.Refs, storage.Ref{Queue: p.queue, Due: p.Due, Note: p.Note})
	}
	err := c.disk.readBodies(entries, func(i int, m body) {
		add := &b.Adds[i]
		add.Producer, add.ProducerSeq, add.Topic, add.Data = m.producer, m.producerSeq, string(m.topic), m.data
	})
	return b, err
}
