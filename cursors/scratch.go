package cursors

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

const (
	smallestSlotShift = 12
	slotClasses       = 32 - smallestSlotShift
)

// Scratch is the area to which all of a broker's cursors spill. Nothing in it is
// synced, and nothing outlives the process. It is safe for concurrent use.
//
// There is a file for each power of two, cut into slots of that size, and a
// block takes the smallest slot that fits. Any slot that is freed can be used
// again, so one queue's old block pins nothing of another's.
type Scratch struct {
	dir     string
	used    atomic.Int64
	buffers sync.Pool
	classes [slotClasses]slotFile
}

type slotFile struct {
	mu    sync.Mutex
	file  *os.File // nil while there are no slots
	slots int64
	free  []int64
}

// OpenScratch empties dir of an earlier run's files. It makes dir when it first spills.
func OpenScratch(dir string) (*Scratch, error) {
	s := &Scratch{dir: dir, buffers: sync.Pool{New: func() any { return new([]byte) }}}
	for class := range s.classes {
		if err := os.Remove(s.path(class)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("empty the scratch folder: %w", err)
		}
	}
	return s, nil
}

func (s *Scratch) path(class int) string {
	return filepath.Join(s.dir, fmt.Sprintf("spill-%dk.tmp", slotBytes(class)>>10))
}

func slotBytes(class int) int64 { return 1 << (class + smallestSlotShift) }

func classOf(size int) int { return max(bits.Len(uint(size-1))-smallestSlotShift, 0) }

// UsedBytes is the size of what is spilled at present.
func (s *Scratch) UsedBytes() int64 { return s.used.Load() }

func (s *Scratch) allocate(class int) (file *os.File, slot int64, err error) {
	f := &s.classes[class]
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return nil, 0, err
		}
		if f.file, err = os.OpenFile(s.path(class), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return nil, 0, err
		}
	}
	if n := len(f.free); n > 0 {
		slot, f.free = f.free[n-1], f.free[:n-1]
		return f.file, slot, nil
	}
	f.slots++
	return f.file, f.slots - 1, nil
}

// free does no I/O, so it may be called under a queue's lock.
func (s *Scratch) free(b block) {
	f := &s.classes[classOf(b.size)]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.free = append(f.free, b.slot)
	s.used.Add(-int64(b.size))
}

// Tidy deletes the files in which no slot is in use.
func (s *Scratch) Tidy() error { return s.deleteFiles(false) }

// Close deletes every file. No job may be running.
func (s *Scratch) Close() error { return s.deleteFiles(true) }

func (s *Scratch) deleteFiles(all bool) error {
	var errs []error
	for class := range s.classes {
		if file := s.classes[class].detach(all); file != nil {
			errs = append(errs, file.Close())
		}
	}
	return errors.Join(errs...)
}

// detach unlinks the file if it is unused, or regardless, and returns it. The
// slow part, giving back its blocks, happens when the caller closes it.
func (f *slotFile) detach(regardless bool) *os.File {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.file
	if file == nil || !regardless && int64(len(f.free)) < f.slots {
		return nil
	}
	// Where an open file cannot be removed, its next use or the next start empties it.
	_ = os.Remove(file.Name())
	f.file, f.slots, f.free = nil, 0, nil
	return file
}
