package cursors

import (
	"fmt"

	"github.com/ferrymq/ferry/storage"
)

// expiry finds expired entries with no scan of the backlog: pages and blocks
// know their earliest due time, and the store has an index.
type expiry struct {
	// next is no later than the due time of any pending entry, and inStore than
	// that of any which is only in the store.
	next, inStore int64
	// query is where a pass over the store's index has got to, if Until is set.
	query storage.DueRange
	// now is set while TakeExpired waits for a job.
	now int64
	// loaded spans what that job has brought. It stays in memory until TakeExpired comes back, unless the cursor is shed.
	loaded span
}

// NextDue returns a time before which no pending entry expires, or 0 if none ever does.
func (c *Cursor) NextDue() int64 { return c.expiry.next }

// TakeExpired takes pending entries that are due by now and that pass a filter, and appends them to
// into until that has limit. Some may have no body. The sweep is over when it returns End.
// One that leaves an entry ends early, since loading more is of no use while what is loaded must stay.
func (c *Cursor) TakeExpired(now int64, into []Entry, limit int, passes func(*Entry) bool) ([]Entry, Result) {
	x := &c.expiry
	loaded := x.loaded
	x.loaded, c.mustTrim = span{}, c.mustTrim || loaded != span{}
	if !c.isPaging() {
		x.inStore, x.query = 0, storage.DueRange{}
	}
	next, loading := x.inStore, x.query.Until != 0 || isDue(x.inStore, now)
	var left, behindStore bool
	takes := func(e *Entry) bool {
		if behindStore && e.Stored && !loaded.overlaps(e.Seq-1, e.Seq) { // Older ones that are yet to be loaded go first.
			return false
		}
		taken := passes(e)
		left = left || !taken
		return taken
	}
	for i := range c.lanes {
		for _, p := range c.lanes[i].pages {
			if isDue(p.due, now) {
				into = c.takeExpiredFrom(p, now, into, limit, takes)
			}
			if len(into) >= limit {
				x.loaded = loaded
				return into, Yield
			}
			behindStore = behindStore || loading && p.inStore
			loading = loading || p.spilling || isDue(p.spilledDue(), now)
			next = earliest(next, earliest(p.due, p.spilledDue()))
		}
	}
	if loading && !left {
		x.now = now
		return into, Loading
	}
	if !loading {
		x.next = next
	}
	return into, End
}

func (c *Cursor) takeExpiredFrom(p *page, now int64, into []Entry, limit int, passes func(*Entry) bool) []Entry {
	p.due = 0
	for i := range p.entries {
		switch e := &p.entries[i]; {
		case e.state != pending:
		case isDue(e.Due, now) && len(into) < limit && passes(e):
			into = append(into, c.take(p, e))
		default:
			p.due = earliest(p.due, e.Due)
		}
	}
	return into
}

func (p *page) spilledDue() int64 {
	var due int64
	for _, b := range p.blocks {
		due = earliest(due, b.due)
	}
	return due
}

// expiryJob returns the job that TakeExpired is waiting for, if any.
func (c *Cursor) expiryJob() *Job {
	x := &c.expiry
	now := x.now
	if now == 0 {
		return nil
	}
	x.now = 0
	if x.query.Until == 0 && isDue(x.inStore, now) {
		x.inStore = 0
		x.query = storage.DueRange{
			Queue: c.backing.Queue, Until: now, Strict: true,
			MaxCount: max(c.options.PageSize, 1), MaxBytes: int(max(pagesPerLoad*c.pageBytes(), 1)),
		}
	}
	if x.query.Until != 0 {
		c.unsettled = span{}
		return &Job{task: &dueLoad{query: x.query}, sweepAt: now, settle: true, readsStore: true}
	}
	for i := range c.lanes {
		for _, p := range c.lanes[i].pages {
			if isDue(p.spilledDue(), now) {
				x.loaded = span{p.first, p.last}
				job := c.loadJob(&c.lanes[i], p, nil)
				job.sweepAt = now
				return job
			}
		}
	}
	return nil
}

// dueLoad brings expired entries back from the store, each into its page.
type dueLoad struct {
	query   storage.DueRange
	entries []Entry
	next    int64
}

func (t *dueLoad) run(j *Job) error {
	records, _, err := j.readGranted(t.query.MaxBytes, func(maxBytes int) (records []storage.Record, err error) {
		t.query.MaxBytes = maxBytes
		records, t.next, err = j.backing.Store.Due(t.query)
		return records, err
	})
	if err != nil {
		return fmt.Errorf("find expired messages: %w", err)
	}
	t.entries, err = j.entriesOf(records)
	return err
}

func (t *dueLoad) finish(c *Cursor, j *Job) {
	if c.closed || j.err != nil {
		return
	}
	x := &c.expiry
	if n := len(t.entries); n == 0 {
		x.inStore, x.query = earliest(x.inStore, t.next), storage.DueRange{}
	} else {
		x.query.AfterDue, x.query.AfterSeq = t.entries[n-1].Due, t.entries[n-1].Seq
	}
	news := map[*page][]Entry{}
	for _, e := range t.entries {
		l := c.laneOf(e.Priority)
		if i := l.search(e.Seq); i < len(l.pages) {
			if p := l.pages[i]; p.first <= e.Seq && p.inStore && j.isNews(p, e.Seq) {
				c.admitRead(&e, place{})
				news[p] = append(news[p], e)
				l.inStore--
				x.loaded.extend(e.Seq)
			}
		}
	}
	for p, entries := range news {
		sortBySeq(entries)
		p.setEntries(p.mergedWith(entries))
	}
	for i := range c.lanes {
		c.reconcile(&c.lanes[i])
	}
}
