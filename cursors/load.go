package cursors

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

const (
	pagesPerLoad    = 4
	frugalLoadBytes = 16 << 10
)

// load brings the entries of a page with after < Seq <= through back into memory.
type load struct {
	lane   *lane
	store  storage.Range // not read if MaxCount is 0
	blocks []block

	// reader is the one that asked, unless the expiry sweep did.
	reader  *Reader
	filter  Filter
	rewinds uint32
	// ahead says that nobody waits for it yet, so that it is left undone if memory is short.
	ahead, undone bool

	after, through storage.Seq
	stored         []Entry
	spilled        unspilled
	// wanted is the first entry that the filter accepts, or 0.
	wanted storage.Seq
}

func (c *Cursor) loadJob(l *lane, p *page, r *Reader) *Job {
	t := &load{lane: l, blocks: p.blocks, reader: r, after: p.first - 1, through: p.last}
	if r != nil {
		t.filter, t.rewinds = r.filter, r.rewinds
	}
	job := &Job{task: t, page: p, readsStore: p.inStore}
	if !p.inStore {
		return job
	}
	t.store = storage.Range{Queue: c.backing.Queue, Priority: l.index, MaxCount: math.MaxInt32, MaxBytes: maxPageBytes, Strict: true}
	if len(c.lanes) == 1 {
		t.store.Priority = storage.AnyPriority
	}
	if len(p.blocks) == 0 { // It may be of any length, so it is loaded in parts.
		t.after, t.through = max(t.after, r.after[l.index]), min(t.through, r.through)
		t.store.MaxCount, t.store.MaxBytes = max(c.options.PageSize, 1), int(max(pagesPerLoad*c.pageBytes(), 1))
	}
	t.store.After, t.store.Through = t.after, t.through
	job.settle = c.unsettled.overlaps(t.after, t.through)
	if job.settle {
		c.unsettled = span{}
	}
	return job
}

// aheadJob loads what r will soon need while it still has entries to take, if
// there is room. So it does not stand idle behind other readers' scans.
func (c *Cursor) aheadJob(r *Reader) *Job {
	room := pagesPerLoad * c.pageBytes()
	if c.waiting+room > c.options.CacheBytes || c.totals.Memory+room > c.options.HighWaterBytes {
		return nil
	}
	if r.through != storage.MaxSeq || c.totals.Bytes/max(c.totals.Count, 1) > c.options.CacheBytes {
		return nil // A load brings at least one entry, however large.
	}
	l := &c.lanes[r.lane]
	next := l.pages[l.search(r.after[r.lane]+1):]
	for _, p := range next[:min(len(next), pagesPerLoad+1)] {
		if p.isAway() {
			job := c.loadJob(l, p, r)
			job.task.(*load).ahead = true
			return job
		}
	}
	return nil
}

func (t *load) run(j *Job) error {
	frugal := j.budget.IsShort()
	if t.undone = frugal && t.ahead; t.undone {
		return nil
	}
	if frugal && len(t.blocks) == 0 {
		t.store.MaxBytes = min(t.store.MaxBytes, frugalLoadBytes)
	}
	if t.store.MaxCount > 0 {
		if err := t.readStore(j); err != nil {
			return err
		}
	}
	for _, b := range t.blocks {
		if _, err := j.claim(b.size+b.apartBytes, b.size+b.apartBytes); err != nil {
			return err
		}
		if err := j.backing.Scratch.read(b, &t.spilled); err != nil {
			return err
		}
	}
	if t.filter != nil {
		t.findWanted(t.stored)
		t.findWanted(t.spilled.entries)
	}
	return nil
}

// readStore reads one part of the range or, if the page has blocks too, all of it.
func (t *load) readStore(j *Job) error {
	for part := t.store; ; {
		records, more, err := j.readGranted(part.MaxBytes, func(maxBytes int) ([]storage.Record, error) {
			granted := part
			granted.MaxBytes = maxBytes
			return j.backing.Store.Read(granted)
		})
		if err != nil {
			return fmt.Errorf("page in messages: %w", err)
		}
		entries, err := j.entriesOf(records)
		if t.stored == nil {
			t.stored = entries
		} else {
			t.stored = append(t.stored, entries...)
		}
		if err != nil || !more && len(records) < part.MaxCount {
			return err
		}
		if part.After = records[len(records)-1].Seq; len(t.blocks) == 0 {
			t.through = part.After
			return nil
		}
	}
}

