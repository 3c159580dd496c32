//go:build interop

package torture

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/history"
)

// client is one connection of a role. After its first error it does nothing more.
type client struct {
	role
	conn    net.Conn
	dialect dialect
	session *history.Session
	random  *rand.Rand
	// confirmed counts the role's work, over all its connections.
	confirmed *atomic.Int64
	// draining makes a consumer take whatever comes, and never stay away.
	draining bool

	err     error
	waiting map[request]func(event)
	inbox   []delivery
}

type delivery struct {
	tag    string
	record *history.Delivery
}

var errWalkedAway = errors.New("walked away")

// bodyOf gives each message a body of its own: most are small, and a few are tens of KiB.
func bodyOf(number int) string {
	repeats := 1 + number%60
	if number%97 == 0 {
		repeats *= 100
	}
	return strings.Repeat(strconv.Itoa(number)+" ", repeats)
}

// write leaves a lost connection for a read to find, so that all that did arrive is recorded.
func (c *client) write(frames []byte, r request, answered func(event)) {
	if c.err != nil {
		return
	}
	if r != "" {
		c.waiting[r] = answered
	}
	_, _ = c.conn.Write(frames)
}

// readUntil reports whether done came true before the connection failed.
func (c *client) readUntil(done func() bool) bool {
	for c.err == nil && !done() {
		var e event
		if e, c.err = c.dialect.read(); e.tag != "" {
			c.arrived(e)
		}
		for _, r := range e.answered {
			if answered := c.waiting[r]; answered != nil {
				answered(e)
			}
			delete(c.waiting, r)
		}
	}
	return c.err == nil
}

func (c *client) arrived(e event) {
	first, _, _ := strings.Cut(e.body, " ")
	number, _ := strconv.Atoi(first)
	queue := c.queue()
	if e.body != bodyOf(number) {
		queue = fmt.Sprintf("%s, with the wrong body %.40q", queue, e.body)
	}
	c.inbox = append(c.inbox, delivery{e.tag, c.session.Delivered(history.Copy{Message: number, Queue: queue}, e.redelivered)})
}

func (c *client) awaitAnswers() bool { return c.readUntil(func() bool { return len(c.waiting) == 0 }) }

// submit writes the frames that ask for a piece of work's effect.
func (c *client) submit(w *history.Work, frames []byte, r request) {
	if c.err != nil {
		return
	}
	w.Submit()
	c.write(frames, r, func(event) {
		w.Confirm()
		c.confirmed.Add(1)
	})
}

// compose adds a message for one of the role's targets to w.
func (c *client) compose(w *history.Work, txn string) ([]byte, request) {
	c.readUntil(c.dialect.mayRequest)
	m := outgoing{to: c.targets[c.random.IntN(len(c.targets))], colour: colours[c.random.IntN(len(colours))], persistent: c.random.IntN(4) > 0}
	m.body = bodyOf(w.Send(m.persistent, queuesOf(m)...))
	return c.dialect.send(m, txn)
}

// take waits for a message, and returns up to most of those that have come.
func (c *client) take(most int) []delivery {
	c.readUntil(func() bool { return len(c.inbox) > 0 })
	n := min(len(c.inbox), most)
	taken := c.inbox[:n:n]
	c.inbox = c.inbox[n:]
	return taken
}

// round does a little of the role's work, and waits for the answers.
func (c *client) round() {
	var taken []delivery
	sends := 0
	if c.source != "" {
		taken = c.take(1 + c.random.IntN(prefetch))
	}
	if len(c.targets) > 0 {
		sends = 1 + c.random.IntN(8)
	}
	if c.source != "" {
		sends = min(sends, len(taken))
	}
	switch {
	case !c.draining && c.source != "" && c.random.IntN(40) == 0:
		c.err = cmp.Or(c.err, errWalkedAway)
	case c.random.IntN(2) == 0:
		c.transact(taken, sends)
	default:
		for range sends {
			w := c.session.Begin()
			frames, r := c.compose(w, "")
			c.submit(w, frames, r)
		}
		for _, d := range taken {
			w := c.session.Begin()
			w.Ack(d.record)
			frames, r := c.dialect.ack(d.tag, "")
			c.submit(w, frames, r)
		}
	}
	if c.awaitAnswers(); !c.draining && c.source == "" {
		time.Sleep(upTo(c.random, 10*time.Millisecond))
	}
}

// transact acknowledges and sends in one transaction, which it sometimes rolls back.
func (c *client) transact(taken []delivery, sends int) {
	var txn string
	c.readUntil(c.dialect.mayRequest)
	frames, r := c.dialect.begin()
	if c.write(frames, r, func(e event) { txn = e.txn }); !c.awaitAnswers() {
		return
	}
	w := c.session.Begin()
	for _, d := range taken {
		w.Ack(d.record)
		frames, r = c.dialect.ack(d.tag, txn)
		c.write(frames, r, nil)
	}
	for range sends {
		frames, r = c.compose(w, txn)
		c.write(frames, r, nil)
	}
	c.readUntil(c.dialect.mayRequest)
	commit := c.random.IntN(5) > 0
	if frames, r = c.dialect.end(txn, commit); commit {
		c.submit(w, frames, r)
	} else {
		c.write(frames, r, nil)
		c.inbox = append(taken, c.inbox...)
	}
}
