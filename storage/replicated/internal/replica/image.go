package replica

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/waits"
	"github.com/ferrymq/ferry/storage/transfer"
	"github.com/ferrymq/ferry/storage/vfs"
)

// Note looks at the outcome of a read, and returns it. A store that cannot be read is to be replaced, unless the cause passes.
func (r *Replica) Note(err error) error {
	if err != nil && !errors.Is(err, storage.ErrClosed) && !errors.Is(err, context.Canceled) && !vfs.IsFull(err) && !vfs.IsShortage(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.damage == nil {
			r.damage = err
		}
	}
	return err
}

// Snapshot returns the store as it stands, for a backup or an image.
func (r *Replica) Snapshot(ctx context.Context) (storage.Snapshot, error) {
	local, err := r.Current(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, err := local.Snapshot()
	if err != nil {
		return nil, err
	}
	return watchedSnapshot{snapshot, r}, nil
}

type watchedSnapshot struct {
	storage.Snapshot
	replica *Replica
}

func (s watchedSnapshot) Read(r storage.Range) ([]storage.Record, error) {
	records, err := s.Snapshot.Read(r)
	return records, s.replica.Note(err)
}

// WriteImage streams the store to another node. Each message is checked as it is read, so damage ends the stream and is not copied.
func (r *Replica) WriteImage(ctx context.Context, w io.Writer) error {
	if damage := r.State().Damage; damage != nil {
		return damage
	}
	written, _ := r.flush(true) // It carries the index even if nothing is recent.
	if err := written.wait(ctx); err != nil {
		return err
	}
	snapshot, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	return errors.Join(transfer.WriteImage(ctx, snapshot, w), snapshot.Close())
}

// Replace fills a new store from an image, and takes it in place of the old one, which it closes. record must make that
// choice durable. Until then the old store stays in use, so the cluster never has fewer copies. After an error the new one is closed.
func (r *Replica) Replace(ctx context.Context, image io.Reader, fresh storage.Store, record func() error) error {
	r.checkpointing.Lock()
	defer r.checkpointing.Unlock()
	stop := context.AfterFunc(ctx, func() { _ = fresh.Close() }) // A disk that fails would hold its batches for ever.
	err := transfer.ReadImage(ctx, whileRoom{image, fresh}, fresh)
	if from := r.log.Checkpoint().Index; !stop() {
		err = ctx.Err()
	} else if err == nil && fresh.Applied() < from {
		err = fmt.Errorf("the copy ends at entry %d of the log, and this node needs one that reaches %d", fresh.Applied(), from)
	} else if err == nil {
		err = record()
	}
	if err != nil {
		return errors.Join(err, fresh.Close())
	}
	old := r.Local()
	r.Adopt(fresh)
	_ = old.Close() // It is of no further use, whatever its state.
	waits.Signal(r.wake)
	return nil
}

// whileRoom ends an image before it has filled the disk.
type whileRoom struct {
	io.Reader
	store storage.Store
}

func (w whileRoom) Read(p []byte) (int, error) {
	if status := w.store.Status(); status.Full && !status.Behind {
		return 0, errors.New("the disk has no room for a copy beside the old store; free some, or stop the node and empty its data folder")
	}
	return w.Reader.Read(p)
}
