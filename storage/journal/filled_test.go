package journal_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/amq"
	"github.com/ferrymq/ferry/storage/vfs"
)

const otherFile = "other"

// fill has another program take all that is free. If it is greedy, it does so
// again before each of the store's calls, and so wins every race for freed space.
func fill(r *rig, fs *vfs.Mem, greedy bool) {
	other, err := fs.Create(otherFile)
	must(r, err)
	var mu sync.Mutex
	take := func(op vfs.Op) error {
		if space, _ := fs.Space(memDir); op.Path != otherFile && space.Free > 0 {
			mu.Lock()
			defer mu.Unlock()
			size, _ := other.Size()
			_ = other.Allocate(size + space.Free)
		}
		return nil
	}
	if must(r, take(vfs.Op{})); greedy {
		fs.SetHook(take)
	}
}

// storeBytes is what the store's files take.
func storeBytes(r *rig, fs *vfs.Mem) int64 {
	other, err := fs.Open(otherFile)
	must(r, err)
	size, err := other.Size()
	must(r, err)
	return fs.Used() - size
}

// consume acknowledges one message at a time, each with a mark, and some after a note.
func (r *rig) consume(removes []storage.Remove) {
	r.Helper()
	for i, remove := range removes {
		if i%16 == 0 {
			r.apply(&storage.Batch{Notes: []storage.NoteChange{{Key: remove.Key, Note: []byte("tried once")}}})
		}
		r.apply(&storage.Batch{Removes: removes[i : i+1], Marks: []storage.Mark{{Queue: remove.Queue, Delivered: remove.Seq}}})
	}
}

func TestConsumingFreesADiskThatAnotherProgramFilled(t *testing.T) {
	type workload struct {
		// Messages of keptSize, keptBytes in all, are older than the backlog and stay.
		keptSize, keptBytes, size, bytes int
		greedy                           bool
	}
	for name, w := range map[string]workload{
		"small messages":                     {size: 150, bytes: 3 << 20},
		"behind live segments":               {keptSize: 1000, keptBytes: 2 << 20, size: 150, bytes: 3 << 20},
		"behind a large message":             {keptSize: 2 << 20, keptBytes: 2 << 20, size: 1000, bytes: 6 << 20},
		"behind messages of half a segment":  {keptSize: 300 << 10, keptBytes: 2 << 20, size: 1000, bytes: 6 << 20},
		"while it takes all that is freed":   {size: 150, bytes: 3 << 20, greedy: true},
		"the same, and behind live segments": {keptSize: 1000, keptBytes: 2 << 20, size: 150, bytes: 3 << 20, greedy: true},
	} {
		onSmallDisk(t, name, func(r *rig, fs *vfs.Mem) {
			kept, q := r.queue("kept"), r.queue("orders")
			for n := 0; n < w.keptBytes; n += w.keptSize {
				r.send(kept, 1, w.keptSize)
			}
			var backlog []storage.Remove
			for len(backlog)*w.size < w.bytes {
				backlog = append(backlog, r.send(q, 64, w.size).Removes...)
			}
			time.Sleep(time.Minute)
			fill(r, fs, w.greedy)
			before := storeBytes(r, fs)
			r.consume(backlog[:len(backlog)/2])
			r.close()
			must(r, r.open())
			r.consume(backlog[len(backlog)/2:])
			if time.Sleep(time.Minute); before-storeBytes(r, fs) < int64(w.bytes)/4 {
				r.Errorf("the store went from %d to %d KiB, with the log %s", before>>10, storeBytes(r, fs)>>10, r.log)
			}
			r.check()

			r.opts.FS = fs.Crash(rand.New(rand.NewPCG(1, 1)), 0.5)
			r.close()
			must(r, r.open())
			r.check()
		})
	}
}

