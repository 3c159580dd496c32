package jdbc

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
)

const patience = time.Minute

// site is an empty database, and an administrator's connection to it.
type site struct {
	*testing.T
	options Options
	sql     *sql.DB
}

func sqliteSite(t *testing.T) site {
	path := filepath.Join(t.TempDir(), "queues.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return site{t, Options{DSN: "jdbc:sqlite:" + path}, db}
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
