package memory

import (
	"iter"
	"slices"
	"sort"
)

// chunkLen bounds what one insertion or removal has to move.
const chunkLen = 128

// position orders a list: by due time, then sequence number. A lane's entries
// all have a due time of 0.
type position struct {
	due int64
	seq uint64
}

func (p position) less(o position) bool {
	return p.due < o.due || p.due == o.due && p.seq < o.seq
}

type entry[V any] struct {
	at    position
	value V
}

// chunk is a run of entries, and is never empty.
type chunk[V any] struct {
	entries []entry[V]
	// shared says that a snapshot has the entries too, so they are copied
	// before they change.
	shared bool
}

func (c *chunk[V]) own() {
	if c.shared {
		c.entries, c.shared = slices.Clone(c.entries), false
	}
}

// list is a sorted map in two levels, cheapest where a queue changes most: at its ends.
type list[V any] struct{ chunks []chunk[V] }

// search returns the chunk and index of the first entry that is not before at.
func (l *list[V]) search(at position) (c, i int, found bool) {
	c = sort.Search(len(l.chunks), func(c int) bool {
		entries := l.chunks[c].entries
		return !entries[len(entries)-1].at.less(at)
	})
	if c == len(l.chunks) {
		return c, 0, false
	}
	entries := l.chunks[c].entries
	i = sort.Search(len(entries), func(i int) bool { return !entries[i].at.less(at) })
	return c, i, entries[i].at == at
}

func (l *list[V]) get(at position) (value V, found bool) {
	c, i, found := l.search(at)
	if !found {
		return value, false
	}
	return l.chunks[c].entries[i].value, true
}

func (l *list[V]) put(at position, value V) {
	c, i, found := l.search(at)
	if c == len(l.chunks) {
		if c == 0 || len(l.chunks[c-1].entries) >= chunkLen {
			l.chunks = append(l.chunks, chunk[V]{entries: []entry[V]{{at, value}}})
			return
		}
		c, i = c-1, len(l.chunks[c-1].entries)
	}
	target := &l.chunks[c]
	target.own()
	if found {
		target.entries[i].value = value
		return
	}
	target.entries = slices.Insert(target.entries, i, entry[V]{at, value})
	if len(target.entries) > chunkLen {
		upper := chunk[V]{entries: slices.Clone(target.entries[chunkLen/2:])}
		target.entries = slices.Clone(target.entries[:chunkLen/2])
		l.chunks = slices.Insert(l.chunks, c+1, upper)
	}
}

func (l *list[V]) remove(at position) (value V, found bool) {
	c, i, found := l.search(at)
	if !found {
		return value, false
	}
	target := &l.chunks[c]
	value = target.entries[i].value
	if len(target.entries) == 1 {
		l.chunks = deleteAt(l.chunks, c)
		return value, true
	}
	target.own()
	target.entries = deleteAt(target.entries, i)
	return value, true
}

// deleteAt removes an element by moving the shorter side over it.
func deleteAt[T any](s []T, i int) []T {
	if i >= len(s)/2 {
		return slices.Delete(s, i, i+1)
	}
	copy(s[1:], s[:i])
	clear(s[:1])
	return s[1:]
}

// after yields the entries beyond at, in order.
func (l *list[V]) after(at position) iter.Seq2[position, V] {
	return func(yield func(position, V) bool) {
		c, i, found := l.search(at)
		if found {
			i++
		}
		for ; c < len(l.chunks); c, i = c+1, 0 {
			for _, e := range l.chunks[c].entries[i:] {
				if !yield(e.at, e.value) {
					return
				}
			}
		}
	}
}

// first returns the first entry beyond at.
func (l *list[V]) first(at position) (e entry[V], found bool) {
	for at, value := range l.after(at) {
		return entry[V]{at, value}, true
	}
	return e, false
}

// share returns a copy that later changes to l do not affect.
func (l *list[V]) share() list[V] {
	for c := range l.chunks {
		l.chunks[c].shared = true
	}
	return list[V]{chunks: slices.Clone(l.chunks)}
}
