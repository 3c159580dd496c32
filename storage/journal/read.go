package journal

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/storage"
)

const (
	// timeList stands where a priority would, for a queue's records by due time.
	timeList = storage.AnyPriority - 1
	// skipCount is how many entries to ask for while passing removed ones.
	skipCount = 256
	// roomEntries is enough for a read of the default page size.
	roomEntries = 1024
)

// listID names an ordered list of a queue's records.
type listID struct {
	queue storage.QueueID
	list  int // a priority, storage.AnyPriority or timeList
}

// query selects the entries of a list with after < entry <= through.
type query struct {
	listID
	after, through Entry
	limit          storage.Limit
	// room is an empty slice that the answer may use.
	room []Entry
}

func (q *query) order() func(a, b Entry) int {
	if q.list == timeList {
		return ByDue
	}
	return BySeq
}

// lanes returns the priorities that the query covers, as from <= p < to.
func (q *query) lanes() (from, to uint8) {
	if q.list < 0 {
		return 0, storage.Lanes
	}
	return uint8(min(q.list, storage.Lanes)), uint8(min(q.list+1, storage.Lanes))
}

// reader answers from the index and the layers together.
type reader struct {
	ctx         context.Context
	state       *state
	disk        *disk
	index       Index
	checkpoints *checkpointer
	// rooms has slices for queries, which would otherwise be a quarter of what draining small messages allocates.
	rooms sync.Pool
}

// Read implements storage.Store.
func (rd *reader) Read(r storage.Range) ([]storage.Record, error) {
	return rd.records(query{
		listID: listID{r.Queue, r.Priority},
		after:  Entry{Seq: r.After}, through: Entry{Seq: r.Through},
		limit: r.Limit(),
	})
}

// Due implements storage.Store.
func (rd *reader) Due(r storage.DueRange) ([]storage.Record, int64, error) {
	until := Entry{Due: r.Until, Seq: storage.MaxSeq}
	q := query{
		listID: listID{r.Queue, timeList},
		after:  Entry{Due: r.AfterDue, Seq: r.AfterSeq}, through: until,
		limit: r.Limit(),
	}
	records, err := rd.records(q)
	if err != nil {
		return nil, 0, err
	}
	q.after, q.through.Due, q.limit = until, math.MaxInt64, storage.Limit{Count: 1, Strict: true}
	later, err := rd.entries(q)
	if err != nil || len(later) == 0 {
		return records, 0, err
	}
	return records, later[0].Due, nil
}

func (rd *reader) records(q query) ([]storage.Record, error) {
	room, _ := rd.rooms.Get().(*[roomEntries]Entry)
	if room == nil {
		room = new([roomEntries]Entry)
	}
	defer rd.rooms.Put(room)
	defer clear(room[:])
	for q.room = room[:0]; ; {
		first := rd.disk.first()
		entries, err := rd.entries(q)
		if err != nil {
			return nil, err
		}
		records, err := rd.disk.records(q.queue, entries, q.limit)
		// Reads pin nothing, so a segment can be reclaimed under one. Its records
		// are then elsewhere or gone.
		if err == nil || rd.disk.first() == first {
			return records, err
		}
	}
}

// entries combines the three layers. It starts again if a checkpoint ends meanwhile,
// and once if the index has to be rebuilt.
func (rd *reader) entries(q query) ([]Entry, error) {
	st := rd.state
	for rebuilt := false; rd.ctx.Err() == nil; {
		st.mu.Lock()
		st.awaitOverflowLocked(rd.ctx)
		entries, current, err := rd.entriesLocked(q)
		damaged := current && st.noteDamageLocked(err)
		st.mu.Unlock()
		if damaged && !rebuilt {
			err, rebuilt = rd.checkpoints.awaitRebuild(rd.ctx), true
			current = err != nil
		}
		if current && rd.ctx.Err() == nil {
			return entries, err
		}
	}
	return nil, storage.ErrClosed
}

func (rd *reader) entriesLocked(q query) (entries []Entry, current bool, err error) {
	st := rd.state
	if st.indexDamage != nil {
		return nil, true, st.indexDamage
	}
	entries, current, err = rd.indexedLocked(q)
	if err != nil || !current || !st.queues.Has(q.queue) {
		return nil, current, err
	}
	from, to := q.lanes()
	for priority := from; priority < to; priority++ {
		for _, y := range [...]*layer{st.frozen, st.active} {
			l := y.lanes[laneID{q.queue, priority}]
			switch {
			case l == nil:
			case q.list != timeList:
				entries = st.appendRecent(entries, l, &q)
			case l.timed:
				entries = st.appendRecentDue(entries, l, &q)
			}
		}
	}
	slices.SortFunc(entries, q.order())
	// During a commit, the index and the frozen layer may both have an orphaned copy.
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Seq == b.Seq })
	return Trim(entries, q.limit), true, nil
}

