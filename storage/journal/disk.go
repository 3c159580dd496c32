package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// disk looks after the log's files and the space that they take.
type disk struct {
	fs          vfs.FS
	dir, prefix string
	log         zerolog.Logger
	buffers     sync.Pool
	debtor      debtor // nil unless the index is one
	// rewrites is how many times its size a body may need again: to be moved, or handed to a debtor.
	rewrites int64

	// These are fixed once the store has recovered. A segment has smallBytes if the
	// disk is full, or if it has to be filled with zeros on the spot.
	storeID                                uint64
	segmentBytes, smallBytes, reserveBytes int64

	// free is as measure last returned it. putBytes is the size of the bodies that no checkpoint has yet covered.
	free, putBytes atomic.Int64
	// measuredPutBytes is putBytes as of then.
	measuredPutBytes atomic.Int64
	// wantedUntil, in epoch nanoseconds, is when the last WantRoom lapses.
	wantedUntil atomic.Int64
	full        atomic.Bool
	alarm       vfs.Alarm
	// cramped says that a full disk has no more left than the ballast gives.
	cramped atomic.Bool
	// refused says that a write found no space, whatever the file system reports as
	// free, and that the ballast has not fitted since.
	refused atomic.Bool
	// stalled says that the writer is repeating a write that fails.
	stalled            atomic.Bool
	smallSyncs         atomic.Bool
	wakeFill, wakeShed chan struct{}

	mu       sync.Mutex
	segments []segment // ascending, without gaps
	// doomed is the oldest segment that readers may count on.
	doomed     int64
	spares     []string // files of segmentBytes, ready to be segments
	spareNames int
	hasBallast bool
	// ballastsLost counts the calls of makeRoom.
	ballastsLost int
	// stampsSaved says that the stamps file has the time of every finished segment.
	stampsSaved bool
}

type segment struct {
	segmentHeader
	// end is where its frames end. It is 0 for the last segment.
	end int64
	// modified is its file's time when it was finished or loaded, or 0 if that is unknown.
	modified int64
}

func newDisk(opts Options, common storage.Options, kind Kind) *disk {
	d := &disk{
		fs: opts.FS, dir: common.Dir, prefix: kind.SegmentPrefix, log: common.Log,
		buffers:      sync.Pool{New: func() any { return new([readBytes]byte) }},
		segmentBytes: opts.SegmentBytes, reserveBytes: opts.ReserveBytes,
		wakeFill: make(chan struct{}, 1), wakeShed: make(chan struct{}, 1),
	}
	if !kind.HoldsBodies {
		d.rewrites = 1
	}
	return d
}

func (d *disk) path(number int64) string {
	return filepath.Join(d.dir, fmt.Sprintf("%s%d.log", d.prefix, number))
}

func (d *disk) damage(at Position, reason string) *DamageError {
	return &DamageError{File: d.path(at.Segment), Offset: at.Offset, Reason: reason}
}

// list returns the numbers of the segment files, ascending.
func (d *disk) list() ([]int64, error) {
	names, err := d.fs.List(d.dir)
	var numbers []int64
	for _, name := range names {
		n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(name, d.prefix), ".log"), 10, 64)
		if n > 0 && name == filepath.Base(d.path(n)) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (d *disk) first() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.doomed
}

// before returns the segments with lower numbers, which no longer change.
func (d *disk) before(number int64) []segment {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.segments[:max(number-d.segments[0].number, 0)])
}

// between yields the segments that have frames from one position to another, each
// ending no later than that, with the offset of the first such frame.
func (d *disk) between(from, to Position) iter.Seq2[segment, int64] {
	return func(yield func(segment, int64) bool) {
		for _, g := range d.before(to.Segment + 1) {
			offset := int64(segmentHeaderBytes)
			if g.number == from.Segment {
				offset = from.Offset
			}
			if g.number == to.Segment {
				g.end = to.Offset
			}
			if g.number >= from.Segment && !yield(g, offset) {
				return
			}
		}
	}
}

// draft makes a file of at least need bytes with a synced header, whose size it
// sets. Until it is published, the file has a name that recovery ignores.
func (d *disk) draft(h *segmentHeader, need int64) (path string, err error) {
	if path, ok := d.takeSpare(0); ok {
		h.size = max(d.segmentBytes, need)
		return path, d.format(path, d.fs.Edit, *h, false)
	}
	path = d.sparePath()
	d.measure()
	// While syncs are small, a small segment filled here and now serves better than
	// a large one that is not, until the filler has a spare ready.
	fill := d.smallSyncs.Load() && need < d.smallBytes
	if !fill && !d.full.Load() {
		h.size = max(d.segmentBytes, need)
		if err := d.format(path, d.fs.Create, *h, false); !vfs.IsFull(err) {
			return path, err
		}
	}
	h.size = max(d.smallBytes, need)
	return path, d.format(path, d.fs.Create, *h, fill)
}

func (d *disk) format(path string, open func(string) (vfs.File, error), h segmentHeader, fill bool) error {
	return d.prepareFile(path, open, func(f vfs.File) error {
		err := f.Allocate(h.size)
		if err == nil && fill {
			err = writeZeros(f, 0, h.size)
		}
		if err == nil {
			_, err = f.WriteAt(h.encode(), 0)
		}
		if err != nil {
			return err
		}
		return f.Sync()
	})
}

// publish makes a draft the last segment, and opens it.
func (d *disk) publish(draft string, h segmentHeader) (vfs.File, error) {
	if err := d.fs.Rename(draft, d.path(h.number)); err != nil {
		d.discard(draft)
		return nil, err
	}
	if err := d.fs.SyncDir(d.dir); err != nil {
		return nil, err
	}
	file, err := d.fs.Edit(d.path(h.number))
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.segments); n > 0 {
		d.segments[n-1].end = h.previousEnd
	}
	d.segments = append(d.segments, segment{segmentHeader: h})
	return file, nil
}

// deleteBefore deletes or recycles segments, each durably before the next so
// that a crash leaves no gap.
func (d *disk) deleteBefore(first int64) error {
	for _, g := range d.before(first) {
		d.mu.Lock()
		d.doomed = g.number + 1
		recycle := g.size == d.segmentBytes && len(d.spares) < maxSpent && !d.full.Load()
		d.mu.Unlock()

		var err error
		spare := d.sparePath()
		if recycle {
			err = d.fs.Rename(d.path(g.number), spare)
		} else {
			err = d.fs.Remove(d.path(g.number))
		}
		recycle = recycle && err == nil
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = d.fs.SyncDir(d.dir)
		}
		if err != nil {
			d.discard(spare)
			return fmt.Errorf("delete a segment: %w", err)
		}

		d.mu.Lock()
		d.segments = d.segments[1:]
		if recycle {
			d.spares = append(d.spares, spare)
			signal(d.wakeShed)
		}
		d.mu.Unlock()
	}
	d.measure()
	return nil
}

// discard removes a file that holds nothing needed. If that fails, the next
// start removes it.
func (d *disk) discard(path string) { _ = d.fs.Remove(path) }
