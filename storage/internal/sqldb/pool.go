package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
)

// server connects to whichever of a database's hosts is writable.
type server struct {
	*config
	expand *strings.Replacer
	// outdated has the columns that tables of an earlier format lack. It is fixed once the DB is open.
	outdated []newColumn
	// dialers has one for each host. They keep no idle connections; pool does.
	dialers []*sql.DB
	// current is the host that answered last, and is tried first.
	current atomic.Int64
}

func newServer(c *config) *server {
	sv := &server{config: c, expand: c.expander()}
	for _, connector := range c.connectors {
		dialer := sql.OpenDB(connector)
		dialer.SetMaxIdleConns(0)
		sv.dialers = append(sv.dialers, dialer)
	}
	return sv
}

func (sv *server) complete(query string) string { return sv.dialect.bind(sv.expand.Replace(query)) }

func (sv *server) connect(ctx context.Context, writes bool) (*session, error) {
	var reasons []string
	first := int(sv.current.Load())
	for i := range sv.dialers {
		host := (first + i) % len(sv.dialers)
		s, err := sv.connectTo(ctx, host, writes)
		if err == nil {
			sv.current.Store(int64(host))
			return s, nil
		}
		reason := sv.dialect.oneLine(err)
		if len(sv.dialers) > 1 {
			reason = sv.hosts[host] + ": " + reason
		}
		reasons = append(reasons, reason)
		if ctx.Err() != nil {
			// A silent host must not use up the next attempt's time too.
			sv.current.CompareAndSwap(int64(first), int64((host+1)%len(sv.dialers)))
			break
		}
	}
	return nil, errors.New("cannot connect: " + strings.Join(reasons, "; "))
}

func (sv *server) connectTo(ctx context.Context, host int, writes bool) (*session, error) {
	conn, err := sv.dialers[host].Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{server: sv, conn: conn, prepared: map[string]*sql.Stmt{}, spelled: map[string]string{}}
	if err = s.script(ctx, sv.dialect.settings(sv.config, writes)...); err == nil {
		err = s.requireWritable(ctx)
	}
	if err == nil && writes {
		err = s.requireDurable(ctx)
	}
	if err == nil {
		err = s.row(ctx, sv.dialect.valueBytes, nil, &s.valueBytes)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) requireWritable(ctx context.Context) error {
	var readOnly bool
	if err := s.row(ctx, s.server.dialect.isReadOnly, nil, &readOnly); err != nil || !readOnly {
		return err
	}
	return errors.New("the server is read-only")
}

func (sv *server) closeDialers() error {
	var errs []error
	for _, dialer := range sv.dialers {
		errs = append(errs, dialer.Close())
	}
	return errors.Join(errs...)
}

// pool lends sessions, the longest idle first, and makes them as needed. Unlike
// database/sql's, it keeps statements with their connection, and lets go of
// every connection at once when the writable host may have changed.
type pool struct {
	server *server
	writes bool
	// slots has an element for each session that is lent.
	slots chan struct{}

	mu         sync.Mutex
	idle       []*session
	generation int
}

func newPool(sv *server, size int, writes bool) *pool {
	return &pool{server: sv, writes: writes, slots: make(chan struct{}, size)}
}

func (p *pool) get(ctx context.Context) (*session, error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	if len(p.idle) > 0 {
		defer p.mu.Unlock()
		s := p.idle[0]
		p.idle = append(p.idle[:0], p.idle[1:]...)
		return s, nil
	}
	generation := p.generation
	p.mu.Unlock()
	s, err := p.server.connect(ctx, p.writes)
	if err != nil {
		<-p.slots
		return nil, err
	}
	s.generation = generation
	return s, nil
}

// put takes a session back. If it failed, the others have probably been lost too.
func (p *pool) put(s *session, failure error) {
	if isDiskFull(failure) {
		// Closing SQLite's last connection would delete its log, and so give up that room.
		_ = s.script(context.Background(), "ROLLBACK") // SQLite may have done so by itself.
	} else if failure != nil {
		p.reset()
	}
	p.mu.Lock()
	keep := s.generation == p.generation
	if keep {
		p.idle = append(p.idle, s)
	}
	p.mu.Unlock()
	if !keep {
		s.close()
	}
	<-p.slots
}

func (p *pool) use(ctx context.Context, do func(*session) error) error {
	s, err := p.get(ctx)
	if err != nil {
		return err
	}
	err = do(s)
	p.put(s, err)
	return err
}

// reset closes the idle sessions now, and the lent ones when they return.
func (p *pool) reset() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.generation = nil, p.generation+1
	p.mu.Unlock()
	for _, s := range idle {
		s.close()
	}
}
