package frontend

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/protocol/transport"
)

// Shared is what all the connections of one broker have in common, whatever their protocols.
type Shared struct {
	Broker *core.Broker
	parked parkedTotal
	bodies bodies
}

// NewShared is called once for a broker.
func NewShared(broker *core.Broker) *Shared {
	return &Shared{Broker: broker, bodies: bodies{broker: broker, open: make(map[bodyKey]*Body)}}
}

// Options are a protocol's limits.
type Options struct {
	// Reading pauses once a connection has parked MaxParkedBytes, or just
	// MinParkedBytes while all connections together have parked too much.
	MinParkedBytes, MaxParkedBytes int
	// ParkedGrace, unless 0, is how long parked messages may delay the answer to a client that is closing.
	ParkedGrace time.Duration
}

// Handler is a front-end's part in the reader's work.
type Handler interface {
	// Receive acts on the whole frames in data, and consumes them from the socket. It
	// returns the size of the unfinished frame if it knows that. An error ends the input.
	Receive(data []byte) (frameBytes int, err error)
	// BeforeFlush is the front-end's last chance to add replies to a round of reading.
	BeforeFlush()
	// CloseConsumers gives back what a client holds that has gone while its sends are still parked.
	CloseConsumers()
}

// Conn is one client's connection. Apart from Mu and what that guards, it belongs to the reader.
type Conn struct {
	Broker *core.Broker
	Socket *transport.Conn
	// Session is nil until Connect.
	Session *core.Session
	Replies Replies
	Intake  Intake

	handler Handler
	shared  *Shared
	options *Options
	hinted  map[string]bool
	paused  bool

	// Mu guards Deliveries, and whatever else the front-end's writer uses.
	Mu         sync.Mutex
	Deliveries Deliveries
}

// Run reads and handles input until the connection is to end, and returns why. Close must follow.
func (c *Conn) Run(shared *Shared, socket *transport.Conn, options *Options, handler Handler) error {
	c.Broker, c.Socket, c.handler, c.shared, c.options = shared.Broker, socket, handler, shared, options
	c.Replies.conn, c.Intake.conn, c.Deliveries.bodies = c, c, &shared.bodies
	socket.SetSource(writer{c})
	for frameBytes := 0; ; {
		data, err := socket.Read(frameBytes)
		if err == nil {
			frameBytes, err = handler.Receive(data)
		}
		if err == nil {
			err = c.pauseUntil(func() bool { return !c.Intake.IsFull() && !c.Replies.isFull() })
		}
		if err != nil {
			return err
		}
	}
}

// pauseUntil flushes, and then reads nothing until done. Whatever makes that true must call Resume.
func (c *Conn) pauseUntil(done func() bool) error {
	defer func() { c.paused = false }()
	for {
		if err := c.Flush(); err != nil || done() {
			return err
		}
		c.paused = true
		if err := c.Socket.PauseUnlessGone(c.Session != nil && c.Session.HasConsumers()); err != nil {
			return err
		}
	}
}

// IsPaused reports, to BeforeFlush, that reading has paused, so that the client may have sent more than has been seen.
func (c *Conn) IsPaused() bool { return c.paused }

// Connect opens the core's session for a client that has logged in. It fills in what the listener decides.
func (c *Conn) Connect(info core.ClientInfo) error {
	info.Listener, info.Remote, info.Steal = c.Socket.Listener(), c.Socket.Remote(), c.Socket.Settings().LinkStealing
	session, err := c.Broker.Connect(info, c.Socket)
	if err != nil {
		return err
	}
	c.Mu.Lock()
	c.Session = session
	c.Mu.Unlock()
	c.Socket.LoggedIn()
	c.Socket.OnHangUp(c.makeWay)
	return nil
}

// makeWay frees what the successor of a blocked client needs: its client id and its subscriptions.
func (c *Conn) makeWay() {
	c.handler.CloseConsumers()
	c.Session.FreeClientID()
}

// Flush ends a round of reading. It tries parked work again, and hands the round's
// work to the core and its replies to the writer. An error is that of a Parked.
func (c *Conn) Flush() (err error) {
	if c.Session != nil {
		err = c.Intake.retry()
		c.handler.BeforeFlush()
	}
	c.commit()
	return err
}

func (c *Conn) commit() {
	wake := c.Replies.publish()
	if c.Session != nil {
		c.Intake.review()
		c.Session.Flush()
	}
	if wake {
		c.Socket.Wake(true)
	}
}

// Hint starts a log entry about something that the client does which is legal, but
// probably not what it means. After the first of a kind on a connection, it logs nothing.
func (c *Conn) Hint(kind string) *zerolog.Event {
	if c.hinted[kind] {
		return nil
	}
	if c.hinted == nil {
		c.hinted = make(map[string]bool)
	}
	c.hinted[kind] = true
	return c.Socket.Log(zerolog.WarnLevel)
}

// writer is the connection as the transport's Source.
type writer struct{ *Conn }

func (w writer) Fill(out *transport.Output) (more bool) {
	w.Mu.Lock()
	defer w.Mu.Unlock()
	more = w.Replies.fill(out)
	return w.Deliveries.fill(out, w.Session) || more
}

func (w writer) Written(n int) {
	w.Mu.Lock()
	defer w.Mu.Unlock()
	w.Deliveries.written(n)
}
