package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/folder"
	"github.com/ferrymq/ferry/storage/internal/inbox"
)

// engine implements storage.Store.
type engine struct {
	*reader
	log   zerolog.Logger
	lock  *folder.Lock // nil on a file system other than the OS's
	inbox *inbox.Inbox

	space     *space
	writer    *writer
	snapshots *snapshots
	reclaimer *reclaimer

	cancel    context.CancelFunc // ends the context of every part, as Close begins
	writing   sync.WaitGroup
	helpers   sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

// Open waits for the folder's lock, recovers the store and starts it.
func Open(ctx context.Context, common storage.Options, opts Options, kind Kind) (storage.Store, error) {
	s, err := open(ctx, common, opts, kind)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func open(ctx context.Context, common storage.Options, opts Options, kind Kind) (*engine, error) {
	var lock *folder.Lock
	if opts.FS == nil {
		var err error
		if lock, err = folder.Claim(ctx, common, kind.Name, formatVersion); err != nil {
			return nil, err
		}
	}
	opts = opts.withDefaults(kind)
	s := assemble(context.WithoutCancel(ctx), common, opts, kind)
	s.lock = lock
	r := recovery{checkpointer: s.checkpoints, writer: s.writer, opts: opts, wasStore: lock != nil && lock.WasMarked}
	if err := r.run(ctx); err != nil {
		s.cancel()
		_ = s.release() // err is the one to report
		return nil, err
	}
	s.space.adjustReserve()
	m := &maintainer{reclaimer: s.reclaimer, inbox: s.inbox, interval: opts.CheckpointInterval}
	s.writing.Go(s.writer.run)
	s.helpers.Go(m.run)
	s.helpers.Go(func() { s.space.tendSpares(s.ctx) })
	return s, nil
}

func assemble(ctx context.Context, common storage.Options, opts Options, kind Kind) *engine {
	s := &engine{log: common.Log, inbox: inbox.New()}
	ctx, s.cancel = context.WithCancel(ctx)
	st, index := newState(opts, kind), kind.NewIndex(opts.FS, common.Dir, false)
	d := newDisk(opts, common, kind, st.gauges)
	if s.space = d.space; !kind.HoldsBodies {
		s.space.rewrites = 1
	} else if database, ok := index.(localDatabase); ok {
		s.space.database, s.space.rewrites = database, database.Writes()
	}
	s.writer = newWriter(ctx, common.Log, s.inbox, st, d)
	c := &checkpointer{kind: kind, log: common.Log, state: st, disk: d, index: index, sync: s.writer.barrier, fence: s.writer.fence}
	s.reader = &reader{ctx: ctx, state: st, disk: d, index: index, checkpoints: c}
	s.snapshots = &snapshots{ctx: ctx, checkpoints: c}
	c.openSnapshots = s.snapshots.list
	s.reclaimer = &reclaimer{ctx: ctx, log: common.Log, state: st, disk: d, writer: s.writer, checkpoints: c}
	return s
}

// Apply implements storage.Store.
func (s *engine) Apply(b *storage.Batch) { s.inbox.Put(b) }

// Reserve implements storage.Store.
func (s *engine) Reserve(need storage.Need) (storage.Reservation, bool) {
	reservation, ok := s.inbox.Reserve(s.space.cost(need), func() int64 { return s.space.usable(need.Copy) })
	if !ok {
		s.space.want()
	}
	return reservation, ok
}

// Release implements storage.Store.
func (s *engine) Release(r storage.Reservation) { s.inbox.Release(r) }

// LastSeq implements storage.Store.
func (s *engine) LastSeq() storage.Seq { return s.state.currentProgress().lastSeq }

// Applied implements storage.Store.
func (s *engine) Applied() uint64 { return s.state.currentProgress().lastIndex }

// Snapshot implements storage.Store.
func (s *engine) Snapshot() (storage.Snapshot, error) { return s.snapshots.take() }

// Status implements storage.Store. UsedBytes counts what is live, so that it
// falls as messages are consumed rather than a segment at a time.
func (s *engine) Status() storage.Status {
	gauges := s.state.gauges
	status := storage.Status{Full: s.space.full.Load(), UsedBytes: gauges.usedBytes.Load(), Degraded: s.index.Outage()}
	status.LargestBytes, status.KeepsCopies = s.space.largestNeed.Load(), s.space.database != nil
	if err := s.writer.failure.Load(); err != nil {
		status.Err = *err
	} else if errors.Is(status.Degraded, storage.ErrFenced) {
		status.Err = status.Degraded
	}
	if err := s.checkpoints.trouble.Load(); err != nil && status.Degraded == nil {
		status.Degraded = *err
	}
	// Sends overflow while an index is away, but wait for one that is only slow.
	if gauges.overfull.Load() && (status.Degraded == nil || !s.state.holdsBodies) {
		status.Behind = !status.Full
		status.Full, status.Degraded = true, cmp.Or(status.Degraded, storage.ErrBehind)
	}
	return status
}

// Close implements storage.Store.
func (s *engine) Close() error {
	s.closeOnce.Do(func() {
		s.cancel()
		s.helpers.Wait()
		s.checkpoints.mu.Lock()
		defer s.checkpoints.mu.Unlock()
		s.inbox.Close()
		s.writing.Wait()

		err := s.writer.barrier()
		if err == nil {
			s.lastCheckpoint()
			err = s.writer.seal()
		}
		if err != nil {
			err = fmt.Errorf("close the journal: %w", cmp.Or(s.Status().Err, err))
		}
		s.space.spares.drop()
		s.disk.saveStamps()
		s.closeErr = errors.Join(err, s.release())
	})
	return s.closeErr
}

func (s *engine) lastCheckpoint() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := s.checkpoints.flush(ctx); err != nil {
		s.log.Warn().Err(err).Msg("no checkpoint at shutdown; the next start replays the journal")
	}
}

func (s *engine) release() error {
	err := errors.Join(s.writer.tail.close(), s.index.Close())
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
