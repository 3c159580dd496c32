package journal

import (
	"context"
	"math"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

// The index is asked for lookupCount entries at a time, and the answers are
// remembered for up to maxLookups lanes.
const (
	lookupCount = 64
	maxLookups  = 512
)

// lookups finds single entries of an index that stands still, cheaply if they ascend.
type lookups struct {
	ctx   context.Context
	index IndexReader
	known map[laneID]lookup
}

// lookup is every entry of a lane of the index with after < Seq <= through.
type lookup struct {
	after, through storage.Seq
	entries        []Entry
}

func newLookups(ctx context.Context, index IndexReader) lookups {
	return lookups{ctx, index, map[laneID]lookup{}}
}

// find returns nil if the index has no such entry.
func (l lookups) find(id laneID, seq storage.Seq) (*Entry, error) {
	known := l.known[id]
	if seq <= known.after || seq > known.through {
		entries, err := l.index.Read(l.ctx, storage.Range{
			Queue: id.queue, Priority: int(id.priority), After: seq - 1, Through: storage.MaxSeq,
			MaxCount: lookupCount, MaxBytes: math.MaxInt,
		}, nil)
		if err != nil {
			return nil, err
		}
		known = lookup{after: seq - 1, through: storage.MaxSeq, entries: entries}
		if len(entries) == lookupCount {
			known.through = entries[lookupCount-1].Seq
		}
		if len(l.known) == maxLookups {
			clear(l.known)
		}
		l.known[id] = known
	}
	if i, ok := slices.BinarySearchFunc(known.entries, Entry{Seq: seq}, BySeq); ok {
		return &known.entries[i], nil
	}
	return nil, nil
}
