package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/storage"
)

// storedOrders is a data folder whose store has the messages "first" and "second".
type storedOrders struct {
	*testing.T
	cfg *config.Config
}

func storeOrders(t *testing.T, kind string) storedOrders {
	s := storedOrders{t, config.Load(config.Sources{Environment: []string{"FERRY_STORE=" + kind, "FERRY_DATA=" + t.TempDir()}})}
	store, refs := s.open(zerolog.Nop()), []storage.Ref{{Queue: 1}}
	s.must(storage.ApplyAndWait(store, &storage.Batch{
		Queues: []storage.Queue{{ID: 1, Name: "orders"}},
		Adds:   []storage.Add{{Seq: 2, Data: []byte("first"), Refs: refs}, {Seq: 3, Data: []byte("second"), Refs: refs}},
	}), store.Close())
	return s
}

func (s storedOrders) must(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

func (s storedOrders) open(log zerolog.Logger) storage.Store {
	s.Helper()
	store, err := openStore(s.Context(), s.cfg, log)
	s.must(err)
	return store
}

func (s storedOrders) path(name string) string {
	return filepath.Join(string(s.cfg.Store.Directory), name)
}

func (s storedOrders) spoil(name, text, with string) {
	s.Helper()
	data, err := os.ReadFile(s.path(name))
	s.must(err, os.WriteFile(s.path(name), bytes.ReplaceAll(data, []byte(text), []byte(with)), 0o600))
}

func (s storedOrders) expect(verb string, status int, texts ...string) {
	s.Helper()
	wantRun(s.T, []string{"store", verb, "--data", s.cfg.Data}, status, texts...)
}

const lossOfSecond = "Lost: 1 message of queue orders (sequence 3)"

func TestVerifyAndRepairSayWhatWasLost(t *testing.T) {
	wantRun(t, []string{"store", "repair", "--data", t.TempDir()}, 1, "holds no leveldb store")
	s := storeOrders(t, "kahadb")
	store := s.open(zerolog.Nop())
	s.expect("verify", 1, "in use by broker")
	s.must(store.Close())
	s.expect("verify", 0, "The journal is sound")

	s.spoil("db-1.log", "second", "secoNd")
	s.expect("verify", 1, s.path("db-1.log")+" at offset", lossOfSecond, "ferry store repair")
	s.expect("repair", 0, lossOfSecond, "set aside in "+s.path("damaged"), "1 message known to be lost.")
	s.expect("verify", 0, "The journal is sound")
}

func TestRepairSaysWhatItCannotKnow(t *testing.T) {
	s := storeOrders(t, "kahadb")
	s.must(os.Remove(s.path("db.data")))
	s.spoil("db-1.log", "orders", "orderS")
	s.expect("repair", 0, "there may be more that nothing records")
}

func TestRepairWritesADamagedMarkerAgain(t *testing.T) {
	s := storeOrders(t, "leveldb")
	for text, with := range map[string]string{"format": "fosmat", "leveldb": "leteldb"} {
		s.spoil("ferry.store", text, with)
		s.expect("verify", 1, "ferry.store is damaged")
		s.expect("repair", 0, "Wrote the damaged ferry.store again", "The journal is sound")
		s.expect("verify", 0, "The journal is sound")
	}
}

func TestVerifyWritesNoFile(t *testing.T) {
	s := storeOrders(t, "amq")
	s.must(os.Remove(s.path("ferry.store")), os.Remove(s.path("lock")))
	s.expect("verify", 0, "The journal is sound")
	for _, name := range []string{"ferry.store", "lock"} {
		if _, err := os.Stat(s.path(name)); err == nil {
			t.Errorf("%s was written", name)
		}
	}
}

func TestAStoreThatHasLostEveryFileSaysSo(t *testing.T) {
	s := storeOrders(t, "leveldb")
	s.must(os.Remove(s.path("journal-1.log")), os.RemoveAll(s.path("index")))
	s.expect("verify", 1, "no journal and no index")
	for _, warns := range []bool{true, false} {
		var log strings.Builder
		if s.must(s.open(zerolog.New(&log)).Close()); strings.Contains(log.String(), "starts empty") != warns {
			t.Errorf("the log is %q", &log)
		}
	}
}

func TestVerifyAndRepairReadTheTables(t *testing.T) {
	for _, kind := range []string{"jdbc", "jdbc-journal"} {
		t.Run(kind, func(t *testing.T) {
			s := storeOrders(t, kind)
			s.expect("repair", 0, "Checked 2 messages", "The tables are sound")
			s.spoil("ferry.db", "second", "secoNd")
			s.expect("verify", 1, lossOfSecond, "ferry store repair")
			s.expect("repair", 0, lossOfSecond, s.path("damaged"))
			if aside, err := os.ReadFile(s.path("damaged/message-3.1")); string(aside) != "secoNd" {
				t.Errorf("%q was set aside, %v", aside, err)
			}
			s.expect("verify", 0, "Checked 1 message ", "The tables are sound")
		})
	}
}

func TestTheMarkerOfAnEmbeddedDatabaseIsRepaired(t *testing.T) {
	s := storeOrders(t, "jdbc")
	s.spoil("ferry.store", "jdbc", "jdbb")
	s.expect("verify", 1, "ferry.store is damaged")
	s.expect("repair", 0, "Wrote the damaged ferry.store again", "Checked 2 messages")
	s.must(s.open(zerolog.Nop()).Close())
}

func TestVerifyLeavesAKilledDatabaseAsItIs(t *testing.T) {
	for _, kind := range []string{"jdbc", "jdbc-journal"} {
		t.Run(kind, func(t *testing.T) {
			s := storeOrders(t, kind)
			files := func() (contents [2]string) {
				for i, name := range []string{"ferry.db", "ferry.db-wal"} {
					data, err := os.ReadFile(s.path(name))
					s.must(err)
					contents[i] = string(data)
				}
				return contents
			}
			store := s.open(zerolog.Nop())
			killed := files()
			s.must(store.Close(), os.WriteFile(s.path("ferry.db"), []byte(killed[0]), 0o600), os.WriteFile(s.path("ferry.db-wal"), []byte(killed[1]), 0o600))
			if s.expect("verify", 0, "Checked 2 messages"); files() != killed {
				t.Error("the database or its log has changed")
			}
		})
	}
}
