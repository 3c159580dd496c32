package jdbc

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/storetest"
	"github.com/ferrymq/ferry/storage/vfs"
)

const patience = time.Minute

// site is an empty database, and an administrator's connection to it.
type site struct {
	*testing.T
	options Options
	sql     *sql.DB
}

// onEveryDatabase has the cases that run on SQLite here, and on the servers
// under the interop tag.
var onEveryDatabase = map[string]func(site){
	"the tables show the backlog":               testTablesShowTheBacklog,
	"last_acked_id is the contiguous mark":      testLastAckedID,
	"a row deleted by hand is reported":         testDeletedRow,
	"prefixes keep stores apart":                testPrefix,
	"the schema can be made by hand":            testSchemaByHand,
	"it works without prepared statements":      testUnprepared,
	"ActiveMQ's tables are refused":             testActiveMQTables,
	"other kinds and newer formats are refused": testForeignTables,
	"a standby waits for the lease":             testStandby,
	"a dead master's lease runs out":            testLeaseRunsOut,
	"a superseded master cannot write":          testFencing,
	"a database that went back is refused":      testRewind,
	"brokers that start together elect one":     testElection,
}

func sqliteSite(t *testing.T) site {
	path := filepath.Join(t.TempDir(), "queues.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return site{t, Options{DSN: "jdbc:sqlite:" + path}, db}
}

func TestSQLiteFile(t *testing.T) {
	t.Parallel()
	for name, test := range onEveryDatabase {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(sqliteSite(t))
		})
	}
}

func TestContractOnEmbeddedSQLite(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		base := storage.Options{Dir: t.TempDir()}
		return func() (storage.Store, error) { return Open(t.Context(), base, Options{}) }
	})
}

func TestEmbeddedDatabaseGoesByTheFileLock(t *testing.T) {
	t.Parallel()
	base := storage.Options{Dir: filepath.Join(t.TempDir(), "a ?#% folder"), BrokerName: "first"}
	first, err := Open(t.Context(), base, Options{})
	must(t, err)
	if ends := first.Status().LeaseEnds; !ends.IsZero() {
		t.Errorf("LeaseEnds = %v, want none", ends)
	}
	var holder string
	base.Standby = func(h string) {
		holder = h
		must(t, first.Close())
	}
	second, err := Open(t.Context(), base, Options{})
	must(t, err)
	must(t, second.Close())
	if _, err := os.Stat(filepath.Join(base.Dir, "ferry.db")); err != nil || !strings.Contains(holder, "first") {
		t.Errorf("the holder was %q; database file: %v", holder, err)
	}
}

func TestARefusedFileIsLeftByteForByte(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.exec("CREATE TABLE ACTIVEMQ_MSGS (ID BIGINT)")
	path := strings.TrimPrefix(s.options.DSN, "jdbc:sqlite:")
	before, err := os.ReadFile(path)
	must(t, err)
	_ = s.requireRefusal("ActiveMQ's own")
	if after, err := os.ReadFile(path); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the file has changed (%v)", err)
	}
}

type fixedSpace struct {
	vfs.OS
	space vfs.Space
}

func (f fixedSpace) Space(string) (vfs.Space, error) { return f.space, nil }

func TestDiskIsFullAtItsReserve(t *testing.T) {
	for space, want := range map[vfs.Space]bool{
		{Total: 1 << 40, Free: 200 << 20}: true, {Total: 1 << 40, Free: 300 << 20}: false,
		{Total: 80 << 20, Free: 9 << 20}: true, {Total: 80 << 20, Free: 11 << 20}: false,
	} {
		if got := (&diskWatch{fs: fixedSpace{space: space}}).isFull(0); got != want {
			t.Errorf("%+v: full is %t", space, got)
		}
	}
}

// BenchmarkPipelinedSends uses the database in FERRY_DSN, or else SQLite.
func BenchmarkPipelinedSends(b *testing.B) {
	s, err := Open(b.Context(), storage.Options{Dir: b.TempDir()}, Options{DSN: os.Getenv("FERRY_DSN"), TablePrefix: "bench_"})
	must(b, err)
	seq := s.LastSeq() + 1
	id, data := storage.QueueID(seq), make([]byte, 1024)
	s.Apply(&storage.Batch{Queues: []storage.Queue{{ID: id, Name: "bench"}}})
	window := make(chan struct{}, 1000)
	for b.Loop() {
		window <- struct{}{}
		seq++
		s.Apply(&storage.Batch{
			Adds: []storage.Add{{Seq: seq, Data: data, Refs: []storage.Ref{{Queue: id}}}},
			Sync: true, Done: func(error) { <-window },
		})
	}
	must(b, errors.Join(storage.ApplyAndWait(s, &storage.Batch{Drops: []storage.QueueID{id}}), s.Close()))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s site) open() storage.Store {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	store, err := Open(ctx, storage.Options{BrokerName: "first"}, s.options)
	must(s, err)
	s.Cleanup(func() { _ = store.Close() }) // a case that cares closes it itself
	return store
}

// requireRefusal checks that opening fails with one line that says want.
func (s site) requireRefusal(want string) error {
	s.Helper()
	store, err := Open(s.Context(), storage.Options{}, s.options)
	if err == nil {
		s.Fatalf("the store opened, and closed with %v; want it to say %q", store.Close(), want)
	}
	if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		s.Errorf("got %q, want one line that says %q", err, want)
	}
	s.Log(err)
	return err
}

func (s site) exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		_, err := s.sql.Exec(statement)
		must(s, err)
	}
}

// requireRows compares a query's result with rows written as "a|b".
func (s site) requireRows(query string, want ...string) {
	s.Helper()
	rows, err := s.sql.Query(query)
	must(s, err)
	columns, err := rows.Columns()
	must(s, err)
	var got []string
	for rows.Next() {
		values, texts := make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			values[i] = &texts[i]
		}
		must(s, rows.Scan(values...))
		got = append(got, strings.Join(texts, "|"))
	}
	if must(s, rows.Err()); strings.Join(got, "\n") != strings.Join(want, "\n") {
		s.Errorf("%s:\n got %q\nwant %q", query, got, want)
	}
}

func message(seq storage.Seq, topic string, to ...storage.QueueID) storage.Add {
	add := storage.Add{Seq: seq, Priority: 4, Producer: 35, ProducerSeq: uint64(seq), Topic: topic, Data: []byte("body")}
	for _, id := range to {
		add.Refs = append(add.Refs, storage.Ref{Queue: id})
	}
	return add
}

// oneMessage makes queue 1, named orders, with message 2.
func oneMessage() *storage.Batch {
	return &storage.Batch{Queues: []storage.Queue{{ID: 1, Name: "orders"}}, Adds: []storage.Add{message(2, "", 1)}}
}

func acks(id storage.QueueID, seqs ...storage.Seq) *storage.Batch {
	b := &storage.Batch{}
	for _, seq := range seqs {
		b.Removes = append(b.Removes, storage.Remove{Key: storage.Key{Queue: id, Priority: 4, Seq: seq}, Size: len("body")})
	}
	return b
}

func TestTheDiskIsMeasuredAgainAsSoonAsTheStoreHasGrown(t *testing.T) {
	watch := &diskWatch{fs: fixedSpace{space: vfs.Space{Total: 32 << 20, Free: 16 << 20}}}
	before := watch.isFull(0)
	watch.fs = fixedSpace{space: vfs.Space{Total: 32 << 20, Free: 1 << 20}}
	if after := watch.isFull(measureBytes); before || !after {
		t.Errorf("full was %v before the store grew, and %v after", before, after)
	}
}
