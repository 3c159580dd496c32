package journal

import (
	"bytes"
	"context"
	"sync"

	"github.com/ferrymq/ferry/storage"
)

// maxBehind is how many checkpoints' worth of changes may wait in memory for an
// index that is away. The rest overflow, or else the store reports that it is full.
const maxBehind = 8

// state is what the store holds in memory.
type state struct {
	gauges *gauges
	opts   Options
	// holdsBodies is the Kind's. A record then weighs its whole body, as it will in the index.
	holdsBodies bool
	// isReplay marks the state of a rebuild, in which damage starts no other.
	isReplay bool

	mu sync.Mutex
	// Outside an overflow, queues changes only in the writer's turn, which may
	// therefore look one up without the lock.
	queues catalog
	// indexed has the queues of which the index may have entries.
	indexed map[storage.QueueID]*indexed

	active, frozen *layer // between checkpoints, frozen has only postponed puts
	// generation counts checkpoints. What was read from the index in one cannot
	// be combined with the layers of another.
	generation uint64
	// floors remembers how far a list of the index holds only removed records.
	floors     map[listID]Entry
	indexBytes int64
	// indexDamage is why the index awaits a rebuild.
	indexDamage error

	applied  Position
	overflow overflow
	progress progress
	ops      opReader
}

// indexed is what the index may have of a queue.
type indexed struct {
	// through bounds each lane's sequence numbers.
	through [storage.Lanes]storage.Seq
	// timed says that some entries may have a due time.
	timed bool
}

func newState(opts Options, kind Kind) *state {
	return &state{
		gauges: newGauges(), opts: opts, holdsBodies: kind.HoldsBodies,
		indexed: map[storage.QueueID]*indexed{}, active: newLayer(), frozen: newLayer(), floors: map[listID]Entry{},
	}
}

func (st *state) raiseIndexed(id storage.QueueID, priority uint8, seq storage.Seq, timed bool) {
	x := st.indexed[id]
	if x == nil {
		x = &indexed{}
		st.indexed[id] = x
	}
	x.through[priority], x.timed = max(x.through[priority], seq), x.timed || timed
}

// load starts a new state from what an index holds.
func (st *state) load(ctx context.Context, c checkpoint, index Index) error {
	st.applied, st.progress = c.at, c.progress
	err := index.EachQueue(ctx, func(q *storage.QueueState) error {
		st.queues.put(&q.Queue, q.Delivered)
		for priority, usage := range q.Lanes {
			if usage.Count > 0 {
				st.raiseIndexed(q.ID, uint8(priority), c.lastAdd, q.NextDue > 0)
			}
		}
		return nil
	})
	st.indexChangedLocked(index.Usage())
	return err
}

func (st *state) currentProgress() progress {
	st.mu.Lock()
	defer st.mu.Unlock()
	p := st.progress
	p.lastIndex = max(p.lastIndex, st.overflow.lastIndex)
	return p
}

func (st *state) position() Position {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.applied
}

// applyFrameLocked gives effect to a frame, whether just written or replayed.
func (st *state) applyFrameLocked(segment int64, h frameHeader, ops []byte) {
	for st.ops.reset(ops, Position{segment, h.bodiesAt()}); st.ops.next(); {
		st.apply(&st.ops.op)
	}
	if st.ops.in.Failed {
		panic("journal: a frame that was checked does not decode")
	}
	st.applied = Position{segment, h.end()}
	st.active.logBytes += h.end() - h.offset
	st.publishLocked()
}

func (st *state) isCheckpointDue() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.isCheckpointDueLocked()
}

// loadLocked is that of the active layer, less an allowance for changes that are spread over many lanes. A checkpoint rewrites
// a local index's rows for each lane, however few its changes, and would otherwise do so for every message to a large topic.
func (st *state) loadLocked() int {
	const changesPerLane, mostCheckpointsWorth = 32, 7
	if st.holdsBodies || len(st.active.lanes) == 0 {
		return st.active.load
	}
	return st.active.load - min(changesPerLane*(len(st.active.lanes)-1), mostCheckpointsWorth*st.opts.CheckpointEntries)
}

