package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ferrymq/ferry/config"
	"github.com/ferrymq/ferry/storage/jdbc"
)

func TestTheSuggestedImportGoesToTheDatabaseThatWasAskedFor(t *testing.T) {
	cmd := &cobra.Command{}
	flags := addStoreFlags(cmd)
	if err := cmd.ParseFlags([]string{"--store", "jdbc", "--dsn", "postgres://app:secret@127.0.0.1/mq"}); err != nil {
		t.Fatal(err)
	}
	cfg, err := flags.load(cmd)
	if err != nil {
		t.Fatal(err)
	}
	got := explainStore(cfg, &jdbc.ActiveMQTablesError{Table: "activemq_msgs"}).Error()
	if want := "--store jdbc --dsn postgres://app@127.0.0.1:5432/mq`"; !strings.Contains(got, want) || strings.Contains(got, "secret") {
		t.Errorf("got %q, want it to have %q and no password", got, want)
	}
}

func TestTheSuggestedImportOfTablesHasTheirPrefixAndTheScheduler(t *testing.T) {
	data := activeMQData(t)
	cfg := config.Load(config.Sources{Environment: []string{
		"FERRY_STORE=jdbc", "FERRY_DSN=postgres://app@127.0.0.1/mq", "FERRY_STORE_TABLE_PREFIX=ferry_", "FERRY_DATA=" + data,
	}})
	got := explainStore(cfg, &jdbc.ActiveMQTablesError{Table: "ferry_activemq_msgs"}).Error()
	for _, want := range []string{"PREFIX=ferry_ferry_ ", " --table-prefix ferry_ ", " --scheduler " + shellWord(filepath.Join(data, "peer", "scheduler"))} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want it to have %q", got, want)
		}
	}
}

func TestTheSuggestedImportBringsEverything(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(data string) error
		read    string
	}{
		"KahaDB": {func(string) error { return nil }, `kahadb\n`},
		"beside a backup": {func(data string) error {
			return os.CopyFS(filepath.Join(data, "backup"), os.DirFS(filepath.Join(data, "kahadb")))
		}, `kahadb\n`},
		"mKahaDB": {func(data string) error {
			multi := filepath.Join(data, "mKahaDB")
			return errors.Join(os.MkdirAll(filepath.Join(multi, "txStore"), 0o700),
				os.CopyFS(filepath.Join(multi, "a"), os.DirFS(filepath.Join(data, "kahadb"))),
				os.Rename(filepath.Join(data, "kahadb"), filepath.Join(multi, "b")))
		}, `mKahaDB.a\nRead .*mKahaDB.b\n`},
	} {
		t.Run(name, func(t *testing.T) {
			data := activeMQData(t)
			if err := c.arrange(data); err != nil {
				t.Fatal(err)
			}
			refusal := wantRun(t, []string{"serve", "--data", data, "--stomp", "off", "--amqp", "off", "--http", "off"}, 1)
			_, rest, found := strings.Cut(refusal, "`ferry import ")
			if !found {
				t.Fatalf("serve suggests no import: %s", refusal)
			}
			command, _, _ := strings.Cut(rest, "`")
			wantImport(t, strings.Fields(command), 0, c.read, `queue://later \(scheduled\) +3`, "Imported 25 messages")
		})
	}
}
