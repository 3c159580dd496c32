package jdbcjournal_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/journal"
)

// stopped is a store that is not running, whose database is outside its folder.
type stopped struct {
	*testing.T
	base     storage.Options
	database string
	options  jdbcjournal.Options
}

// newStopped has messages 2 and 3 in its tables.
func newStopped(t *testing.T) stopped {
	t.Parallel()
	s := stopped{T: t, base: storage.Options{Dir: t.TempDir()}, database: filepath.Join(t.TempDir(), "ferry.db")}
	s.options = jdbcjournal.Options{
		Database: jdbc.Options{DSN: "jdbc:sqlite:" + s.database},
		Journal:  journal.Options{SegmentBytes: 16 << 10, CheckpointInterval: time.Hour, CheckpointBytes: math.MaxInt64},
	}
	s.run(orders(2))
	return s
}

func (s stopped) run(b *storage.Batch) {
	s.Helper()
	store := open(s.T, s.base.Dir, s.options)
	must(s.T, errors.Join(storage.ApplyAndWait(store, b), store.Close()))
}

func order(seq storage.Seq, body string) *storage.Batch {
	return &storage.Batch{Adds: []storage.Add{{Seq: seq, Data: []byte(body), Refs: []storage.Ref{{Queue: 1}}}}}
}

// backUp returns the function that restores the database as it is now.
func (s stopped) backUp() (restore func()) {
	data, err := os.ReadFile(s.database)
	must(s.T, err)
	return func() { must(s.T, os.WriteFile(s.database, data, 0o600)) }
}

func (s stopped) spoil(text string) {
	s.Helper()
	path := filepath.Join(s.base.Dir, "journal-1.log")
	data, err := os.ReadFile(path)
	must(s.T, err)
	data[bytes.Index(data, []byte(text))] ^= 1
	must(s.T, os.WriteFile(path, data, 0o600))
}

// repair requires that the start is refused, and that verify and repair agree on the losses.
func (s stopped) repair(wantLost ...storage.Seq) *journal.Report {
	s.Helper()
	if _, err := jdbcjournal.Open(s.Context(), s.base, s.options); err == nil || !strings.Contains(err.Error(), "`ferry store repair`") {
		s.Errorf("the start gave %v, want it to point to repair", err)
	}
	kind := jdbcjournal.Kind(s.base, s.options.Database)
	found, err := journal.Verify(s.Context(), s.base, s.options.Journal, kind)
	must(s.T, err)
	repaired, err := journal.Repair(s.Context(), s.base, s.options.Journal, kind)
	must(s.T, err)
	for _, report := range []*journal.Report{found, repaired} {
		same := slices.EqualFunc(report.Lost, wantLost, func(l journal.Lost, seq storage.Seq) bool { return l.Seq == seq })
		if len(report.Damage) == 0 || !same {
			s.Errorf("got %+v, want damage that has lost %v", report, wantLost)
		}
	}
	if left, err := journal.Verify(s.Context(), s.base, s.options.Journal, kind); err != nil || len(left.Damage) > 0 {
		s.Errorf("after the repair: %+v, %v", left, err)
	}
	return repaired
}

func (s stopped) requireHolds(want ...storage.Seq) {
	s.Helper()
	store := open(s.T, s.base.Dir, s.options)
	records, err := store.Read(storage.Range{Queue: 1, Through: storage.MaxSeq, MaxCount: 100, MaxBytes: math.MaxInt})
	must(s.T, err)
	var got []storage.Seq
	for _, r := range records {
		got = append(got, r.Seq)
	}
	if !slices.Equal(got, want) {
		s.Errorf("the queue holds %v, want %v", got, want)
	}
}

func TestDamageLosesNothingThatTheTablesHold(t *testing.T) {
	s := newStopped(t)
	s.spoil("body")
	s.spoil("orders")
	for _, damage := range s.repair().Damage {
		if damage.Unknown {
			t.Errorf("%+v is said to have lost more", damage)
		}
	}
	s.run(order(4, "fourth"))
	s.spoil("fourth")
	s.repair()
	s.requireHolds(2, 3, 4)
}

func TestDamageAfterTheCheckpointLosesOnlyItsMessage(t *testing.T) {
	s := newStopped(t)
	restore := s.backUp()
	s.run(order(4, "fourth"))
	s.run(order(5, "fifth"))
	restore()
	s.spoil("fourth")
	s.repair(4)
	s.requireHolds(2, 3, 5)
}

func TestRepairGoesOnFromARestoredDatabase(t *testing.T) {
	s := newStopped(t)
	restore := s.backUp()
	// Each takes a segment of its own, and the first two segments go.
	s.run(order(4, strings.Repeat("x", 20<<10)))
	s.run(order(5, strings.Repeat("x", 20<<10)))
	hasty := s.options
	hasty.Journal.CheckpointInterval = 10 * time.Millisecond
	store := open(t, s.base.Dir, hasty)
	awaitRemoval(t, filepath.Join(s.base.Dir, "journal-2.log"))
	must(t, store.Close())
	restore()
	if damage := s.repair().Damage; len(damage) != 1 || !damage[0].Unknown {
		t.Errorf("damage = %+v, want one gap of unknown content", damage)
	}
	s.requireHolds(2, 3, 5)
}

func TestRepairGoesOnFromTheTablesIfTheFolderIsLost(t *testing.T) {
	s := newStopped(t)
	var id []byte
	must(t, openTables(t, s.database).QueryRow("SELECT store_id FROM ferry_state").Scan(&id))
	s.base.Dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(s.base.Dir, "tables.id"), id, 0o600))
	s.repair()
	s.run(order(4, "fourth"))
	s.requireHolds(2, 3, 4)
}