func (t *load) findWanted(entries []Entry) {
	for i := range entries {
		if e := &entries[i]; (t.wanted == 0 || e.Seq < t.wanted) && t.filter(e) {
			t.wanted = e.Seq
		}
	}
}

func (t *load) finish(c *Cursor, j *Job) {
	p, r := j.page, t.reader
	switch {
	case c.closed:
		c.freeBlocks(p)
		return
	case j.err != nil || t.undone:
		return
	case t.filter != nil && r.rewinds == t.rewinds && p.pending == 0 && (!r.seesTaken || p.live == 0):
		// The filter has seen all that the reader could meet here.
		if t.wanted == 0 {
			r.after[t.lane.index] = max(r.after[t.lane.index], t.through)
			return
		}
		r.after[t.lane.index] = max(r.after[t.lane.index], t.wanted-1)
	}
	news := slices.DeleteFunc(t.stored, func(e Entry) bool { return !j.isNews(p, e.Seq) })
	t.lane.inStore -= int64(len(news))
	if len(t.spilled.entries) > 0 {
		news = append(news, t.spilled.entries...)
		sortBySeq(news)
	}
	for i := range news {
		c.admitRead(&news[i], t.spilled.places[news[i].Seq])
	}
	c.install(t.lane, p, t.after, t.through, news)
	if r != nil && !t.ahead {
		r.lane, r.page, r.served = t.lane.index, r.nextPage(t.lane.index), true
	}
}

// install replaces p with resident pages for after < Seq <= through, and with
// pages that are still in the store for what lies on either side.
func (c *Cursor) install(l *lane, p *page, after, through storage.Seq, news []Entry) {
	all := p.mergedWith(news)
	from, to := indexAfter(all, after), indexAfter(all, through)

	var parts []*page
	part := func(first, last storage.Seq, entries []Entry, inStore bool) {
		q := &page{first: first, last: last, sealed: true, backed: p.backed, inStore: inStore}
		if len(entries) < len(all) {
			entries = slices.Clone(entries) // So that no page pins its neighbours' slots.
		}
		q.setEntries(entries)
		parts = append(parts, q)
	}
	if after >= p.first {
		part(p.first, after, all[:from], true)
	}
	for rest := all[from:to]; len(rest) > 0; {
		n := c.pageLength(rest)
		part(rest[0].Seq, rest[n-1].Seq, rest[:n], false)
		rest = rest[n:]
	}
	if through < p.last {
		part(through+1, p.last, all[to:], true)
	}
	c.freeBlocks(p)
	l.replace(p, parts...)
	if p.inStore { // It looks at every page, which a spilled backlog must not pay for each.
		c.reconcile(l)
	}
	c.mustTrim = true
}

// pageLength returns how many of entries make one page.
func (c *Cursor) pageLength(entries []Entry) int {
	n, size := 1, entries[0].Cost()
	for ; n < min(len(entries), maxPageEntries) && size < c.pageBytes(); n++ {
		size += entries[n].Cost()
	}
	return n
}

// reconcile goes direct as soon as the last entry is back from the store,
// without reading the ranges that must be empty.
func (c *Cursor) reconcile(l *lane) {
	if l.inStore > 0 {
		return
	}
	l.inStore = 0
	if !slices.ContainsFunc(l.pages, func(p *page) bool { return p.inStore }) {
		return
	}
	l.pages = slices.DeleteFunc(l.pages, func(p *page) bool {
		p.inStore = false
		p.gone = p.isEmpty()
		return p.gone
	})
}

func (c *Cursor) freeBlocks(p *page) {
	for _, b := range p.blocks {
		c.backing.Scratch.free(b)
	}
	c.spilled -= len(p.blocks)
	p.blocks = nil
}
