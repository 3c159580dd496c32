package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/storetest"
)

// flaky is a connector whose connections fail where its hook says so.
type flaky struct {
	driver.Connector
	// hook is asked before and after each statement that has no parameters.
	hook func(query string, done bool) error
}

func (f flaky) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := f.Connector.Connect(ctx)
	return flakyConn{conn, f}, err
}

type flakyConn struct {
	driver.Conn
	flaky flaky
}

func (c flakyConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.flaky.hook(query, false); err != nil {
		return nil, err
	}
	result, err := c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
	return result, errors.Join(err, c.flaky.hook(query, true))
}

func openEmbedded(t *testing.T, hook func(query string, done bool) error) *DB {
	t.Helper()
	db, err := Open(t.Context(), storage.Options{Dir: t.TempDir()}, Options{}, Claim{Kind: "test", Exclusive: true})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	if hook != nil {
		must(t, db.disconnect())
		db.dialers[0] = sql.OpenDB(flaky{db.connectors[0], hook})
		db.dialers[0].SetMaxIdleConns(0)
	}
	return db
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireContent(t *testing.T, db *DB, want *storetest.Model) {
	t.Helper()
	snapshot, err := db.Snapshot()
	must(t, err)
	must(t, errors.Join(want.Diff(snapshot), snapshot.Close()))
}

func count(t *testing.T, db *DB, query string) (n int64) {
	t.Helper()
	must(t, db.view(t.Context(), func(ctx context.Context, s *session) error { return s.row(ctx, query, nil, &n) }))
	return n
}

func TestACommitInDoubtTakesEffectOnce(t *testing.T) {
	t.Parallel()
	for name, afterCommit := range map[string]bool{"the COMMIT is lost": false, "its answer is lost": true} {
		t.Run(name, func(t *testing.T) {
			lose := 0
			db := openEmbedded(t, func(query string, done bool) error {
				if query != "COMMIT" || done != afterCommit || lose == 0 {
					return nil
				}
				lose--
				return errors.New("connection reset")
			})
			random := rand.New(rand.NewPCG(1, 1))
			var model storetest.Model
			const commits = 20
			for i := range commits {
				// The second loss falls on the inquiry into the first.
				lose = i % 3
				must(t, db.Commit(t.Context(), []*storage.Batch{model.RandomBatch(random), model.RandomBatch(random)}))
				if lose > 0 {
					t.Fatalf("commit %d met too few COMMITs to lose", i)
				}
				requireContent(t, db, &model)
			}
			if got := count(t, db, "SELECT commit_number FROM {ferry_state}"); got != commits {
				t.Errorf("%d transactions were committed, want %d", got, commits)
			}
			stored := count(t, db, "SELECT COALESCE(SUM(LENGTH(msg)), 0) FROM {activemq_msgs}")
			if status := db.Status(); status.Err != nil || status.UsedBytes != stored {
				t.Errorf("Status = %+v, with %d bytes stored", status, stored)
			}
		})
	}
}

func TestAFailedCheckpointIsSettledByTheNext(t *testing.T) {
	t.Parallel()
	failing := true
	db := openEmbedded(t, func(query string, done bool) error {
		if failing && query == "COMMIT" && done {
			return errors.New("connection reset")
		}
		return nil
	})
	var model storetest.Model
	batch := model.RandomBatch(rand.New(rand.NewPCG(2, 2)))
	groups := func(yield func([]*storage.Batch, error) bool) { yield([]*storage.Batch{batch}, nil) }
	if err := db.Checkpoint(t.Context(), groups, []byte("here")); err == nil || db.Status().Err == nil || db.Position() != nil {
		t.Fatalf("in an outage: error %v, status %v, position %q", err, db.Status().Err, db.Position())
	}
	failing = false
	must(t, db.Checkpoint(t.Context(), groups, []byte("here")))
	requireContent(t, db, &model)
	if commits := count(t, db, "SELECT commit_number FROM {ferry_state}"); commits != 1 || string(db.Position()) != "here" {
		t.Errorf("%d commits and position %q", commits, db.Position())
	}
}

func TestACheckpointThatStopsHalfWayLeavesNothing(t *testing.T) {
	t.Parallel()
	db, unreadable := openEmbedded(t, nil), errors.New("unreadable")
	groups := func(yield func([]*storage.Batch, error) bool) {
		first := &storage.Batch{
			Queues: []storage.Queue{{ID: 1, Name: "q"}},
			Adds:   []storage.Add{{Seq: 2, Data: []byte("a"), Refs: []storage.Ref{{Queue: 1}}}},
		}
		if yield([]*storage.Batch{first}, nil) {
			yield(nil, unreadable)
		}
	}
	if err := db.Checkpoint(t.Context(), groups, []byte("here")); !errors.Is(err, unreadable) {
		t.Errorf("Checkpoint: %v", err)
	}
	if n := count(t, db, "SELECT COUNT(*) FROM {activemq_msgs}"); n != 0 {
		t.Errorf("%d messages were stored", n)
	}
}

func TestPartsOfALargeMessageGoWithItsLastRow(t *testing.T) {
	t.Parallel()
	db := openEmbedded(t, nil)
	must(t, db.writers.use(t.Context(), func(s *session) error {
		s.valueBytes = minPartBytes
		return nil
	}))
	data := bytes.Repeat([]byte("0123456"), minPartBytes/2)
	var model storetest.Model
	for _, step := range []struct {
		batch storage.Batch
		parts int64
	}{
		{storage.Batch{
			Queues: []storage.Queue{{ID: 1, Name: "q"}, {ID: 2, Kind: storage.KindSubscription, Name: "t"}},
			Adds:   []storage.Add{{Seq: 3, Data: data, Refs: []storage.Ref{{Queue: 1}, {Queue: 2}}}},
		}, 3},
		{storage.Batch{Removes: []storage.Remove{{Key: storage.Key{Queue: 1, Seq: 3}, Size: len(data)}}}, 3},
		{storage.Batch{Drops: []storage.QueueID{2}}, 0},
	} {
		model.Apply(&step.batch)
		must(t, db.Commit(t.Context(), []*storage.Batch{&step.batch}))
		requireContent(t, db, &model)
		if got := count(t, db, "SELECT COUNT(*) FROM {ferry_parts}"); got != step.parts {
			t.Errorf("%d parts, want %d", got, step.parts)
		}
	}
}

func TestALongCheckpointThatAdvancesIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := openEmbedded(t, nil)
		groups := func(yield func([]*storage.Batch, error) bool) {
			for id := range storage.QueueID(3) {
				if time.Sleep(defaultLease - time.Second); db.Status().Err != nil {
					t.Errorf("before group %d: %v", id, db.Status().Err)
				}
				yield([]*storage.Batch{{Queues: []storage.Queue{{ID: id + 1}}}}, nil)
			}
			if time.Sleep(defaultLease + time.Second); db.Status().Err == nil {
				t.Error("a checkpoint that hangs was not reported")
			}
		}
		must(t, db.Checkpoint(t.Context(), groups, nil))
	})
}
