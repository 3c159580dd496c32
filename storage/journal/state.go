package journal

import (
	"bytes"

	"github.com/ferrymq/ferry/storage"
)

// maxBehind is how many checkpoints' worth of changes may wait in memory for an
// index that is away. The rest overflow, or else the store reports that it is full.
const maxBehind = 8

// state is what the store holds in memory. engine.mu guards it.
type state struct {
	// Outside an overflow, queues gains and loses keys only on the writer's
	// goroutine, which may therefore look one up without the lock.
	queues       map[storage.QueueID]*queue
	catalogBytes int64
	// copyPerQueue has a record weigh its whole body, as it will in an index that holds bodies.
	copyPerQueue bool

	active, frozen *layer // between checkpoints, frozen has only postponed puts
	// generation counts checkpoints. What was read from the index in one cannot
	// be combined with the layers of another.
	generation uint64
	// floors remembers how far a list of the index holds only removed records.
	floors     map[listID]Entry
	indexBytes int64
	// condemned is the damage for which the index awaits a rebuild.
	condemned error

	applied  Position
	overflow overflow
	progress progress
	ops      opReader
}

type queue struct {
	QueueChange
	// indexed bounds each lane's sequence numbers in the index, and is nil if the
	// index has none. timed says that some of them may have a due time.
	indexed *[storage.Lanes]storage.Seq
	timed   bool
}

func (q *queue) raiseIndexed(priority uint8, seq storage.Seq) {
	if q.indexed == nil {
		q.indexed = new([storage.Lanes]storage.Seq)
	}
	q.indexed[priority] = max(q.indexed[priority], seq)
}

// load starts from what an index holds.
func (st *state) load(c checkpoint, queues []storage.QueueState) {
	*st = state{
		queues: make(map[storage.QueueID]*queue, len(queues)),
		active: newLayer(), frozen: newLayer(), floors: map[listID]Entry{},
		applied: c.at, progress: c.progress, copyPerQueue: st.copyPerQueue,
	}
	for i := range queues {
		stored := &queues[i]
		q := &queue{QueueChange: QueueChange{stored.Queue, stored.Delivered}, timed: stored.NextDue > 0}
		for priority, usage := range stored.Lanes {
			if usage.Count > 0 {
				q.raiseIndexed(uint8(priority), c.lastAdd)
			}
		}
		st.queues[q.ID] = q
		st.catalogBytes += int64(queueBytes(&q.Queue))
	}
}

// applyFrameLocked gives effect to a frame, whether just written or replayed.
func (s *engine) applyFrameLocked(segment int64, h frameHeader, ops []byte) {
	for s.ops.reset(ops, Position{segment, h.bodiesAt()}); s.ops.next(); {
		s.apply(&s.ops.op)
	}
	if s.ops.in.Failed {
		panic("journal: a frame that was checked does not decode")
	}
	s.applied = Position{segment, h.end()}
	s.active.logBytes += h.end() - h.offset
	s.publishUsageLocked()
}

func (s *engine) checkpointDueLocked() bool {
	return s.active.load >= s.opts.CheckpointEntries || s.active.logBytes >= s.opts.CheckpointBytes
}

func (s *engine) publishUsageLocked() {
	s.usedBytes.Store(max(s.indexBytes+s.frozen.growth+s.active.growth+s.overflow.growth, 0))
	s.disk.putBytes.Store(s.frozen.putBytes + s.active.putBytes + max(s.overflow.growth, 0))
	s.pace.set(&s.pace.lagging, !s.kind.HoldsBodies && s.active.load >= max(lagCheckpoints*s.opts.CheckpointEntries, minLagEntries))
	s.overfull.Store(s.active.load >= s.maxLoad() || s.isOverflowingLocked())
}

