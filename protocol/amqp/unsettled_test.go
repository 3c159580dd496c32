package amqp

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestUnsettledTableFollowsAModelAcrossTheWrap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table unsettledTable
	var model []unsettled
	links := []*outgoing{{}, {}}
	next := uint32(math.MaxUint32 - 3000)
	for range 10_000 {
		i := random.IntN(len(links))
		switch step := random.IntN(200); {
		case step == 0:
			table.dropLink(links[i])
			model = slices.DeleteFunc(model, func(u unsettled) bool { return u.link == links[i] })
			links[i] = new(outgoing)
		case step < 140:
			next += 1 + random.Uint32N(2) // pre-settled deliveries have ids too
			table.add(unsettled{link: links[i], id: next})
			model = append(model, unsettled{link: links[i], id: next})
		default:
			first := next + 5 - random.Uint32N(100)
			last := first + random.Uint32N(20)
			var got, want []unsettled
			entries := table.between(first, last)
			for j := range entries {
				if !entries[j].isGap() {
					got = append(got, entries[j])
					table.remove(&entries[j])
				}
			}
			table.compact()
			model = slices.DeleteFunc(model, func(u unsettled) bool {
				if u.id-first <= last-first {
					want = append(want, u)
				}
				return u.id-first <= last-first
			})
			if !slices.Equal(got, want) || len(table.entries) > 2*len(model) {
				t.Fatalf("%d to %d: got %v, want %v; %d entries hold %d", first, last, got, want, len(table.entries), len(model))
			}
		}
	}
}
