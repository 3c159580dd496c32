package admin

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
)

// plainName removes what people and clients vary without meaning to: letter
// case, punctuation, and one protocol's prefix used in the other.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPunct(r) || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, message.ParseAnyDestination(name).Name)
}

// typos counts the edits between two plain names, and reports whether they are
// few enough to be a slip.
func typos(a, b string) (int, bool) {
	const longName = 256 // past which the quadratic comparison is not worth its time
	allowed := min(max(len(a), len(b))/3, 2)
	if len(a)-len(b) > allowed || len(b)-len(a) > allowed || len(a) > longName {
		return 0, a == b
	}
	distance := levenshtein.ComputeDistance(a, b)
	return distance, distance <= allowed
}

// isNearMiss reports whether one name looks like a slip for the other. Those
// that differ only in their digits are a series, such as jobs.1 and jobs.2.
func isNearMiss(a, b string) bool {
	a, b = plainName(a), plainName(b)
	if a != b && withoutDigits(a) == withoutDigits(b) {
		return false
	}
	_, near := typos(a, b)
	return near
}

func withoutDigits(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "")
}

// nearNames suggests what may have been meant by an address that does not exist.
func nearNames(unknown core.Address, all []core.DestinationStats) []core.Address {
	const most, containing = 5, 3
	type candidate struct {
		address  core.Address
		distance int
	}
	wanted := plainName(string(unknown))
	var candidates []candidate
	for i := range all {
		name := plainName(string(all[i].Address))
		if distance, near := typos(wanted, name); near {
			candidates = append(candidates, candidate{all[i].Address, distance})
		} else if len(wanted) >= containing && strings.Contains(name, wanted) {
			candidates = append(candidates, candidate{all[i].Address, containing})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.address, b.address))
	})
	var names []core.Address
	for _, c := range candidates[:min(len(candidates), most)] {
		names = append(names, c.address)
	}
	return names
}
