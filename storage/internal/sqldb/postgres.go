package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ferrymq/ferry/storage/keyfile"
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
	pipelines:      true,
	beginWrite:     "BEGIN ISOLATION LEVEL READ COMMITTED",
	beginRead:      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
	nowMillis:      "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
	// Given a plain IN, a planner that last saw the table empty reads the whole
	// lane and filters it. This form leaves it one index probe for each id.
	pendingByID: `ctid = ANY (ARRAY(SELECT (SELECT ctid FROM {ferry_pending} WHERE queue_id = ? AND priority = ? AND msg_id = wanted)
		FROM unnest(CAST(ARRAY[{ids}] AS BIGINT[])) wanted))`,
	listTables:       "SELECT CAST(relname AS TEXT) " + postgresTables,
	isReadOnly:       "SELECT current_setting('transaction_read_only') = 'on'",
	valueBytes:       "SELECT 256 * 1024 * 1024",
	listSettings:     []string{"SELECT name, setting FROM pg_settings WHERE name IN ('fsync', 'full_page_writes')"},
	unsafeSettings:   unsafePostgresSettings,
	listUnsafeTables: "SELECT CAST(relname AS TEXT), 'unlogged (it must be logged)' " + postgresTables + " AND relpersistence <> 'p'",
	label:            `VARCHAR(250) COLLATE "C"`,
	text:             "TEXT",
	bytes:            "BYTEA",
}

// postgresTables are those of a schema, or those on the search path for "".
const postgresTables = `FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, (SELECT CAST(? AS TEXT) AS wanted) w
	WHERE relkind IN ('r', 'p') AND (nspname = wanted OR wanted = '' AND pg_table_is_visible(c.oid))`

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
		// Every value but off syncs. Setting it anyway keeps a reload of the server's file from changing it.
		"SELECT set_config('synchronous_commit', COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on'), false)")
}

func postgresConnectors(c *config) ([]driver.Connector, error) {
	timeout, err := c.takeConnectTimeout(time.Second)
	if err != nil {
		return nil, err
	}
	query, keyPassword := postgresQuery(c.address), c.take("sslpassword")
	certificate := takePostgresCertificate(c.address, keyPassword)
	if certificate != nil {
		query["sslcert"], query["sslkey"] = []string{""}, []string{""} // or pgx would look for libpq's files
	}
	if query.Get("sslmode") != "disable" {
		if err := certificate.check(); err != nil {
			return nil, err
		}
	}
	var connectors []driver.Connector
	for _, host := range c.hosts {
		// The passwords stay out of the URL, which pgx quotes in its errors.
		target := url.URL{Scheme: "postgres", Host: host, Path: "/" + c.database, RawQuery: strings.ReplaceAll(query.Encode(), "+", "%20")}
		parsed, err := pgx.ParseConfigWithOptions(target.String(), pgx.ParseConfigOptions{
			ParseConfigOptions: pgconn.ParseConfigOptions{GetSSLPassword: func(context.Context) string { return keyPassword }},
		})
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		certificate.offerIn(parsed.TLSConfig)
		for _, fallback := range parsed.Fallbacks {
			certificate.offerIn(fallback.TLSConfig)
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
func postgresQuery(a *address) url.Values {
	query := url.Values{"application_name": {"ferry"}}
	if mode := takePostgresTLSMode(a); mode != "" {
		query.Set("sslmode", mode)
	}
	if a.user != "" {
		query.Set("user", a.user)
	}
	for _, names := range [][]string{
		{"sslrootcert"}, {"channel_binding", "channelbinding"},
		{"host"}, {"port"}, {"passfile"}, {"options"},
		{"search_path", "currentschema"}, {"application_name", "applicationname"},
	} {
		if value := a.take(names...); value != "" {
			query.Set(names[0], value)
		}
	}
	// The writable host is always the one followed.
	a.take("target_session_attrs", "targetservertype")
	return query
}

func takePostgresTLSMode(a *address) string {
	mode := strings.ToLower(a.take("sslmode"))
	if a.takeBool("ssl") {
		mode = cmp.Or(mode, "verify-full")
	}
	// Two of the Java driver's own classes decide on the check in the mode's place.
	switch factory := strings.TrimPrefix(a.options["sslfactory"].value, "org.postgresql.ssl."); {
	case factory == "NonValidatingFactory" && !a.has("sslrootcert"):
		if a.take("sslfactory"); strings.HasPrefix(mode, "verify-") {
			return "require"
		}
	case factory == "DefaultJavaSSLFactory":
		if a.take("sslfactory"); mode == "require" {
			return "verify-ca"
		}
	}
	return mode
}

// takePostgresCertificate reads keys as either driver has them. It returns nil
// if the URL names none, which leaves pgx to look where libpq does.
func takePostgresCertificate(a *address, password string) certificateSource {
	home, _ := os.UserHomeDir() // without one, no file is found there
	inHome := func(variable, name string) string {
		return cmp.Or(os.Getenv(variable), filepath.Join(home, ".postgresql", name))
	}
	chain, key := a.take("sslcert"), a.take("sslkey")
	if javaKey := inHome("", "postgresql.pk8"); key == "" && a.isJDBC {
		if _, err := os.Stat(javaKey); err == nil {
			key = javaKey
		}
	}
	password = cmp.Or(password, os.Getenv("PGSSLPASSWORD"))
	switch extension := strings.ToLower(filepath.Ext(key)); {
	case chain == "" && key == "":
		return nil
	case extension == ".p12" || extension == ".pfx":
		return func() (*tls.Certificate, error) { return keyfile.ReadKeyStore(key, password, "") }
	}
	chain, key = cmp.Or(chain, inHome("PGSSLCERT", "postgresql.crt")), cmp.Or(key, inHome("PGSSLKEY", "postgresql.key"))
	return func() (*tls.Certificate, error) { return keyfile.ReadPair(chain, key, password) }
}
