package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rs/zerolog"
)

// protocol is what a client turns out to speak, by the name that the log uses.
type protocol string

const (
	protoUnknown  protocol = "an unknown protocol"
	protoSTOMP    protocol = "STOMP"
	protoAMQP     protocol = "AMQP 1.0"
	protoOldAMQP  protocol = "AMQP 0-9-1"
	protoHTTP     protocol = "HTTP"
	protoTLS      protocol = "TLS"
	protoOpenWire protocol = "OpenWire"
	protoMQTT     protocol = "MQTT"
)

// signatures are how each protocol begins. "?" is any byte, and the first match wins.
var signatures = [...]struct {
	start    string
	protocol protocol
}{
	{"CONNECT", protoSTOMP}, {"STOMP", protoSTOMP},
	{"AMQP\x00\x00\x09", protoOldAMQP}, {"AMQP\x01\x01", protoOldAMQP}, {"AMQP", protoAMQP},
	{"GET ", protoHTTP}, {"HEAD ", protoHTTP}, {"POST ", protoHTTP}, {"PUT ", protoHTTP}, {"DELETE ", protoHTTP},
	{"OPTIONS ", protoHTTP}, {"PATCH ", protoHTTP}, {"PRI * HTTP", protoHTTP},
	{"\x16\x03", protoTLS},
	{"\x00\x00??\x01ActiveMQ", protoOpenWire},
	{"\x10?\x00?MQ", protoMQTT}, {"\x10??\x00?MQ", protoMQTT},
}

// identify names the protocol that starts with data, or reports that it needs more.
func identify(data []byte) (found protocol, decided bool) {
next:
	for _, signature := range signatures {
		for i, want := range []byte(signature.start) {
			if i == len(data) {
				return protoUnknown, false
			}
			if want != '?' && want != data[i] {
				continue next
			}
		}
		return signature.protocol, true
	}
	return protoUnknown, true
}

// sniff reads until it can name the protocol, and consumes nothing.
func (c *Conn) sniff() (protocol, error) {
	for {
		data, err := c.Read(0)
		if err != nil {
			return protoUnknown, err
		}
		if found, decided := identify(data); decided {
			c.unseen = true
			return found, nil
		}
	}
}

// negotiate puts the listener's layers on the socket, and picks a handler. It
// returns nil, having logged why, if the connection is to end.
func (c *Conn) negotiate() Handler {
	options := &c.listener.options
	found, err := c.sniff()
	if err == nil && options.TLS != nil {
		if found != protoTLS {
			return c.turnAway(found, "this listener needs TLS: turn it on in the client, or dial a listener without it")
		}
		found, err = c.addLayer(c.startTLS)
	}
	if err == nil && options.WebSocket != nil {
		if found != protoHTTP {
			return c.turnAway(found, "this listener needs WebSocket: dial a ws:// or wss:// URL to match it, or a listener without it")
		}
		found, err = c.addLayer(c.startWebSocket)
	}
	if err != nil {
		level := zerolog.DebugLevel // port scans and health checks end here
		if errors.Is(err, errHandshake) {
			level = zerolog.WarnLevel
		}
		c.Log(level).Err(err).Msg("connection ended before its first frame")
		return nil
	}
	return c.pickHandler(found)
}

var errHandshake = errors.New("handshake failed")

// addLayer runs a handshake over the stream, reads through its result from then
// on, and names the protocol inside.
func (c *Conn) addLayer(handshake func(below net.Conn) (net.Conn, error)) (protocol, error) {
	below := &replayConn{Conn: c.stream, unread: bytes.Clone(c.input.bytes())}
	c.input.free()
	c.unseen = false
	_ = c.socket.SetDeadline(c.opened.Add(c.Settings().ConnectTimeout))
	if err := c.eviction(); err != nil {
		return protoUnknown, err
	}
	stream, err := handshake(below)
	if err != nil {
		return protoUnknown, err
	}
	_ = c.socket.SetDeadline(time.Time{})
	c.mu.Lock()
	c.stream, c.direct = stream, nil
	c.mu.Unlock()
	return c.sniff()
}

// replayConn gives back the bytes that sniffing took.
type replayConn struct {
	net.Conn
	unread []byte
}

func (r *replayConn) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		r.unread = nil
		return r.Conn.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (c *Conn) pickHandler(found protocol) Handler {
	stomp, amqp := c.listener.options.STOMP, c.listener.options.AMQP
	if ws, ok := c.stream.(*webSocketConn); ok {
		ws.binary = stomp == nil || found == protoAMQP || found == protoOldAMQP
	}
	switch {
	case amqp != nil && (found == protoAMQP || found == protoUnknown && stomp == nil):
		return amqp
	case stomp != nil && (found == protoSTOMP || found == protoUnknown):
		return stomp
	}
	// AMQP 1.0 §2.2: the answer to a header that is not supported is one that is.
	if amqp != nil && (stomp == nil || found == protoOldAMQP) {
		c.logWrongPort(found, remedy(found))
		return amqp
	}
	return c.turnAway(found, remedy(found))
}

func remedy(found protocol) string {
	switch found {
	case protoHTTP:
		return "dial the HTTP port for the console, the API and metrics, or a ws:// listener for WebSocket"
	case protoTLS:
		return "turn TLS off in the client, or dial a listener that has it, such as stomp+ssl:// or amqp+ssl://"
	case protoOpenWire:
		return "ferry has no OpenWire: use an AMQP 1.0 client such as Qpid JMS, with an amqp:// URL"
	case protoMQTT:
		return "ferry has no MQTT: use a STOMP or an AMQP 1.0 client"
	case protoOldAMQP:
		return "AMQP 0-9-1 is not AMQP 1.0, and ferry does not have it: use an AMQP 1.0 or a STOMP client"
	default:
		return fmt.Sprintf("dial the %s port, or make this an auto:// listener", found)
	}
}

func (c *Conn) logWrongPort(found protocol, remedy string) {
	c.Log(zerolog.WarnLevel).Msgf("a client spoke %s to the wrong port; %s", found, remedy)
}

// turnAway logs a client that has dialled the wrong port, and tells it so if it
// speaks HTTP. It returns no handler.
func (c *Conn) turnAway(found protocol, remedy string) Handler {
	c.logWrongPort(found, remedy)
	if found == protoHTTP {
		_ = c.socket.SetWriteDeadline(time.Now().Add(hurriedDrainTime))
		_, _ = io.WriteString(c.stream, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"+
			"This is a message broker's port; "+remedy+".\n")
	}
	return nil
}

// meteredConn bounds what a handshake may read.
type meteredConn struct {
	net.Conn
	left   int
	lifted bool
}

var errHandshakeTooLarge = errors.New("the client sent more than a handshake may hold")

func (m *meteredConn) Read(p []byte) (int, error) {
	if m.lifted {
		return m.Conn.Read(p)
	}
	if m.left == 0 {
		return 0, errHandshakeTooLarge
	}
	n, err := m.Conn.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}

func (m *meteredConn) lift() { m.lifted = true }
