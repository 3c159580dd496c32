package journal

import (
	"sync"

	"github.com/ferrymq/ferry/storage"
)

// Queues implements storage.Store. It writes a checkpoint first: only the index
// can tell whether a remove named a record that existed.
func (s *engine) Queues() ([]storage.QueueState, error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	return s.index.Queues(s.ctx)
}

// Snapshot implements storage.Store. It writes a checkpoint first, and no
// segment is reclaimed until it is closed.
func (s *engine) Snapshot() (storage.Snapshot, error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	index, err := s.index.Snapshot(s.ctx)
	if err != nil {
		return nil, err
	}
	s.snapshots.Add(1)
	return &snapshot{store: s, index: index}, nil
}

func (s *engine) catchUp() error {
	if s.ctx.Err() != nil {
		return storage.ErrClosed
	}
	return s.flush(s.ctx, s.barrier)
}

type snapshot struct {
	store *engine
	index IndexSnapshot
	once  sync.Once
}

func (n *snapshot) Queues() ([]storage.QueueState, error) { return n.index.Queues(n.store.ctx) }

func (n *snapshot) Read(r storage.Range) ([]storage.Record, error) {
	if n.store.ctx.Err() != nil {
		return nil, storage.ErrClosed
	}
	entries, err := n.index.Read(n.store.ctx, r)
	if err != nil {
		return nil, err
	}
	return n.store.disk.records(r.Queue, entries)
}

func (n *snapshot) Close() (err error) {
	n.once.Do(func() {
		err = n.index.Close()
		n.store.snapshots.Add(-1)
	})
	return err
}
