package bench

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestLedgerAcrossConsumers(t *testing.T) {
	var result Result
	g, granted := newLedger(&Load{Routes: make([]Route, 2), Producers: 1, Consumers: 4}, &result), []int64{10}
	for _, consumer := range []int{0, 2} {
		if err := g.record(consumer, stamp{}, 0, granted); err != nil {
			t.Fatal(err)
		}
	}
	if result.Received != 1 || result.Duplicated != 1 {
		t.Errorf("a queue's message reached two consumers: %d received and %d duplicated", result.Received, result.Duplicated)
	}
	if err := g.record(0, stamp{sequence: 1}, 0, granted); err == nil {
		t.Error("a message from another queue was accepted")
	}
}

func TestSequenceSetForgetsOnlyWhatIsFull(t *testing.T) {
	var set sequenceSet
	order := rand.New(rand.NewPCG(1, 1)).Perm(1000)
	for _, wantNew := range []bool{true, false} {
		for _, n := range order {
			if set.add(int64(n)) != wantNew {
				t.Fatalf("add(%d) is not %v", n, wantNew)
			}
		}
	}
	if len(set.words) != 1 {
		t.Errorf("%d words are kept", len(set.words))
	}
}

func TestStampSurvivesItsLargestValues(t *testing.T) {
	want, body := stamp{0xFFFF, MaxClients, sequenceLimit - 2, tickMask * tick}, newBody(MinBodyBytes)
	want.put(body)
	if got, err := readStamp(body); err != nil || got != want || got.age(want.due+time.Second) != time.Second {
		t.Errorf("got %+v, want %+v: %v", got, want, err)
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	var h Histogram
	random, all := rand.New(rand.NewPCG(2, 2)), make([]time.Duration, 1000)
	for i := range all {
		all[i] = time.Duration(random.Int64N(1 << random.IntN(45)))
		h.add(all[i])
	}
	slices.Sort(all)
	for percent := 1; percent <= 100; percent++ {
		if got, want := h.Percentile(float64(percent)), all[percent*10-1]; got < want || got > want+want/100 {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
}
