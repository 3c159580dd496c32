package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrymq/ferry/storage/vfs"
)

// rebuild is the making of a new index, in place of one that turned out to be
// damaged after it was loaded. The writer goes on meanwhile, and reads wait.
type rebuild struct {
	// replayer has the store's disk and index, and a state of its own. It is nil
	// until the index has been reset.
	replayer *checkpointer
	// to is where the store's active layer begins.
	to Position
}

// noteDamageLocked reports whether an error calls for a rebuild, and if so stops
// the index from being read until there has been one.
func (st *state) noteDamageLocked(err error) bool {
	if st.holdsBodies || st.isReplay || !errors.Is(err, ErrIndexDamaged) {
		return false
	}
	if st.indexDamage == nil {
		st.indexDamage = err
	}
	return true
}

func (st *state) noteDamage(err error) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.noteDamageLocked(err)
}

func (st *state) damage() error {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.indexDamage
}

// awaitRebuild rebuilds a damaged index, or waits for whoever is doing so.
func (c *checkpointer) awaitRebuild(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rebuildIndex(ctx)
}

// rebuildIndex does nothing unless the index is damaged. After a failure, the
// next call goes on from where this one stopped. The caller holds mu.
func (c *checkpointer) rebuildIndex(ctx context.Context) error {
	st, pace := c.state, &c.state.gauges.pace
	cause := st.damage()
	if cause == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.rebuild == (rebuild{}) {
		c.log.Warn().Err(cause).Msg("rebuilding the index from the journal")
	}
	if c.rebuild.replayer == nil { // Otherwise the status says what stopped it.
		c.trouble.Store(new(fmt.Errorf("the index is being rebuilt: %w", cause)))
	}
	pace.set(&pace.failing, true)
	if err := c.replayIntoIndex(ctx); err != nil {
		if errors.Is(err, ErrIndexDamaged) {
			c.rebuild.replayer = nil
		}
		err = fmt.Errorf("rebuild the damaged index: %w", err)
		c.trouble.Store(&err)
		return err
	}
	c.at, c.rebuild = c.rebuild.to, rebuild{}
	pace.set(&pace.failing, false)
	c.trouble.Store(nil)
	c.log.Info().Msg("the index is rebuilt")

	st.mu.Lock()
	defer st.mu.Unlock()
	// The log may have a queue's record only beyond what was replayed.
	for id := range st.queues.From(0) {
		st.active.queues[id] = struct{}{}
	}
	st.active.changed, st.indexDamage = true, nil
	st.indexChangedLocked(c.index.Usage())
	return nil
}

func (c *checkpointer) replayIntoIndex(ctx context.Context) error {
	r := &c.rebuild
	if r.replayer == nil {
		c.uncommitted, r.to = nil, c.state.discardLayers()
		if err := errors.Join(c.sync(), c.index.Reset()); err != nil {
			return err
		}
		start := emptyCheckpoint(c.disk.before(r.to.Segment + 1))
		start.at.Segment = max(start.at.Segment, c.disk.first()) // a delete that failed may have taken effect
		st := newState(c.state.opts, c.kind)
		st.applied, st.progress, st.isReplay = start.at, start.progress, true
		r.replayer = &checkpointer{kind: c.kind, state: st, disk: c.disk, index: c.index, sync: c.sync, fence: c.fence}
	}
	for _, n := range c.openSnapshots() {
		if n.at.compare(r.replayer.state.applied) < 0 {
			continue // an earlier call has renewed it
		}
		if err := r.advance(ctx, n.at); err != nil {
			return err
		}
		if err := n.renew(ctx, c.index); err != nil {
			return err
		}
	}
	return r.advance(ctx, r.to)
}

// advance brings the new index up to a place in the log.
func (r *rebuild) advance(ctx context.Context, to Position) error {
	for g, offset := range r.replayer.disk.between(r.replayer.state.applied, to) {
		// A damaged body is left for its reader to meet, so that it stops only its own queue.
		if err := r.replayer.replayFrames(ctx, g, offset, (*scanner).frame); err != nil {
			return err
		}
	}
	return r.replayer.checkpoint(ctx, false)
}

// replayFrames applies a segment's frames from an offset on, with checkpoints in between.
func (c *checkpointer) replayFrames(ctx context.Context, g segment, offset int64, read frameReader) error {
	st := c.state
	return c.disk.eachFrame(ctx, g, offset, read, func(h frameHeader, ops []byte) error {
		st.mu.Lock()
		st.applyFrameLocked(g.number, h, ops)
		load := st.loadLocked()
		st.mu.Unlock()
		if load < st.opts.CheckpointEntries || c.uncommitted != nil {
			return nil
		}
		return c.checkpointReplayed(ctx)
	})
}

// checkpointReplayed leaves the changes in memory if the disk has no room for
// them, so that consumers can come and make some.
func (c *checkpointer) checkpointReplayed(ctx context.Context) error {
	if err := c.checkpoint(ctx, false); !vfs.IsFull(err) {
		return err
	}
	return nil
}

// discardLayers forgets the changes that the rebuilt index will have, and returns where they end.
func (st *state) discardLayers() Position {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, y := range [...]*layer{st.frozen, st.active} {
		st.noteIndexed(y.laneChanges())
		st.indexBytes += y.growth
	}
	st.frozen, st.active = newLayer(), newLayer()
	st.generation++
	st.publishLocked()
	return st.applied
}

// addOrphanedCopies serves a start that had no room to finish rebuilding the index. A layer keeps a copy
// as an edit of its original, and reads find an edit only through what it edits. So a copy whose
// original went with its segment, and which no checkpoint has taken, becomes an add.
func (c *checkpointer) addOrphanedCopies(ctx context.Context) error {
	st, indexed := c.state, newLookups(ctx, c.index)
	for _, y := range [...]*layer{st.frozen, st.active} {
		for id, l := range y.lanes {
			// The checkpoint that waits shares the old lane's slices.
			sorted := &lane{}
			for _, e := range l.merged() {
				isAdd := find(l.adds, e.Seq) != nil
				if older := st.frozen.lanes[id]; !isAdd && e.Action == Put && (older == nil || find(older.adds, e.Seq) == nil) {
					original, err := indexed.find(id, e.Seq)
					if err != nil {
						return err
					}
					if isAdd = original == nil; isAdd {
						y.grow(e.Weight())
					}
				}
				if isAdd {
					sorted.adds, sorted.timed = append(sorted.adds, e), sorted.timed || e.Due > 0
				} else {
					sorted.edits = append(sorted.edits, e)
				}
			}
			y.lanes[id] = sorted
		}
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.publishLocked()
	return nil
}
