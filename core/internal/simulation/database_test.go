package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/memory"
	"github.com/ferrymq/ferry/storage/vfs"
)

// database stands in for jdbc-journal's. Its commits are atomic and durable, and
// may fail before or after they take effect, or be declined for their size.
type database struct {
	hook func(vfs.Op) error

	mu         sync.Mutex
	commits    []storage.Batch
	checkpoint []byte
}

func newDatabase() *database { return &database{hook: func(vfs.Op) error { return nil }} }

func (d *database) clone() *database {
	d.mu.Lock()
	defer d.mu.Unlock()
	twin := newDatabase()
	twin.commits, twin.checkpoint = slices.Clip(d.commits), d.checkpoint
	return twin
}

// databaseIndex reads a database through a memory store that has had its commits.
type databaseIndex struct {
	tables
	database *database
	store    storage.Store
	// taken is the last to take effect, whether or not the journal heard so.
	taken *journal.Changes
}

func (x *databaseIndex) Load(context.Context) ([]byte, error) {
	x.store = memory.New()
	x.tables = tables{x.store}
	for _, b := range x.database.commits {
		x.store.Apply(&b)
	}
	return x.database.checkpoint, storage.ApplyAndWait(x.store, &storage.Batch{})
}

func (x *databaseIndex) Commit(_ context.Context, c *journal.Changes) error {
	d := x.database
	if x.taken == c {
		return nil
	}
	var all storage.Batch
	for b, err := range c.Batches(1000) {
		if err != nil {
			return err
		}
		if len(b.Adds) == 0 {
			all = *b
		}
		all.Adds = append(all.Adds, b.Adds...)
	}
	for range all.Adds {
		if d.hook(vfs.Op{Kind: "weighing", Path: "the database"}) != nil {
			return journal.ErrCheckpointTooLarge
		}
	}
	if err := d.hook(vfs.Op{Kind: "commit", Path: "the database"}); err != nil {
		return err
	}
	d.mu.Lock()
	d.commits, d.checkpoint, x.taken = append(d.commits, all), c.Checkpoint, c
	d.mu.Unlock()
	return errors.Join(storage.ApplyAndWait(x.store, &all), d.hook(vfs.Op{Kind: "reply", Path: "the database"}))
}

func (x *databaseIndex) Snapshot(context.Context) (journal.IndexSnapshot, error) {
	snapshot, err := x.store.Snapshot()
	return tables{snapshot}, err
}

func (x *databaseIndex) Reset() error              { return errors.ErrUnsupported }
func (x *databaseIndex) Usage() journal.IndexUsage { return journal.IndexUsage{} }
func (x *databaseIndex) Outage() error             { return nil }

// tables reads a store or its snapshot as an index.
type tables struct{ from storage.Snapshot }

func (t tables) EachQueue(_ context.Context, visit func(*storage.QueueState) error) error {
	return storage.EachQueue(t.from, visit)
}

func (t tables) Read(_ context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	records, err := t.from.Read(r)
	return journal.Held(records, room), err
}

func (t tables) Due(_ context.Context, r storage.DueRange, room []journal.Entry) ([]journal.Entry, error) {
	records, _, err := t.from.(storage.Store).Due(r)
	return journal.Held(records, room), err
}

func (t tables) Close() error {
	if t.from == nil {
		return nil
	}
	return t.from.Close()
}
