package journal

import (
	"context"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/waits"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	smallSegmentBytes = 1 << 20
	// indexSegments is how many small segments' worth of the reserve is for a local index.
	indexSegments = 8
	// wantedFor is how long a refusal hastens reclaiming: several of the maintainer's rounds.
	wantedFor = 5 * maintainInterval
	// unknownSpace is free on a file system that cannot tell. A failed write will.
	unknownSpace = math.MaxInt64
)

// space knows how much room the disk has, and for what.
//
// Sends stop at a margin of free space, which is enough unless another program takes it.
// For that case the reserve files hold three things: a segment for removes, the room to
// move the oldest segment's messages, and a little for the index. Each segment that is
// reclaimed gives back at least what its copy took, so removes can go on for good.
type space struct {
	files
	log     zerolog.Logger
	gauges  *gauges
	spares  spares
	reserve reserve
	// movesBodies says that the log keeps the messages. Otherwise, database is nil
	// unless the index is a localDatabase.
	movesBodies bool
	database    localDatabase
	// rewrites is how many times its size a body may need again: to be moved, or handed to that database.
	rewrites int64

	// These are fixed once the store has recovered. A segment has smallBytes if the
	// disk is full, or if it has to be filled with zeros on the spot.
	segmentBytes, smallBytes, marginBytes int64

	// logBytes is the size of all segments, and largest that of the largest.
	logBytes, largest atomic.Int64
	// largestNeed is storage.Status.LargestBytes.
	largestNeed atomic.Int64
	// promised is the room for reservations that last, which the reserve files hold too.
	promised atomic.Int64
	// wantedUntil, in epoch nanoseconds, is when the last refusal lapses.
	wantedUntil atomic.Int64
	// refused says that a write found no space, whatever the file system reports as
	// free, and that no trial has succeeded since.
	refused atomic.Bool
	// indexServed says that the index has had its part of the reserve.
	indexServed atomic.Bool
	adjusting   sync.Mutex

	// measuring keeps an older measurement from replacing a newer one.
	measuring sync.Mutex
	// free is what is unused and not spoken for. owned is what the log could still get.
	free, owned   atomic.Int64
	full          atomic.Bool
	measuredOwing atomic.Int64
	alarm         vfs.Alarm
}

func newSpace(f files, log zerolog.Logger, g *gauges, segmentBytes int64, kind Kind) *space {
	return &space{
		files: f, log: log, gauges: g, segmentBytes: segmentBytes, movesBodies: !kind.HoldsBodies,
		spares:  spares{files: f, wakeFill: make(chan struct{}, 1), wakeFree: make(chan struct{}, 1)},
		reserve: reserve{files: f},
	}
}

// prepare deals with the last run's spare and reserve files, and fits sizes to the disk.
func (sp *space) prepare() error {
	if err := sp.fs.MkdirAll(sp.dir); err != nil {
		return err
	}
	names, err := sp.fs.List(sp.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if path := filepath.Join(sp.dir, name); strings.HasPrefix(name, sp.prefix+"spare-") {
			sp.discard(path)
		} else if strings.HasPrefix(name, sp.prefix+"reserve") {
			sp.reserve.adopt(path, math.MaxInt64)
		}
	}
	disk, err := sp.fs.Space(sp.dir)
	if err == nil && disk.Total > 0 {
		sp.segmentBytes = min(sp.segmentBytes, max(disk.Total/32, minSegmentBytes))
	}
	sp.marginBytes = disk.Reserve()
	sp.smallBytes = min(smallSegmentBytes, max(sp.segmentBytes/8, minSegmentBytes))
	sp.spares.smallSyncs.Store(true)
	// A process that was killed may have left names that are visible but not durable.
	return sp.fs.SyncDir(sp.dir)
}

// chunkBytes is how much the store writes for itself between two batches. It is
// also the most that this leaves unused at the end of a segment.
func (sp *space) chunkBytes() int64 { return min(frameBytes, sp.smallBytes/4) }

