package journal

import (
	"context"
	"errors"
	"fmt"
)

// rebuild is the making of a new index, in place of one that turned out to be
// damaged after it was loaded. The writer goes on meanwhile, and reads wait.
type rebuild struct {
	// replayer has the store's disk and index, and a state of its own. It is nil
	// until the index has been reset.
	replayer *engine
	// to is where the store's active layer begins.
	to Position
}

// condemnLocked reports whether an error calls for a rebuild, and if so stops
// the index from being read until there has been one.
func (s *engine) condemnLocked(err error) bool {
	if !s.rebuildable || !errors.Is(err, ErrIndexDamaged) {
		return false
	}
	if s.condemned == nil {
		s.condemned = err
		s.log.Warn().Err(err).Msg("rebuilding the index from the journal")
	}
	return true
}

func (s *engine) condemn(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.condemnLocked(err)
}

// awaitRebuild rebuilds a condemned index, or waits for whoever is doing so.
func (s *engine) awaitRebuild() error {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	return s.rebuildIndex(s.ctx, s.barrier)
}

// rebuildIndex does nothing unless the index is condemned. After a failure, the
// next call goes on from where this one stopped. The caller holds keeping.
func (s *engine) rebuildIndex(ctx context.Context, sync func() error) error {
	s.mu.Lock()
	cause := s.condemned
	s.mu.Unlock()
	if cause == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.rebuild.replayer == nil { // Otherwise the status says what stopped it.
		status := fmt.Errorf("the index is being rebuilt: %w", cause)
		s.setback.Store(&status)
	}
	s.pace.set(&s.pace.failing, true)
	if err := s.replayIntoIndex(ctx, sync); err != nil {
		if errors.Is(err, ErrIndexDamaged) {
			s.rebuild.replayer = nil
		}
		err = fmt.Errorf("rebuild the damaged index: %w", err)
		s.setback.Store(&err)
		return err
	}
	s.checkpointed, s.rebuild = s.rebuild.to, rebuild{}
	s.pace.set(&s.pace.failing, false)
	s.setback.Store(nil)
	s.log.Info().Msg("the index is rebuilt")

	s.mu.Lock()
	defer s.mu.Unlock()
	// The log may have a queue's record only beyond what was replayed.
	for id := range s.queues {
		s.active.queues[id] = struct{}{}
	}
	s.active.changed, s.condemned = true, nil
	s.indexChangedLocked(s.index.Usage())
	return nil
}

func (s *engine) replayIntoIndex(ctx context.Context, sync func() error) error {
	r := &s.rebuild
	if r.replayer == nil {
		r.to = s.discardLayers()
		if err := errors.Join(sync(), s.index.Reset()); err != nil {
			return err
		}
		r.replayer = &engine{kind: s.kind, opts: s.opts, disk: s.disk, index: s.index}
		start := emptyCheckpoint(s.disk.before(r.to.Segment + 1))
		start.at.Segment = max(start.at.Segment, s.disk.first()) // a delete that failed may have taken effect
		r.replayer.load(start, nil)
	}
	for _, n := range s.openSnapshots() {
		if n.at.compare(r.replayer.applied) < 0 {
			continue // an earlier call has renewed it
		}
		if err := r.advance(ctx, n.at); err != nil {
			return err
		}
		if err := n.renew(ctx); err != nil {
			return err
		}
	}
	return r.advance(ctx, r.to)
}

// advance brings the new index up to a place in the log.
func (r *rebuild) advance(ctx context.Context, to Position) error {
	for g, offset := range r.replayer.disk.between(r.replayer.applied, to) {
		// A damaged body is left for its reader to meet, so that it stops only its own queue.
		if err := r.replayer.replayFrames(ctx, g, offset, (*scanner).frame); err != nil {
			return err
		}
	}
	return r.replayer.checkpoint(ctx, alreadySynced)
}

// discardLayers forgets the changes that the rebuilt index will have, and returns where they end.
func (s *engine) discardLayers() Position {
	s.uncommitted = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, y := range [...]*layer{s.frozen, s.active} {
		s.noteIndexed(y.laneChanges())
		s.indexBytes += y.growth
	}
	s.frozen, s.active = newLayer(), newLayer()
	s.generation++
	s.publishUsageLocked()
	return s.applied
}