// indexedLocked returns the query's first live entries in the index. It releases
// the lock while it reads, and current is false if a checkpoint ended then.
func (rd *reader) indexedLocked(q query) (entries []Entry, current bool, err error) {
	st := rd.state
	owner, generation, order := st.indexed[q.queue], st.generation, q.order()
	if !owner.narrow(&q) {
		return nil, true, nil
	}
	floor := st.floors[q.listID]
	atHead := order(q.after, floor) <= 0
	if atHead {
		q.after = floor
	}
	room := q.limit
	for order(q.after, q.through) < 0 {
		st.mu.Unlock()
		found, err := q.run(rd.ctx, rd.index)
		st.mu.Lock()
		if current = st.generation == generation; err != nil || !current || len(found) == 0 {
			return entries, current, err
		}
		if entries == nil {
			entries, q.room = found[:0], nil // the live ones move up in place
		}
		asked, more := q.limit, true
		for i := range found {
			e := &found[i]
			more = asked.Take(int(e.Size))
			// What is above indexed comes from a commit under way, and is in frozen too.
			live := e.Seq <= owner.through[e.Priority] && st.amend(q.queue, e)
			if live && e.lacksBody() && room.Fits(int(e.Size)) {
				break // Removed records took its room, so it is asked for again.
			}
			if q.after = (Entry{Seq: e.Seq, Due: e.Due}); live {
				if entries, atHead = append(entries, *e), false; !room.Take(int(e.Size)) {
					return entries, true, nil
				}
			} else if atHead {
				st.floors[q.listID] = q.after
			}
		}
		if more {
			break // the index had no more to give
		}
		q.limit.Count, q.limit.Bytes = max(room.Count, skipCount), max(room.Bytes, frameBytes)
	}
	return entries, true, nil
}

// narrow limits a query to what the index may hold, and reports whether that
// is anything. This is what lets reads go on while an index is away.
func (owner *indexed) narrow(q *query) bool {
	if owner == nil {
		return false
	}
	if q.list == timeList {
		return owner.timed
	}
	from, to := q.lanes()
	if from == to {
		return false
	}
	q.through.Seq = min(q.through.Seq, slices.Max(owner.through[from:to]))
	return true
}

func (q *query) run(ctx context.Context, index IndexReader) ([]Entry, error) {
	if q.list == timeList {
		return index.Due(ctx, storage.DueRange{
			Queue: q.queue, AfterDue: q.after.Due, AfterSeq: q.after.Seq, Until: q.through.Due,
			MaxCount: q.limit.Count, MaxBytes: q.limit.Bytes, Strict: q.limit.Strict,
		}, q.room)
	}
	return index.Read(ctx, storage.Range{
		Queue: q.queue, Priority: q.list, After: q.after.Seq, Through: q.through.Seq,
		MaxCount: q.limit.Count, MaxBytes: q.limit.Bytes, Strict: q.limit.Strict,
	}, q.room)
}

func (st *state) appendRecent(entries []Entry, l *lane, q *query) []Entry {
	room := q.limit
	for i := search(l.adds, min(q.after.Seq, storage.MaxSeq)+1); i < len(l.adds) && l.adds[i].Seq <= q.through.Seq; i++ {
		if l.adds[i].Action == Remove {
			continue
		}
		if e := l.adds[i].Entry; st.active.amend(q.queue, &e) {
			if entries = append(entries, e); !room.Take(int(e.Size)) {
				break
			}
		}
	}
	return entries
}

// appendRecentDue looks at each of a lane's recent adds, of which there is about
// a checkpoint's worth at most, and narrows the query as it finds earlier ones.
func (st *state) appendRecentDue(entries []Entry, l *lane, q *query) []Entry {
	for i := range l.adds {
		add := &l.adds[i]
		if add.Due == 0 || add.Due < q.after.Due || add.Due > q.through.Due || add.Action == Remove {
			continue
		}
		e := add.Entry
		if ByDue(e, q.after) <= 0 || ByDue(e, q.through) > 0 || !st.active.amend(q.queue, &e) {
			continue
		}
		if entries = append(entries, e); len(entries)/2 > q.limit.Count {
			slices.SortFunc(entries, ByDue)
			entries = Trim(entries, q.limit)
			q.through = entries[len(entries)-1]
		}
	}
	return entries
}

// records joins entries with their bodies, as far as those fit a limit.
func (d *disk) records(queue storage.QueueID, entries []Entry, limit storage.Limit) ([]storage.Record, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	records, fitting := make([]storage.Record, len(entries)), 0
	for i := range entries {
		e := &entries[i]
		records[i] = storage.Record{
			Key: storage.Key{Queue: queue, Priority: e.Priority, Seq: e.Seq}, Due: e.Due, Size: int(e.Size), Note: bytes.Clone(e.Note),
		}
		if limit.Fits(int(e.Size)) {
			fitting++
		}
		limit.Take(int(e.Size))
	}
	err := d.readBodies(entries[:fitting], func(i int, m body) {
		records[i].Producer, records[i].ProducerSeq, records[i].Data = m.producer, m.producerSeq, m.data
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}
