package cursors

import (
	"errors"
	"testing"
)

func TestAConsumerThatKeepsUpCausesNoReads(t *testing.T) {
	f := newFixture(t, small(Store))
	r := f.cursor.NewReader(nil)
	f.fill(500, true)
	f.drain(r)
	f.store.reads = 0
	for range 100 {
		f.fill(10, true)
		f.drain(r)
	}
	if f.store.reads != 0 {
		t.Errorf("the store was read %d times after the consumer had caught up", f.store.reads)
	}
}

func TestARecoveredBacklogIsPagedByEveryKind(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind) {
		f := newFixture(t, small(kind))
		f.fill(1000, true)
		f.cursor.Close()
		f.restart()
		r := f.cursor.NewReader(nil)
		first, _ := f.next(r)
		if memory := f.cursor.Totals().Memory; memory > 64<<10 {
			t.Errorf("the first entry brought %d bytes into memory", memory)
		}
		f.remove(first)
		if n := f.drain(r); n != 999 {
			t.Errorf("drained %d more, want 999", n)
		}
	})
}

func TestAFilterScansABacklogOnceAndKeepsNothing(t *testing.T) {
	f := newFixture(t, small(Store))
	f.fill(2000, true)
	before := f.cursor.Totals().Memory
	r := f.cursor.NewReader(startsWith(1))
	if _, found := f.next(r); found || f.cursor.Totals().Memory != before {
		t.Fatalf("found=%v, and memory went from %d to %d", found, before, f.cursor.Totals().Memory)
	}
	f.store.reads = 0
	wanted := f.add(Entry{Data: []byte{1}, Stored: true})
	if got, _ := f.next(r); got.Seq != wanted.Seq || f.store.reads != 0 {
		t.Errorf("got entry %d after %d more reads, want %d after none", got.Seq, f.store.reads, wanted.Seq)
	}
}

func TestAScanDoesNotKeepAPlainReaderWaiting(t *testing.T) {
	const count = 2000
	f := newFixture(t, Options{CacheBytes: 1 << 20, HighWaterBytes: 1 << 20, PageSize: 100})
	f.fill(count, true)
	f.cursor.Close()
	f.restart()
	plain, picky, waits := f.cursor.NewReader(nil), f.cursor.NewReader(startsWith(1)), 0
	for taken := 0; taken < count; {
		picky.Peek()
		_, result := plain.Peek()
		if result == Found {
			f.remove(plain.Take())
			taken++
		} else {
			waits++
		}
		if result != Found || taken%25 == 0 { // A job takes as long as a quarter of its entries do.
			_, err := f.runJob()
			f.must(err)
		}
	}
	if waits > 2 {
		t.Errorf("it waited for %d jobs", waits)
	}
}

func TestNothingIsLoadedAheadIfEntriesAreLargerThanTheCache(t *testing.T) {
	for size, wantAhead := range map[int]bool{1000: true, 3 << 20: false} {
		f := newFixture(t, Options{Kind: Store, CacheBytes: 2 << 20, HighWaterBytes: 64 << 20, PageSize: 10})
		for range 12 {
			f.add(Entry{Data: make([]byte, size), Stored: true})
		}
		f.cursor.Close()
		f.restart()
		f.next(f.cursor.NewReader(nil))
		f.store.reads = 0
		if f.runJobs(); (f.store.reads > 0) != wantAhead {
			t.Errorf("with entries of %d bytes, %d reads followed the first take", size, f.store.reads)
		}
	}
}

// The owner gives a grant back if it finds no job for it, so one that had to be asked for again would never get its memory.
func TestALoadThatFindsNoMemoryStaysWanted(t *testing.T) {
	askers := map[string]func(*Cursor) func() bool{
		"reader": func(c *Cursor) func() bool {
			r := c.NewReader(nil)
			return func() bool {
				_, result := r.Peek()
				return result == Found
			}
		},
		"sweep": func(c *Cursor) func() bool {
			return func() bool {
				found, _ := c.TakeExpired(10, nil, 1, func(*Entry) bool { return true })
				return len(found) > 0
			}
		},
	}
	for name, newAsker := range askers {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, small(Store))
			f.add(Entry{Data: make([]byte, 1000), Stored: true, Due: 5})
			f.cursor.Close()
			f.restart()
			finds := newAsker(f.cursor)
			if finds() {
				t.Fatal("the entry was in memory")
			}
			job := f.cursor.NextJob(true)
			job.Run(budget{empty: true})
			if _, short := errors.AsType[*MemoryError](f.cursor.Finish(job)); !short {
				t.Fatal("the load needed no memory")
			}
			if f.runJobs(); !finds() {
				t.Error("the load was not tried again")
			}
		})
	}
}
