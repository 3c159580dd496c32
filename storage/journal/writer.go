package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/inbox"
	"github.com/ferrymq/ferry/storage/internal/waits"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	// A frame takes no more batches once it has frameBytes. This bounds how long
	// readers wait for state.mu, and what is lost with a damaged frame.
	frameBytes = 256 << 10
	// maxUnsyncedBytes forces a sync, and so bounds the tail's buffer.
	maxUnsyncedBytes = 4 << 20
	// sealBytes is kept free in every segment, for the seal or the pointer to the next.
	sealBytes = frameHeaderBytes + 1
	// Batches also leave trimBytes, so that a dead segment can go when there is no room for a new one.
	trimBytes = frameHeaderBytes + maxOpBytes

	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = time.Second
)

// writer commits batches in groups, without a timer: whatever arrives during one
// sync shares the next. The store's own frames go between the groups.
type writer struct {
	ctx   context.Context
	log   zerolog.Logger
	inbox *inbox.Inbox
	state *state
	disk  *disk
	pace  *pace
	// failure says why batches are being held.
	failure atomic.Pointer[error]

	// turn is a lock for the rest. As a channel it is fair, so that a busy log lets the maintainer in.
	turn  chan struct{}
	tail  tail
	frame frame
	// lastIndex is the highest Index that is in the log.
	lastIndex uint64
	// mustRoll is set once the next segment may exist, which fixes this one's end.
	mustRoll bool
	syncs    int64 // in this segment
	// err, once set, fails every batch.
	err error
}

func newWriter(ctx context.Context, log zerolog.Logger, in *inbox.Inbox, st *state, d *disk) *writer {
	w := &writer{ctx: ctx, log: log, inbox: in, state: st, disk: d, pace: &st.gauges.pace, turn: make(chan struct{}, 1)}
	w.frame = frame{tail: &w.tail, state: st}
	return w
}

func (w *writer) lock()   { w.turn <- struct{}{} }
func (w *writer) unlock() { <-w.turn }

// run is the writer's goroutine.
func (w *writer) run() {
	w.lastIndex = w.state.currentProgress().lastIndex
	var err error
	for batches := w.inbox.Take(nil); len(batches) > 0; batches = w.inbox.Take(batches) {
		for n, rest := 0, batches; len(rest) > 0; rest = rest[n:] {
			w.pace.giveWay(w.ctx)
			n, err = w.commit(rest)
			w.inbox.Finish(rest[:n], err)
			clear(rest[:n])
		}
	}
	w.inbox.Refuse(cmp.Or(err, storage.ErrClosed))
}

// fence fails all later batches, since another broker has the index.
func (w *writer) fence(err error) { w.failure.Store(&err) }

// commit writes the first n batches, and syncs if any of them asks for it.
func (w *writer) commit(batches []*storage.Batch) (n int, err error) {
	w.lock()
	defer w.unlock()
	if failure := w.failure.Load(); failure != nil && errors.Is(*failure, storage.ErrFenced) {
		w.err = storage.ErrFenced
	}
	if w.err != nil {
		return len(batches), w.err
	}
	for n < len(batches) && w.tail.unsynced() < maxUnsyncedBytes && w.err == nil {
		taken, need := w.writeBatches(batches[n:])
		if n += taken; taken > 0 && !w.pace.mustPause() {
			continue
		}
		if n > 0 {
			break // what is written must wait neither for the index nor for the next segment
		}
		w.awaitRoom(need)
	}
	if slices.ContainsFunc(batches[:n], wantsSync) || w.tail.unsynced() >= maxUnsyncedBytes {
		w.sync()
	}
	return n, w.err
}

func wantsSync(b *storage.Batch) bool { return b.Sync }

// writeBatches makes a frame of the first n batches. If not even one fits in the
// segment, need is the room that it takes.
func (w *writer) writeBatches(batches []*storage.Batch) (n int, need int64) {
	f := &w.frame
	f.begin()
	for ; n < len(batches) && f.size() < frameBytes; n++ {
		if b := batches[n]; !b.IsEmpty() && !b.IsRepeat(w.lastIndex) {
			if need = f.size() + batchBytes(b) + trimBytes; !w.fits(need) {
				break
			}
			f.batch(b)
			w.lastIndex = max(w.lastIndex, b.Index)
		}
	}
	w.writeFrame()
	return n, need
}

// awaitRoom starts a segment for a batch. It takes the room that reclaiming needs only
// after a whole round of that has gained none, and leaves its turn while it waits.
func (w *writer) awaitRoom(need int64) {
	attempt := func(keep int64) error {
		if w.fits(need) {
			return nil // The maintainer has started one.
		}
		return w.roll(demand{bytes: need, keep: keep})
	}
	wait := func(delay time.Duration) {
		w.unlock()
		defer w.lock()
		waits.Signal(w.pace.urgent)
		w.sleep(delay)
		w.pace.giveWay(w.ctx)
	}
	sp, asked := w.disk.space, w.pace.rounds.Load()
	err := attempt(sp.forReclaiming())
	for vfs.IsFull(err) && sp.movesBodies && w.pace.rounds.Load() < asked+2 && w.ctx.Err() == nil {
		wait(minRetryDelay)
		err = attempt(sp.forReclaiming())
	}
	if vfs.IsFull(err) {
		err = attempt(0)
	}
	if err != nil {
		w.persist(err, wait, func() error { return attempt(0) })
	}
}

