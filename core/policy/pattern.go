package policy

import "strings"

// In a pattern, "." divides segments, "*" stands for one segment and ">" for
// the rest, or nothing. Within a longer segment both are ordinary characters.

// IsPattern reports whether name has a wildcard.
func IsPattern(name string) bool {
	if !strings.ContainsAny(name, "*>") {
		return false
	}
	for segment := range strings.SplitSeq(name, ".") {
		if segment == "*" || segment == ">" {
			return true
		}
	}
	return false
}

// Match reports whether pattern matches name, whose own wildcards are literal.
func Match(pattern, name string) bool {
	return compare(pattern, name, false)
}

// Covers reports whether wide matches every name that narrow matches.
func Covers(wide, narrow string) bool {
	if narrow == ">" || strings.HasPrefix(narrow, ">.") {
		narrow = "*.>" // every name has a first segment
	}
	return compare(wide, narrow, true)
}

func compare(pattern, name string, nameIsPattern bool) bool {
	for {
		want, patternRest, patternGoesOn := strings.Cut(pattern, ".")
		got, nameRest, nameGoesOn := strings.Cut(name, ".")
		switch {
		case want == ">":
			return true
		case got == ">" && nameIsPattern, want != "*" && want != got:
			return false
		case !patternGoesOn:
			return !nameGoesOn
		case !nameGoesOn:
			next, _, _ := strings.Cut(patternRest, ".")
			return next == ">"
		}
		pattern, name = patternRest, nameRest
	}
}
