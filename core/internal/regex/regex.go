// Package regex measures a regular expression before it is compiled. A short one
// can stand for a large program, since each repeat is written out.
package regex

import "regexp/syntax"

// Steps estimates the size of source's program. A source of more than most bytes
// is not parsed, and counts as its length.
func Steps(source string, most int) (int, error) {
	if len(source) > most {
		return len(source), nil
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return 0, err
	}
	return max(len(source), steps(tree)), nil
}

func steps(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += steps(sub) * max(1, re.Min, re.Max)
	}
	return n
}
