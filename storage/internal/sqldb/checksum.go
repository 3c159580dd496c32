package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/storage/internal/codec"
)

// checksumColumn ends ferry_pending, and has the CRC-32C of the message, since not
// every database checks its pages. Tables from before it work without, and rows
// in which it is NULL are checked only for their size.
const checksumColumn = "checksum BIGINT"

// pendingWithoutChecksums is the part of ferry_pending that every store has.
func pendingWithoutChecksums() *table {
	t := *pendingTable
	t.columns = t.columns[:len(t.columns)-1]
	return &t
}

// adoptChecksums starts using the column, and adds it if it is missing and that is allowed.
func (db *DB) adoptChecksums(ctx context.Context) error {
	var present bool
	err := db.readers.use(ctx, func(s *session) error {
		rows, err := s.conn.QueryContext(ctx, db.complete("SELECT * FROM {ferry_pending} WHERE 1 = 0"))
		if err != nil {
			return err
		}
		names, err := rows.Columns()
		present = slices.Contains(names, "checksum")
		return errors.Join(err, rows.Err(), rows.Close())
	})
	if err == nil && (present || !db.claim.ReadOnly && db.addChecksumColumn(ctx)) {
		db.pending = pendingTable
	}
	return err
}

func (db *DB) addChecksumColumn(ctx context.Context) (added bool) {
	statement := db.complete("ALTER TABLE {ferry_pending} ADD COLUMN " + checksumColumn)
	err := errors.New("createTablesOnStartup is off")
	if !db.SkipCreateTables {
		ctx, cancel := context.WithTimeout(ctx, db.Lease/2) // It may wait for a lock, and nothing renews the lease yet.
		defer cancel()
		err = db.writers.use(ctx, func(s *session) error { return s.script(ctx, statement) })
	}
	if err != nil {
		db.log.Warn().Str("error", db.dialect.condense(err)).Str("statement", statement).
			Msg("messages are stored without checksums until an administrator runs this statement and ferry is restarted")
	}
	return err == nil
}

func checksum(data []byte) int64 { return int64(codec.Sum(0, data)) }

func (e *entry) isSound() bool {
	return e.found && len(e.Data) == e.size && (!e.checksum.Valid || e.checksum.Int64 == checksum(e.Data))
}

// refuseFlawed is what an ordinary read does with an entry that is not sound.
func refuseFlawed(q *queue, e *entry) error {
	return fmt.Errorf("%w: message %d of %q is missing from the tables or was altered; to go on without it, "+
		"stop ferry and run `ferry store repair`", errDamaged, e.Seq, q.label)
}
