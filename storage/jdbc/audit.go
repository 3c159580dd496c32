package jdbc

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/folder"
	"github.com/ferrymq/ferry/storage/internal/sqldb"
)

// Flaw is a record whose message is missing from the tables, or is not as it was written.
type Flaw = sqldb.Flaw

// Audit reads every record in the tables of a jdbc or jdbc-journal store, shows visit
// those with a flaw, and counts them all. It changes nothing, and the store may be open.
// If it fails, the flaws prove nothing.
func Audit(ctx context.Context, base storage.Options, o Options, visit func(Flaw) error) (records int, err error) {
	if err := checkMarker(base, o); err != nil {
		return 0, err
	}
	db, err := sqldb.Open(ctx, base, sqldb.Options(o), sqldb.Claim{Kind: sqldb.AnyKind, ReadOnly: true})
	if err != nil {
		return 0, err
	}
	records, err = db.Audit(ctx, visit)
	return records, errors.Join(err, db.Close())
}

// checkMarker fails if the folder of an embedded database has a damaged marker.
func checkMarker(base storage.Options, o Options) error {
	if !sqldb.Options(o).IsEmbedded() {
		return nil
	}
	if err := folder.Check(base.Dir, kind, folderVersion); errors.Is(err, folder.ErrBadMarker) {
		return err
	}
	return nil
}

// RepairMarker writes the marker of an embedded jdbc store again, if it is damaged.
func RepairMarker(ctx context.Context, base storage.Options, o Options) (repaired bool, err error) {
	if checkMarker(base, o) == nil {
		return false, nil
	}
	db, err := sqldb.Open(ctx, base, sqldb.Options(o), sqldb.Claim{Kind: kind, ReadOnly: true}) // The folder must be such a store's.
	if err != nil {
		return false, err
	}
	if err := errors.Join(db.Close(), os.Remove(filepath.Join(base.Dir, folder.MarkerName))); err != nil {
		return false, err
	}
	lock, err := folder.Claim(ctx, base, kind, folderVersion)
	if err != nil {
		return false, err
	}
	return true, lock.Close()
}
