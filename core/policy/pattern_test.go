package policy

import (
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"a.b", "a.b", "a a.b.c a.B a.bb a.*"},
		{"a.*", "a.b a.* a.> a. a.b/c", "a a.b.c b.a"},
		{"*.b", "a.b", "b a.a.b"},
		{"a.>", "a a.b a.b.c", "ab b.a"},
		{"a.*.>", "a.b a.b.c", "a"},
		{">", "a a.b", ""},
		{"a*", "a*", "a ab"},
		{"a.b>", "a.b>", "a.b a.b.c"},
	} {
		for want, names := range map[bool]string{true: c.matches, false: c.misses} {
			for name := range strings.FieldsSeq(names) {
				if Match(c.pattern, name) != want {
					t.Errorf("Match(%s, %s) is %t", c.pattern, name, !want)
				}
			}
		}
	}
}

func TestIsPattern(t *testing.T) {
	for name, want := range map[string]bool{"*": true, ">": true, "a.*.c": true, "a.>": true, "a": false, "a*": false, "a.>b": false, "": false} {
		if IsPattern(name) != want {
			t.Errorf("IsPattern(%q) is %t", name, !want)
		}
	}
}

// names returns every name of up to depth of these segments.
func names(depth int, segments ...string) []string {
	all := slices.Clone(segments)
	if depth > 1 {
		for _, rest := range names(depth-1, segments...) {
			for _, first := range segments {
				all = append(all, first+"."+rest)
			}
		}
	}
	return all
}

// Rights depend on this: a subscription must not reach a name that its rule does not.
func TestCoversAgreesWithMatchOnEveryName(t *testing.T) {
	patterns, all := names(3, "a", "b", "*", ">"), names(4, "a", "b", "c")
	for _, wide := range patterns {
		for _, narrow := range patterns {
			want := !slices.ContainsFunc(all, func(name string) bool { return Match(narrow, name) && !Match(wide, name) })
			if Covers(wide, narrow) != want {
				t.Errorf("Covers(%s, %s) is %t", wide, narrow, !want)
			}
		}
	}
}
