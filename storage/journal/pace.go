package journal

import (
	"sync/atomic"
	"time"

	"github.com/ferrymq/ferry/storage"
)

const (
	// The writer gives way when lagCheckpoints' worth of changes, and at least
	// minLagEntries, are waiting. It does so for maxPause at a time.
	lagCheckpoints = 4
	minLagEntries  = 16 << 10
	maxPause       = 250 * time.Millisecond
)

// pace bounds memory when a local index is slower than the writer, by having the
// writer give way to the keeper. An index that is failing is not waited for, and one
// that holds bodies is never lagging; maxBehind bounds those.
type pace struct {
	lagging, failing atomic.Bool
	// yielding has the writer give way for one round of the keeper on the last of
	// the disk. Removes free nothing by themselves, and the keeper needs room too.
	yielding atomic.Bool
	// awaited is above zero while the keeper is itself waiting for the writer.
	awaited atomic.Int32
	changed chan struct{}
}

func (p *pace) mustPause() bool {
	return (p.lagging.Load() || p.yielding.Load()) && !p.failing.Load() && p.awaited.Load() <= 0
}

func (p *pace) set(flag *atomic.Bool, value bool) {
	if flag.Swap(value) != value {
		signal(p.changed)
	}
}

// giveWay is called by the writer between commits.
func (s *engine) giveWay() {
	if !s.pace.mustPause() {
		return
	}
	for timeout := time.After(maxPause); s.pace.mustPause(); {
		select {
		case <-s.pace.changed:
		case <-s.ctx.Done():
			return
		case <-timeout:
			return
		}
	}
}

// await applies one of the store's own batches, and waits for it.
func (s *engine) await(b *storage.Batch) error {
	done := make(chan error, 1)
	b.Done = func(err error) {
		s.pace.awaited.Add(-1)
		done <- err
	}
	// The writer is let go only once the batch is there to stop it again.
	s.inbox.Put(b)
	s.pace.awaited.Add(1)
	signal(s.pace.changed)
	return <-done
}