// internalWrite is a frame that the store writes for itself.
type internalWrite struct {
	// encode adds up to size bytes to the frame. No batch takes effect between that and the write.
	encode func(*frame)
	// ahead is about what the writes that follow will add.
	size, ahead int64
	// after, unless 0, is a segment that the frame must not go into.
	after int64
	sync  bool
}

// write gives up if it finds no room, so that it never holds up the removes that would make some.
func (w *writer) write(iw internalWrite) error {
	w.lock()
	defer w.unlock()
	if w.err != nil {
		return w.err
	}
	if need := frameHeaderBytes + iw.size; w.tail.header.number == iw.after || !w.fits(need) {
		if err := w.roll(demand{bytes: need, ahead: iw.ahead}); err != nil {
			return err
		}
	}
	w.frame.begin()
	iw.encode(&w.frame)
	w.writeFrame()
	if iw.sync || w.tail.unsynced() >= maxUnsyncedBytes {
		w.sync()
	}
	return w.err
}

// barrier makes all that has taken effect durable.
func (w *writer) barrier() error {
	w.lock()
	defer w.unlock()
	w.sync()
	return w.err
}

// unwritten is the room that is left in the last segment.
func (w *writer) unwritten() int64 {
	w.lock()
	defer w.unlock()
	return w.tail.header.size - w.tail.end.offset
}

// seal ends a log that is synced with a frame that vouches for all before it.
func (w *writer) seal() error {
	w.lock()
	defer w.unlock()
	if w.mustRoll {
		if err := w.roll(demand{}); err != nil {
			return err
		}
	}
	w.frame.begin()
	w.frame.op(opSeal)
	w.writeFrame()
	w.sync()
	return w.err
}

func (w *writer) fits(need int64) bool {
	return !w.mustRoll && w.tail.end.offset+need+sealBytes <= w.tail.header.size
}

// writeFrame writes the frame that was begun, and then shows it to readers.
func (w *writer) writeFrame() {
	t := &w.tail
	h, ok := w.frame.finish()
	if !ok {
		return
	}
	if err := t.writeFrom(w.frame.start); err != nil {
		if w.mendTail(err); w.err != nil {
			return
		}
	}
	if w.state.show(&w.frame, h) {
		waits.Signal(w.pace.due)
	}
	// On the last of the disk, removes may have made reclaiming worthwhile. It must begin while the segment has room for a copy.
	if step := w.disk.space.smallBytes / 2; w.pace.lastRoom.Load() && h.offset/step != h.end()/step {
		waits.Signal(w.pace.urgent)
	}
	w.disk.space.measureIfOwingMore()
	if half := t.header.size / 2; h.offset <= half && h.end() > half {
		w.disk.space.spares.prepareNext(h.end() / max(w.syncs, 1))
	}
}

func (w *writer) sync() {
	if w.err != nil || w.tail.unsynced() == 0 {
		return
	}
	w.syncs++
	if err := w.tail.sync(); err != nil {
		w.mendTail(err)
	}
}

// roll ends the segment and starts one with room for some frames.
func (w *writer) roll(want demand) error {
	if w.sync(); w.err != nil {
		return w.err
	}
	d, t := w.disk, &w.tail
	header := segmentHeader{storeID: d.storeID, number: t.header.number + 1, previousEnd: t.end.offset}
	want.bytes += segmentHeaderBytes + sealBytes
	draft, err := d.draft(&header, want)
	if err != nil {
		return err
	}
	w.mustRoll = true
	file, err := d.publish(draft, header)
	if err != nil {
		return err
	}
	// Nothing else would show that a store which was killed has lost its last file.
	// The log is whole without this frame, so it is neither synced nor required.
	_, _ = t.file.WriteAt(nextFrame(t.header, t.end.offset), t.end.offset)
	d.discardUnused(t.file, t.end.offset+sealBytes, t.header.size)
	d.stampPrevious(t.file)
	_ = t.close()
	t.start(header, file, segmentHeaderBytes)
	w.mustRoll, w.syncs = false, 0
	if d.space.adjustReserve(); d.space.full.Load() {
		waits.Signal(w.pace.urgent)
	}
	return nil
}

// mendTail follows a failed write or sync.
func (w *writer) mendTail(err error) {
	sp := w.disk.space
	w.persist(err, w.sleep, func() error {
		// A file system that copies on write needs room even within a file.
		if vfs.IsFull(err) {
			sp.spares.drop()
			sp.releaseFor(w.tail.unsynced() + sp.smallBytes)
			sp.noteRefusal()
		}
		err = w.tail.rewrite(w.disk)
		return err
	})
}

func (w *writer) sleep(delay time.Duration) {
	select {
	case <-w.ctx.Done():
	case <-time.After(delay):
	}
}

// persist holds every batch until mend succeeds, or until the store is closed.
func (w *writer) persist(err error, wait func(time.Duration), mend func() error) {
	if w.err != nil {
		return
	}
	w.log.Error().Err(err).Msg("cannot write the journal; nothing is confirmed until it recovers")
	var reported *error
	for delay := minRetryDelay; err != nil; delay = min(2*delay, maxRetryDelay) {
		failure := fmt.Errorf("write the journal: %w", err)
		if w.failure.CompareAndSwap(reported, &failure) || w.failure.CompareAndSwap(nil, &failure) {
			reported = &failure
		}
		if wait(delay); w.ctx.Err() != nil {
			w.err = storage.ErrClosed
			return
		}
		err = mend()
	}
	w.failure.CompareAndSwap(reported, nil)
	w.log.Info().Msg("the journal has recovered")
}
