package journal

import (
	"maps"
	"slices"
)

// reclaim deletes the oldest segments if nothing in them is live, or else moves
// what is if the log holds too much that is not. more asks for another checkpoint
// and another call. The caller holds keeping, and has just written a checkpoint.
func (s *engine) reclaim() (more bool, err error) {
	if len(s.openSnapshots()) > 0 {
		return false, nil
	}
	live := s.index.Usage().Segments
	old := s.disk.before(s.checkpointed.Segment)
	s.mu.Lock()
	catalog, catalogBytes := s.progress.catalog, s.catalogBytes
	s.mu.Unlock()
	if s.kind.HoldsBodies {
		catalogBytes = 0
	}

	dead := 0
	for dead < len(old) && live[old[dead].number] == 0 {
		dead++
	}
	// Deleting the catalog means writing it again, which must be worth while.
	if totalBytes(old[:dead]) < 2*catalogBytes {
		for dead > 0 && old[dead-1].number >= catalog {
			dead--
		}
	}
	if dead > 0 {
		if err := s.trim(old[dead-1].number + 1); err != nil {
			return false, err
		}
		old = old[dead:]
	}

	if !s.wasteful(old, live, 2*catalogBytes) {
		return false, nil
	}
	return s.compact(old, live)
}

func totalBytes(segments []segment) (n int64) {
	for _, g := range segments {
		n += g.end
	}
	return n
}

// wasteful reports whether segments hold so much dead data that copying the
// live part is due. With as much dead as live, copying at most doubles the
// writes. A disk that is short justifies more, and cannot wait for all of a backlog to
// be that dead if its oldest part is. Whoever wants room on a full one may be waiting to make
// the very dead data that would tip the balance.
func (s *engine) wasteful(segments []segment, live map[int64]int64, catalogBytes int64) bool {
	short, liveBytes, waste := s.disk.isShort(), catalogBytes, -catalogBytes
	for _, g := range segments {
		liveBytes, waste = liveBytes+live[g.number], waste+g.end-live[g.number]
		if short && waste > liveBytes+s.disk.smallBytes {
			return true
		}
	}
	if s.disk.full.Load() && s.disk.isWanted() {
		return waste > min(liveBytes/8, s.disk.reserveBytes/16)+s.disk.smallBytes
	}
	if short {
		return waste > liveBytes/8+s.disk.smallBytes
	}
	return waste > liveBytes+s.disk.segmentBytes
}

// trim deletes the segments before first, once the log can do without them.
func (s *engine) trim(first int64) error {
	s.mu.Lock()
	catalog := s.progress.catalog
	s.mu.Unlock()
	if catalog < first && !s.kind.HoldsBodies {
		var err error
		if catalog, err = s.writeCatalog(); err != nil {
			return err
		}
	}
	// The catalog is synced with the trim. Should the trim alone reach the disk, it
	// is beyond a torn frame, and is cut off.
	err := s.write(maxOpBytes, true, func(f *frame) {
		p := s.progress
		p.first, p.catalog = max(p.first, first), catalog
		f.op(opTrim)
		f.ops = p.append(f.ops)
	})
	if err != nil {
		return err
	}
	return s.disk.deleteBefore(first)
}

// writeCatalog carries every queue's record and mark forward, and returns the
// segment from which the log has them all.
func (s *engine) writeCatalog() (from int64, err error) {
	s.mu.Lock()
	from = s.applied.Segment
	queues := slices.Collect(maps.Values(s.queues))
	s.mu.Unlock()
	for len(queues) > 0 {
		n, size := 0, int64(0)
		s.mu.Lock()
		for ; n < len(queues) && size < s.disk.chunkBytes(); n++ {
			size += int64(queueBytes(&queues[n].Queue))
		}
		s.mu.Unlock()
		chunk := queues[:n]
		err := s.write(size, false, func(f *frame) {
			for _, q := range chunk {
				if s.queues[q.ID] == q {
					f.op(opCarry, int64(q.Delivered))
					f.record(&q.Queue)
				}
			}
		})
		if err != nil {
			return 0, err
		}
		queues = queues[n:]
	}
	return from, nil
}
