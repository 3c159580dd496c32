package kahadb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/ferrymq/ferry/storage/internal/paged"
	"github.com/ferrymq/ferry/storage/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRedoBringsBackTheLastCheckpoint(t *testing.T) {
	table := newTable(t.TempDir(), false)
	set := func(value string) error { return table.Write([]paged.Row{{Key: []byte("k"), Value: []byte(value)}}) }
	must(t, errors.Join(table.Open(), set("first")))
	behind, err := os.ReadFile(table.dataPath)
	must(t, errors.Join(err, set("second"), table.Close()))
	must(t, errors.Join(os.WriteFile(table.dataPath, behind, 0o600), table.Open()))
	if value, err := table.Get([]byte("k")); string(value) != "second" {
		t.Errorf("got %q, %v", value, err)
	}
	must(t, table.Close())
}

// bbolt cannot run on a vfs.Mem, so only its settings show that a write is durable.
func TestTheTreeIsOpenedToSyncEveryWrite(t *testing.T) {
	table := newTable(t.TempDir(), false)
	must(t, table.Open())
	if db := table.db; db.NoSync || db.NoGrowSync {
		t.Errorf("NoSync is %t and NoGrowSync %t", db.NoSync, db.NoGrowSync)
	}
	must(t, table.Close())
}

// The bytes that give a page its structure are too few for random flips to find.
func TestBrokenStructureNeverPanicsOrHangs(t *testing.T) {
	dir := t.TempDir()
	table := newTable(dir, false)
	var rows []paged.Row
	for i := range 12 {
		rows = append(rows, paged.Row{Key: fmt.Appendf(nil, "key %02d", i), Value: make([]byte, 1000)})
	}
	must(t, errors.Join(table.Open(), table.Write(rows), table.Write(rows[:1]), table.Close()))
	file, err := os.OpenFile(table.dataPath, os.O_RDWR, 0)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	data, err := os.ReadFile(table.dataPath)
	must(t, err)

	refused := 0
	for page := range 12 {
		for bit := range 8 * (pageHeaderBytes + 2*elementBytes) {
			at := page*pageBytes + bit/8
			_, err := file.WriteAt([]byte{data[at] ^ 1<<(bit%8)}, int64(at))
			must(t, err)
			reader := newTable(dir, true)
			if err := reader.Open(); err != nil || reader.Each(nil, func(_, _ []byte) error { return nil }) != nil {
				refused++
			}
			_, err = file.WriteAt(data[at:at+1], int64(at))
			must(t, errors.Join(err, reader.Close()))
		}
	}
	if refused == 0 {
		t.Error("no flip was noticed")
	}
}

func TestAWriteChecksTheLeavesThatItMayRewrite(t *testing.T) {
	table := newTable(t.TempDir(), false)
	var rows []paged.Row
	for i := range 60 {
		rows = append(rows, paged.Row{Key: fmt.Appendf(nil, "key %02d", i), Value: fmt.Appendf(nil, "value %02d%1000s", i, "")})
	}
	must(t, errors.Join(table.Open(), table.Write(rows), table.Close()))
	data, err := os.ReadFile(table.dataPath)
	must(t, err)
	leaf := bytes.Index(data, []byte("value 30")) / pageBytes * pageBytes
	copy(data[leaf+12:], "\x00\x01\x01\x00") // its further pages, which bbolt would free
	must(t, errors.Join(os.WriteFile(table.dataPath, data, 0o600), table.Open()))
	must(t, errors.Join(table.Write(rows[:1]), table.Write(rows[59:])))
	for _, near := range []int{27, 30, 33} {
		if err := table.Write(rows[near : near+1]); !errors.Is(err, journal.ErrIndexDamaged) {
			t.Errorf("writing row %d: %v", near, err)
		}
	}
	must(t, table.Close())
}

// bbolt would panic with its locks held, so that the next call, even Close, never returns.
func TestLosingBothMetaPagesWhileOpenIsDamage(t *testing.T) {
	for name, size := range map[string]int{"emptied": 0, "overwritten": 8 * pageBytes} {
		t.Run(name, func(t *testing.T) {
			table, rows := newTable(t.TempDir(), false), []paged.Row{{Key: []byte("k"), Value: []byte("v")}}
			must(t, errors.Join(table.Open(), table.Write(rows), os.WriteFile(table.dataPath, make([]byte, size), 0o600)))
			if _, err := table.Get(rows[0].Key); !errors.Is(err, errBadTree) {
				t.Errorf("Get: %v", err)
			}
			if err := table.Write(rows); !errors.Is(err, journal.ErrIndexDamaged) {
				t.Errorf("Write: %v", err)
			}
			must(t, table.Close())
		})
	}
}
