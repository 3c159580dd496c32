// Package parked bounds what blocked connections have read and the broker has had no room for.
package parked

import (
	"sync"

	"github.com/ferrymq/ferry/core"
)

// Together the connections of a front-end may park an eighth of the broker's
// memory limit, and never less than four of them may.
const memoryDivisor, leastConnections = 8, 4

// Total is what the connections of a front-end have parked. It is for any number of goroutines.
type Total struct {
	Broker *core.Broker
	// A connection may park MostBytes, or just LeastBytes while the total is over its bound.
	LeastBytes, MostBytes int

	mu    sync.Mutex
	bytes int64
	// waiting have found the total over its bound. The broker will not resume them, since
	// their own destinations may stay full until their acknowledgements are read.
	waiting map[Resumer]struct{}
}

func (t *Total) isOverLocked() bool {
	return t.bytes > max(t.Broker.Limits().MemoryBytes/memoryDivisor, leastConnections*int64(t.MostBytes))
}

// Resumer is a connection that can be told to look again whether it may read.
type Resumer interface {
	// Resume must not block.
	Resume()
}

// Share is one connection's part of a Total, for one goroutine.
type Share struct {
	total *Total
	conn  Resumer
	bytes int
}

// NewShare returns an empty Share, which conn must Set to 0 when it ends.
func (t *Total) NewShare(conn Resumer) Share { return Share{total: t, conn: conn} }

// Set says how much the connection has parked now. No more than MostBytes of that
// count toward the total, so that one client's large message cannot stop the reading of others.
func (s *Share) Set(bytes int) {
	if bytes == s.bytes {
		return
	}
	t := s.total
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bytes += int64(min(bytes, t.MostBytes) - min(s.bytes, t.MostBytes))
	s.bytes = bytes
	if !t.isOverLocked() {
		for conn := range t.waiting {
			conn.Resume()
		}
		t.waiting = nil
	} else if bytes == 0 {
		delete(t.waiting, s.conn)
	}
}

// IsFull reports whether reading must pause. If that is for what others have
// parked, the connection is resumed once they have less.
func (s *Share) IsFull() bool {
	t := s.total
	if s.bytes <= t.LeastBytes || s.bytes > t.MostBytes {
		return s.bytes > t.MostBytes
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isOverLocked() {
		return false
	}
	if t.waiting == nil {
		t.waiting = make(map[Resumer]struct{})
	}
	t.waiting[s.conn] = struct{}{}
	return true
}
