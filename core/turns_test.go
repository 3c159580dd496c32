package core

import (
	"slices"
	"testing"
	"time"
)

// shares sends n messages at once, and returns how many each consumer got.
func shares(p *peer, consumers []*taker, n int) (got []int) {
	p.send("q", numbers(0, n))
	for _, c := range consumers {
		got = append(got, len(c.take()))
	}
	return got
}

func TestOnlyABusyCrowdTakesLongTurns(t *testing.T) {
	const pace, leastCrowd, maxTurn = 128 * time.Millisecond, 16, 64
	for _, c := range []struct {
		name            string
		consumers, each int
		pause           time.Duration
		longest         int
	}{
		{"a burst", leastCrowd, 100, 0, 1},
		{"a stream", leastCrowd, 8, pace, 4},
		{"a torrent", leastCrowd, 200, pace, maxTurn},
		{"a trickle", leastCrowd, 3, pace, 1},
		{"a torrent that has passed", leastCrowd, 100, time.Minute, 1},
		{"a torrent to a few", leastCrowd - 1, 100, pace, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				var consumers []*taker
				for range c.consumers {
					consumers = append(consumers, r.listen("q"))
				}
				p := r.connect()
				if got := shares(p, consumers, c.each*c.consumers); slices.Min(got) != c.each {
					r.Errorf("the first burst was dealt as %v", got)
				}
				time.Sleep(c.pause)
				if got := shares(p, consumers, max(c.consumers, c.longest)); slices.Max(got) != c.longest {
					r.Errorf("one message for each was dealt as %v, want turns of %d", got, c.longest)
				}
				if got := shares(p, consumers, c.longest*c.consumers); slices.Min(got) != c.longest {
					r.Errorf("a turn for each was dealt as %v", got)
				}
			})
		})
	}
}