// With no room left in the last segment, the removes begin on the reserve, before there is anything to reclaim.
func TestRemovesLeaveTheRoomThatReclaimingNeeds(t *testing.T) {
	const segmentBytes = smallDiskBytes / 32
	onSmallDisk(t, "", func(r *rig, fs *vfs.Mem) {
		kept, q := r.queue("kept"), r.queue("orders")
		for range 4 {
			r.send(kept, 500, 1000)
		}
		var backlog []storage.Remove
		for len(backlog) < 20_000 {
			backlog = append(backlog, r.send(q, 64, 150).Removes...)
		}
		r.send(q, 1, segmentBytes-1000)
		time.Sleep(time.Minute)
		fill(r, fs, true)
		r.consume(backlog)
		r.check()
	})
}

// backlogOnSmallDisk returns a store with 300 messages of a size in one queue.
func backlogOnSmallDisk(t *testing.T, size int) (*rig, *vfs.Mem, storage.QueueID) {
	fs := vfs.NewMem()
	fs.SetCapacity(smallDiskBytes)
	r := newRig(t, amq.Kind(), tiny(fs))
	q := r.queue("orders")
	for range 300 {
		r.send(q, 1, size)
	}
	return r, fs, q
}

// No copying gets rid of a copy's own frames, so they must not count as waste.
func TestARefusedWriteDoesNotStartCopyingWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, fs, q := backlogOnSmallDisk(t, 900)
		const mostFiles = 3000
		var files atomic.Int64
		fs.SetHook(func(op vfs.Op) error {
			if op.Kind != "create" || !strings.Contains(op.Path, "spare") {
				return nil
			}
			if n := files.Add(1); n <= 3 {
				return syscall.ENOSPC
			} else if n > mostFiles {
				return syscall.EIO // It ends the copying.
			}
			return nil
		})
		for files.Load() <= 3 {
			r.send(q, 1, 900)
		}
		if time.Sleep(time.Minute); files.Load() > mostFiles || r.store.Status().Full {
			t.Errorf("it made %d files, and is full: %t", files.Load(), r.store.Status().Full)
		}
		fs.SetHook(nil)
		r.check()
	})
}

func TestAJournalWithNothingToGainCopiesNothingOnAFullDisk(t *testing.T) {
	for _, size := range []int{10, 200, 900, 5000} {
		synctest.Test(t, func(t *testing.T) {
			r, fs, _ := backlogOnSmallDisk(t, size)
			must(t, vfs.WriteFile(fs, otherFile, make([]byte, smallDiskBytes-fs.Used()-smallDiskReserve/2)))
			var segments atomic.Int64
			fs.SetHook(func(op vfs.Op) error {
				if op.Kind == "create" && strings.Contains(op.Path, "spare") && segments.Add(1) > 3000 {
					return syscall.EIO // It ends copying that would not end.
				}
				return nil
			})
			wantRoom := func() (segmentsMade int64) {
				before := segments.Load()
				for range 10 {
					time.Sleep(2 * time.Second)
					if _, ok := r.store.Reserve(storage.Need{Bytes: 1, Queues: 1}); ok {
						t.Fatal("the disk has room")
					}
				}
				return segments.Load() - before
			}
			if first, later := wantRoom(), wantRoom(); later > 0 {
				t.Errorf("with messages of %d bytes it made %d segments, and then %d more", size, first, later)
			}
			fs.SetHook(nil)
			r.check()
		})
	}
}

func TestAStoreOfOneSegmentIsConsumedFromAFullDisk(t *testing.T) {
	for _, count := range []int{300, 400} {
		onSmallDisk(t, fmt.Sprint(count), func(r *rig, fs *vfs.Mem) {
			q := r.queue("orders")
			var backlog []storage.Remove
			for range count / 10 {
				backlog = append(backlog, r.send(q, 10, 120).Removes...)
			}
			fill(r, fs, true)
			r.consume(backlog)
			r.check()
		})
	}
}

// A transaction reserves as it sends, and may commit long after.
func TestAReservationOutlastsAnotherProgram(t *testing.T) {
	onSmallDisk(t, "", func(r *rig, fs *vfs.Mem) {
		const size = 3 << 20
		q := r.queue("orders")
		backlog := r.send(q, 100, 1000).Removes
		reserved, ok := r.store.Reserve(storage.Need{Bytes: size, Queues: 1})
		if !ok {
			r.Fatal("an empty disk has no room")
		}
		time.Sleep(5 * time.Second)
		fill(r, fs, false)
		add, _ := r.adds(q, 1, size)
		add.Reserved = reserved
		r.apply(add)
		r.consume(backlog)
		r.check()
	})
}

