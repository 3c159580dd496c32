package sqldb

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

var mySQL = &dialect{
	defaultPort: "3306",
	connectors:  mySQLConnectors,
	settings:    mySQLSettings,
	explain: func(err error) (string, bool) {
		if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
			return e.Message, true
		}
		return "", false
	},
	beginWrite:  "START TRANSACTION",
	beginRead:   "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
	nowMillis:   "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
	pendingByID: pendingByKey,
	listTables:  "SELECT table_name FROM information_schema.tables WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE())",
	isReadOnly:  "SELECT CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')",
	// Escaping can double a value, and the rest of the statement needs room.
	valueBytes: "SELECT LEAST(@@max_allowed_packet, 67108864) DIV 8 * 3",
	durabilityGap: `SELECT CASE WHEN @@innodb_flush_log_at_trx_commit IN (0, 2)
		THEN CONCAT('innodb_flush_log_at_trx_commit=', @@innodb_flush_log_at_trx_commit) ELSE '' END`,
	label:         "VARCHAR(250)",
	text:          "LONGTEXT",
	bytes:         "LONGBLOB",
	tableSuffix:   mySQLTable,
	narrowSuffix:  mySQLTable,
	inlineIndexes: true,
}

// The default collations take queue://q and queue://Q for the same name.
const mySQLTable = " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"

func mySQLSettings(c *config, writes bool) []string {
	// In UTC no hour comes twice, which would confuse the lease.
	const common = "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1"
	if !writes {
		return []string{common, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"}
	}
	// MySQL has no time-out for idle transactions alone. The lease's renewals
	// keep the writing connections from being idle for this long.
	return []string{
		fmt.Sprintf("%s, wait_timeout = %d, net_read_timeout = %[2]d", common, c.stallSeconds()),
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
	}
}

func mySQLConnectors(c *config) ([]driver.Connector, error) {
	if c.database == "" {
		return nil, errors.New("it names no database after the host")
	}
	timeout, err := c.takeConnectTimeout(time.Millisecond)
	if err != nil {
		return nil, err
	}
	base := mysql.NewConfig()
	base.User, base.Passwd, base.DBName = c.user, c.password, c.database
	base.MaxAllowedPacket = 0 // ask the server
	base.ClientFoundRows, base.InterpolateParams = true, c.NoPreparedStatements
	base.Logger = &mysql.NopLogger{}
	if err := configureMySQLTLS(c.address, base); err != nil {
		return nil, err
	}
	socket := c.take("socket", "localsocket")
	var connectors []driver.Connector
	for _, host := range c.hosts {
		target := base.Clone()
		target.Net, target.Addr = "tcp", host
		if socket != "" {
			target.Net, target.Addr = "unix", socket
		}
		if target.TLS != nil {
			target.TLS.ServerName, _, _ = net.SplitHostPort(host)
		}
		connector, err := mysql.NewConnector(target)
		if err != nil {
			return nil, err
		}
		connectors = append(connectors, timed{connector, timeout})
	}
	return connectors, nil
}

// takeMySQLTLSMode reads the spellings of MySQL's, MariaDB's and Go's drivers.
func takeMySQLTLSMode(a *address) string {
	mode := strings.ToLower(strings.ReplaceAll(a.take("sslmode", "ssl-mode", "tls"), "_", "-"))
	unset := a.options["usessl"].value == ""
	use, require := a.takeBool("usessl", "ssl"), a.takeBool("requiressl")
	verify, trust := a.takeBool("verifyservercertificate"), a.takeBool("trustservercertificate")
	switch {
	case mode != "":
		return mode
	case verify || use && a.scheme == "mariadb" && !trust:
		return "verify-full"
	case use || require:
		return "required"
	case unset:
		return "preferred"
	}
	return "disabled"
}

func configureMySQLTLS(a *address, target *mysql.Config) error {
	target.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	switch takeMySQLTLSMode(a) {
	case "disabled", "disable", "false":
		target.TLS = nil
		return nil
	case "preferred", "prefer":
		target.TLS.InsecureSkipVerify, target.AllowFallbackToPlaintext = true, true
	case "required", "require", "trust", "skip-verify":
		target.TLS.InsecureSkipVerify = true
	case "verify-ca", "verify-full", "verify-identity", "true":
		if path := a.take("serversslcert", "ssl-ca", "sslrootcert"); path != "" {
			pem, err := os.ReadFile(path)
			target.TLS.RootCAs = x509.NewCertPool()
			if !target.TLS.RootCAs.AppendCertsFromPEM(pem) {
				return fmt.Errorf("read its CA file %s: %w", path, cmp.Or(err, errors.New("no PEM certificate in it")))
			}
		}
	default:
		return errors.New("its sslMode must be disabled, preferred, required or verify_identity")
	}
	return nil
}
