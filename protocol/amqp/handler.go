// Package amqp serves AMQP 1.0 clients. Clauses are those of the OASIS standard.
//
// A connection has two halves. The reader, on the handler's goroutine, decodes
// frames and makes every intake call to the core. What it has to answer it
// stages as replies, and hands over once for each read. The writer (Fill and
// Written) sends those replies in order, each when the store has confirmed what
// it reports, and pulls deliveries from the core for the links that have credit.
//
// The halves share what conn.mu guards. The writer holds it throughout, also
// while it calls the core; the reader never holds it across such a call.
//
// The broker's channel and handle numbers mirror the client's.
package amqp

import (
	"cmp"
	"math"
	"time"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/protocol/internal/parked"
	"github.com/ferrymq/ferry/protocol/transport"
)

// Limits of one connection.
const (
	// The frame that is being read counts against no memory limit, so a listener may not choose more than maxFrameBytes.
	defaultFrameBytes = 128 << 10
	maxFrameBytes     = 1 << 20

	maxSessions  = 4096
	maxLinks     = 65_536
	maxNameBytes = 1024 // of a container-id or a link name
	// maxControlBytes bounds a declare or a discharge, which the core never sees and so cannot count.
	maxControlBytes = 64 << 10

	// sessionWindow is announced in both directions. Link credit does the limiting.
	sessionWindow = math.MaxInt32

	// Reading pauses while the messages that wait for room, or the replies that
	// the client has yet to read, take more than this.
	maxParkedBytes = 8 << 20
	maxReplyBytes  = 1 << 20
	// minParkedBytes takes the place of maxParkedBytes while all connections
	// together have parked their share of the broker's memory limit.
	minParkedBytes = 64 << 10
	// parkedGrace is how long pre-settled messages wait for room once their connection has closed.
	parkedGrace = 10 * time.Second

	// minBeatInterval keeps a tiny idle time-out from making the broker spin.
	minBeatInterval = 10 * time.Millisecond
)

type handler struct {
	broker *core.Broker
	parked parked.Total
}

// NewHandler returns what a listener needs to serve AMQP 1.0 clients from broker.
func NewHandler(broker *core.Broker) transport.Handler {
	return &handler{broker: broker, parked: parked.Total{Broker: broker, LeastBytes: minParkedBytes, MostBytes: maxParkedBytes}}
}

func (h *handler) Serve(socket *transport.Conn) {
	settings := socket.Settings()
	limit := min(cmp.Or(settings.AMQPFrameBytes, defaultFrameBytes), cmp.Or(settings.MaxFrameBytes, maxFrameBytes), maxFrameBytes)
	c := &conn{broker: h.broker, socket: socket, frameLimit: uint32(max(limit, minFrameBytes))}
	c.share = h.parked.NewShare(socket)
	socket.SetSource(c)
	c.end(c.serve())
	c.share.Set(0)
}
