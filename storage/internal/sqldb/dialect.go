package sqldb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

// dialect is all that differs between the databases.
type dialect struct {
	defaultPort string
	connectors  func(*config) ([]driver.Connector, error)
	// settings are run on each new connection.
	settings func(c *config, writes bool) []string
	// explain returns the server's own words for an error that came from it.
	explain func(error) (string, bool)

	numberedParams bool
	// pipelines says that the driver is pgx, which can send several statements at a time.
	pipelines             bool
	beginWrite, beginRead string
	// nowMillis is an expression for the database's clock.
	nowMillis string

	// pendingByID is a condition on ferry_pending, given a queue, a priority and {ids}.
	pendingByID string

	// listTables gives the table names in a schema; in the default one for "".
	listTables string
	// isReadOnly gives a boolean.
	isReadOnly string
	// valueBytes gives how much data one statement can carry.
	valueBytes string
	// listSettings give names and values, among which unsafeSettings finds those
	// that can lose commits. That is nil where a connection can set them all.
	listSettings   []string
	unsafeSettings func(map[string]string) []string
	// listUnsafeTables gives the name and the fault of each table in a schema that a crash can damage.
	listUnsafeTables string
	// firstFault, unless "", gives the first fault in the database's own structure, or "".
	firstFault string
	// firstUse is run once the database is known to be empty or ferry's.
	firstUse []string

	// The column types of the schema.
	label, text, bytes string
	// tableSuffix ends CREATE TABLE; narrowSuffix does so for tables without bodies.
	tableSuffix, narrowSuffix string
	// inlineIndexes is for a database that has no CREATE INDEX IF NOT EXISTS, and no partial index.
	inlineIndexes bool
}

const pendingByKey = "queue_id = ? AND priority = ? AND msg_id IN ({ids})"

// bind turns ? into the dialect's placeholders. No statement has another ?.
func (d *dialect) bind(query string) string {
	if !d.numberedParams {
		return query
	}
	var bound strings.Builder
	for i, piece := range strings.Split(query, "?") {
		if i > 0 {
			bound.WriteString("$" + strconv.Itoa(i))
		}
		bound.WriteString(piece)
	}
	return bound.String()
}

// oneLine puts a driver's error on one line, without its inner workings.
func (d *dialect) oneLine(err error) string {
	text, fromServer := d.explain(err)
	if dial, ok := errors.AsType[*net.OpError](err); !fromServer && ok {
		text = dial.Error()
	} else if !fromServer && errors.Is(err, context.DeadlineExceeded) {
		text = "no answer in time"
	} else if !fromServer {
		text = err.Error()
	}
	return strings.Join(strings.Fields(text), " ")
}

const defaultConnectTimeout = 5 * time.Second

// takeConnectTimeout reads the option whose unit each driver defines.
func (a *address) takeConnectTimeout(unit time.Duration) (time.Duration, error) {
	text := a.take("connecttimeout", "connect_timeout")
	if text == "" || text == "0" {
		return defaultConnectTimeout, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("its connect time-out must be a whole number, in units of %v", unit)
	}
	return time.Duration(n) * unit, nil
}

// timed bounds the whole of a connector's handshake.
type timed struct {
	driver.Connector
	limit time.Duration
}

func (t timed) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.Connector.Connect(ctx)
}
