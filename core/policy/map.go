package policy

import (
	"strings"

	"github.com/ferrymq/ferry/core/message"
)

// Map gives destinations a value by pattern. One entry applies, whole.
type Map[T any] struct {
	Entries []Entry[T]
	// Default, unless nil, applies where no entry matches.
	Default *T
}

// Entry is a value and the destinations that it is for.
type Entry[T any] struct {
	// Pattern's name is ">" for the temporary kinds.
	Pattern message.Destination
	Value   T
}

// Winner returns the index of the entry that applies to d, or -1. The narrowest
// pattern wins; among those that no other narrows, the first in ASCII order;
// and of two that are the same, the later.
func (m *Map[T]) Winner(d message.Destination) int {
	var matching []int
	for i := range m.Entries {
		if pattern := m.Entries[i].Pattern; pattern.Kind == d.Kind && Match(pattern.Name, d.Name) {
			matching = append(matching, i)
		}
	}
	winner := -1
	for _, i := range matching {
		if !m.isNarrowed(i, matching) && (winner < 0 || strings.Compare(m.name(i), m.name(winner)) <= 0) {
			winner = i
		}
	}
	return winner
}

func (m *Map[T]) isNarrowed(i int, others []int) bool {
	for _, j := range others {
		if Covers(m.name(i), m.name(j)) && !Covers(m.name(j), m.name(i)) {
			return true
		}
	}
	return false
}

func (m *Map[T]) name(i int) string { return m.Entries[i].Pattern.Name }

// Lookup returns the value for d, which is nil if there is none.
func (m *Map[T]) Lookup(d message.Destination) *T {
	if i := m.Winner(d); i >= 0 {
		return &m.Entries[i].Value
	}
	return m.Default
}
