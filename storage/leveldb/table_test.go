package leveldb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage/internal/paged"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

func TestCompactionSurvivesFailingToCleanUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		table := &table{files: files{fs, "index"}}
		// Each reopening flushes the log to a table, and the one after those is the compaction's.
		const flushes = 4 // opt.DefaultCompactionL0Trigger
		var syncs atomic.Int64
		fs.SetHook(func(op vfs.Op) error {
			if strings.HasSuffix(op.Path, ".ldb") && (op.Kind == "remove" || op.Kind == "sync" && syncs.Add(1) == flushes+1) {
				return syscall.EIO
			}
			return nil
		})
		if err := table.Open(); err != nil {
			t.Fatal(err)
		}
		// A CompactRange that fails would trip the race detector: goleveldb then sends on a closed channel, and recovers.
		for range flushes {
			if err := errors.Join(table.Write([]paged.Row{{Key: []byte("k"), Value: []byte("v")}}), table.reopen()); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute)
		if value, err := table.Get([]byte("k")); string(value) != "v" || syncs.Load() != flushes+2 {
			t.Errorf("got %q, %v after %d syncs", value, err, syncs.Load())
		}
		_ = table.Close() // it never fails
		time.Sleep(time.Minute)
	})
}

func TestAFolderDeletedWhileOpenIsDamageAndIsMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "index")
	table, rows := &table{files: files{vfs.OS{}, dir}}, []paged.Row{{Key: []byte("k"), Value: make([]byte, 600<<10)}}
	if err := errors.Join(table.Open(), os.RemoveAll(dir)); err != nil {
		t.Fatal(err)
	}
	var err error
	for i := 0; i < 10 && err == nil; i++ { // until LevelDB needs a new file
		err = table.Write(rows)
	}
	if !errors.Is(err, journal.ErrIndexDamaged) {
		t.Errorf("Write: %v", err)
	}
	if err := errors.Join(table.Close(), table.Destroy(), table.Open(), table.Write(rows), table.Close()); err != nil {
		t.Error(err)
	}
}