func TestSendsStopAtTheMarginAndCopiesAtHalfOfIt(t *testing.T) {
	onSmallDisk(t, "", func(r *rig, fs *vfs.Mem) {
		q := r.queue("orders")
		var backlog []*storage.Batch
		for _, isCopy := range []bool{false, true} {
			for {
				reserved, ok := r.store.Reserve(storage.Need{Bytes: 16_000, Queues: 1, Copy: isCopy})
				if !ok {
					break
				}
				add, remove := r.adds(q, 1, 16_000)
				add.Reserved, backlog = reserved, append(backlog, remove)
				r.apply(add)
			}
			time.Sleep(time.Minute)
			want := int64(smallDiskReserve)
			if isCopy {
				want /= 2
			}
			if free := smallDiskBytes - fs.Used(); free < want-smallDiskReserve/4 || free > want+smallDiskReserve/8 {
				r.Errorf("with Copy %t, %d KiB are left", isCopy, free>>10)
			}
		}
		for _, remove := range backlog[:len(backlog)/3] {
			r.apply(remove)
		}
		time.Sleep(time.Minute)
		if _, ok := r.store.Reserve(storage.Need{Bytes: 16_000, Queues: 1}); !ok {
			r.Error("consuming has made no room")
		}
	})
}

func TestAHugeReservationTakesLittleOfTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := newRig(t, amq.Kind(), tiny(fs))
		reserved, ok := r.store.Reserve(storage.Need{Bytes: 64 << 20, Queues: 1})
		time.Sleep(time.Minute)
		held := fs.Used()
		if names, _ := fs.List(memDir); !ok || len(names) > 10 || held > 1<<20 {
			t.Errorf("reserved: %t, in %d files of %d bytes", ok, len(names), held)
		}
		r.store.Release(reserved)
		if time.Sleep(time.Minute); fs.Used() > held/2 {
			t.Errorf("the store went from %d bytes to %d", held, fs.Used())
		}
	})
}

func TestAStoreStartsWithNoRoomToRebuildItsIndex(t *testing.T) {
	for name, harm := range map[string]func(fs vfs.FS, path string) error{
		"damaged": func(fs vfs.FS, path string) error { return vfs.WriteFile(fs, path, []byte("torn")) },
		"missing": vfs.FS.Remove,
	} {
		onSmallDisk(t, name, func(r *rig, _ *vfs.Mem) {
			fs := vfs.NewMem()
			r = newRig(r.TB, r.kind, tiny(fs))
			q := r.queue("orders")
			first := r.send(q, 30, 20)
			r.send(q, 30, 20)
			for original := r.segments(); slices.Contains(r.segments(), original[len(original)-1]); { // until only copies are left
				r.apply(r.send(q, 1, 1000))
				time.Sleep(time.Second)
			}
			r.send(q, 5, 20)
			r.close()
			for _, dir := range []string{memDir, filepath.Join(memDir, "index")} {
				names, _ := fs.List(dir) // Only leveldb has the folder.
				for _, name := range names {
					if path := filepath.Join(dir, name); strings.Contains(path, "index") && name != "index" {
						must(r, harm(fs, path))
					}
				}
			}
			fs.SetHook(func(op vfs.Op) error {
				if op.Kind == "write" && strings.Contains(op.Path, "index") {
					return syscall.ENOSPC
				}
				return nil
			})
			must(r, r.open())
			wantCount := func(want int) {
				r.Helper()
				if records, err := r.store.Read(everything(q)); len(records) != want {
					r.Fatalf("read %d messages of %d, %v", len(records), want, err)
				}
			}
			wantCount(65)
			r.consume(first.Removes)
			time.Sleep(time.Minute)
			wantCount(35)

			fs.SetHook(nil)
			r.checkpoint()
			r.close()
			must(r, r.open())
			if r.check(); r.log.has("rebuilding") {
				r.Errorf("the index was not written once there was room: %s", r.log)
			}
		})
	}
}
