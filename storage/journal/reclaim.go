package journal

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// Deleting the catalog means writing it again, which must free so many times its size.
const catalogGain, catalogGainIfShort = 8, 2

// reclaimer deletes segments. Its callers hold checkpointer.mu.
type reclaimer struct {
	ctx         context.Context
	log         zerolog.Logger
	state       *state
	disk        *disk
	writer      *writer
	checkpoints *checkpointer
	// immovable is the last segment that was logged as too large to move.
	immovable int64
}

// reclaim deletes the oldest segments if nothing in them is live, or else moves what is
// if the log holds too much that is not. more asks for another checkpoint and another
// call. indexed says that a checkpoint has just succeeded.
func (r *reclaimer) reclaim(indexed bool) (more bool, err error) {
	c := r.checkpoints
	if len(c.openSnapshots()) > 0 {
		return false, nil
	}
	old, live, catalogBytes := r.disk.before(c.at.Segment), c.index.Usage().Segments, int64(0)
	if sp := r.disk.space; indexed && sp.isShort() && c.at.Offset-live[c.at.Segment] > sp.segmentBytes {
		if err := r.moveOnFrom(c.at.Segment); !vfs.IsFull(err) { // Otherwise older segments may yet make the room for it.
			return err == nil, err
		}
	}
	if len(old) == 0 {
		return false, nil
	}
	if !c.kind.HoldsBodies {
		if catalogBytes = r.state.gauges.catalogBytes.Load(); r.disk.space.isShort() {
			catalogBytes *= catalogGainIfShort
		} else {
			catalogBytes *= catalogGain
		}
		if !indexed {
			if live, err = r.withoutDeparted(live); err != nil {
				return false, err
			}
		}
	}

	dead := 0
	for dead < len(old) && live[old[dead].number] == 0 {
		dead++
	}
	if catalog := r.state.currentProgress().catalog; totalBytes(old[:dead]) < catalogBytes {
		for dead > 0 && old[dead-1].number >= catalog {
			dead--
		}
	}
	if dead > 0 {
		if err := r.trim(old[dead-1].number + 1); err != nil {
			return false, err
		}
		old = old[dead:]
	}

	if !r.wasteful(old, live, catalogBytes) {
		return false, nil
	}
	return r.compact(old, live, indexed)
}

// moveOnFrom puts the next checkpoint past a segment in which a huge message lies dead. Otherwise
// only a send would, and that may be waiting for the segment's room.
func (r *reclaimer) moveOnFrom(segment int64) error {
	st := r.state
	return r.writer.write(internalWrite{size: maxOpBytes, after: segment, encode: func(f *frame) {
		f.ops = st.currentProgress().appendTrim(f.ops) // It trims nothing more.
		st.mu.Lock()
		defer st.mu.Unlock()
		st.active.changed = true
	}})
}

// withoutDeparted takes from the index's weights the entries that the layers have removed or moved.
func (r *reclaimer) withoutDeparted(indexed map[int64]int64) (map[int64]int64, error) {
	live, entries := maps.Clone(indexed), newLookups(r.ctx, r.checkpoints.index)
	drops, departed := r.state.departures()
	for _, id := range drops {
		rest := storage.Range{Queue: id, Priority: storage.AnyPriority, Through: storage.MaxSeq, MaxCount: 4096, MaxBytes: math.MaxInt}
		for more := true; more; {
			found, err := r.checkpoints.index.Read(r.ctx, rest, nil)
			if err != nil {
				return nil, err
			}
			for i := range found {
				live[found[i].At.Segment] -= found[i].Weight()
				rest.After = found[i].Seq
			}
			more = len(found) == rest.MaxCount
		}
	}
	for id, seqs := range departed {
		slices.Sort(seqs)
		for _, seq := range slices.Compact(seqs) {
			if e, err := entries.find(id, seq); err != nil {
				return nil, err
			} else if e != nil {
				live[e.At.Segment] -= e.Weight()
			}
		}
	}
	return live, nil
}

// departures lists the queues that the layers have dropped, and the older records of
// other queues that they have removed or moved. A record may be listed twice.
func (st *state) departures() (drops []storage.QueueID, departed map[laneID][]storage.Seq) {
	st.mu.Lock()
	defer st.mu.Unlock()
	drops = slices.Concat(st.frozen.drops, st.active.drops)
	slices.Sort(drops)
	drops, departed = slices.Compact(drops), map[laneID][]storage.Seq{}
	for _, y := range [...]*layer{st.frozen, st.active} {
		for id, l := range y.lanes {
			if _, dropped := slices.BinarySearch(drops, id.queue); !dropped {
				departed[id] = l.appendDeparted(departed[id])
			}
		}
	}
	return drops, departed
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
func (r *reclaimer) wasteful(segments []segment, live map[int64]int64, catalogBytes int64) bool {
	sp := r.disk.space
	short, liveBytes, waste := sp.isShort(), catalogBytes, -catalogBytes
	for _, g := range segments {
		kept := live[g.number] + sp.framing(live[g.number])
		liveBytes, waste = liveBytes+kept, waste+g.end-kept
		if short && waste > liveBytes+sp.smallBytes {
			return true
		}
	}
	if sp.full.Load() && sp.isWanted() || sp.refused.Load() {
		return waste > min(liveBytes/8, sp.segmentBytes/4)+sp.smallBytes
	}
	if short {
		return waste > liveBytes/8+sp.smallBytes
	}
	return waste > liveBytes+sp.segmentBytes
}

// trim deletes the segments before first, once the log can do without them.
func (r *reclaimer) trim(first int64) error {
	catalog := r.state.currentProgress().catalog
	if catalog < first && !r.state.holdsBodies {
		var err error
		if catalog, err = r.writeCatalog(); err != nil {
			return err
		}
	}
	// The catalog is synced with the trim, and so are the removes and copies that emptied the
	// segments. Should the trim alone reach the disk, it is beyond a torn frame, and is cut off.
	err := r.writer.write(internalWrite{size: maxOpBytes, sync: true, encode: func(f *frame) {
		p := r.state.currentProgress()
		p.first, p.catalog = max(p.first, first), catalog
		f.ops = p.appendTrim(f.ops)
	}})
	if err != nil {
		return err
	}
	return r.disk.deleteBefore(first)
}

// writeCatalog carries every queue's record and mark forward, and returns the
// segment from which the log has them all.
func (r *reclaimer) writeCatalog() (from int64, err error) {
	st, next, more := r.state, storage.QueueID(0), true
	from = st.position().Segment
	for size := min(st.gauges.catalogBytes.Load(), r.disk.space.chunkBytes()); more && err == nil; {
		err = r.writer.write(internalWrite{size: size, encode: func(f *frame) {
			st.mu.Lock()
			defer st.mu.Unlock()
			f.restates, more = true, false
			for id, value := range st.queues.From(next) {
				if need := int64(1 + len(value)); int64(len(f.ops))+need > size {
					next, more, size = id, true, max(need, r.disk.space.chunkBytes())
					break
				}
				f.ops = append(append(f.ops, byte(opCarry)), value...)
			}
		}})
	}
	return from, err
}
