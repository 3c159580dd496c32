package jdbcjournal

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/sqldb"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	// idName is the file whose content the tables must repeat. It is compared
	// before anything is written, so that a broker with another folder cannot
	// take the tables from the one that is using them.
	idName = "tables.id"
	// sliceBytes is how much of a checkpoint's bodies is in memory at once.
	sliceBytes = 2 << 20
	// stepRemoves is how many go in one transaction on a full disk.
	stepRemoves = 1024
)

// index presents the database as the journal's Index.
type index struct {
	fs       vfs.FS
	base     storage.Options
	options  sqldb.Options
	readOnly bool
	db       *sqldb.DB
}

func (x *index) Load(ctx context.Context) ([]byte, error) {
	id, err := x.storeID()
	if err != nil {
		return nil, fmt.Errorf("identify the journal: %w", err)
	}
	claim := sqldb.Claim{Kind: kindName, StoreID: id, Exclusive: true, ReadOnly: x.readOnly}
	if x.db, err = sqldb.Open(ctx, x.base, x.options, claim); err != nil {
		return nil, err
	}
	return x.db.Position(), nil
}

func (x *index) storeID() (string, error) {
	path := filepath.Join(x.base.Dir, idName)
	stored, err := vfs.ReadFile(x.fs, path)
	if !errors.Is(err, fs.ErrNotExist) || x.readOnly {
		return strings.TrimSpace(string(stored)), err
	}
	id := rand.Text()
	if err := vfs.WriteFile(x.fs, path+".new", []byte(id+"\n")); err != nil {
		return "", err
	}
	if err := x.fs.Rename(path+".new", path); err != nil {
		return "", err
	}
	return id, x.fs.SyncDir(x.base.Dir)
}

func (x *index) Reset() error {
	return errors.New("the tables hold the only copy of their messages, and cannot be rebuilt")
}

func (x *index) Commit(ctx context.Context, changes *journal.Changes) error {
	putBytes := putBytes(changes)
	err := x.requireRoom(putBytes)
	if err == nil {
		err = x.db.Checkpoint(ctx, func(yield func([]*storage.Batch, error) bool) {
			for b, err := range changes.Batches(sliceBytes) {
				if !yield([]*storage.Batch{b}, err) {
					return
				}
			}
		}, changes.Checkpoint)
	}
	if !vfs.IsFull(err) {
		return err
	}
	// An earlier attempt at the same changes may have succeeded after all.
	if err := x.db.Settle(ctx); err != nil {
		return err
	}
	switch {
	case putBytes == 0:
		return x.commitInSteps(ctx, changes)
	case bytes.Equal(x.db.Position(), changes.Checkpoint):
		return nil
	}
	return fmt.Errorf("SQLite needs %s for it: %w", humanize.IBytes(uint64(sqldb.EmbeddedWrites*putBytes)), journal.ErrCheckpointTooLarge)
}

// commitInSteps is for changes without puts whose one transaction the disk cannot take.
// The position moves with the last step, and a replay that repeats the others changes nothing.
func (x *index) commitInSteps(ctx context.Context, changes *journal.Changes) error {
	commit := func(b *storage.Batch, position []byte) error {
		// A step that is in doubt must not be taken for this one.
		if err := x.db.Settle(ctx); err != nil {
			return err
		}
		return x.db.Checkpoint(ctx, func(yield func([]*storage.Batch, error) bool) { yield([]*storage.Batch{b}, nil) }, position)
	}
	rest := &storage.Batch{}
	for b, err := range changes.Batches(sliceBytes) {
		if rest = b; err != nil {
			return err
		}
	}
	for removes := range slices.Chunk(rest.Removes, stepRemoves) {
		if err := commit(&storage.Batch{Removes: removes}, x.db.Position()); err != nil {
			return err
		}
	}
	rest.Removes = nil
	return commit(rest, changes.Checkpoint)
}

func putBytes(changes *journal.Changes) (bytes int64) {
	for _, lane := range changes.Lanes {
		for i := range lane.Edits {
			if e := &lane.Edits[i]; e.Action == journal.Put {
				bytes += e.Weight()
			}
		}
	}
	return bytes
}

// requireRoom keeps an embedded database from trying a checkpoint that would fill
// the disk. Its log keeps the space even if it fails,
// which would leave the journal none for the acknowledgements that make room.
func (x *index) requireRoom(putBytes int64) error {
	if putBytes > 0 && x.options.IsEmbedded() && !x.db.HasRoom(sqldb.EmbeddedWrites*putBytes) {
		return journal.ErrCheckpointTooLarge
	}
	return nil
}

// OwedBytes keeps the journal off the space that the embedded database is about to take.
func (x *index) OwedBytes() int64 {
	if x.db == nil {
		return 0
	}
	return x.db.OwedBytes()
}

// Writes is how often a message that is handed over is written to the journal's disk again.
func (x *index) Writes() int64 {
	if x.options.IsEmbedded() {
		return sqldb.EmbeddedWrites
	}
	return 0
}

func (x *index) Usage() journal.IndexUsage {
	return journal.IndexUsage{Bytes: x.db.Status().UsedBytes}
}

func (x *index) Outage() error { return x.db.Status().Err }

func (x *index) EachQueue(ctx context.Context, visit func(*storage.QueueState) error) error {
	states, err := x.db.Queues(ctx)
	for i := 0; i < len(states) && err == nil; i++ {
		err = visit(&states[i])
	}
	return err
}

func (x *index) Read(ctx context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	records, err := x.db.Read(ctx, r)
	return journal.Held(records, room), err
}

func (x *index) Due(ctx context.Context, r storage.DueRange, room []journal.Entry) ([]journal.Entry, error) {
	records, _, err := x.db.Due(ctx, r)
	return journal.Held(records, room), err
}

func (x *index) Snapshot(context.Context) (journal.IndexSnapshot, error) {
	tables, err := x.db.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot{tables}, nil
}

func (x *index) Close() error {
	if x.db == nil {
		return nil
	}
	return x.db.Close()
}

type snapshot struct{ tables *sqldb.Snapshot }

func (s snapshot) EachQueue(_ context.Context, visit func(*storage.QueueState) error) error {
	return storage.EachQueue(s.tables, visit)
}

func (s snapshot) Read(_ context.Context, r storage.Range, room []journal.Entry) ([]journal.Entry, error) {
	records, err := s.tables.Read(r)
	return journal.Held(records, room), err
}

func (s snapshot) Due(_ context.Context, r storage.DueRange, room []journal.Entry) ([]journal.Entry, error) {
	records, _, err := s.tables.Due(r)
	return journal.Held(records, room), err
}

func (s snapshot) Close() error { return s.tables.Close() }
