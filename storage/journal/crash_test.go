package journal_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

var (
	crashes   = flag.Int("crashes", 1000, "least number of power cuts that TestPowerLoss simulates")
	firstSeed = flag.Uint64("seed", 0, "first seed of TestPowerLoss and TestDamageAtRest")
)

// TestPowerLoss cuts the power before every write, sync and change of name of a
// random workload, and of the recoveries between its lives. With every third
// seed the index is often found damaged, so that rebuilds are cut short too.
func TestPowerLoss(t *testing.T) {
	total := 0
	for seed := *firstSeed; total < *crashes && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { total += simulate(t, seed) })
		})
	}
	t.Logf("%d power cuts", total)
}

// simulation is one store's history, over several lives of the process.
type simulation struct {
	*testing.T
	kind   journal.Kind
	frail  bool
	random *rand.Rand
	// history[i] is the model after i batches. Those before confirmed must survive.
	history []*storetest.Model

	mu        sync.Mutex
	faults    *rand.Rand
	applied   int
	confirmed int
	cuts      []cut
}

// cut is what a power cut left, and the states that it may hold.
type cut struct {
	fs                 *vfs.Mem
	op                 vfs.Op
	confirmed, applied int
}

func simulate(t *testing.T, seed uint64) (cuts int) {
	s := &simulation{
		T: t, kind: memKinds()[seed%2], frail: seed%3 == 1, history: []*storetest.Model{{}},
		random: rand.New(rand.NewPCG(seed, 1)), faults: rand.New(rand.NewPCG(seed, 2)),
	}
	defer time.Sleep(time.Minute) // goleveldb's last goroutine outlives Close by a second
	fs := vfs.NewMem()
	for range 3 {
		fs = s.live(fs, seed%4 >= 2)
		for _, c := range s.cuts {
			s.recovered(c)
		}
		cuts, s.cuts = cuts+len(s.cuts), nil
		// The next life goes on from the end of this one, whose recovery it repeats.
		s.applied = s.recovered(cut{fs: fs.Kill(), confirmed: s.confirmed, applied: s.applied})
		s.history = s.history[:s.applied+1]
	}
	return cuts
}

// live runs the store for a while, and returns what its death leaves.
func (s *simulation) live(fs *vfs.Mem, faulty bool) *vfs.Mem {
	var failing atomic.Bool
	fs.SetHook(func(op vfs.Op) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		survival := []float64{0, 0.5, 0.9, 0.98}[s.faults.IntN(4)]
		s.cuts = append(s.cuts, cut{fs.Crash(s.faults, survival), op, s.confirmed, s.applied})
		if failing.Load() && s.faults.IntN(12) == 0 {
			return []error{syscall.EIO, syscall.ENOSPC}[s.faults.IntN(2)]
		}
		return nil
	})
	kind := s.kind
	if s.frail {
		kind = wrapped(kind, func(x journal.Index) journal.Index { return &frailIndex{Index: x, simulation: s} })
	}
	store, err := journal.Open(s.Context(), storage.Options{Dir: memDir}, tiny(fs), kind)
	must(s, err)
	failing.Store(faulty)
	for range 12 {
		for range 1 + s.random.IntN(4) {
			s.applyOne(store)
		}
		if synctest.Wait(); s.random.IntN(4) == 0 {
			time.Sleep(6 * time.Second) // for the timed checkpoint, and for retries
		}
		if s.frail && !faulty {
			must(s, s.history[len(s.history)-1].Diff(store))
		}
	}
	if s.random.IntN(4) == 0 {
		failing.Store(false)
		time.Sleep(2 * time.Second)
		must(s, store.Close())
		s.confirmed = s.applied
	}
	synctest.Wait()
	left := fs.Kill()
	if s.random.IntN(2) == 0 {
		left = fs.Crash(s.random, 0.9)
	}
	// What the dead process goes on to do is of no account.
	fs.SetHook(nil)
	confirmed := s.confirmed
	_ = store.Close()
	s.confirmed = confirmed
	return left
}

// frailIndex reports damage at random, but leaves a new index time to be used.
type frailIndex struct {
	journal.Index
	simulation *simulation
	soundUntil time.Time
}

func (x *frailIndex) isDamaged() bool {
	s := x.simulation
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(x.soundUntil) || s.faults.IntN(3) > 0 {
		return false
	}
	x.soundUntil = time.Now().Add(time.Second)
	return true
}

func (x *frailIndex) Commit(ctx context.Context, changes *journal.Changes) error {
	if x.isDamaged() {
		return journal.ErrIndexDamaged
	}
	return x.Index.Commit(ctx, changes)
}

func (x *frailIndex) Read(ctx context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	if x.isDamaged() {
		return nil, journal.ErrIndexDamaged
	}
	return x.Index.Read(ctx, r, room)
}

func (s *simulation) applyOne(store storage.Store) {
	model := s.history[len(s.history)-1].Clone()
	b := model.RandomBatch(s.random)
	s.history = append(s.history, model)
	s.mu.Lock()
	s.applied++
	n, synced := s.applied, b.Sync
	s.mu.Unlock()
	b.Done = func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil && synced {
			s.confirmed = n
		}
	}
	store.Apply(b)
}

// recovered checks that a cut holds a whole number of batches, among them all
// that were confirmed, and returns that number. Now and then it loses the index
// too, which must change nothing.
func (s *simulation) recovered(c cut) int {
	s.Helper()
	if c.op.Kind != "" && s.random.IntN(4) == 0 {
		must(s, removeIndex(c.fs, memDir))
	}
	store, err := journal.Open(s.Context(), storage.Options{Dir: memDir}, tiny(c.fs), s.kind)
	if err != nil {
		s.Fatalf("after a cut before %v: %v", c.op, err)
	}
	defer func() { must(s, store.Close()) }()
	var diffs error
	for n := c.applied; n >= c.confirmed; n-- {
		diff := s.history[n].Diff(store)
		if diff == nil {
			return n
		}
		diffs = errors.Join(diffs, fmt.Errorf("not %d: %w", n, diff))
	}
	s.Fatalf("a cut before %v holds none of batches %d to %d:\n%v", c.op, c.confirmed, c.applied, diffs)
	return 0
}
