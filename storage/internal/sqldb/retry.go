package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferrymq/ferry/storage"
)

// activity is a kind of work that can be failing while others are not.
type activity int

const (
	renewing activity = iota
	writing
	reading
	activities
)

func (a activity) String() string {
	return [...]string{"renew the lease in", "write to", "read from"}[a]
}

const (
	firstPause = 50 * time.Millisecond
	maxPause   = 500 * time.Millisecond
	// firstTimeout ends an attempt whose connection alone has gone silent. It
	// doubles, so that work which really takes longer gets done.
	firstTimeout = time.Minute
)

// errDamaged marks what no retry can mend.
var errDamaged = errors.New("the tables are damaged")

// retry runs do until it succeeds, finds damage, or the DB's life ends.
func (db *DB) retry(what activity, p *pool, do func(context.Context, *session) error) error {
	pause, timeout := time.Duration(0), firstTimeout
	for {
		err := db.attempt(what, timeout, func(ctx context.Context) error {
			return p.use(ctx, func(s *session) error { return do(ctx, s) })
		})
		switch {
		case err == nil || errors.Is(err, errDamaged):
			db.report(what, nil)
			return err
		case errors.Is(err, storage.ErrFenced):
			db.stop(err)
		case errors.Is(err, context.DeadlineExceeded):
			timeout *= 2
		}
		// One failure is usually a connection that was dropped while it was idle.
		if pause > 0 {
			db.report(what, err)
		}
		if !sleep(db.life, pause) {
			return context.Cause(db.life)
		}
		pause = min(max(2*pause, firstPause), maxPause)
	}
}

// attempt reports work that hangs, as it does behind a lock or a missing
// synchronous replica, long before it gives up on it.
func (db *DB) attempt(what activity, timeout time.Duration, do func(context.Context) error) error {
	db.mu.Lock()
	ctx, cancel := context.WithTimeout(db.link, timeout)
	db.mu.Unlock()
	defer cancel()
	reported := make(chan struct{})
	slow := time.AfterFunc(max(db.Lease, defaultLease), func() {
		defer close(reported)
		db.report(what, context.DeadlineExceeded)
	})
	err := do(ctx)
	if !slow.Stop() {
		<-reported
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, storage.ErrFenced) {
		return ctx.Err()
	}
	return err
}

// report records how an activity fares, and logs each change.
func (db *DB) report(what activity, err error) {
	if db.life.Err() != nil {
		return
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("the connection was given up")
	}
	if err != nil {
		err = fmt.Errorf("cannot %s %s: %s", what, db.address, db.dialect.condense(err))
	}
	db.mu.Lock()
	before := db.troubles
	db.troubles[what] = err
	after := db.troubles
	db.mu.Unlock()
	var none [activities]error
	if before == none && after != none {
		db.log.Error().Err(err).Msg("the database is unavailable; retrying")
	} else if before != none && after == none {
		db.log.Info().Msg("the database is available again")
	}
}

// sleep reports whether ctx is still live afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
