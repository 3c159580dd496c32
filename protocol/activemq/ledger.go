package activemq

import (
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// ledger is what has been imported into a store: a digest for each queue and
// subscription, and one for each message given to each. It is stored in a queue
// of its own, as one message for each batch, whose body is digests.
type ledger struct {
	known map[digest]struct{}
	// unsaved is the digests that the next batch is to store.
	unsaved []byte
	scratch []byte
}

func (l *ledger) load(store storage.Reader, queue storage.QueueID) error {
	next := storage.Range{Queue: queue, Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: 1000, MaxBytes: 1 << 20}
	for {
		records, err := store.Read(next)
		if err != nil || len(records) == 0 {
			return err
		}
		for _, record := range records {
			m, err := message.Parse(record.Data)
			if err != nil || len(m.Body())%len(digest{}) != 0 {
				return fmt.Errorf("its record %d is malformed", record.Seq)
			}
			for entry := range slices.Chunk(m.Body(), len(digest{})) {
				l.known[digest(entry)] = struct{}{}
			}
			next.After = record.Seq
		}
	}
}

// key joins its parts with NUL. What goes into a key is stored, and may not change.
func (l *ledger) key(parts ...string) digest {
	l.scratch = l.scratch[:0]
	for _, part := range parts {
		l.scratch = append(append(l.scratch, part...), 0)
	}
	return digestOf(l.scratch)
}

// enter reports whether a key is new.
func (l *ledger) enter(key digest) bool {
	if _, found := l.known[key]; found {
		return false
	}
	l.known[key] = struct{}{}
	l.unsaved = append(l.unsaved, key[:]...)
	return true
}

// takeUnsaved returns the record of the new keys, or nil.
func (l *ledger) takeUnsaved() message.Message {
	if len(l.unsaved) == 0 {
		return nil
	}
	var b message.Builder
	b.SetPersistent(true)
	m := b.Build(l.unsaved)
	l.unsaved = l.unsaved[:0]
	return m
}
