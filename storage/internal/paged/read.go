package paged

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
)

// Queues implements journal.IndexReader.
func (v *view) Queues(context.Context) ([]storage.QueueState, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	states := make([]storage.QueueState, 0, len(v.queues))
	for _, q := range v.queues {
		state := storage.QueueState{Queue: q.Queue, Delivered: q.Delivered}
		for _, l := range q.lists {
			if l.number == timeList {
				state.NextDue = l.pages[0].first.due
			} else {
				state.Lanes[l.number] = l.usage
			}
		}
		states = append(states, state)
	}
	slices.SortFunc(states, func(a, b storage.QueueState) int { return cmp.Compare(a.ID, b.ID) })
	return states, nil
}

// Read implements journal.IndexReader.
func (v *view) Read(_ context.Context, r storage.Range) (entries []journal.Entry, err error) {
	limit := journal.Limit{Count: r.MaxCount, Bytes: r.MaxBytes}
	for _, l := range v.listsOf(r.Queue) {
		if l.number == timeList || r.Priority != storage.AnyPriority && r.Priority != l.number {
			continue
		}
		if entries, err = v.scan(entries, r.Queue, l, place{seq: r.After}, place{seq: r.Through}, limit); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, journal.BySeq)
	return limit.Trim(entries), nil
}

// Due implements journal.IndexReader.
func (v *view) Due(_ context.Context, r storage.DueRange) ([]journal.Entry, error) {
	for _, l := range v.listsOf(r.Queue) {
		if l.number == timeList {
			limit := journal.Limit{Count: r.MaxCount, Bytes: r.MaxBytes}
			return v.scan(nil, r.Queue, l, place{r.AfterDue, r.AfterSeq}, place{r.Until, storage.MaxSeq}, limit)
		}
	}
	return nil, nil
}

func (v *view) listsOf(id storage.QueueID) []list {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if q := v.queues[id]; q != nil {
		return q.lists
	}
	return nil
}

// scan appends a list's first entries with after < place <= through.
func (v *view) scan(
	entries []journal.Entry, id storage.QueueID, l list, after, through place, room journal.Limit,
) ([]journal.Entry, error) {
	start := sort.Search(len(l.pages), func(i int) bool { return after.before(l.pages[i].last) })
	var buf [pageEntries]journal.Entry
	for _, p := range l.pages[start:] {
		if through.before(p.first) {
			break
		}
		payload, err := fetch(v.table, id, l.number, p)
		if err != nil {
			return nil, err
		}
		found, _ := appendEntries(buf[:0], payload) // its checksum vouches for it
		entries = slices.Grow(entries, min(len(found), room.Count))
		for i := range found {
			e := &found[i]
			if at := placeOf(l.number, e); !after.before(at) || through.before(at) {
				continue
			}
			if entries = append(entries, *e); !room.Take(e) {
				return entries, nil
			}
		}
	}
	return entries, nil
}
