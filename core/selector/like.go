package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const noEscape rune = -1

// maxSearchedRun bounds a run with "_" that must be searched for, which is the
// only part of a pattern that may read a character more than once.
const maxSearchedRun = 128

// likePattern is the runs that a pattern's "%" signs divide it into. The first
// is anchored at the start and the last at the end. Taking the earliest place
// for each of the others is never wrong, so matching does not backtrack.
type likePattern []run

// run matches a fixed number of characters.
type run struct {
	// pieces are literal, with any one character between each two.
	pieces []string
	runes  int
}

func compileLike(source string, escape rune) (likePattern, error) {
	var (
		pattern likePattern
		current run
		piece   []byte
	)
	endPiece := func() {
		current.pieces, piece = append(current.pieces, string(piece)), piece[:0]
	}
	for source != "" {
		r, size := utf8.DecodeRuneInString(source)
		// As in ActiveMQ, an escape before any other character is an ordinary one.
		following, followingSize := utf8.DecodeRuneInString(source[size:])
		escaped := r == escape && followingSize > 0 && (following == '%' || following == '_' || following == escape)
		if escaped {
			source, size = source[size:], followingSize
		}
		switch {
		case r == '%' && !escaped:
			endPiece()
			if len(pattern) > 0 && len(current.pieces) > 1 && current.runes > maxSearchedRun {
				return nil, fmt.Errorf("between two %% signs, a run with _ may be at most %d characters long", maxSearchedRun)
			}
			pattern, current = append(pattern, current), run{}
		case r == '_' && !escaped:
			endPiece()
			current.runes++
		default:
			piece = append(piece, source[:size]...)
			current.runes++
		}
		source = source[size:]
	}
	endPiece()
	return append(pattern, current), nil
}

func (p likePattern) matches(s string) bool {
	s, ok := p[0].cutPrefix(s)
	if len(p) == 1 {
		return ok && s == ""
	}
	for i := 1; ok && i < len(p)-1; i++ {
		s, ok = p[i].cutFirst(s)
	}
	return ok && p[len(p)-1].isSuffix(s)
}

// cutPrefix returns what follows the run, if s starts with it.
func (r run) cutPrefix(s string) (rest string, ok bool) {
	for i, piece := range r.pieces {
		if i > 0 {
			if s == "" {
				return "", false
			}
			s = dropRune(s)
		}
		if s, ok = strings.CutPrefix(s, piece); !ok {
			return "", false
		}
	}
	return s, true
}

// cutFirst returns what follows the run's first place in s.
func (r run) cutFirst(s string) (rest string, ok bool) {
	for {
		at := strings.Index(s, r.pieces[0])
		if at < 0 {
			return "", false
		}
		if rest, ok = r.cutPrefix(s[at:]); ok || at == len(s) {
			return rest, ok
		}
		s = dropRune(s[at:])
	}
}

func (r run) isSuffix(s string) bool {
	from := len(s)
	for range r.runes {
		_, size := utf8.DecodeLastRuneInString(s[:from])
		from -= size
	}
	rest, ok := r.cutPrefix(s[from:])
	return ok && rest == ""
}

func dropRune(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[size:]
}