// framing is the most that a copy of a segment's live bytes writes beside them: a header, a frame
// for each chunk, and the trim that follows. No copying gets rid of that much, so it is not waste.
func (sp *space) framing(liveBytes int64) int64 {
	if liveBytes == 0 {
		return 0
	}
	return segmentHeaderBytes + (liveBytes/sp.chunkBytes()+1)*frameHeaderBytes + trimBytes
}

// copyOverhead allows for the frames and the unused ends that a copy of so many bytes adds.
func copyOverhead(bytes int64) int64 { return bytes / 8 }

// The three parts of the reserve grow with the log, so that a store which is hardly used stays small.

func (sp *space) forRemoves() int64 {
	return max(min(sp.segmentBytes, sp.logBytes.Load()), sp.smallBytes)
}

func (sp *space) forReclaiming() int64 {
	if !sp.movesBodies {
		return 0
	}
	largest := sp.largest.Load()
	return largest + copyOverhead(largest) + sp.gauges.catalogBytes.Load()
}

func (sp *space) forIndex() int64 {
	if !sp.movesBodies {
		return 0
	}
	return min(indexSegments*sp.smallBytes, sp.forRemoves())
}

// surplus is what the reserve files have beyond those parts, and is negative if they lack some.
func (sp *space) surplus() int64 {
	return sp.reserve.bytes.Load() - sp.forRemoves() - sp.forReclaiming() - sp.forIndex()
}

// systemFree is the free space as the file system reports it.
func (sp *space) systemFree() int64 {
	disk, err := sp.fs.Space(sp.dir)
	if err != nil || disk.Total == 0 {
		return unknownSpace
	}
	return disk.Free
}

// measure updates what is known of the disk, and returns free.
func (sp *space) measure() int64 {
	sp.measuring.Lock()
	defer sp.measuring.Unlock()
	owing := sp.owing()
	sp.measuredOwing.Store(owing)
	spare, refused := int64(sp.spares.count())*sp.segmentBytes, sp.refused.Load()
	free := sp.systemFree()
	owned := sp.reserve.bytes.Load() + spare
	if !refused {
		owned += min(free, unknownSpace/2)
	}
	if free != unknownSpace {
		if free += spare + sp.surplus() - owing; sp.database != nil {
			free -= sp.database.OwedBytes()
		}
		free = max(free, 0)
	}
	full := free < sp.marginBytes || refused
	sp.free.Store(free)
	sp.owned.Store(owned)
	sp.full.Store(full)
	sp.gauges.pace.set(&sp.gauges.pace.lastRoom, owned < sp.forReclaiming())
	sp.alarm.Update(sp.log, free, sp.marginBytes, full)
	return free
}

// owing is the room that the messages in the log will yet take. A database is to be handed their bodies. Otherwise each reference
// needs an entry in the index and a remove in the log, which are several times what its add took, and which its Weight allows for.
func (sp *space) owing() int64 {
	if sp.movesBodies {
		return max(sp.gauges.usedBytes.Load()-sp.logBytes.Load(), 0)
	}
	return sp.rewrites * sp.gauges.putBytes.Load()
}

// measureIfOwingMore follows a debt that grows faster than the log, which is measured at each segment.
func (sp *space) measureIfOwingMore() {
	if sp.owing()-sp.measuredOwing.Load() > sp.smallBytes {
		sp.measure()
	}
}

// measureLargestNeed is repeated, since a disk may be enlarged.
func (sp *space) measureLargestNeed() {
	const keptSegments = 5 // by an empty log: its last, and the reserve files
	if disk, err := sp.fs.Space(sp.dir); err == nil {
		sp.largestNeed.Store(max(disk.Total-sp.marginBytes-keptSegments*sp.segmentBytes, 0) / (1 + sp.rewrites))
	}
}

// cost is the room that a message needs: in the log, and again to be moved or handed to a database.
func (sp *space) cost(need storage.Need) int64 {
	overhead := maxOpBytes + int64(need.Queues+need.Subscriptions)*entryOverhead
	copies := int64(1)
	if sp.database != nil {
		copies = need.Copies()
	}
	return need.Bytes + overhead + sp.rewrites*(copies*need.Bytes+overhead)
}

// usable is the room for all reservations together.
func (sp *space) usable(isCopy bool) int64 {
	if sp.refused.Load() {
		return 0
	}
	return vfs.Usable(sp.free.Load(), sp.marginBytes, isCopy)
}

