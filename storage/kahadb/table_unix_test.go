//go:build unix

package kahadb

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/storage/internal/paged"
)

func TestARedoThatDoesNotFitIsLeftToTheJournal(t *testing.T) {
	table := newTable(t.TempDir(), false)
	set := func(size int) error { return table.Write([]paged.Row{{Key: []byte("k"), Value: make([]byte, size)}}) }
	must(t, errors.Join(table.Open(), set(1)))
	behind, err := os.ReadFile(table.dataPath)
	must(t, errors.Join(err, set(2*len(behind)), table.Close(), os.WriteFile(table.dataPath, behind, 0o600)))

	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: usual.Max}))
	must(t, errors.Join(table.Open(), syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)))
	if value, err := table.Get([]byte("k")); len(value) != 1 {
		t.Errorf("got %d bytes, %v", len(value), err)
	}
	must(t, errors.Join(set(2), table.Close()))
}
