package journal

import (
	"math"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

const (
	// One round of compaction looks through at most this many segments.
	maxCompactSegments = 8
	// A mover asks the index for lookupCount entries at a time, and remembers the
	// answers for up to maxLookups lanes.
	lookupCount = 64
	maxLookups  = 512
)

// compact copies what is live in the oldest segments to the end of the log, so
// that they are empty after the next checkpoint.
func (s *engine) compact(old []segment, live map[int64]int64) (moved bool, err error) {
	m := mover{store: s, lookups: map[laneID]lookup{}}
	budget, count := s.disk.segmentBytes, 0
	room := s.disk.measure() - s.disk.smallBytes
	if s.disk.full.Load() {
		room /= 2 // The copies go into small segments, which they may leave half empty.
	}
	// Copies free nothing until the round ends, so on the last of the disk it takes one segment.
	cramped := s.disk.cramped.Load()
	for _, g := range old {
		weight := live[g.number]
		if weight == 0 {
			continue
		}
		if room -= weight; room < 0 || count > 0 && (weight > budget || cramped || s.pace.lagging.Load()) || count == maxCompactSegments {
			break
		}
		if err := m.evacuate(g, weight); err != nil {
			return false, err
		}
		budget -= weight
		count++
	}
	return m.moved, nil
}

// mover copies live messages, a chunk at a time so that batches pass between.
type mover struct {
	store   *engine
	lookups map[laneID]lookup
	moved   bool

	// The chunk: an add and an entry for each message.
	adds    []storage.Add
	entries []Entry
	size    int64
}

// lookup is every entry of a lane of the index with after < Seq <= through.
type lookup struct {
	after, through storage.Seq
	entries        []Entry
}

// evacuate moves a segment's entries, whose weights add up to weight.
func (m *mover) evacuate(g segment, weight int64) error {
	sc, err := m.store.disk.scan(g)
	if err != nil {
		return err
	}
	defer sc.close()
	for offset := int64(segmentHeaderBytes); offset < g.end && weight > 0; {
		h, err := sc.frame(offset)
		if err != nil {
			return err
		}
		for ops := sc.opsOf(h); ops.next(); {
			if !ops.hasBody() {
				continue
			}
			found, err := m.consider(&ops.op)
			if err != nil {
				return err
			}
			weight -= found
		}
		if err := m.checkpointIfDue(); err != nil {
			return err
		}
		offset = h.end()
	}
	return m.flush()
}

// checkpointIfDue bounds memory, since a segment may hold many checkpoints' worth
// of entries. What was looked up before a checkpoint is of no use after it.
func (m *mover) checkpointIfDue() error {
	s := m.store
	s.mu.Lock()
	due := s.checkpointDueLocked()
	s.mu.Unlock()
	if !due {
		return nil
	}
	if err := m.flush(); err != nil {
		return err
	}
	clear(m.lookups)
	return s.checkpoint(s.ctx, s.barrier)
}

// consider adds a message to the chunk if the index still points to this copy
// of it, and returns the weight of the entries that do.
func (m *mover) consider(o *op) (weight int64, err error) {
	var refs []storage.Ref
	for _, ref := range o.refs {
		e, err := m.find(laneID{ref.Queue, o.entry.Priority}, o.entry.Seq)
		if err != nil {
			return 0, err
		}
		if e != nil && e.At == o.entry.At {
			refs = append(refs, storage.Ref{Queue: ref.Queue, Due: e.Due, Note: e.Note})
			weight += e.Weight()
		}
	}
	if len(refs) == 0 {
		return 0, nil
	}
	return weight, m.move(o.entry, refs)
}

func (m *mover) move(e Entry, refs []storage.Ref) error {
	m.adds = append(m.adds, storage.Add{Seq: e.Seq, Priority: e.Priority, Refs: refs})
	m.entries = append(m.entries, e)
	if m.size += int64(maxOpBytes+refsBytes(refs)) + int64(e.Length); m.size < m.store.disk.chunkBytes() {
		return nil
	}
	return m.flush()
}

func (m *mover) find(id laneID, seq storage.Seq) (*Entry, error) {
	known := m.lookups[id]
	if seq <= known.after || seq > known.through {
		entries, err := m.store.index.Read(m.store.ctx, storage.Range{
			Queue: id.queue, Priority: int(id.priority), After: seq - 1, Through: storage.MaxSeq,
			MaxCount: lookupCount, MaxBytes: math.MaxInt,
		})
		if err != nil {
			return nil, err
		}
		known = lookup{after: seq - 1, through: storage.MaxSeq, entries: entries}
		if len(entries) == lookupCount {
			known.through = entries[lookupCount-1].Seq
		}
		if len(m.lookups) == maxLookups {
			clear(m.lookups)
		}
		m.lookups[id] = known
	}
	if i, ok := slices.BinarySearchFunc(known.entries, Entry{Seq: seq}, BySeq); ok {
		return &known.entries[i], nil
	}
	return nil, nil
}

func (m *mover) flush() error {
	s := m.store
	if err := s.ctx.Err(); err != nil || len(m.adds) == 0 {
		return err
	}
	err := s.disk.readBodies(m.entries, func(i int, b body) {
		add := &m.adds[i]
		add.Producer, add.ProducerSeq, add.Topic, add.Data = b.producer, b.producerSeq, string(b.topic), b.data
	})
	if err == nil {
		err = s.write(m.size, false, m.encode)
	}
	m.adds, m.entries, m.size, m.moved = nil, m.entries[:0], 0, true
	return err
}

// encode runs on the writer. A copy brings its records back in a replay, so it
// must leave out those that were removed since the checkpoint. A record whose
// note changed is left for the next round, as the chunk has no room to grow.
func (m *mover) encode(f *frame) {
	st := f.state
	for i := range m.adds {
		add := &m.adds[i]
		add.Refs = slices.DeleteFunc(add.Refs, func(ref storage.Ref) bool {
			l := st.active.lanes[laneID{ref.Queue, add.Priority}]
			return st.queues[ref.Queue] == nil || l != nil && l.findEdit(add.Seq) != nil
		})
		if len(add.Refs) > 0 {
			f.add(opCopy, add)
		}
	}
}
