//go:build !race

package selector

import (
	"testing"

	"github.com/ferrymq/ferry/core/message"
)

// The race detector would empty the pools that this relies on.
func TestMatchesDoesNotAllocate(t *testing.T) {
	e := order()
	e.Note = &message.Note{Cause: "expired"}
	for _, c := range truths {
		for _, texts := range [][]string{c.yes, c.no, c.unknown} {
			for _, text := range texts {
				s := parse(t, text)
				if n := testing.AllocsPerRun(20, func() { s.Matches(e) }); n > 0 {
					t.Errorf("%s allocates %v times", text, n)
				}
			}
		}
	}
}
