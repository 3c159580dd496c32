package openwire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/protocol/internal/fixture"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
	"github.com/ferrymq/ferry/protocol/transport"
	"github.com/ferrymq/ferry/storage/memory"
)

const patience = time.Second

// setup is what a test changes from the defaults.
type setup struct {
	listener transport.Settings
	broker   func(*policy.Settings)
	auth     *auth.Config
	// storage gives the broker a store in place of the memory store.
	storage func(*core.Options)
}

// rig is a broker with one OpenWire listener.
type rig struct {
	testing.TB
	broker   *core.Broker
	listener *transport.Listener
	clients  int
	log      fixture.Log
}

// inBubble runs a test against a new broker, on a fake clock.
func inBubble(t *testing.T, s setup, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, s)) })
}

func newRig(t testing.TB, s setup) *rig {
	r, settings := &rig{TB: t}, policy.DefaultSettings()
	if s.broker != nil {
		s.broker(&settings)
	}
	var users *auth.Authority
	var err error
	if s.auth != nil {
		users, err = auth.New(*s.auth)
		r.must(err)
	}
	options := core.Options{Name: "test", Settings: settings, Auth: users, Log: zerolog.New(&r.log)}
	if s.storage != nil {
		s.storage(&options)
	} else {
		options.Store = memory.New()
	}
	r.broker, err = core.Open(options)
	r.must(err)
	handlers := []transport.Handler{NewHandler(frontend.NewShared(r.broker))}
	r.listener, err = transport.New(transport.Options{Name: "openwire", Protocols: handlers, Settings: s.listener, Log: zerolog.New(&r.log)})
	r.must(err)
	t.Cleanup(func() {
		r.broker.BeginShutdown()
		r.listener.Shutdown(context.Background())
		r.must(errors.Join(r.broker.Close(), options.Store.Close()))
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantLogged(text string) {
	r.Helper()
	synctest.Wait()
	if !strings.Contains(r.log.String(), text) {
		r.Fatalf("%q was not logged:\n%s", text, &r.log)
	}
}

// peer is a client. A goroutine reads for it, since a pipe has no buffer.
type peer struct {
	net.Conn
	r       *rig
	id      string
	encoder wire.Encoder
	frames  chan wire.Structure
	// numbers counts its commands, messages, consumers and transactions alike.
	numbers int64
}

func (r *rig) dial() *peer {
	near, far := net.Pipe()
	r.listener.Adopt(far)
	r.clients++
	p := &peer{Conn: near, r: r, id: "ID:c" + strconv.Itoa(r.clients), encoder: wire.Encoder{Version: wire.MaxVersion}, frames: make(chan wire.Structure, 4096)}
	r.Cleanup(func() { _ = near.Close() })
	go p.pump()
	return p
}

// pump passes on nil for a frame that is malformed or cut short.
func (p *peer) pump() {
	defer close(p.frames)
	for {
		frame := make([]byte, wire.SizeBytes)
		if _, err := io.ReadFull(p, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(p, frame[wire.SizeBytes:]); errors.Is(err, io.ErrClosedPipe) {
			return
		}
		s, _ := (&wire.Decoder{Version: wire.MaxVersion}).Decode(frame)
		p.frames <- s
	}
}

func (p *peer) offer(inactivity time.Duration) *peer {
	p.r.Helper()
	p.write(&wire.WireFormatInfo{Version: wire.MaxVersion, MaxInactivity: inactivity, InitialDelay: 10 * time.Second})
	want[*wire.WireFormatInfo](p)
	want[*wire.BrokerInfo](p)
	return p
}

func (p *peer) connectionID() wire.ID { return wire.ID{Kind: wire.TypeConnectionID, Connection: p.id} }

func (r *rig) connect() *peer {
	r.Helper()
	p := r.dial().offer(0)
	p.call(&wire.ConnectionInfo{Connection: p.connectionID(), ClientID: p.id, FaultTolerant: true})
	return p
}

// reconnect comes back on a new socket, and leaves the old one as it is.
func (p *peer) reconnect() *peer {
	p.r.Helper()
	next := p.r.dial().offer(0)
	next.id, next.numbers = p.id, p.numbers
	next.call(&wire.ConnectionInfo{Connection: p.connectionID(), ClientID: p.id, FaultTolerant: true, Reconnected: true})
	return next
}

func (p *peer) next() int64 {
	p.numbers++
	return p.numbers
}

func (p *peer) tryWrite(data []byte) error {
	_ = p.SetWriteDeadline(time.Now().Add(patience))
	_, err := p.Write(data)
	return err
}

func (p *peer) write(s wire.Structure) {
	p.r.Helper()
	p.r.must(p.tryWrite(p.encoder.Append(nil, s)))
}

// ask writes a command that wants a response, and returns its id.
func (p *peer) ask(cmd wire.Command) int32 {
	p.r.Helper()
	*cmd.Head() = wire.Header{CommandID: int32(p.next()), ResponseRequired: true}
	p.write(cmd)
	return cmd.Head().CommandID
}

func (p *peer) wantResponse(to int32) {
	p.r.Helper()
	if got := want[*wire.Response](p).CorrelationID; got != to {
		p.r.Fatalf("got the response to %d, want that to %d", got, to)
	}
}

// call writes a command, whose response must be the next frame to come.
func (p *peer) call(cmd wire.Command) {
	p.r.Helper()
	p.wantResponse(p.ask(cmd))
}

func (p *peer) wantRefused(cmd wire.Command, class, text string) {
	p.r.Helper()
	id := p.ask(cmd)
	if got := want[*wire.ExceptionResponse](p); got.CorrelationID != id || got.Exception.Class != class || !strings.Contains(got.Exception.Message, text) {
		p.r.Fatalf("got %+v, want a %s that says %q", got, class, text)
	}
}

func (p *peer) read() (wire.Structure, error) {
	select {
	case s, open := <-p.frames:
		if !open {
			return nil, io.EOF
		}
		return s, nil
	case <-time.After(patience):
		return nil, os.ErrDeadlineExceeded
	}
}

func want[T wire.Structure](p *peer) T {
	p.r.Helper()
	s, err := p.read()
	got, ok := s.(T)
	if !ok {
		p.r.Fatalf("got %T %+v (%v), want a %T", s, s, err, got)
	}
	return got
}

func (p *peer) wantEnd(end error) {
	p.r.Helper()
	if s, err := p.read(); !errors.Is(err, end) {
		p.r.Fatalf("got %T %+v (%v), want %v", s, s, err, end)
	}
}

func (p *peer) wantNothing() { p.r.Helper(); p.wantEnd(os.ErrDeadlineExceeded) }
func (p *peer) wantClosed()  { p.r.Helper(); p.wantEnd(io.EOF) }

func named(name string) message.Destination {
	d, _ := message.ParseDestination(name)
	return d
}

// message is from the first producer of a session. Dots at the end of its body are padding.
func (p *peer) message(session int64, to, body string) *wire.Message {
	producer := wire.ID{Kind: wire.TypeProducerID, Connection: p.id, Session: session, Number: 1}
	return &wire.Message{
		Kind: wire.TypeBytesMessage, Producer: producer, Destination: named(to), ID: wire.MessageID{Producer: producer, Sequence: p.next()},
		Persistent: true, Content: []byte(body),
	}
}

func (p *peer) send(to, bodies string) {
	p.r.Helper()
	for body := range strings.FieldsSeq(bodies) {
		p.call(p.message(1, to, body))
	}
}

func (p *peer) consumerInfo(from string, prefetch int32) *wire.ConsumerInfo {
	id := wire.ID{Kind: wire.TypeConsumerID, Connection: p.id, Session: 1, Number: p.next()}
	return &wire.ConsumerInfo{Consumer: id, Destination: named(from), Prefetch: prefetch, DispatchAsync: true}
}

func (p *peer) consume(from string, prefetch int32) wire.ID {
	p.r.Helper()
	info := p.consumerInfo(from, prefetch)
	p.call(info)
	return info.Consumer
}

// wantMessages reads these bodies, each followed by a ' for each earlier delivery, and then makes sure that nothing follows.
func (p *peer) wantMessages(bodies string) (got []*wire.MessageDispatch) {
	p.r.Helper()
	for body := range strings.FieldsSeq(bodies) {
		d := want[*wire.MessageDispatch](p)
		if d.Message == nil || string(bytes.TrimRight(d.Message.Content, "."))+strings.Repeat("'", int(d.RedeliveryCounter)) != body {
			p.r.Fatalf("got %.300s, want %s of %q", describe(d), body, bodies)
		}
		got = append(got, d)
	}
	p.wantNothing()
	return got
}

func describe(d *wire.MessageDispatch) string {
	if d.Message == nil {
		return "no message"
	}
	return strconv.Itoa(int(d.RedeliveryCounter)) + " earlier deliveries of " + string(d.Message.Content)
}

// wantHeld has a new client look at all that a queue holds for others.
func (r *rig) wantHeld(queue, bodies string) {
	r.Helper()
	p := r.connect()
	id := p.consume(queue, 100)
	p.wantMessages(bodies)
	p.call(&wire.RemoveInfo{Object: id, LastDelivered: wire.NoneDelivered})
}

// ackOf covers these deliveries, as its first, its last and its count.
func ackOf(kind wire.AckKind, deliveries ...*wire.MessageDispatch) *wire.MessageAck {
	first, last := deliveries[0], deliveries[len(deliveries)-1]
	return &wire.MessageAck{Kind: kind, Consumer: last.Consumer, First: first.Message.ID, Last: last.Message.ID, Count: int32(len(deliveries))}
}

func (p *peer) begin() wire.TransactionID {
	id := wire.TransactionID{Kind: wire.TypeLocalTransactionID, Connection: p.connectionID(), Number: p.next()}
	p.write(stepOf(id, wire.Begin))
	return id
}

func stepOf(id wire.TransactionID, step wire.TransactionStep) *wire.TransactionInfo {
	return &wire.TransactionInfo{Transaction: id, Step: step}
}

// within puts a message or an acknowledgement in a transaction.
func within(id wire.TransactionID, cmd wire.Command) wire.Command {
	if m, ok := cmd.(*wire.Message); ok {
		m.Transaction = id
	} else {
		cmd.(*wire.MessageAck).Transaction = id
	}
	return cmd
}
