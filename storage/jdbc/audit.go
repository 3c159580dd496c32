package jdbc

import (
	"context"
	"errors"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/sqldb"
)

// Flaw is a record whose message is missing from the tables, or is not as it was written.
type Flaw = sqldb.Flaw

// Audit reads every record in the tables of a jdbc or jdbc-journal store, shows visit
// those with a flaw, and counts them all. It changes nothing, and the store may be open.
func Audit(ctx context.Context, base storage.Options, o Options, visit func(Flaw) error) (records int, err error) {
	db, err := sqldb.Open(ctx, base, sqldb.Options(o), sqldb.Claim{Kind: sqldb.AnyKind, ReadOnly: true})
	if err != nil {
		return 0, err
	}
	records, err = db.Audit(ctx, visit)
	return records, errors.Join(err, db.Close())
}
