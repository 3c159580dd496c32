package jdbc

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

type fixedSpace struct {
	vfs.OS
	space vfs.Space
}

func (f fixedSpace) Space(string) (vfs.Space, error) { return f.space, nil }

func measuresFull(watch *diskWatch, usedBytes int64) bool {
	watch.measure(usedBytes, 0)
	return isFull(*watch.last.Load())
}

func TestDiskIsFullAtItsReserve(t *testing.T) {
	for space, want := range map[vfs.Space]bool{
		{Total: 1 << 40, Free: 200 << 20}: true, {Total: 1 << 40, Free: 300 << 20}: false,
		{Total: 80 << 20, Free: 9 << 20}: true, {Total: 80 << 20, Free: 11 << 20}: false,
	} {
		if got := measuresFull(&diskWatch{fs: fixedSpace{space: space}}, 0); got != want {
			t.Errorf("%+v: full is %t", space, got)
		}
	}
}

func TestTheDiskIsMeasuredAgainAsSoonAsTheStoreHasGrown(t *testing.T) {
	watch := &diskWatch{fs: fixedSpace{space: vfs.Space{Total: 32 << 20, Free: 16 << 20}}}
	before := measuresFull(watch, 0)
	watch.fs = fixedSpace{space: vfs.Space{Total: 32 << 20, Free: 1 << 20}}
	if after := measuresFull(watch, measureBytes); before || !after {
		t.Errorf("full was %v before the store grew, and %v after", before, after)
	}
}

// The core refuses a send above that size, which would otherwise wait for ever.
func TestAnEmbeddedDatabaseSaysWhatItsEmptyDiskCanTake(t *testing.T) {
	opened, err := Open(t.Context(), storage.Options{Dir: t.TempDir()}, Options{})
	must(t, err)
	defer func() { must(t, opened.Close()) }()
	s := opened.(*store)
	for _, disk := range []struct{ total, held int64 }{{80 << 20, 22 << 20}, {1 << 30, 28 << 20}} {
		s.disk.mu.Lock()
		s.disk.fs, s.disk.measured = fixedSpace{space: vfs.Space{Total: disk.total, Free: disk.total - disk.held}}, time.Time{}
		s.disk.mu.Unlock()
		s.measureDisk()
		status := s.Status()
		for _, need := range []storage.Need{{Queues: 1}, {Queues: 1, Subscriptions: 30}, {Queues: 100}} {
			need.Bytes = status.LargestFor(need)
			reserved, fits := s.Reserve(need)
			if s.Release(reserved); !fits || need.Bytes*need.Copies() < disk.total/4 {
				t.Errorf("a disk of %d bytes is said to take %+v, and that it fits is %t", disk.total, need, fits)
			}
		}
	}
}

func TestAnIdleEmbeddedDatabaseGivesItsSpaceBack(t *testing.T) {
	t.Parallel()
	const bodyBytes, logBytes, slack = 32 << 20, 16 << 20, 1 << 20
	base := storage.Options{Dir: t.TempDir()}
	s, err := Open(t.Context(), base, Options{})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	isWithin := func(name string, most int64) func() bool {
		return func() bool {
			info, err := os.Stat(filepath.Join(base.Dir, name))
			return err == nil && info.Size() <= most
		}
	}
	large := oneMessage()
	large.Adds[0].Data = make([]byte, bodyBytes)
	must(t, storage.ApplyAndWait(s, large))
	eventually(t, "the log to shrink", isWithin("ferry.db-wal", logBytes))
	must(t, storage.ApplyAndWait(s, &storage.Batch{Drops: []storage.QueueID{large.Queues[0].ID}, Sync: true}))
	eventually(t, "the database to shrink", isWithin("ferry.db", slack))
	eventually(t, "the log to follow it", isWithin("ferry.db-wal", logBytes/2))
}
