// Package jdbc is the store that keeps everything in a SQL database:
// PostgreSQL, MySQL, MariaDB or an embedded SQLite.
//
// One goroutine commits. Whatever is applied during one transaction forms the
// next, so that a sync is shared by many messages. Brokers that share a database
// elect a master by a lease; the embedded one goes by the folder's file lock.
package jdbc

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/folder"
	"github.com/ferrymq/ferry/storage/internal/inbox"
	"github.com/ferrymq/ferry/storage/internal/sqldb"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	kind          = "jdbc"
	folderVersion = 2

	// A transaction takes no more batches once it has this much, which bounds
	// the wait of the first one and the work that a failure repeats.
	groupRows  = 4096
	groupBytes = 16 << 20
)

type store struct {
	db *sqldb.DB
	// lock and disk are nil unless the database is embedded.
	lock  *folder.Lock
	disk  *diskWatch
	inbox *inbox.Inbox
	// finished is closed when the worker has ended, after it has set failure.
	finished chan struct{}
	failure  error
	watching sync.WaitGroup
	close    func() error
}

// Open opens the store, waiting as a standby while another broker has it.
func Open(ctx context.Context, base storage.Options, o Options) (storage.Store, error) {
	if _, err := o.Check(); err != nil {
		return nil, err
	}
	s := &store{inbox: inbox.New(), finished: make(chan struct{})}
	embedded := sqldb.Options(o).IsEmbedded()
	var err error
	if embedded {
		if s.lock, err = folder.Claim(ctx, base, kind, folderVersion); err != nil {
			return nil, err
		}
		s.disk = &diskWatch{fs: vfs.OS{}, dir: base.Dir, log: base.Log}
	}
	if s.db, err = sqldb.Open(ctx, base, sqldb.Options(o), sqldb.Claim{Kind: kind, Exclusive: embedded}); err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	s.close = sync.OnceValue(s.shutDown)
	if embedded {
		s.measureDisk()
		s.watching.Go(s.watchDisk)
	}
	go s.work()
	return s, nil
}

func (s *store) Apply(b *storage.Batch) { s.inbox.Put(b) }

func (s *store) Reserve(need storage.Need) (storage.Reservation, bool) {
	if s.disk == nil {
		return 0, true
	}
	return s.inbox.Reserve(sqldb.EmbeddedWrites*sqldb.RowBytes(need), func() int64 {
		if space := s.disk.last.Load(); space != nil {
			return vfs.Usable(space.Free, space.Reserve(), need.Copy)
		}
		return math.MaxInt64
	})
}

func (s *store) Release(r storage.Reservation) { s.inbox.Release(r) }

func (s *store) work() {
	defer close(s.finished)
	for taken := s.inbox.Take(nil); len(taken) > 0; taken = s.inbox.Take(taken) {
		for rest := taken; len(rest) > 0; {
			group, changes := nextGroup(rest)
			// Every commit is durable, so a barrier alone has nothing to do.
			if changes && s.failure == nil {
				s.failure = s.db.Commit(context.Background(), group)
				s.measureDisk() // before the reservations end
			} else if err := s.Status().Err; s.failure == nil && errors.Is(err, storage.ErrFenced) {
				s.failure = err
			}
			s.inbox.Finish(group, s.failure)
			clear(group)
			rest = rest[len(group):]
		}
	}
	s.inbox.Refuse(storage.ErrClosed)
}

// nextGroup returns the batches for one transaction, and whether they change anything.
func nextGroup(batches []*storage.Batch) (group []*storage.Batch, changes bool) {
	rows, size := 0, 0
	for i, b := range batches {
		changes = changes || !b.IsEmpty()
		rows += len(b.Queues) + len(b.Notes) + len(b.Removes)
		for _, add := range b.Adds {
			rows, size = rows+len(add.Refs), size+len(add.Data)
		}
		if rows >= groupRows || size >= groupBytes {
			return batches[:i+1], changes
		}
	}
	return batches, changes
}

func (s *store) Queues() ([]storage.QueueState, error) { return s.db.Queues(context.Background()) }

func (s *store) Read(r storage.Range) ([]storage.Record, error) {
	return s.db.Read(context.Background(), r)
}

func (s *store) Due(r storage.DueRange) ([]storage.Record, int64, error) {
	return s.db.Due(context.Background(), r)
}

func (s *store) LastSeq() storage.Seq { return s.db.LastSeq() }

func (s *store) Applied() uint64 { return s.db.Applied() }

func (s *store) Snapshot() (storage.Snapshot, error) {
	snapshot, err := s.db.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

func (s *store) Status() storage.Status {
	status := s.db.Status()
	if s.disk != nil {
		if space := s.disk.last.Load(); space != nil {
			status.Full, status.LargestBytes, status.KeepsCopies = isFull(*space), sqldb.LargestBytes(*space), true
		}
	}
	return status
}

func (s *store) Close() error { return s.close() }

func (s *store) shutDown() error {
	s.inbox.Close()
	look := time.NewTicker(50 * time.Millisecond)
	defer look.Stop()
	var outage error
	for {
		select {
		case <-look.C:
			if outage == nil {
				if outage = s.Status().Err; outage != nil {
					s.db.Abandon()
				}
			}
		case <-s.finished:
			s.watching.Wait()
			var err error
			if errors.Is(s.failure, storage.ErrClosed) {
				err = fmt.Errorf("gave up on changes that were never confirmed: %w", outage)
			}
			return errors.Join(err, s.db.Close(), s.unlock())
		}
	}
}

func (s *store) unlock() error {
	if s.lock == nil {
		return nil
	}
	return s.lock.Close()
}
