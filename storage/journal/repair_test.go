package journal_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/leveldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestDamagedBodyStopsTheStartAndRepairLosesOnlyIt(t *testing.T) {
	for _, withIndex := range []bool{true, false} {
		t.Run(fmt.Sprint("index ", withIndex), func(t *testing.T) {
			r := newRig(t, leveldb.Kind(), journal.Options{FS: vfs.NewMem()})
			q := r.queue("orders")
			r.apply(r.send(q, 1, 100))
			removes := r.send(q, 10, 100).Removes
			r.close()
			r.spoil("<message 2>", 0) // consumed, and so no loss
			path, offset := r.spoil("<message 7>", 0)
			if !withIndex {
				must(t, removeIndex(r.fs(), r.dir))
			}
			r.wantDamage(r.open(), path, offset)

			report, err := journal.Repair(t.Context(), r.common(), r.opts, r.kind)
			must(t, err)
			if want := []journal.Lost{{Queue: storage.Queue{ID: q, Name: "orders"}, Seq: 7}}; !slices.Equal(report.Lost, want) {
				t.Errorf("lost %v, want %v", report.Lost, want)
			}
			if aside, err := vfs.ReadFile(r.fs(), report.Damage[1].SetAside); !bytes.Contains(aside, []byte("<message 7>")) {
				t.Errorf("set aside %q, %v", aside, err)
			}
			r.model.Apply(&storage.Batch{Removes: removes[4:5]})
			must(t, r.open())
			r.check()
		})
	}
}

func TestRepairSalvagesADamagedFrameThroughTheIndex(t *testing.T) {
	r := newRig(t, leveldb.Kind(), journal.Options{FS: vfs.NewMem()})
	r.send(r.queue("orders"), 10, 100)
	r.close()
	r.spoil("<message 2>", -20) // the frame's header
	r.spoil("orders", 0)
	report, err := journal.Repair(t.Context(), r.common(), r.opts, r.kind)
	must(t, err)
	if report.Salvaged != 10 || len(report.Lost) > 0 {
		t.Errorf("got %+v, want 10 salvaged", report)
	}
	// What was salvaged is in the log again, and not in the index alone.
	must(t, removeIndex(r.fs(), r.dir))
	must(t, r.open())
	r.check()
}

func TestRepairKeepsMessagesWhoseQueueIsLost(t *testing.T) {
	r := newRig(t, amq.Kind(), journal.Options{FS: vfs.NewMem()})
	q := r.queue("orders")
	r.send(q, 3, 100)
	r.close()
	r.spoil("orders", 0)
	must(t, removeIndex(r.fs(), r.dir))
	report, err := journal.Repair(t.Context(), r.common(), r.opts, r.kind)
	if err != nil || len(report.Damage) != 1 || !report.Damage[0].Unknown || !slices.Equal(report.Renamed, []string{"ferry.recovered.1"}) {
		t.Fatalf("got %+v, %v", report, err)
	}
	r.model.Apply(&storage.Batch{Queues: []storage.Queue{{ID: q, Name: "ferry.recovered.1"}}})
	must(t, r.open())
	r.check()
}
