package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// keepInterval is how often the keeper looks at the disk, and tries again after
// a failure.
const keepInterval = time.Second

// keep is the keeper's goroutine.
func (s *engine) keep() {
	ticker := time.NewTicker(min(keepInterval, s.opts.CheckpointInterval))
	defer ticker.Stop()
	last, wake := time.Now(), s.wakeKeep
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			s.disk.measure()
		case <-wake:
		}
		failing := wake == nil
		s.pace.set(&s.pace.yielding, s.disk.cramped.Load())
		s.mu.Lock()
		due := s.checkpointDueLocked()
		s.mu.Unlock()
		if !due && !failing && !s.disk.isShort() && time.Since(last) < s.opts.CheckpointInterval {
			continue
		}
		last = time.Now()
		err := s.tidy()
		s.disk.measure()
		s.pace.set(&s.pace.failing, err != nil)
		s.pace.set(&s.pace.yielding, false)
		switch {
		case s.ctx.Err() != nil || errors.Is(err, storage.ErrFenced):
			return
		case err != nil && !failing:
			s.log.Error().Err(err).Msg("cannot write a checkpoint or reclaim space; the journal grows until that succeeds")
			wake = nil
		case err == nil && failing:
			s.log.Info().Msg("checkpoints have resumed")
			wake = s.wakeKeep
		}
	}
}

// tidy writes checkpoints until there is no overflow, and reclaims what space it can.
func (s *engine) tidy() error {
	for s.ctx.Err() == nil {
		more, err := s.tidyOnce()
		if err != nil {
			s.setback.Store(&err)
			// That an index has declined says nothing of the log's room.
			onlyDeclined := errors.Is(err, ErrCheckpointTooLarge) && !s.disk.full.Load()
			if vfs.IsFull(err) && !onlyDeclined {
				s.disk.makeRoom()
			}
			return err
		}
		if s.setback.Store(nil); !more {
			break
		}
	}
	return nil
}

func (s *engine) tidyOnce() (more bool, err error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	s.disk.saveStamps()
	declined := s.checkpoint(s.ctx, s.graceAndBarrier)
	if declined != nil && (!errors.Is(declined, ErrCheckpointTooLarge) || s.uncommitted != nil) {
		return false, declined
	}
	// Even while puts are postponed, reads wait for the overflow.
	refilled, err := s.refill()
	if err = cmp.Or(err, declined); err != nil {
		return false, err
	}
	if more, err = s.reclaim(); s.condemn(err) {
		return true, s.rebuildIndex(s.ctx, s.barrier)
	}
	return more || refilled, err
}

// checkpoint brings the index up to the present, calling sync before it gives
// the index a layer. The caller holds keeping.
func (s *engine) checkpoint(ctx context.Context, sync func() error) error {
	err := s.commitLayers(ctx, sync)
	if s.condemn(err) {
		err = s.commitLayers(ctx, sync)
	}
	return err
}

func (s *engine) commitLayers(ctx context.Context, sync func() error) error {
	if err := s.rebuildIndex(ctx, sync); err != nil {
		return err
	}
	for fresh := false; !fresh; {
		// A layer that the index refused earlier goes first.
		if fresh = s.uncommitted == nil; fresh && !s.freeze() {
			return nil
		}
		if err := sync(); err != nil {
			return err
		}
		if err := s.commit(ctx); errors.Is(err, ErrCheckpointTooLarge) && s.kind.HoldsBodies {
			return cmp.Or(s.commitWithoutPuts(ctx), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *engine) barrier() error { return s.await(&storage.Batch{Sync: true}) }

// graceAndBarrier waits, and then keeps from the index the frozen adds that were
// removed meanwhile. The barrier makes those removes as durable as the checkpoint.
//
// A layer that the index has refused is thinned again, or one that is too large for
// the disk would never fit. Should the index have it after all, the removes still follow.
func (s *engine) graceAndBarrier() error {
	if c := s.uncommitted; s.kind.HoldsBodies && s.kind.Grace > 0 {
		if !c.offered && !s.disk.full.Load() {
			select {
			case <-s.ctx.Done():
				return storage.ErrClosed
			case <-time.After(s.kind.Grace):
			}
		}
		for i := range c.Lanes {
			lane := &c.Lanes[i]
			edits := slices.Clone(lane.Edits) // readers share the frozen layer's
			s.mu.Lock()
			lane.Edits = slices.DeleteFunc(edits, func(e Edit) bool {
				return e.Action == Put && !s.active.amend(lane.Queue, &e.Entry)
			})
			s.mu.Unlock()
		}
	}
	return s.barrier()
}

func alreadySynced() error { return nil }

// freeze sets the active layer aside for the index, unless nothing has changed.
func (s *engine) freeze() bool {
	s.mu.Lock()
	y := s.withPostponed()
	if !y.changed {
		y.logBytes = 0
		s.mu.Unlock()
		return false
	}
	s.frozen, s.active = y, newLayer()
	s.publishUsageLocked()
	c := &Changes{
		Drops:      y.drops,
		Checkpoint: checkpoint{s.disk.storeID, s.applied, s.progress}.encode(),
		at:         s.applied, disk: s.disk,
	}
	for _, id := range slices.Sorted(maps.Keys(y.queues)) {
		c.Queues = append(c.Queues, s.queues[id].QueueChange)
	}
	s.mu.Unlock()
	c.Lanes = y.laneChanges()
	s.uncommitted = c
	return true
}

// commit hands the frozen layer to the index, and then lets go of it.
func (s *engine) commit(ctx context.Context) error {
	c := s.uncommitted
	c.offered = true
	if err := s.index.Commit(ctx, c); err != nil {
		if errors.Is(err, storage.ErrFenced) {
			s.failure.Store(&err)
		}
		return fmt.Errorf("write a checkpoint: %w", err)
	}
	s.committed(c)
	return nil
}

func (s *engine) committed(c *Changes) {
	s.uncommitted, s.stored, s.checkpointed = nil, c.Checkpoint, c.at
	usage := s.index.Usage()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteIndexed(c.Lanes)
	s.frozen = s.layerOf(c.postponed)
	s.indexChangedLocked(usage)
}

func (s *engine) indexChangedLocked(usage IndexUsage) {
	s.indexBytes = usage.Bytes
	s.generation++
	clear(s.floors)
	s.publishUsageLocked()
}

// noteIndexed lets reads look in the index for what lanes put there.
func (st *state) noteIndexed(lanes []LaneChange) {
	for _, lane := range lanes {
		q := st.queues[lane.Queue]
		for i := range lane.Edits {
			if e := &lane.Edits[i]; q != nil && e.Action == Put {
				q.raiseIndexed(lane.Priority, e.Seq)
				q.timed = q.timed || e.Due > 0
			}
		}
	}
}
