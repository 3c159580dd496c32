package journal

import (
	"context"

	"github.com/ferrymq/ferry/storage"
)

// overflow lets the log run ahead of the layers, so that an index that holds
// bodies can be away for as long as the disk lasts. Once the active layer is at
// its bound, the writer goes on writing and confirming frames, but leaves them
// for the maintainer to apply as the index makes room. Reads wait for that.
// state.mu guards it.
type overflow struct {
	// end is where the frames that were left stop. There are none unless it is
	// beyond state.applied.
	end Position
	// growth is about what they add to the live bytes.
	growth int64
	// lastIndex is the highest Index among them. A checkpoint must not claim it.
	lastIndex uint64
	// shrunk, unless nil, is closed when some have been applied.
	shrunk chan struct{}
}

// maxLoad bounds the active layer.
func (st *state) maxLoad() int { return maxBehind * max(st.opts.CheckpointEntries, 4<<10) }

func (st *state) isOverflowingLocked() bool { return st.applied.compare(st.overflow.end) < 0 }

// show gives effect to the frame that the writer has just written, or leaves it
// in the overflow. It reports whether a checkpoint is due.
func (st *state) show(f *frame, h frameHeader) (due bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	segment := f.tail.header.number
	if !st.isOverflowingLocked() && (!st.holdsBodies || st.active.load < st.maxLoad()) {
		f.detached = false
		if f.restates {
			st.applyFrameLocked(segment, h, nil)
		} else {
			st.applyFrameLocked(segment, h, f.ops)
		}
		return st.isCheckpointDueLocked()
	}
	f.detached = true
	st.overflow.end = Position{segment, h.end()}
	st.overflow.growth += st.previewLocked(f.ops)
	st.publishLocked()
	return true
}

// previewLocked raises lastSeq and lastIndex to cover some ops, and returns their growth.
func (st *state) previewLocked(ops []byte) (growth int64) {
	last := &st.progress.lastSeq
	for st.ops.reset(ops, Position{}); st.ops.next(); {
		switch o := &st.ops.op; o.code {
		case opQueue:
			*last = max(*last, storage.Seq(o.record.ID))
		case opIndex:
			st.overflow.lastIndex = max(st.overflow.lastIndex, o.progress.lastIndex)
		case opMark:
			*last = max(*last, o.entry.Seq)
		case opAdd:
			*last = max(*last, o.entry.Seq)
			growth += o.entry.Weight() * int64(len(o.refs))
		case opRemove:
			growth -= int64(o.entry.Size) + entryOverhead
		}
	}
	return growth
}

func (st *state) wakeReaders() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.overflow.shrunk != nil {
		close(st.overflow.shrunk)
		st.overflow.shrunk = nil
	}
}

// awaitOverflowLocked releases the lock until the layers have every batch that
// is done, or ctx ends.
func (st *state) awaitOverflowLocked(ctx context.Context) {
	for end := st.overflow.end; st.applied.compare(end) < 0 && ctx.Err() == nil; st.mu.Lock() {
		if st.overflow.shrunk == nil {
			st.overflow.shrunk = make(chan struct{})
		}
		shrunk := st.overflow.shrunk
		st.mu.Unlock()
		select {
		case <-shrunk:
		case <-ctx.Done():
		}
	}
}

// refill applies the next part of the overflow, and reports whether there was
// any. The caller holds mu, and has just written a checkpoint.
func (c *checkpointer) refill() (bool, error) {
	st := c.state
	st.mu.Lock()
	from, to, overflowing := st.applied, st.overflow.end, st.isOverflowingLocked()
	st.mu.Unlock()
	if !overflowing {
		return false, nil
	}
	defer st.wakeReaders()
	for g, offset := range c.disk.between(from, to) {
		if room, err := c.refillFrom(g, offset); !room || err != nil {
			return true, err
		}
	}
	return true, nil
}

func (c *checkpointer) refillFrom(g segment, offset int64) (room bool, err error) {
	sc, err := c.disk.scan(g)
	if err != nil {
		return false, err
	}
	defer sc.close()
	st := c.state
	for room = true; room && offset < g.end; {
		h, err := sc.frame(offset)
		if err != nil {
			return false, err
		}
		st.mu.Lock()
		st.overflow.growth -= st.previewLocked(sc.ops)
		st.applyFrameLocked(g.number, h, sc.ops)
		room, offset = st.active.load < st.maxLoad()/2, h.end()
		st.mu.Unlock()
	}
	return room, nil
}

// flush gives the index every batch that is done. The caller holds mu.
func (c *checkpointer) flush(ctx context.Context) error {
	c.state.mu.Lock()
	end := c.state.overflow.end
	c.state.mu.Unlock()
	for {
		applied := c.state.position()
		if err := c.checkpoint(ctx, false); err != nil || applied.compare(end) >= 0 {
			return err
		}
		if _, err := c.refill(); err != nil {
			return err
		}
	}
}
