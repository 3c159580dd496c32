package bridge

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/stompwire"
)

type stompSource struct {
	*stompConn
	subscription string
	// frames has what the reading goroutine has read, and is closed after err is set.
	frames chan *stompwire.Frame
	err    error

	builder message.Builder
	current *stompwire.Frame
}

// readAhead is how many messages may wait between the socket and the broker.
const readAhead = 32

func (l *link) stompSource(_ context.Context, socket net.Conn) (source, error) {
	o := &l.options
	durable := strings.HasPrefix(o.Remote, "/topic/") || strings.HasPrefix(o.Remote, "/exchange/")
	c, err := l.openStomp(socket, durable)
	if err != nil {
		return nil, err
	}
	s := &stompSource{stompConn: c, subscription: o.Name, frames: make(chan *stompwire.Frame, readAhead)}
	first, err := s.subscribe(o, durable)
	if err != nil {
		c.shut()
		return nil, err
	}
	c.helpers.Go(func() { s.readAll(first) })
	return s, nil
}

// subscribe returns the first answer, which is the receipt or a message that overtook it.
func (s *stompSource) subscribe(o *Options, durable bool) (*stompwire.Frame, error) {
	window := strconv.Itoa(o.Window)
	// Each broker ignores the other's spelling of the prefetch and of durability.
	headers := []string{"destination", o.Remote, "id", o.Name, "ack", "client-individual", "receipt", subscribedReceipt,
		"activemq.prefetchSize", window, "prefetch-count", window}
	if durable {
		headers = append(headers, "activemq.subscriptionName", o.Name, "durable", "true", "auto-delete", "false")
	}
	if o.Selector != "" {
		if strings.HasPrefix(s.server, "RabbitMQ") { // it would ignore the header, and send everything
			return nil, errNoSelectors
		}
		headers = append(headers, "selector", o.Selector)
	}
	s.write(stompwire.Subscribe, headers...)
	if err := s.flush(); err != nil {
		return nil, err
	}
	return s.read()
}

func (s *stompSource) readAll(frame *stompwire.Frame) {
	defer close(s.frames)
	for ; s.err == nil; frame, s.err = s.read() {
		if frame.Command == stompwire.Message {
			s.frames <- frame.Clone()
		} else if frame.Get("receipt-id") == goodbyeReceipt {
			return
		}
	}
}

func (s *stompSource) receive(ctx context.Context, wait bool) (arrival, error) {
	if !wait && len(s.frames) == 0 {
		return nil, nil
	}
	select {
	case s.current = <-s.frames:
		if s.current == nil {
			return nil, cmp.Or(s.err, errClosedByPeer)
		}
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *stompSource) receipt() any {
	if s.version == stompwire.V12 {
		return strings.Clone(s.current.Get("ack"))
	}
	return strings.Clone(s.current.Get("message-id"))
}

func (s *stompSource) trail() string { return s.current.Get(trailProperty) }

func (s *stompSource) translate(properties map[string]string) (message.Message, error) {
	return messageOfFrame(&s.builder, s.current, properties), nil
}

func (s *stompSource) accept(_ context.Context, receipts []any) error {
	for _, id := range receipts {
		if s.version == stompwire.V12 {
			s.write(stompwire.Ack, "id", id.(string))
		} else {
			s.write(stompwire.Ack, "message-id", id.(string), "subscription", s.subscription)
		}
	}
	return s.flush()
}

// close reads on until the receipt. Closing a socket with unread messages resets
// it, and the other broker may then lose the last acknowledgements.
func (s *stompSource) close() {
	s.write(stompwire.Disconnect, "receipt", goodbyeReceipt)
	_ = s.flush() // then the reading fails too
	for range s.frames {
	}
	s.shut()
}
