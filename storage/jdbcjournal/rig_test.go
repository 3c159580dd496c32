package jdbcjournal_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/jdbcjournal"
	"github.com/ferrymq/ferry/storage/journal"
)

// hurried makes checkpoints fall in the middle of most cases.
var hurried = journal.Options{SegmentBytes: 64 << 10, CheckpointEntries: 50, CheckpointInterval: 20 * time.Millisecond}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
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
	eventually(db.T, fmt.Sprint(query, " gives ", want), func() bool {
		var got int
		must(db.T, db.QueryRow(query).Scan(&got))
		return got == want
	})
}

func awaitRemoval(t *testing.T, segment string) {
	t.Helper()
	eventually(t, segment+" is reclaimed", func() bool {
		_, err := os.Stat(segment)
		return errors.Is(err, os.ErrNotExist)
	})
}

// orders makes queue 1 and gives it count messages, numbered from 2.
func orders(count int) *storage.Batch {
	b := &storage.Batch{Queues: []storage.Queue{{ID: 1, Name: "orders"}}}
	for i := range storage.Seq(count) {
		b.Adds = append(b.Adds, storage.Add{Seq: 2 + i, Data: []byte("body"), Refs: []storage.Ref{{Queue: 1}}})
	}
	return b
}