func (st *state) isCheckpointDueLocked() bool {
	return st.loadLocked() >= st.opts.CheckpointEntries || st.active.logBytes >= st.opts.CheckpointBytes
}

func (st *state) publishLocked() {
	g := st.gauges
	g.usedBytes.Store(max(st.indexBytes+st.frozen.growth+st.active.growth+st.overflow.growth, 0))
	g.putBytes.Store(st.frozen.putBytes + st.active.putBytes + max(st.overflow.growth, 0))
	g.catalogBytes.Store(st.queues.logBytes())
	g.pace.set(&g.pace.lagging, !st.holdsBodies && st.loadLocked() >= max(lagCheckpoints*st.opts.CheckpointEntries, minLagEntries))
	g.overfull.Store(st.loadLocked() >= st.maxLoad() || st.isOverflowingLocked())
}

func (st *state) indexChangedLocked(usage IndexUsage) {
	st.indexBytes = usage.Bytes
	st.generation++
	clear(st.floors)
	st.publishLocked()
}

// noteIndexed lets reads look in the index for what lanes put there.
func (st *state) noteIndexed(lanes []LaneChange) {
	for _, lane := range lanes {
		var last storage.Seq
		timed := false
		for i := range lane.Edits {
			if e := &lane.Edits[i]; e.Action == Put {
				last, timed = e.Seq, timed || e.Due > 0
			}
		}
		if last > 0 && st.queues.Has(lane.Queue) {
			st.raiseIndexed(lane.Queue, lane.Priority, last, timed)
		}
	}
}

// amend applies both layers to an entry of the index, and reports whether they have left the record in place.
func (st *state) amend(queue storage.QueueID, e *Entry) bool {
	return st.frozen.amend(queue, e) && st.active.amend(queue, e)
}

func (st *state) apply(o *op) {
	p := &st.progress
	switch o.code {
	case opQueue:
		delivered, _ := st.queues.peek(o.record.ID)
		st.putQueue(&o.record, delivered)
	case opCarry:
		// Outside a rebuild this is old news, which the index need not hear again.
		if !st.putQueue(&o.record, o.entry.Seq) {
			return
		}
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
		if st.queues.mark(o.queue, o.entry.Seq) {
			st.active.noteQueue(o.queue)
		}
	case opIndex:
		p.lastIndex = max(p.lastIndex, o.progress.lastIndex)
	case opDrop:
		st.dropQueue(o.queue)
	case opTrim:
		st.active.changed = st.active.changed || o.progress.lastSeq > p.lastSeq
		p.lastAdd, p.lastSeq = max(p.lastAdd, o.progress.lastAdd), max(p.lastSeq, o.progress.lastSeq)
		p.first, p.catalog = o.progress.first, o.progress.catalog
		return
	default:
		return
	}
	st.active.changed = true
}

// putQueue reports whether it changed anything.
func (st *state) putQueue(record *storage.Queue, delivered storage.Seq) bool {
	// Even a record that the index has may be newer than its checkpoint, if puts were postponed.
	st.progress.lastSeq = max(st.progress.lastSeq, storage.Seq(record.ID))
	if !st.queues.put(record, delivered) {
		return false
	}
	st.active.noteQueue(record.ID)
	return true
}

func (st *state) dropQueue(id storage.QueueID) {
	if !st.queues.Has(id) {
		return
	}
	y := st.active
	for priority := range uint8(storage.Lanes) {
		if l := y.lanes[laneID{id, priority}]; l != nil {
			y.dropAdds(l)
			delete(y.lanes, laneID{id, priority})
		}
	}
	st.queues.Delete(id)
	delete(st.indexed, id)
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
			st.putQueue(&storage.Queue{ID: ref.Queue, Name: recoveredName(ref.Queue)}, 0)
			l = st.lane(ref.Queue, o.entry.Priority)
		}
		e := Edit{Entry: o.entry, Action: Put}
		e.Due, e.Note = ref.Due, bytes.Clone(ref.Note)
		if st.holdsBodies {
			if _, kind := st.queues.peek(ref.Queue); kind != storage.KindSubscription {
				e.Shares = 1
			}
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
	if l == nil && st.queues.Has(id) {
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