// want has space reclaimed sooner for a while.
func (sp *space) want() {
	if now := time.Now(); sp.wantedUntil.Swap(now.Add(wantedFor).UnixNano()) < now.UnixNano() {
		waits.Signal(sp.gauges.pace.due)
	}
}

func (sp *space) isWanted() bool { return time.Now().UnixNano() < sp.wantedUntil.Load() }

// isShort reports whether sends wait for the disk, so that space must come back as soon as it is freed.
func (sp *space) isShort() bool { return sp.full.Load() || sp.isWanted() }

// noteRefusal follows a write that found no space.
func (sp *space) noteRefusal() {
	sp.refused.Store(true)
	sp.measure()
}

// releaseFor frees enough of the reserve for a file of a size, if it has that.
func (sp *space) releaseFor(size int64) bool {
	if free := sp.systemFree(); free < size { // Otherwise a quota is in the way.
		size -= free
	}
	size += sp.smallBytes / 16 // for the file system's own records
	if sp.reserve.bytes.Load() < size {
		return false
	}
	sp.reserve.release(size)
	return true
}

// releaseForIndex gives the index its part only once, since whatever fills the disk may get it first.
func (sp *space) releaseForIndex() {
	sp.spares.drop()
	if !sp.indexServed.Swap(true) {
		sp.reserve.release(min(sp.forIndex(), sp.reserve.bytes.Load()-sp.forReclaiming()))
	}
	sp.noteRefusal()
}

// adjustReserve brings the reserve files to their size, if the disk allows, and measures it.
func (sp *space) adjustReserve() {
	if sp.adjusting.TryLock() {
		if lack := sp.promised.Load() - sp.surplus(); lack > 0 {
			sp.reserve.grow(min(lack+sp.smallBytes/8, sp.systemFree()-sp.forIndex()-sp.smallBytes), sp.forRemoves())
		} else if -lack > sp.smallBytes {
			sp.reserve.release(-lack)
		}
		if sp.surplus() >= 0 {
			sp.indexServed.Store(false)
		}
		sp.adjusting.Unlock()
	}
	sp.measureLargestNeed()
	sp.measure()
}

// retryRefused ends a refusal if the disk seems to have room, and a trial file fits.
func (sp *space) retryRefused() {
	if !sp.refused.Load() || sp.measure() < sp.marginBytes/2 {
		return
	}
	path := sp.spares.newPath()
	if sp.prepareFile(path, sp.fs.Create, func(f vfs.File) error { return f.Allocate(max(sp.forIndex(), sp.smallBytes)) }) == nil {
		sp.discard(path)
		sp.refused.Store(false)
	}
}

// recycle returns the name under which to keep a spent segment, and what to call once
// it has that. Both are zero to delete it.
func (sp *space) recycle(size, used int64) (path string, keep func(path string)) {
	switch full := sp.full.Load(); {
	case full && sp.surplus() < 0:
		return sp.reserve.newPath(), func(path string) { sp.reserve.adopt(path, used) }
	case !full && size == sp.segmentBytes && sp.spares.count() < maxSpent+sp.segmentsPerCatalog():
		return sp.spares.newPath(), sp.spares.add
	}
	return "", nil
}

// segmentsPerCatalog is how many segments are reclaimed together because the catalog is
// large. A busy log needs them all again before the next are.
func (sp *space) segmentsPerCatalog() int {
	return int(catalogGain * sp.gauges.catalogBytes.Load() / sp.segmentBytes)
}

// tendSpares is the goroutine that makes and frees spares.
func (sp *space) tendSpares(ctx context.Context) {
	for s := &sp.spares; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(spareTimeout):
			s.free(ctx, sp.segmentBytes, 1)
		case <-s.wakeFree:
			s.free(ctx, sp.segmentBytes, maxSpares+sp.segmentsPerCatalog())
		case <-s.wakeFill:
			if !sp.full.Load() && s.smallSyncs.Load() && s.count() == 0 && sp.measure()-sp.segmentBytes >= sp.marginBytes {
				s.fill(ctx, sp.segmentBytes)
			}
		}
	}
}