func (st *state) apply(o *op) {
	p := &st.progress
	switch o.code {
	case opQueue:
		st.putQueue(o.record)
	case opCarry:
		// Outside a rebuild this is old news, which the index need not hear again.
		if q := st.queues[o.record.ID]; q != nil && q.QueueChange == (QueueChange{o.record, o.entry.Seq}) {
			return
		}
		st.putQueue(o.record)
		st.queues[o.record.ID].Delivered = o.entry.Seq
	case opAdd, opCopy, opVoid:
		p.lastAdd, p.lastSeq = max(p.lastAdd, o.entry.Seq), max(p.lastSeq, o.entry.Seq)
		if o.hasBody() {
			st.putRefs(o)
		}
	case opNote:
		o.entry.Note = bytes.Clone(o.entry.Note)
		st.edit(o, SetNote)
	case opRemove:
		st.edit(o, Remove)
	case opMark:
		p.lastSeq = max(p.lastSeq, o.entry.Seq)
		if q := st.queues[o.queue]; q != nil {
			q.Delivered = o.entry.Seq
			st.active.queues[o.queue] = struct{}{}
		}
	case opDrop:
		st.dropQueue(o.queue)
	case opTrim:
		p.lastAdd, p.lastSeq = max(p.lastAdd, o.progress.lastAdd), max(p.lastSeq, o.progress.lastSeq)
		p.first, p.catalog = o.progress.first, o.progress.catalog
		return
	default:
		return
	}
	st.active.changed = true
}

func (st *state) putQueue(record storage.Queue) {
	q := st.queues[record.ID]
	if q == nil {
		q = &queue{}
		st.queues[record.ID] = q
	} else {
		st.catalogBytes -= int64(queueBytes(&q.Queue))
	}
	q.Queue = record
	st.catalogBytes += int64(queueBytes(&record))
	st.active.queues[record.ID] = struct{}{}
	st.progress.lastSeq = max(st.progress.lastSeq, storage.Seq(record.ID))
}

func (st *state) dropQueue(id storage.QueueID) {
	q := st.queues[id]
	if q == nil {
		return
	}
	y := st.active
	for priority := range uint8(storage.Lanes) {
		if l := y.lanes[laneID{id, priority}]; l != nil {
			y.dropAdds(l)
			delete(y.lanes, laneID{id, priority})
		}
	}
	st.catalogBytes -= int64(queueBytes(&q.Queue))
	delete(st.queues, id)
	delete(y.queues, id)
	y.drops = append(y.drops, id)
	y.load++
}

func (st *state) putRefs(o *op) {
	for _, ref := range o.refs {
		l := st.lane(ref.Queue, o.entry.Priority)
		if l == nil {
			// A rebuild can meet a queue's messages before its record, which then
			// replaces this one. Only if repair has lost the record does it stay.
			st.putQueue(storage.Queue{ID: ref.Queue, Name: recoveredName(ref.Queue)})
			l = st.lane(ref.Queue, o.entry.Priority)
		}
		e := Edit{Entry: o.entry, Action: Put}
		e.Due, e.Note = ref.Due, bytes.Clone(ref.Note)
		if st.copyPerQueue && st.queues[ref.Queue].Kind != storage.KindSubscription {
			e.Shares = 1
		}
		if o.code == opAdd {
			st.active.add(l, &e)
		} else {
			st.active.edit(l, &e)
		}
	}
}

func (st *state) edit(o *op, action Action) {
	// An edit of a record that is yet to be added must not lie in wait for it.
	if o.entry.Seq > st.progress.lastAdd {
		return
	}
	if l := st.lane(o.queue, o.entry.Priority); l != nil {
		st.active.edit(l, &Edit{Entry: o.entry, Action: action})
	}
}

// lane returns a lane of the active layer, or nil if the queue does not exist.
func (st *state) lane(id storage.QueueID, priority uint8) *lane {
	l := st.active.lanes[laneID{id, priority}]
	if l == nil && st.queues[id] != nil {
		l = &lane{}
		// A lane that was busy stays so, and growing it by steps makes much garbage.
		if last := st.frozen.lanes[laneID{id, priority}]; last != nil {
			l.adds, l.edits = make([]Edit, 0, len(last.adds)*9/8), make([]Edit, 0, len(last.edits)*9/8)
		}
		st.active.lanes[laneID{id, priority}] = l
		st.active.load++
	}
	return l
}
