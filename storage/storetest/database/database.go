//go:build unix

// Package database runs real database servers for tests: Debian's postgresql
// and mariadb-server, each on a free loopback port in a temporary folder. It
// works as root, too, and imports none of the broker's packages.
//
// A method fails the test when it cannot do its job.
package database

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	// The drivers register themselves.
	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
)

// Product is a kind of server.
type Product string

// The products, by the scheme of their JDBC URLs.
const (
	PostgreSQL Product = "postgresql"
	MariaDB    Product = "mysql"
)

// Database is an empty database, and a user who owns it.
type Database struct {
	Server               *Server
	Name, User, Password string
}

// Create makes a database. It is safe for concurrent use.
func (s *Server) Create(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprint("db", s.databases.Add(1))
	db := &Database{Server: s, Name: name, User: name + "_owner", Password: rand.Text()}
	s.addUser(t, db)
	if s.Product == PostgreSQL {
		s.Exec(t, "CREATE DATABASE "+name+" OWNER "+db.User)
	} else {
		s.Exec(t, "CREATE DATABASE "+name, "GRANT ALL ON "+name+".* TO "+db.User)
	}
	return db
}

func (s *Server) addUser(t testing.TB, db *Database) {
	t.Helper()
	if s.Product == PostgreSQL {
		s.Exec(t, "CREATE USER "+db.User+" PASSWORD '"+db.Password+"'")
	} else {
		s.Exec(t, "CREATE USER "+db.User+" IDENTIFIED BY '"+db.Password+"'")
	}
}

// Guest returns the same database for another user, who has only the given
// rights, such as "SELECT, INSERT", on the tables that exist now.
func (db *Database) Guest(t testing.TB, rights string) *Database {
	t.Helper()
	guest := *db
	guest.User = fmt.Sprint("guest", db.Server.databases.Add(1))
	db.Server.addUser(t, &guest)
	if db.Server.Product == MariaDB {
		db.Server.Exec(t, "GRANT "+rights+" ON "+db.Name+".* TO "+guest.User)
		return &guest
	}
	_, err := db.Open(t).Exec("GRANT " + rights + " ON ALL TABLES IN SCHEMA public TO " + guest.User)
	must(t, err)
	return &guest
}

// URL returns a postgresql:// or mysql:// URL with the user and the password.
// It lists the given addresses, or else the server's.
func (db *Database) URL(addrs ...string) string {
	if len(addrs) == 0 {
		addrs = []string{db.Server.Addr}
	}
	return fmt.Sprintf("%s://%s:%s@%s/%s", db.Server.Product, db.User, db.Password, strings.Join(addrs, ","), db.Name)
}

// JDBCURL returns a JDBC URL without the user and the password.
func (db *Database) JDBCURL() string {
	return fmt.Sprintf("jdbc:%s://%s/%s", db.Server.Product, db.Server.Addr, db.Name)
}

// Open returns a handle that lasts for the test, through restarts of the
// server. It takes several statements at once.
func (db *Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	driver, dsn := "pgx", db.URL()
	if db.Server.Product == MariaDB {
		driver, dsn = "mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s?multiStatements=true", db.User, db.Password, db.Server.Addr, db.Name)
	}
	handle, err := sql.Open(driver, dsn)
	must(t, err)
	handle.SetMaxIdleConns(0)
	t.Cleanup(func() { must(t, handle.Close()) })
	return handle
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
