package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSchemaFollowsTheConfiguredDatabase(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ferry.yaml")
	if err := os.WriteFile(file, []byte("store: {kind: jdbc-journal, dsn: 'jdbc:mysql://db/q', tablePrefix: east_}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 0, "msg BLOB"},
		{[]string{"--dsn", "postgres://db/q"}, 0, "msg BYTEA"},
		{[]string{"--config", file}, 0, "msg LONGBLOB"},
		{[]string{"--config", file}, 0, "CREATE TABLE IF NOT EXISTS east_activemq_msgs"},
		{[]string{"--store", "kahadb"}, 1, "has no tables"},
		{[]string{"--dsn", "jdbc:oracle:thin:@db"}, 1, "oracle is not supported"},
	} {
		var out bytes.Buffer
		status := run(t.Context(), append([]string{"store", "schema"}, c.args...), nil, &out, &out)
		if status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("%q exited %d, want %d and %q:\n%s", c.args, status, c.status, c.want, &out)
		}
	}
}
