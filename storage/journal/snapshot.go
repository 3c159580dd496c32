package journal

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/storage"
)

// snapshots knows the open ones, which keep every segment in place.
type snapshots struct {
	ctx         context.Context
	checkpoints *checkpointer

	mu   sync.Mutex
	open []*snapshot
}

// take writes a checkpoint first.
func (all *snapshots) take() (storage.Snapshot, error) {
	c := all.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.catchUp(all.ctx); err != nil {
		return nil, err
	}
	index, err := c.index.Snapshot(all.ctx)
	if err != nil {
		return nil, err
	}
	stored, _ := decodeCheckpoint(c.stored) // A new store has none, and has made no progress.
	n := &snapshot{all: all, at: c.at, progress: stored.progress, taken: index}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(all.open, n)
	return n, nil
}

// list returns the open ones, oldest first.
func (all *snapshots) list() []*snapshot {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.open)
}

// snapshot is the store as of a place in the log. It outlasts a damaged index,
// since a rebuild passes that place too.
type snapshot struct {
	all      *snapshots
	at       Position
	progress progress
	// taken always has the queues: the log may have their records only beyond at.
	taken IndexSnapshot

	mu sync.RWMutex
	// renewed, unless nil, has the entries, from an index that was rebuilt since.
	renewed IndexSnapshot
	closed  bool
}

func (n *snapshot) LastSeq() storage.Seq { return n.progress.lastSeq }

func (n *snapshot) Applied() uint64 { return n.progress.lastIndex }

func (n *snapshot) Queues() ([]storage.QueueState, error) { return queuesOf(n.all.ctx, n.taken) }

func (n *snapshot) Read(r storage.Range) ([]storage.Record, error) {
	c := n.all.checkpoints
	if n.all.ctx.Err() != nil {
		return nil, storage.ErrClosed
	}
	entries, err := n.entries(r)
	if err != nil && !c.kind.HoldsBodies {
		entries, err = n.entriesOfSoundIndex(r)
	}
	if err != nil {
		return nil, err
	}
	return c.disk.records(r.Queue, entries, r.Limit())
}

func (n *snapshot) entries(r storage.Range) ([]Entry, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return cmp.Or(n.renewed, n.taken).Read(n.all.ctx, r, nil)
}

// entriesOfSoundIndex repeats a read that failed. If a rebuild was the cause, it
// need only wait for that; if the read fails again for damage, it starts one.
func (n *snapshot) entriesOfSoundIndex(r storage.Range) (entries []Entry, err error) {
	c := n.all.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	for range 2 {
		if err = c.rebuildIndex(n.all.ctx); err == nil {
			entries, err = n.entries(r)
		}
		if !c.state.noteDamage(err) {
			break
		}
	}
	return entries, err
}

// renew takes the entries of an index that has been rebuilt as far as n.at.
func (n *snapshot) renew(ctx context.Context, rebuilt Index) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	index, err := rebuilt.Snapshot(ctx)
	if err != nil {
		return err
	}
	if n.renewed != nil {
		closeRead(n.renewed)
	}
	n.renewed = index
	return nil
}

func (n *snapshot) Close() error {
	n.all.mu.Lock()
	n.all.open = slices.DeleteFunc(n.all.open, func(open *snapshot) bool { return open == n })
	n.all.mu.Unlock()

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	if n.closed = true; n.renewed != nil {
		closeRead(n.renewed)
	}
	return n.taken.Close()
}
