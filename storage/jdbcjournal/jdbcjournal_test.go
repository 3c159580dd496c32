package jdbcjournal_test

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbc"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/storetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		base := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) {
			return jdbcjournal.Open(t.Context(), base, jdbcjournal.Options{Journal: hurried})
		}
	})
}

func TestOnlySurvivorsReachTheDatabase(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir, jdbcjournal.Options{Journal: journal.Options{CheckpointInterval: time.Hour}})
	db := openTables(t, filepath.Join(dir, "ferry.db"))
	db.exec(`CREATE TABLE inserted (id); CREATE TRIGGER note AFTER INSERT ON activemq_msgs BEGIN INSERT INTO inserted VALUES (new.id); END`)

	must(t, storage.ApplyAndWait(s, orders(1000)))
	consumed := &storage.Batch{}
	for seq := range storage.Seq(997) {
		consumed.Removes = append(consumed.Removes, storage.Remove{Key: storage.Key{Queue: 1, Seq: 2 + seq}, Size: len("body")})
	}
	must(t, errors.Join(storage.ApplyAndWait(s, consumed), s.Close()))
	db.await("SELECT COUNT(*) FROM inserted", 3)
}

func TestSendsGoOnWhileTheDatabaseRefusesThem(t *testing.T) {
	t.Parallel()
	dir, options := t.TempDir(), jdbcjournal.Options{Journal: hurried}
	s := open(t, dir, options)
	db := openTables(t, filepath.Join(dir, "ferry.db"))
	db.exec("CREATE TRIGGER outage BEFORE UPDATE OF commit_number ON ferry_state BEGIN SELECT RAISE(ABORT, 'away'); END")

	var model storetest.Model
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		must(t, storage.ApplyAndWait(s, model.RandomBatch(random)))
	}
	if status := s.Status(); status.Err != nil || status.Full {
		t.Errorf("Status = %+v", status)
	}
	// The journal alone has them across a restart.
	must(t, s.Close())
	db.await("SELECT COUNT(*) FROM activemq_msgs", 0)
	db.exec("DROP TRIGGER outage")
	must(t, model.Diff(open(t, dir, options)))
}

func TestTablesAreTiedToTheirJournal(t *testing.T) {
	t.Parallel()
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "shared.db")
	options := jdbcjournal.Options{Database: jdbc.Options{DSN: "jdbc:sqlite:" + path}, Journal: hurried}
	s := open(t, dir, options)
	refused := func(want string) func(storage.Store, error) {
		return func(_ storage.Store, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v, want it to say %q", err, want)
			}
		}
	}
	refused("another data folder")(jdbcjournal.Open(t.Context(), storage.Options{Dir: t.TempDir()}, options))
	refused(`kind "jdbc-journal"`)(jdbc.Open(t.Context(), storage.Options{}, options.Database))

	// Neither attempt has disturbed the owner.
	must(t, storage.ApplyAndWait(s, orders(10_000)))
	must(t, storage.ApplyAndWait(s, &storage.Batch{Marks: []storage.Mark{{Queue: 1, Delivered: 2}}}))
	openTables(t, path).await("SELECT COUNT(*) FROM activemq_msgs", 10_000)
	awaitRemoval(t, filepath.Join(dir, "journal-1.log"))
	must(t, s.Close())
	options.Database.TablePrefix = "empty_"
	refused("is empty")(jdbcjournal.Open(t.Context(), storage.Options{Dir: dir}, options))
}

func TestVerifyChangesNoTable(t *testing.T) {
	t.Parallel()
	base := storage.Options{Dir: t.TempDir()}
	s := open(t, base.Dir, jdbcjournal.Options{})
	must(t, errors.Join(storage.ApplyAndWait(s, orders(10)), s.Close()))
	db := openTables(t, filepath.Join(base.Dir, "ferry.db"))
	db.exec("UPDATE ferry_state SET epoch = 1")

	report, err := journal.Verify(t.Context(), base, journal.Options{}, jdbcjournal.Kind(base, jdbc.Options{}))
	if must(t, err); len(report.Damage) > 0 || report.Index != nil {
		t.Errorf("report = %+v", report)
	}
	db.await("SELECT epoch FROM ferry_state", 1)
}

func TestAnIdleStoreNoticesThatItIsFenced(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shared.db")
	s := open(t, t.TempDir(), jdbcjournal.Options{Database: jdbc.Options{DSN: "jdbc:sqlite:" + path}})
	openTables(t, path).exec("UPDATE ferry_state SET epoch = epoch + 1")
	eventually(t, "the status says so", func() bool { return errors.Is(s.Status().Err, storage.ErrFenced) })
}
