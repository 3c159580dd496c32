package main

import "testing"

func TestSchemaFollowsTheConfiguredDatabase(t *testing.T) {
	file := newFile(t, "ferry.yaml", "store: {kind: jdbc-journal, dsn: 'jdbc:mysql://db/q', tablePrefix: east_}\n")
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
		wantRun(t, append([]string{"store", "schema"}, c.args...), c.status, c.want)
	}
}
