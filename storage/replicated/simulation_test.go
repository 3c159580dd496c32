package replicated

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

var (
	faults    = flag.Int("faults", 120, "how many faults TestSimulation makes")
	firstSeed = flag.Uint64("seed", 1, "the seed of its first run")
)

const faultsPerRun = 20

// TestSimulation makes a fault while batches are in flight, again and again. Whoever leads next must have the
// store as it was after some batch, and no earlier one than the last that was confirmed.
func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*faults/faultsPerRun); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubbleOf(t, []string{"a b c", "a b c", "a b c d e"}[seed%3], func(r *rig) {
				r.random = rand.New(rand.NewPCG(seed, 0))
				r.tune = func(o *Options) { o.LogBytes, o.Journal.SegmentBytes = 1<<20, 64<<10 }
				term := r.form()
				for range faultsPerRun {
					term = r.survive(term)
				}
				r.mend()
				r.verifyAll(r.awaitHealth(term))
			})
		})
	}
}

// survive returns the term that follows a fault.
func (r *rig) survive(term *Term) *Term {
	for _, name := range r.running() {
		delay := time.Duration(r.random.IntN(100)*r.random.IntN(200)) * time.Microsecond
		r.disks[name].SetHook(func(op vfs.Op) error {
			if isLogSync(op) {
				time.Sleep(delay)
			}
			return nil
		})
	}
	states, confirmed := []*storetest.Model{r.model.Clone()}, new(atomic.Int64)
	send := func() {
		for range 1 + r.random.IntN(12) {
			b, number := r.nextBatch(), int64(len(states))
			states = append(states, r.model.Clone())
			b.Sync, b.Done = r.random.IntN(2) == 0, func(err error) {
				if err == nil {
					confirmed.Store(number)
				}
			}
			term.Apply(b)
			time.Sleep(time.Duration(r.random.IntN(2000)) * time.Microsecond)
		}
	}
	send()
	fault, ready := r.makeFault(term)
	send()
	time.Sleep(time.Duration(r.random.IntN(3)*r.random.IntN(3000)) * time.Millisecond)
	r.mend()
	r.must(term.Close())
	if len(r.nodes) == 0 && r.random.IntN(3) > 0 { // The old leader is late, so the others must have all that it confirmed.
		for _, m := range r.members {
			if m.Name != nameOf(term) {
				r.start(m.Name)
			}
		}
		if early := r.leadWithin(10 * time.Second); early != nil {
			r.must(early.Close())
		}
	}
	for _, m := range r.members {
		if r.nodes[m.Name] == nil {
			r.start(m.Name)
		}
	}
	next := r.lead()
	at := lastMatch(states[confirmed.Load():], next)
	if at < 0 && next.err() != nil {
		next = r.lead() // A node that came back has brought about one more election.
		at = lastMatch(states[confirmed.Load():], next)
	}
	if at < 0 {
		r.Fatalf("after %s, with %d of %d batches confirmed: %v", fault, confirmed.Load(), len(states)-1, states[confirmed.Load()].Diff(next))
	}
	r.model = states[int(confirmed.Load())+at]
	if !ready {
		return r.awaitHealth(next)
	}
	return next
}

// lastMatch returns -1 if the store is in none of the states. An earlier one may look the
// same as a later one, but going on from it would use the later one's sequence numbers again.
func lastMatch(states []*storetest.Model, s storage.Store) int {
	for i, m := range slices.Backward(states) {
		if m.Diff(s) == nil {
			return i
		}
	}
	return -1
}

// nextBatch now and then has a message that takes several entries.
func (r *rig) nextBatch() *storage.Batch {
	before := r.model.Clone()
	b := r.model.RandomBatch(r.random)
	if len(b.Adds) > 0 && r.random.IntN(20) == 0 && len(b.Removes) == 0 {
		b.Adds[0].Data = []byte(strings.Repeat("m", 600<<10))
		r.model = before
		r.model.Apply(b)
	}
	return b
}

// awaitHealth returns a term in which every member has caught up.
func (r *rig) awaitHealth(term *Term) *Term {
	r.await("every member to catch up", func() bool {
		if term.err() != nil {
			term = r.lead()
		}
		return isSettled(term.node)
	})
	return term
}

// makeFault reports whether the cluster may take the next one before it has settled.
func (r *rig) makeFault(term *Term) (fault string, ready bool) {
	leader, names := nameOf(term), r.running()
	victim := []string{leader, names[r.random.IntN(len(names))]}[r.random.IntN(2)]
	switch r.random.IntN(7) {
	case 0, 1:
		r.cutPower(names...)
		return "a power loss on all nodes", true
	case 2:
		r.cutPower(victim)
		return "a power loss on " + victim, true
	case 3:
		r.isolate(victim)
		return "cutting off " + victim, true
	case 4:
		for range 1 + r.random.IntN(2*len(names)) {
			r.cutLink(names[r.random.IntN(len(names))], names[r.random.IntN(len(names))])
		}
		return "cutting links one way", true
	case 5:
		_ = term.node.Transfer(r.Context(), victim) // That node may not be fit.
		return "a transfer to " + victim, true
	}
	r.wipe(victim)
	return "wiping " + victim, false
}
