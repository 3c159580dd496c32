package sqldb

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

var postgres = &dialect{
	defaultPort: "5432",
	connectors:  postgresConnectors,
	settings:    postgresSettings,
	explain: func(err error) (string, bool) {
		if e, ok := errors.AsType[*pgconn.PgError](err); ok {
			return e.Message, true
		}
		return "", false
	},
	numberedParams: true,
	beginWrite:     "BEGIN ISOLATION LEVEL READ COMMITTED",
	beginRead:      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
	nowMillis:      "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
	// Given a plain IN, a planner that last saw the table empty reads the whole
	// lane and filters it. This form leaves it one index probe for each id.
	pendingByID: `ctid = ANY (ARRAY(SELECT (SELECT ctid FROM {ferry_pending} WHERE queue_id = ? AND priority = ? AND msg_id = wanted)
		FROM unnest(CAST(ARRAY[{ids}] AS BIGINT[])) wanted))`,
	listTables: `SELECT CAST(relname AS TEXT) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
		(SELECT CAST(? AS TEXT) AS wanted) w
		WHERE relkind IN ('r', 'p') AND (nspname = wanted OR wanted = '' AND pg_table_is_visible(c.oid))`,
	isReadOnly:    "SELECT current_setting('transaction_read_only') = 'on'",
	valueBytes:    "SELECT 256 * 1024 * 1024",
	durabilityGap: "SELECT CASE current_setting('fsync') WHEN 'off' THEN 'fsync=off' ELSE '' END",
	label:         `VARCHAR(250) COLLATE "C"`,
	text:          "TEXT",
	bytes:         "BYTEA",
}

func postgresSettings(c *config, writes bool) []string {
	// A queue's tables go from empty to huge and back between two runs of
	// ANALYZE, so the statistics mislead. Every statement is written for one
	// index, and these settings keep the planner to it.
	settings := []string{
		"SET enable_seqscan = off", "SET enable_bitmapscan = off", "SET jit = off",
		"SET plan_cache_mode = force_generic_plan", "SET max_parallel_workers_per_gather = 0",
	}
	if !writes {
		return settings
	}
	return append(settings,
		fmt.Sprintf("SET idle_in_transaction_session_timeout = '%ds'", c.stallSeconds()),
		"SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'")
}

func postgresConnectors(c *config) ([]driver.Connector, error) {
	timeout, err := c.takeConnectTimeout(time.Second)
	if err != nil {
		return nil, err
	}
	query := postgresQuery(c.address)
	keyPassword := c.take("sslpassword")
	var connectors []driver.Connector
	for _, host := range c.hosts {
		// The passwords stay out of the URL, which pgx quotes in its errors.
		target := url.URL{Scheme: "postgres", Host: host, Path: "/" + c.database, RawQuery: query}
		parsed, err := pgx.ParseConfigWithOptions(target.String(), pgx.ParseConfigOptions{
			ParseConfigOptions: pgconn.ParseConfigOptions{GetSSLPassword: func(context.Context) string { return keyPassword }},
		})
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		parsed.Password = cmp.Or(c.password, parsed.Password)
		if c.NoPreparedStatements {
			parsed.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
		}
		connectors = append(connectors, timed{stdlib.GetConnector(*parsed), timeout})
	}
	return connectors, nil
}

// postgresQuery translates the options of libpq and of the JDBC driver.
func postgresQuery(a *address) string {
	query := url.Values{"application_name": {"ferry"}}
	if a.takeBool("ssl") {
		query.Set("sslmode", "verify-full")
	}
	if a.user != "" {
		query.Set("user", a.user)
	}
	for _, names := range [][]string{
		{"sslmode"}, {"sslrootcert"}, {"sslcert"}, {"sslkey"}, {"channel_binding", "channelbinding"},
		{"host"}, {"port"}, {"passfile"}, {"options"},
		{"search_path", "currentschema"}, {"application_name", "applicationname"},
	} {
		if value := a.take(names...); value != "" {
			query.Set(names[0], value)
		}
	}
	// The writable host is always the one followed.
	a.take("target_session_attrs", "targetservertype")
	return strings.ReplaceAll(query.Encode(), "+", "%20")
}
