package paged

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sort"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/codec"
	"github.com/ferrymq/ferry/storage/journal"
)

// Commit implements journal.Index.
func (x *Index) Commit(_ context.Context, changes *journal.Changes) error {
	if x.pending == nil {
		p := &plan{index: x, queues: map[storage.QueueID]*queue{}, totals: totals{x.digest, maps.Clone(x.segments)}}
		if err := p.make(changes); err != nil {
			return err
		}
		x.pending = p
	}
	p := x.pending
	if err := x.table.Write(p.rows); err != nil {
		return err
	}
	x.pending, x.totals = nil, p.totals
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, id := range changes.Drops {
		delete(x.queues, id)
	}
	maps.Copy(x.queues, p.queues)
	return nil
}

// plan is the rows that a commit writes, and the directory that results.
type plan struct {
	index *Index
	totals
	queues  map[storage.QueueID]*queue
	dropped map[storage.QueueID]bool
	// rows has every delete before any put, since a key may be used again.
	rows, puts []Row
	discarded  []*page

	// These serve the list being edited.
	old, out []journal.Entry
	timed    []journal.Edit
}

func (p *plan) make(c *journal.Changes) error {
	p.dropped = make(map[storage.QueueID]bool, len(c.Drops))
	for _, id := range c.Drops {
		if err := p.drop(id); err != nil {
			return err
		}
	}
	for _, change := range c.Queues {
		p.queue(change.ID).QueueChange = change
	}
	for i, lane := range c.Lanes {
		q := p.queue(lane.Queue)
		if err := p.edit(q, int(lane.Priority), lane.Edits); err != nil {
			return err
		}
		if i+1 == len(c.Lanes) || c.Lanes[i+1].Queue != lane.Queue {
			if err := p.editTimeList(q); err != nil {
				return err
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.queues)) {
		q := p.queues[id]
		if p.index.queues[id] != nil && !p.dropped[id] {
			p.delete(queueKey(id), q.crc)
		}
		q.crc = p.put(queueKey(id), codec.AppendInts(codec.AppendQueue(nil, &q.Queue), int64(q.Delivered), q.count()))
	}
	head, _ := seal([]byte(headKey), codec.AppendBytes(binary.AppendUvarint(nil, p.digest), c.Checkpoint))
	p.delete(head.Key, 0)
	p.rows = append(append(p.rows, p.puts...), head)
	for _, pg := range p.discarded {
		pg.kept.Store(new([]byte))
	}
	return nil
}

func (p *plan) put(key, payload []byte) uint32 {
	row, crc := seal(key, payload)
	p.puts = append(p.puts, row)
	p.digest += uint64(crc)
	return crc
}

func (p *plan) delete(key []byte, crc uint32) {
	p.rows = append(p.rows, Row{Key: key})
	p.digest -= uint64(crc)
}

// queue returns the plan's own copy of a queue.
func (p *plan) queue(id storage.QueueID) *queue {
	q := p.queues[id]
	if q == nil {
		q = &queue{}
		if old := p.index.queues[id]; old != nil && !p.dropped[id] {
			*q = *old
			q.lists = slices.Clone(old.lists)
		}
		p.queues[id] = q
	}
	return q
}

func (p *plan) drop(id storage.QueueID) error {
	q := p.index.queues[id]
	if q == nil || p.dropped[id] {
		return nil
	}
	p.dropped[id] = true
	p.delete(queueKey(id), q.crc)
	// Only a snapshot has any use for a dropped queue's pages, which may be many.
	keep := p.index.snapshots.Load() > 0
	for _, l := range q.lists {
		for _, pg := range l.pages {
			if err := p.take(id, l.number, pg, keep); err != nil {
				return err
			}
			for i := range p.old {
				p.account(&l, &p.old[i], -1)
			}
		}
	}
	return nil
}

// take deletes a page and decodes it into old.
func (p *plan) take(id storage.QueueID, number int, pg *page, keep bool) error {
	payload, err := fetch(p.index.table, id, number, pg)
	if err != nil {
		return err
	}
	if keep {
		pg.kept.Store(&payload)
	} else {
		p.discarded = append(p.discarded, pg)
	}
	p.old, _ = appendEntries(p.old[:0], payload) // its checksum vouches for it
	p.delete(pageKey(id, number, pg.first), pg.crc)
	return nil
}

// edit rewrites the pages of a list that the edits, which ascend, fall in.
// Neighbours that are rewritten together are packed together.
func (p *plan) edit(q *queue, number int, edits []journal.Edit) error {
	at, exists := slices.BinarySearchFunc(q.lists, number, func(l list, n int) int { return l.number - n })
	if !exists {
		q.lists = slices.Insert(q.lists, at, list{number: number})
	}
	l := &q.lists[at]
	rest := l.pages
	l.pages = make([]*page, 0, len(rest)+len(edits)/pageEntries+1)
	for len(edits) > 0 {
		// An edit belongs to the last page that does not start after it.
		target := placeOf(number, &edits[0].Entry)
		if skip := sort.Search(len(rest), func(i int) bool { return target.before(rest[i].first) }) - 1; skip > 0 {
			p.pack(q.ID, l, true)
			l.pages, rest = append(l.pages, rest[:skip]...), rest[skip:]
		}
		p.old = p.old[:0]
		if len(rest) > 0 {
			if err := p.take(q.ID, number, rest[0], true); err != nil {
				return err
			}
			rest = rest[1:]
		}
		n := len(edits)
		if len(rest) > 0 {
			n = sort.Search(n, func(i int) bool { return !placeOf(number, &edits[i].Entry).before(rest[0].first) })
		}
		p.merge(q.ID, l, edits[:n])
		edits = edits[n:]
	}
	p.pack(q.ID, l, true)
	if l.pages = append(l.pages, rest...); len(l.pages) == 0 {
		q.lists = slices.Delete(q.lists, at, at+1)
	}
	return nil
}

// merge applies edits to old, and passes the result through out into pages.
func (p *plan) merge(id storage.QueueID, l *list, edits []journal.Edit) {
	old := p.old
	for i := range edits {
		edit := &edits[i]
		at := placeOf(l.number, &edit.Entry)
		for len(old) > 0 && placeOf(l.number, &old[0]).before(at) {
			p.out, old = append(p.out, old[0]), old[1:]
		}
		var was *journal.Entry
		if len(old) > 0 && placeOf(l.number, &old[0]) == at {
			was, old = &old[0], old[1:]
			p.account(l, was, -1)
		}
		switch {
		case edit.Action == journal.Put:
			p.keep(l, edit.Entry)
		case was == nil:
		case edit.Action == journal.SetNote:
			was.Note = edit.Note
			p.keep(l, *was)
		case was.Due > 0 && l.number != timeList:
			p.timed = append(p.timed, journal.Edit{Entry: *was, Action: journal.Remove})
		}
		p.pack(id, l, false)
	}
	p.out = append(p.out, old...)
}

// keep adds a new or changed entry to out, and has the time list follow.
func (p *plan) keep(l *list, e journal.Entry) {
	p.out = append(p.out, e)
	p.account(l, &e, 1)
	if e.Due > 0 && l.number != timeList {
		p.timed = append(p.timed, journal.Edit{Entry: e, Action: journal.Put})
	}
}

// pack makes pages of out. Unless it is to take all, it leaves enough behind that
// the last two pages can be made even, so that inserts leave no slivers.
func (p *plan) pack(id storage.QueueID, l *list, all bool) {
	for len(p.out) >= 2*pageEntries || all && len(p.out) > 0 {
		n := min(len(p.out), pageEntries)
		if n < len(p.out) && len(p.out) < 2*pageEntries {
			n = len(p.out) / 2
		}
		entries := p.out[:n]
		crc := p.put(pageKey(id, l.number, placeOf(l.number, &entries[0])), encodeEntries(entries))
		l.pages = append(l.pages, newPage(l.number, entries, crc))
		p.out = p.out[:copy(p.out, p.out[n:])]
	}
}

func (p *plan) editTimeList(q *queue) error {
	edits := p.timed
	if p.timed = nil; len(edits) == 0 {
		return nil
	}
	slices.SortFunc(edits, func(a, b journal.Edit) int { return journal.ByDue(a.Entry, b.Entry) })
	return p.edit(q, timeList, edits)
}
