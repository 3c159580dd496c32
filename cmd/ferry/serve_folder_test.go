package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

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
