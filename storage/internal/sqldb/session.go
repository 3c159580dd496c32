package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"math/bits"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// session is one connection and its prepared statements, for one goroutine at
// a time. After any error it is closed, which also ends its transaction.
type session struct {
	server   *server
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	// valueBytes is how much data one statement may carry.
	valueBytes int
	// generation is the pool's when the session was made.
	generation int
	// pipeline is nil outside writePipelined. spelled has the statements that it has carried, as the server needs them.
	pipeline *pipeline
	spelled  map[string]string
	// advanced, unless nil, is called whenever the server has answered a write, or a pipeline.
	advanced func()
}

func (s *session) close() {
	// The connection is being given up, so there is nothing to do about an error.
	for _, stmt := range s.prepared {
		_ = stmt.Close()
	}
	_ = s.conn.Close()
}

// script runs statements that have no parameters and are not worth preparing.
func (s *session) script(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt := s.prepared[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(ctx, s.server.complete(query))
	if err == nil {
		s.prepared[query] = stmt
	}
	return stmt, err
}

func (s *session) enqueue(query string, args []any) *pgx.QueuedQuery {
	if s.spelled[query] == "" {
		s.spelled[query] = s.server.complete(query)
	}
	return s.pipeline.add(s.spelled[query], args)
}

func (s *session) noteAdvance(err error) error {
	if err == nil && s.advanced != nil {
		s.advanced()
	}
	return err
}

// send runs a statement whose count nobody needs. In a pipeline, its error may come from a later call.
func (s *session) send(ctx context.Context, query string, args ...any) (err error) {
	if s.pipeline == nil {
		_, err = s.exec(ctx, query, args...)
	} else if s.enqueue(query, args); s.pipeline.isFull() {
		err = s.noteAdvance(s.pipeline.run(ctx))
	}
	return err
}

// exec returns the number of rows that matched.
func (s *session) exec(ctx context.Context, query string, args ...any) (matched int64, err error) {
	if s.pipeline != nil {
		s.enqueue(query, args).Exec(func(tag pgconn.CommandTag) error {
			matched = tag.RowsAffected()
			return nil
		})
		err = s.noteAdvance(s.pipeline.run(ctx))
		return matched, err
	}
	var result sql.Result
	var stmt *sql.Stmt
	if s.server.NoPreparedStatements {
		result, err = s.conn.ExecContext(ctx, s.server.complete(query), args...)
	} else if stmt, err = s.prepare(ctx, query); err == nil {
		result, err = stmt.ExecContext(ctx, args...)
	}
	if s.noteAdvance(err) != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// each scans every row of a query into dest, and then calls visit.
func (s *session) each(ctx context.Context, query string, args, dest []any, visit func()) error {
	if s.pipeline != nil {
		s.enqueue(query, args).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, dest, func() error { visit(); return nil })
			return err
		})
		return s.noteAdvance(s.pipeline.run(ctx))
	}
	var rows *sql.Rows
	var stmt *sql.Stmt
	var err error
	if s.server.NoPreparedStatements {
		rows, err = s.conn.QueryContext(ctx, s.server.complete(query), args...)
	} else if stmt, err = s.prepare(ctx, query); err == nil {
		rows, err = stmt.QueryContext(ctx, args...)
	}
	if err != nil {
		return err
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return errors.Join(err, rows.Close())
		}
		visit()
	}
	return rows.Err()
}

// row scans a query's one row, or returns sql.ErrNoRows.
func (s *session) row(ctx context.Context, query string, args []any, dest ...any) error {
	missing := sql.ErrNoRows
	if err := s.each(ctx, query, args, dest, func() { missing = nil }); err != nil {
		return err
	}
	return missing
}

func (s *session) write(ctx context.Context, do func() error) error {
	return s.transact(ctx, s.server.dialect.beginWrite, do)
}

// writePipelined is write through a pipeline, where there can be one. do must not run a script.
func (s *session) writePipelined(ctx context.Context, do func() error) error {
	if !s.server.dialect.pipelines || s.server.NoPreparedStatements {
		return s.write(ctx, do)
	}
	s.pipeline = &pipeline{conn: s.conn}
	defer func() { s.pipeline = nil }()
	s.enqueue(s.server.dialect.beginWrite, nil)
	if err := do(); err != nil {
		return err
	}
	if err := s.pipeline.run(ctx); err != nil {
		return err
	}
	return s.script(ctx, "COMMIT")
}

func (s *session) transact(ctx context.Context, begin string, do func() error) error {
	if err := s.script(ctx, begin); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return s.script(ctx, "COMMIT")
}

// Statements for many rows come in few sizes, so that few are prepared: any up
// to exactRows, and powers of two up to maxRows.
const (
	exactRows = 16
	maxRows   = 256
)

// rowSet is the values for a table's rows.
type rowSet struct {
	values []any
	// sizes has the bytes of data in each row.
	sizes []int
}

func (r *rowSet) add(size int, values ...any) {
	r.values, r.sizes = append(r.values, values...), append(r.sizes, size)
}

// insert writes rows that have all of a table's columns.
func (s *session) insert(ctx context.Context, t *table, rows rowSet) error {
	// Past this size a statement's overhead no longer matters, but its buffers do.
	budget := min(s.valueBytes, 1<<20)
	for width := len(t.columns); len(rows.sizes) > 0; {
		n := 1
		for size := rows.sizes[0]; n < min(len(rows.sizes), maxRows) && size+rows.sizes[n] <= budget; n++ {
			size += rows.sizes[n]
		}
		if n > exactRows {
			n = 1 << (bits.Len(uint(n)) - 1)
		}
		query := "INSERT INTO {" + t.name + "} (" + strings.Join(t.columnNames(), ", ") + ") VALUES " +
			repeated("("+repeated("?", width)+")", n)
		if err := s.send(ctx, query, rows.values[:n*width]...); err != nil {
			return err
		}
		rows = rowSet{rows.values[n*width:], rows.sizes[n:]}
	}
	return nil
}

func repeated(item string, n int) string { return strings.Repeat(item+",", n-1) + item }

// withIDs fills in {ids}, which holds a query's last parameters, with 1 to maxRows ids.
func withIDs(query string, ids []int64, args ...any) (string, []any) {
	n := 1 << bits.Len(uint(len(ids)-1))
	for i := range n {
		args = append(args, ids[min(i, len(ids)-1)])
	}
	return strings.Replace(query, "{ids}", repeated("?", n), 1), args
}

// execIn runs a statement that has {ids}, unless there are none.
func (s *session) execIn(ctx context.Context, query string, ids []int64, args ...any) error {
	if len(ids) == 0 {
		return nil
	}
	query, args = withIDs(query, ids, args...)
	return s.send(ctx, query, args...)
}
