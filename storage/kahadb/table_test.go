package kahadb

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/ferrymq/ferry/storage/internal/paged"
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
			if err := reader.Open(); err != nil || reader.Each(func(_, _ []byte) error { return nil }) != nil {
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
