package activemq

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/ferrymq/ferry/storage"
)

func TestNothingIsImportedTwice(t *testing.T) {
	options, store := Options{Dir: fixture(t, "openwire11")}, newStore(t)
	report, err := tryImport(t, options, store, true)
	must(t, err)
	wantTotals(t, report, fixtureMessages, 0)
	if store.LastSeq() != 0 {
		t.Fatal("a dry run wrote to the store")
	}
	wantTotals(t, mustImport(t, options, store), fixtureMessages, 0)
	wantTotals(t, mustImport(t, options, store), 0, fixtureMessages)

	queues, err := store.Queues()
	must(t, err)
	var consumed storage.Batch
	for _, q := range queues {
		if q.Kind != storage.KindImported {
			consumed.Drops = append(consumed.Drops, q.ID)
		}
	}
	must(t, storage.ApplyAndWait(store, &consumed))
	wantTotals(t, mustImport(t, options, store), 0, fixtureMessages)
	if all := contentsOf(t, store); len(all) > 0 {
		t.Errorf("%d queues came back", len(all))
	}
}

func TestAnInterruptedImportResumes(t *testing.T) {
	const count = 3*batchRefs + 10
	dir, store := t.TempDir(), newStore(t)
	var records [][]byte
	var want []string
	for n := range count {
		records, want = append(records, add("q", n)), append(want, strconv.Itoa(n))
	}
	writeLog(t, dir, 1, records...)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	source, err := Open(ctx, Options{Dir: dir, Progress: func(p Progress) {
		if !p.Scanning && p.Done == batchRefs+5 {
			interrupt()
		}
	}})
	must(t, err)
	if _, err := source.Import(ctx, store, false); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want an interruption", err)
	}
	must(t, source.Close())
	must(t, storage.ApplyAndWait(store, new(storage.Batch)))

	wantTotals(t, mustImport(t, Options{Dir: dir}, store), count-batchRefs, batchRefs)
	wantBodies(t, contentsOf(t, store), "q", want...)
}

func TestImportIntoAStoreInUse(t *testing.T) {
	dir, store := t.TempDir(), newStore(t)
	writeLog(t, dir, 1, add("q", 1), subscribe("t", "same", "t", ""), subscribe("t", "changed", "t", ""), add("topic://t", 2))
	must(t, storage.ApplyAndWait(store, &storage.Batch{Queues: []storage.Queue{
		{ID: 7, Name: "q", Paused: true},
		{ID: 8, Kind: storage.KindSubscription, Name: "t", ClientID: "app", Subscription: "same"},
		{ID: 9, Kind: storage.KindSubscription, Name: "other", ClientID: "app", Subscription: "changed"},
	}}))
	wantLeft(t, mustImport(t, Options{Dir: dir}, store), "1 topic://t (subscription changed of app): the store has a subscription of that name")

	// ActiveMQ ran again, and took more.
	writeLog(t, dir, 2, remove("q", 1), add("q", 3))
	wantTotals(t, mustImport(t, Options{Dir: dir}, store), 1, 1)
	all := contentsOf(t, store)
	wantBodies(t, all, "q", "1", "3")
	wantBodies(t, all, "same", "2")
	wantBodies(t, all, "changed")
	if first := all["q"][0].record; first.Queue != 7 || first.Seq <= 9 {
		t.Errorf("the first message is at %+v", first.Key)
	}
}

func TestAStoreThatFailsEndsTheImport(t *testing.T) {
	dir, store := t.TempDir(), newStore(t)
	writeLog(t, dir, 1, add("q", 1))
	must(t, store.Close())
	if _, err := tryImport(t, Options{Dir: dir}, store, false); !errors.Is(err, storage.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
