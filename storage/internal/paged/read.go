package paged

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"sort"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

// EachQueue implements journal.IndexReader.
func (v *view) EachQueue(_ context.Context, visit func(*storage.QueueState) error) error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var state storage.QueueState
	for _, record := range v.queues.records.From(0) {
		q := v.queues.unpack(record)
		state = storage.QueueState{Queue: q.Queue, Delivered: q.Delivered}
		for _, l := range q.lists {
			if l.number == timeList {
				state.NextDue = l.parts[0].first.due
			} else {
				state.Lanes[l.number] = l.usage
			}
		}
		if err := visit(&state); err != nil {
			return err
		}
	}
	return nil
}

// Read implements journal.IndexReader.
func (v *view) Read(_ context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	limit := r.Limit()
	return v.withLists(r.Queue, func(lists []list) (entries []journal.Entry, err error) {
		entries = room
		for _, l := range lists {
			if l.number == timeList || r.Priority != storage.AnyPriority && r.Priority != l.number {
				continue
			}
			if entries, err = v.scan(entries, r.Queue, l, place{seq: r.After}, place{seq: r.Through}, limit); err != nil {
				return nil, err
			}
		}
		slices.SortFunc(entries, journal.BySeq)
		return journal.Trim(entries, limit), nil
	})
}

// Due implements journal.IndexReader.
func (v *view) Due(_ context.Context, r storage.DueRange, room []journal.Entry) ([]journal.Entry, error) {
	limit := r.Limit()
	return v.withLists(r.Queue, func(lists []list) ([]journal.Entry, error) {
		if n := len(lists); n > 0 && lists[n-1].number == timeList {
			return v.scan(room, r.Queue, lists[n-1], place{r.AfterDue, r.AfterSeq}, place{r.Until, storage.MaxSeq}, limit)
		}
		return nil, nil
	})
}

// withLists reads a queue's lists, and does so again if a commit took a row away meanwhile.
func (v *view) withLists(id storage.QueueID, read func([]list) ([]journal.Entry, error)) ([]journal.Entry, error) {
	for {
		lists, before := v.listsOf(id)
		entries, err := read(lists)
		if _, after := v.listsOf(id); err == nil || after == before {
			return entries, err
		}
	}
}

func (v *view) listsOf(id storage.QueueID) (lists []list, version int64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.queues.lists[id], v.version
}

// scan appends a list's first entries with after < place <= through.
func (v *view) scan(
	entries []journal.Entry, id storage.QueueID, l list, after, through place, room storage.Limit,
) ([]journal.Entry, error) {
	var buf [rowItems]journal.Entry
	for p, err := range v.pagesAfter(id, l, after) {
		if err != nil || through.before(p.first) {
			return entries, err
		}
		payload, err := v.fetch(p.key(id, l.number), p.crc)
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
			if entries = append(entries, *e); !room.Take(int(e.Size)) {
				return entries, nil
			}
		}
	}
	return entries, nil
}

// pagesAfter yields the pages of a list that reach beyond a place.
func (v *view) pagesAfter(id storage.QueueID, l list, after place) iter.Seq2[part, error] {
	beyond := func(parts []part) []part {
		return parts[sort.Search(len(parts), func(i int) bool { return after.before(parts[i].last) }):]
	}
	return func(yield func(part, error) bool) {
		var buf [rowItems]part
		for _, p := range beyond(l.parts) {
			pages := append(buf[:0], p)
			if p.chapter {
				payload, err := v.fetch(p.key(id, l.number), p.crc)
				if err != nil {
					yield(p, err)
					return
				}
				pages = beyond(appendParts(buf[:0], payload))
			}
			for _, page := range pages {
				if !yield(page, nil) {
					return
				}
			}
		}
	}
}

// fetch returns the content of a page or a chapter.
func (v *view) fetch(key []byte, crc uint32) ([]byte, error) {
	value, err := v.table.Get(key)
	if payload, found, ok := unseal(key, value); err == nil && ok && found == crc {
		return payload, nil
	}
	v.mu.RLock()
	payload, isKept := v.kept[rowID{string(key), crc}]
	v.mu.RUnlock()
	switch {
	case isKept:
		return payload, nil
	case errors.Is(err, fs.ErrClosed), vfs.IsShortage(err):
		return nil, fmt.Errorf("read the index: %w", err) // which says nothing about its files
	case err != nil:
		return nil, damaged("%w", err)
	}
	return nil, damaged("a row is missing or fails its checksum")
}
