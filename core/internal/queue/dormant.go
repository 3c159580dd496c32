package queue

import (
	"encoding/binary"
	"net/url"

	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// IdleBatch is how many times queues fall idle for each signal of Shared.FellIdle.
const IdleBatch = 4096

func (s *Shared) countIdle() {
	if s.TimesIdle.Add(1)%IdleBatch == 0 {
		timer.Signal(s.FellIdle)
	}
}

// Pin keeps the queue from being packed, for a caller that could not follow it to its successor.
func (q *Queue) Pin() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pinned = true
}

// Pack returns all that there is to know of an idle queue, and its counters, or else nil. To whoever still
// has this Queue, it then looks deleted, so they ask for its name again and get the one that Unpack makes.
func (q *Queue) Pack() (packed []byte, counters Counters) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.active != nil || !q.Stored || q.pinned || q.paused || q.Bound.Held() != 0 || q.idleAtLocked() != 0 || q.useLocked().Abandoned || q.deleted.Swap(true) {
		return nil, counters
	}
	if q.packed = true; q.timer != nil {
		q.shared.Timers.Cancel(q.timer)
	}
	if q.idleCounters != nil {
		counters = *q.idleCounters
	}
	id, delivered := int64(q.ID), int64(q.deliveredBeforeRestart)
	for _, field := range counters.appendFields([]*int64{&id, &delivered, &q.lastUsed}) {
		packed = binary.AppendVarint(packed, *field)
	}
	return append(packed, q.declared.addTo(url.Values{}).Encode()...), counters
}

// IsGone is IsDeleted, but false of a queue that has only been packed.
func (q *Queue) IsGone() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.deleted.Load() && !q.packed
}

// Unpack reverses Pack. A Dispatch must follow if the rules have changed since.
func Unpack(s *Shared, name string, packed []byte) (*Queue, Counters) {
	q := &Queue{Destination: message.Destination{Name: name}, Stored: true, shared: s}
	var id, delivered int64
	var counters Counters
	for _, field := range counters.appendFields([]*int64{&id, &delivered, &q.lastUsed}) {
		value, n := binary.Varint(packed)
		*field, packed = value, packed[n:]
	}
	if q.ID, q.deliveredBeforeRestart = storage.QueueID(id), storage.Seq(delivered); counters != (Counters{}) {
		q.idleCounters = new(counters)
	}
	if len(packed) > 0 {
		attrs, _ := url.ParseQuery(string(packed)) // Pack has encoded them.
		q.declared, _ = parseDeclared(name, attrs)
	}
	q.configureLocked()
	return q, counters
}
