package activemq

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDamageIsNamedOrSkipped(t *testing.T) {
	sound := encodeLog(add("q", 1), add("q", 2), add("q", 3))
	size := (len(sound) - len(endMark)) / 3
	flip := func(at int) []byte { log := slices.Clone(sound); log[at] ^= 0x40; return log }
	unreadable := record(commandAdd, destinationField(2, "q"), idField(2), bytesField(4, "not a message"))
	for name, c := range map[string]struct {
		log    []byte
		offset int
		kept   []string
	}{
		"a flipped bit":                   {flip(2*size - 9), size, []string{"1", "3", "4"}},
		"a flipped bit in the last batch": {flip(3*size - 9), 2 * size, []string{"1", "2", "4"}},
		"a damaged head":                  {flip(size + 6), size, []string{"1", "3", "4"}},
		"a damaged first head":            {flip(6), 0, []string{"2", "3", "4"}},
		"a damaged size":                  {flip(size + len(batchMagic)), size, []string{"1", "3", "4"}},
		"a hole of zeros":                 {slices.Concat(sound[:size], make([]byte, size), sound[2*size:]), size, []string{"1", "3", "4"}},
		"a log cut short":                 {sound[:2*size+50], 2 * size, []string{"1", "2", "4"}},
		"an unknown command":              {encodeLog(add("q", 1), record(99)), size + batchHeadBytes, []string{"1", "4"}},
		"an unreadable message":           {encodeLog(add("q", 1), unreadable), size + batchHeadBytes, []string{"1", "4"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := t.TempDir(), newStore(t)
			writeFile(t, dir, "db-1.log", c.log)
			writeLog(t, dir, 2, add("q", 4))
			where := fmt.Sprintf("%s at offset %d", filepath.Join(dir, "db-1.log"), c.offset)

			_, err := tryImport(t, Options{Dir: dir}, store, false)
			if wantError(t, err, where+" is damaged"); !errors.Is(err, ErrDamaged) {
				t.Errorf("%v is not ErrDamaged", err)
			}
			wantLeft(t, mustImport(t, Options{Dir: dir, SkipDamaged: true}, store), where+": damaged")
			wantBodies(t, contentsOf(t, store), "q", c.kept...)
		})
	}
}

func TestTheEndOfTheLastLog(t *testing.T) {
	sound := encodeLog(add("q", 1), add("q", 2))
	size, zeros := (len(sound)-len(endMark))/2, make([]byte, 100_000)
	for name, c := range map[string]struct {
		log  []byte
		left []string
	}{
		"a write that was cut short":    {slices.Concat(sound[:size+50], zeros), []string{"cut short"}},
		"a head that was cut short":     {slices.Concat(sound[:size+18], zeros), []string{"cut short"}},
		"a file that ends in the write": {sound[:size+50], []string{"cut short"}},
		"no end mark, as before 5.14":   {slices.Concat(sound[:size], zeros), nil},
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := t.TempDir(), newStore(t)
			writeFile(t, dir, "db-1.log", c.log)
			writeFile(t, dir, "db-2.log", slices.Concat([]byte(endMark), zeros)) // made ahead of time
			wantLeft(t, mustImport(t, Options{Dir: dir}, store), c.left...)
			wantBodies(t, contentsOf(t, store), "q", "1")
		})
	}
	t.Run("a whole write that is damaged", func(t *testing.T) {
		dir := t.TempDir()
		writeFile(t, dir, "db-1.log", bytes.Replace(sound, []byte("1:1:2"), []byte("1:1:7"), 1))
		_, err := Open(t.Context(), Options{Dir: dir})
		wantError(t, err, "checksum")
	})
}

func TestTheJournalAloneBringsBackWhatWasDeleted(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"no index":      os.Remove,
		"damaged index": func(path string) error { return os.Truncate(path, 3*4096) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := fixture(t, "openwire11"), newStore(t)
			must(t, os.Remove(filepath.Join(dir, "kahadb", "db.redo")))
			must(t, spoil(filepath.Join(dir, "kahadb", "db.data")))
			report := mustImport(t, Options{Dir: dir}, store)
			all := contentsOf(t, store)
			wantBodies(t, all, "deleted")
			wantBodies(t, all, "ended", "price 5", "price 50")
			wantBodies(t, all, "half", "kept")
			if len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "was not used") {
				t.Errorf("the notes are %q", report.Notes)
			}
		})
	}
}

func TestAMissingLogIsNoticed(t *testing.T) {
	dir := fixture(t, "openwire11")
	path := filepath.Join(dir, "kahadb", "db-1.log")
	must(t, os.Remove(path))
	_, err := tryImport(t, Options{Dir: dir}, newStore(t), false)
	wantError(t, err, path+" at offset", "missing")
}
