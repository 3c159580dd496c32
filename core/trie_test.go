package core

import (
	"slices"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/policy"
)

func TestTheTrieAgreesWithMatch(t *testing.T) {
	keys := strings.Fields("a b > * a.b a.* a.> *.b *.* a.b.c a.*.c a.>.c *.> a* a..b")
	var all trie[string]
	for _, key := range keys {
		all.add(key, key)
	}
	for _, key := range keys {
		check := func(got []string, keeps func(other string) bool) {
			want := slices.DeleteFunc(slices.Clone(keys), func(other string) bool { return !keeps(other) })
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("%s: got %q, want %q", key, got, want)
			}
		}
		check(all.covering(key), func(pattern string) bool { return policy.Match(pattern, key) })
		check(all.matching(key), func(name string) bool { return policy.Match(key, name) })
	}
	for _, key := range keys {
		all.remove(key, key)
	}
	if len(all.children) != 0 {
		t.Errorf("%d branches are left", len(all.children))
	}
}
