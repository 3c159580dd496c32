package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/message"
)

func mapOf(patterns []string) *Map[string] {
	m := &Map[string]{Default: new("default")}
	for _, pattern := range patterns {
		m.Entries = append(m.Entries, Entry[string]{message.ParseAnyDestination(pattern), pattern})
	}
	return m
}

func TestOneEntryWinsWhereverItStands(t *testing.T) {
	for _, c := range []struct{ name, patterns, destination, want string }{
		{"an exact name", "> a.* a.b *.b", "a.b", "a.b"},
		{"an exact name and its own >", "a.> a", "a", "a"},
		{"the narrower", "a.> a.b.>", "a.b.c", "a.b.>"},
		{"a fixed segment is narrower than *", "a.*.> a.b.>", "a.b.c", "a.b.>"},
		{"* is narrower than >", "a.> a.*", "a.b", "a.*"},
		{"also at the start", "> *.>", "a.b", "*.>"},
		{"ASCII order where neither covers", "a.b.* a.*.c", "a.b.c", "a.*.c"},
		{"a covered pattern is out of that order", "*.*.* a.b.* a.*.c", "a.b.c", "a.*.c"},
		{"a narrower pattern that does not match", "a.> a.c", "a.b", "a.>"},
		{"kinds are apart", "a topic://>", "topic://a", "topic://>"},
		{"temporary kinds too", "> temp-topic://> temp-queue://>", "temp-queue://x", "temp-queue://>"},
		{"no match", "b.> topic://a", "a", "default"},
	} {
		patterns := strings.Fields(c.patterns)
		for range 2 {
			if got := *mapOf(patterns).Lookup(message.ParseAnyDestination(c.destination)); got != c.want {
				t.Errorf("%s: among %v, %s gets %s", c.name, patterns, c.destination, got)
			}
			slices.Reverse(patterns)
		}
	}
}

func TestLaterOfTwoEqualEntriesWins(t *testing.T) {
	if got := mapOf([]string{"a.>", "a.>", ">"}).Winner(message.Destination{Name: "a.b"}); got != 1 {
		t.Errorf("entry %d wins", got)
	}
}

func TestEmptyMapHasNoValue(t *testing.T) {
	if got := new(Map[string]).Lookup(message.Destination{Name: "a"}); got != nil {
		t.Errorf("got %q", *got)
	}
}
