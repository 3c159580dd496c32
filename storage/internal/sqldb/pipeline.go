package sqldb

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// A pipeline is sent once it has this much, so that the server is seen to advance through a large transaction.
const maxPipelineStatements, maxPipelineBytes = 256, 1 << 20

// pipeline has the statements for PostgreSQL whose answers nobody needs. They travel with the next
// one whose answer is needed, so a commit takes two or three round trips where it would take eight.
type pipeline struct {
	conn  *sql.Conn
	batch pgx.Batch
	bytes int
}

func (p *pipeline) add(statement string, args []any) *pgx.QueuedQuery {
	for _, arg := range args {
		if data, ok := arg.([]byte); ok {
			p.bytes += len(data)
		}
	}
	return p.batch.Queue(statement, args...)
}

func (p *pipeline) isFull() bool {
	return p.batch.Len() >= maxPipelineStatements || p.bytes >= maxPipelineBytes
}

// run sends what has been added, and returns the first error. The server then skips the rest.
func (p *pipeline) run(ctx context.Context) error {
	batch := p.batch
	if p.batch, p.bytes = (pgx.Batch{}), 0; batch.Len() == 0 {
		return nil
	}
	return p.conn.Raw(func(conn any) error { return conn.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close() })
}
