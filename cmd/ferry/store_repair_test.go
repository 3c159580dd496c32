package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
	"github.com/ferrymq/ferry/storage/kahadb"
)

func TestVerifyAndRepairSayWhatWasLost(t *testing.T) {
	data := t.TempDir()
	dir := filepath.Join(data, "kahadb")
	expect := func(verb string, status int, texts ...string) {
		t.Helper()
		wantRun(t, []string{"store", verb, "--data", data}, status, texts...)
	}
	expect("repair", 1, "holds no leveldb store")

	store, err := kahadb.Open(t.Context(), storage.Options{Dir: dir, BrokerName: "east"}, journal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	refs := []storage.Ref{{Queue: 1}}
	err = storage.ApplyAndWait(store, &storage.Batch{
		Queues: []storage.Queue{{ID: 1, Name: "orders"}},
		Adds:   []storage.Add{{Seq: 2, Data: []byte("first"), Refs: refs}, {Seq: 3, Data: []byte("second"), Refs: refs}},
	})
	expect("verify", 1, "in use by broker east")
	if err := errors.Join(err, store.Close()); err != nil {
		t.Fatal(err)
	}
	expect("verify", 0, "The journal is sound")

	segment := filepath.Join(dir, "db-1.log")
	log, err := os.ReadFile(segment)
	if err := errors.Join(err, os.WriteFile(segment, bytes.Replace(log, []byte("second"), []byte("secoNd"), 1), 0o600)); err != nil {
		t.Fatal(err)
	}
	const loss = "Lost: 1 message of queue orders (sequence 3)"
	expect("verify", 1, segment+" at offset", loss, "ferry store repair")
	expect("repair", 0, loss, "set aside in "+filepath.Join(dir, "damaged"))
	expect("verify", 0, "The journal is sound")

	if err := os.WriteFile(filepath.Join(dir, "ferry.store"), []byte("?"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("verify", 1, "ferry.store is damaged")
	expect("repair", 0, "The journal is sound")
	expect("verify", 0, "The journal is sound")
}
