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
	for _, g := range old {
		weight := live[g.number]
		if weight == 0 {
			continue
		}
		// Copies free nothing until the round ends, so on the last of the disk it takes one segment.
		hurried := s.disk.cramped.Load() || s.pace.lagging.Load()
		if count > 0 && (weight > budget || hurried) || count == maxCompactSegments {
			break
		}
		if fits, err := m.plan(g, weight); err != nil {
			return false, err
		} else if !fits {
			if count == 0 && s.immovable != g.number {
				s.immovable = g.number
				s.log.Warn().Str("file", s.disk.path(g.number)).
					Msg("no room to move the oldest file's messages, so no space is reclaimed until they are consumed or the disk has more")
			}
			break
		}
		if err := m.evacuate(g, weight); err != nil {
			return false, err
		}
		budget, count = budget-max(weight, m.planned), count+1
	}
	return m.moved, nil
}

// mover copies live messages, a chunk at a time so that batches pass between.
type mover struct {
	store   *engine
	lookups map[laneID]lookup
	moved   bool
	// planned is the size of the present segment's copy, or 0 if there is room to spare
	// for any. unwritten is what is left of that.
	planned, unwritten int64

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

// plan reports whether the disk has room for a segment's copy. Where room is short it
// measures that, since the last reference to a shared body weighs only its share.
func (m *mover) plan(g segment, weight int64) (fits bool, err error) {
	room := m.store.disk.roomToCopy()
	if m.planned = 0; weight <= room && (m.store.disk.full.Load() || 2*g.end > room) {
		err = m.eachLive(g, weight, func(e Entry, refs []storage.Ref) error {
			m.planned += copyBytes(e, refs)
			return nil
		}, m.store.ctx.Err)
	}
	m.unwritten = m.planned
	return max(weight, m.planned) <= room, err
}

func copyBytes(e Entry, refs []storage.Ref) int64 {
	return int64(maxOpBytes+refsBytes(refs)) + int64(e.Length)
}

// evacuate moves a segment's entries, whose weights add up to weight.
func (m *mover) evacuate(g segment, weight int64) error {
	if err := m.eachLive(g, weight, m.move, m.checkpointIfDue); err != nil {
		return err
	}
	return m.flush()
}

// eachLive visits the messages of a segment to which the index still points, and
// calls afterFrame in between.
func (m *mover) eachLive(g segment, weight int64, visit func(Entry, []storage.Ref) error, afterFrame func() error) error {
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
			refs, found, err := m.liveRefs(&ops.op)
			if err == nil && len(refs) > 0 {
				err = visit(ops.entry, refs)
			}
			if err != nil {
				return err
			}
			weight -= found
		}
		if err := afterFrame(); err != nil {
			return err
		}
		offset = h.end()
	}
	return nil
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

// liveRefs returns the references for which the index still points to an op's body, and their weight.
func (m *mover) liveRefs(o *op) (refs []storage.Ref, weight int64, err error) {
	if !o.hasBody() {
		return nil, 0, nil
	}
	for _, ref := range o.refs {
		e, err := m.find(laneID{ref.Queue, o.entry.Priority}, o.entry.Seq)
		if err != nil {
			return nil, 0, err
		}
		if e != nil && e.At == o.entry.At {
			refs = append(refs, storage.Ref{Queue: ref.Queue, Due: e.Due, Note: e.Note})
			weight += e.Weight()
		}
	}
	return refs, weight, nil
}

func (m *mover) move(e Entry, refs []storage.Ref) error {
	m.adds = append(m.adds, storage.Add{Seq: e.Seq, Priority: e.Priority, Refs: refs})
	m.entries = append(m.entries, e)
	if m.size += copyBytes(e, refs); m.size < m.store.disk.chunkBytes() {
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
	if m.unwritten = max(m.unwritten-m.size, 0); err == nil {
		err = s.writeChore(chore{encode: m.encode, size: m.size, aheadBytes: m.unwritten})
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
