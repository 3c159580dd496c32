package memory

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/storetest"
)

func TestContract(t *testing.T) {
	storetest.RunVolatile(t, func(*testing.T) storetest.Opener {
		return func() (storage.Store, error) { return New(), nil }
	})
}

func TestListAndItsCopiesMatchAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l list[int]
	want := map[uint64]int{}
	check := func(l *list[int], want map[uint64]int) {
		t.Helper()
		var seqs []uint64
		for at, value := range l.after(position{}) {
			if seqs = append(seqs, at.seq); value != want[at.seq] {
				t.Fatalf("entry %d = %d, want %d", at.seq, value, want[at.seq])
			}
		}
		if !slices.Equal(seqs, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("the list has %d entries or is out of order; want %d", len(seqs), len(want))
		}
	}
	for round := range 40 {
		copied, wantCopied := l.share(), maps.Clone(want)
		for step := range 1000 {
			seq := 1 + random.Uint64N(20*chunkLen)
			if filling := round%20 < 8; filling && step%4 > 0 {
				l.put(position{seq: seq}, step)
				want[seq] = step
			} else {
				l.remove(position{seq: seq})
				delete(want, seq)
			}
		}
		check(&l, want)
		check(&copied, wantCopied)
	}
}

// BenchmarkHeadOfBacklog adds one message and consumes the oldest, behind a million others.
func BenchmarkHeadOfBacklog(b *testing.B) {
	const backlog = 1_000_000
	q, add := &queue{}, storage.Add{Priority: 4, Data: make([]byte, 100)}
	for add.Seq = 1; add.Seq <= backlog; add.Seq++ {
		q.add(&add, storage.Ref{})
	}
	for ; b.Loop(); add.Seq++ {
		q.add(&add, storage.Ref{})
		head := q.read(storage.Range{Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: 1})
		q.remove(head[0].Key)
	}
}
