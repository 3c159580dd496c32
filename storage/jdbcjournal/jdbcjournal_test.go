package jdbcjournal_test

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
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

// hurried makes checkpoints fall in the middle of most cases.
var hurried = journal.Options{SegmentBytes: 64 << 10, CheckpointEntries: 50, CheckpointInterval: 20 * time.Millisecond}

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		base := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) {
			return jdbcjournal.Open(t.Context(), base, jdbcjournal.Options{Journal: hurried})
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, o jdbcjournal.Options) storage.Store {
	t.Helper()
	s, err := jdbcjournal.Open(t.Context(), storage.Options{Dir: dir}, o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// tables is an administrator's connection to an SQLite file.
type tables struct {
	*testing.T
	*sql.DB
}

func openTables(t *testing.T, path string) tables {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return tables{t, db}
}

func (db tables) exec(script string) {
	db.Helper()
	_, err := db.Exec(script)
	must(db.T, err)
}

func (db tables) await(query string, want int) {
	db.Helper()
	for got, deadline := -1, time.Now().Add(time.Minute); got != want; time.Sleep(10 * time.Millisecond) {
		if must(db.T, db.QueryRow(query).Scan(&got)); time.Now().After(deadline) {
			db.Fatalf("%s gives %d, want %d", query, got, want)
		}
	}
}

func awaitRemoval(t *testing.T, segment string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(segment); err != nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(segment + " outlived the checkpoint")
		}
	}
}

// orders makes queue 1 and gives it count messages, numbered from 2.
func orders(count int) *storage.Batch {
	b := &storage.Batch{Queues: []storage.Queue{{ID: 1, Name: "orders"}}}
	for i := range storage.Seq(count) {
		b.Adds = append(b.Adds, storage.Add{Seq: 2 + i, Data: []byte("body"), Refs: []storage.Ref{{Queue: 1}}})
	}
	return b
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
	for deadline := time.Now().Add(20 * time.Second); !errors.Is(s.Status().Err, storage.ErrFenced); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("Status = %+v", s.Status())
		}
	}
}
