package paged

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
)

// mapTable has no checks of its own, unlike the real tables.
type mapTable map[string][]byte

func (mapTable) Open() error                      { return nil }
func (mapTable) Close() error                     { return nil }
func (mapTable) Destroy() error                   { return errors.ErrUnsupported }
func (m mapTable) Get(key []byte) ([]byte, error) { return m[string(key)], nil }

func (m mapTable) Each(from []byte, visit func(key, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if key < string(from) {
			continue
		}
		if err := visit([]byte(key), m[key]); err != nil {
			return err
		}
	}
	return nil
}

func (m mapTable) Write(rows []Row) error {
	for _, row := range rows {
		if m[string(row.Key)] = row.Value; row.Value == nil {
			delete(m, string(row.Key))
		}
	}
	return nil
}

// withNote puts the same entries every time, so that it rewrites each row under
// its old key. Queue 1 has enough of them for chapters, and queue 2 has not.
func withNote(note string) *journal.Changes {
	c := &journal.Changes{Checkpoint: []byte(note)}
	for i, count := range []storage.Seq{(maxLoosePages + 1) * rowItems, 1} {
		lane := journal.LaneChange{Queue: storage.QueueID(i + 1)}
		for seq := range count {
			lane.Edits = append(lane.Edits, journal.Edit{Entry: journal.Entry{Seq: 10 + seq, Due: 1, Note: []byte(note)}})
		}
		c.Queues, c.Lanes = append(c.Queues, journal.QueueChange{Queue: storage.Queue{ID: lane.Queue}}), append(c.Lanes, lane)
	}
	return c
}

func readEverything(ctx context.Context, x *Index) (err error) {
	for id := range x.queues.lists {
		_, bySeq := x.Read(ctx, storage.Range{Queue: id, Through: storage.MaxSeq, MaxCount: math.MaxInt, MaxBytes: math.MaxInt}, nil)
		_, byDue := x.Due(ctx, storage.DueRange{Queue: id, Until: 1, MaxCount: math.MaxInt, MaxBytes: math.MaxInt}, nil)
		err = errors.Join(err, bySeq, byDue)
	}
	return err
}

// harmed yields copies of a table, each with one row that is wrong, missing or stale.
func harmed(sound, stale mapTable) iter.Seq2[string, mapTable] {
	return func(yield func(string, mapTable) bool) {
		for key, value := range sound {
			wrong := bytes.Clone(value)
			wrong[len(wrong)-crcBytes-1] ^= 1
			for harm, value := range map[string][]byte{"wrong": wrong, "missing": nil, "stale": stale[key]} {
				table := maps.Clone(sound)
				if table[key] = value; value == nil {
					delete(table, key)
				}
				if !yield(fmt.Sprintf("the row %q %s", key, harm), table) {
					return
				}
			}
		}
	}
}

func TestEveryRowThatIsWrongMissingOrStaleIsDamage(t *testing.T) {
	sound := mapTable{}
	x := New(sound)
	err := x.Commit(t.Context(), withNote("old"))
	stale := maps.Clone(sound)
	if err := errors.Join(err, x.Commit(t.Context(), withNote("new"))); err != nil {
		t.Fatal(err)
	}
	check := func(ctx context.Context, x *Index) error { return x.Check(ctx) }
	for name, find := range map[string]func(context.Context, *Index) error{"a check": check, "reads": readEverything} {
		examine := func(table mapTable) error {
			x := New(table)
			if _, err := x.Load(t.Context()); err != nil {
				return err
			}
			return find(t.Context(), x)
		}
		if err := examine(sound); err != nil {
			t.Fatalf("%s of a sound table: %v", name, err)
		}
		for what, table := range harmed(sound, stale) {
			if err := examine(table); !errors.Is(err, journal.ErrIndexDamaged) {
				t.Errorf("%s with %s: %v", name, what, err)
			}
		}
	}
}

func TestPagesWithoutAHeadAreNoNewIndex(t *testing.T) {
	table := mapTable{}
	if checkpoint, err := New(table).Load(t.Context()); checkpoint != nil || err != nil {
		t.Fatalf("an empty table gives %q, %v", checkpoint, err)
	}
	if err := New(table).Commit(t.Context(), withNote("n")); err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(table, func(key string, _ []byte) bool { return key >= headKey })
	if _, err := New(table).Load(t.Context()); !errors.Is(err, journal.ErrIndexDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestAGroupOfRowsIsWholeOrRefused(t *testing.T) {
	want := []Row{{Key: []byte("deleted")}, {Key: []byte("key"), Value: []byte("value")}}
	group := AppendRows(nil, want)
	if got, rest, ok := CutRows(append(slices.Clip(group), "next"...)); !ok || string(rest) != "next" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q and then %q, %t", got, rest, ok)
	}
	for i := range group {
		changed := bytes.Clone(group)
		changed[i] ^= 1
		for _, data := range [][]byte{group[:i], changed} {
			if rows, _, ok := CutRows(data); ok {
				t.Errorf("%q was taken for %q", data, rows)
			}
		}
	}
}
