package bridge

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/openwireclient"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
	"github.com/ferrymq/ferry/protocol/internal/openwiremsg"
)

// dispatchBytes is room for what a MessageDispatch has around its message.
const dispatchBytes = 8 << 10

var errConsumerClosed = errors.New("the other broker has closed the bridge's consumer")

type openWireSource struct {
	conn       *openwireclient.Conn
	name       string
	consumer   wire.ConsumerInfo
	limitBytes int64
	// frames has what the connection has read. started ends before the first, and closing is closed when no more are wanted.
	frames  chan openWireFrame
	started context.Context
	start   context.CancelFunc
	closing chan struct{}

	held     int32
	decoder  wire.Decoder
	encoder  wire.Encoder
	messages openwiremsg.Decoder
	current  *wire.MessageDispatch
	tooLarge bool
	// These are room for translate.
	amended           wire.Decoder
	properties, frame []byte
}

// openWireFrame is a MessageDispatch, or only the start of one that is too large.
type openWireFrame struct {
	data     []byte
	tooLarge bool
}

// openWireReceipt is what a MessageAck names. ActiveMQ wants the destination that a pattern has matched.
type openWireReceipt struct {
	id   wire.MessageID
	from message.Destination
}

func (l *link) openWireSource(ctx context.Context, socket net.Conn) (_ source, err error) {
	o := &l.options
	s := &openWireSource{
		name: o.Name, limitBytes: l.broker.Limits().MessageBytes,
		frames: make(chan openWireFrame, readAhead), closing: make(chan struct{}),
	}
	s.started, s.start = context.WithCancel(context.Background())
	from := message.ParseAnyDestination(o.Remote)
	s.conn, err = l.openOpenWire(ctx, socket, from.Kind.IsTopic(), openwireclient.Options{
		MaxFrameBytes: int(s.limitBytes) + dispatchBytes, Handle: s.handle,
		HandleTooLarge: func(start []byte) error { return s.put(openWireFrame{openwireclient.Keep(start), true}) },
	})
	if err != nil {
		return nil, err
	}
	s.decoder.Version, s.encoder.Version, s.amended.Version = s.conn.Version(), s.conn.Version(), s.conn.Version()
	s.consumer = wire.ConsumerInfo{
		Consumer: s.conn.NewID(wire.TypeConsumerID), Destination: from, Selector: o.Selector,
		Prefetch: int32(o.Window), Priority: byte(o.ConsumerPriority), DispatchAsync: true,
	}
	if from.Kind.IsTopic() {
		s.consumer.SubscriptionName = o.Name
	}
	if err := s.subscribe(ctx); err != nil {
		s.close()
		return nil, quoted(err)
	}
	return s, nil
}

// subscribe returns at the response, or at a message that has overtaken it.
func (s *openWireSource) subscribe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.started, cancel)()
	if err := s.conn.Request(ctx, &s.consumer); s.started.Err() == nil {
		return err
	}
	return nil
}

func (s *openWireSource) handle(structure wire.Structure, frame []byte) error {
	switch c := structure.(type) {
	case *wire.MessageDispatch:
		if c.Message != nil {
			return s.put(openWireFrame{data: openwireclient.Keep(frame)})
		}
	case *wire.ConsumerControl:
		if c.Close {
			return errConsumerClosed
		}
	}
	return nil
}

func (s *openWireSource) put(frame openWireFrame) error {
	s.start()
	select {
	case s.frames <- frame:
	case <-s.closing:
	}
	return nil
}

func (s *openWireSource) receive(ctx context.Context, wait bool) (arrival, error) {
	if !wait && len(s.frames) == 0 {
		return nil, nil
	}
	select {
	case frame := <-s.frames:
		if s.tooLarge = frame.tooLarge; s.tooLarge {
			s.current = s.decoder.DecodeDispatchStart(frame.data)
		} else {
			structure, _ := s.decoder.Decode(frame.data) // the connection has decoded it before
			s.current = structure.(*wire.MessageDispatch)
		}
		return s, nil
	case <-s.conn.Done():
		return nil, quoted(s.conn.Err())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *openWireSource) id() string { return string(s.current.Message.ID.Append(nil)) }

func (s *openWireSource) destination() message.Destination {
	return cmp.Or(s.current.Destination, s.current.Message.Destination)
}

func (s *openWireSource) origin() string { return s.destination().Name }

func (s *openWireSource) receipt() any {
	r := openWireReceipt{s.current.Message.ID, s.destination()}
	r.id.Text, r.id.Producer.Connection, r.from.Name = strings.Clone(r.id.Text), strings.Clone(r.id.Producer.Connection), strings.Clone(r.from.Name)
	return r
}

func (s *openWireSource) property(want string) (text string) {
	_ = wire.Entries(s.current.Message.Properties, func(name string, v wire.Value) { // translate reports a fault in them
		if name == want {
			text = v.Text()
		}
	})
	return text
}

// sender includes the trail, since a message that has been pulled round a ring keeps even an id of ferry's making.
func (s *openWireSource) sender() core.Sender {
	return openwiremsg.ForwardedSender(s.name+" "+s.destination().String()+" "+s.property(trailProperty), s.current.Message)
}

func (s *openWireSource) check() error {
	if s.tooLarge {
		return errTooLarge(s.limitBytes)
	}
	return nil
}

func (s *openWireSource) translate(properties map[string]string) (_ message.Message, err error) {
	w := *s.current.Message
	if w.Properties, err = amendOpenWire(s.properties[:0], w.Properties, properties); err != nil {
		return nil, err
	}
	w.TargetConsumer, w.RedeliveryCounter = wire.ID{}, 0
	frame := s.encoder.Append(slices.Grow(s.frame[:0], len(w.Rest)+1024), &w)
	if len(frame) < openwiremsg.LargeBytes {
		s.properties, s.frame = w.Properties, frame
	}
	defer s.amended.Forget()
	amended, err := s.amended.Decode(frame)
	if err != nil {
		return nil, err
	}
	return s.messages.Decode(amended.(*wire.Message), s.encoder.Version)
}

// replace raises the prefetch. Reporting the message as delivered would not last: ActiveMQ takes that room back at the next acknowledgement.
func (s *openWireSource) replace() error {
	s.held++
	s.conn.Send(&wire.ConsumerControl{Consumer: s.consumer.Consumer, Destination: s.destination(), Prefetch: s.consumer.Prefetch + s.held})
	return s.conn.Flush()
}

// accept names each message, since a range would take in those that are held.
func (s *openWireSource) accept(_ context.Context, receipts []any) error {
	ack := wire.MessageAck{Consumer: s.consumer.Consumer, Kind: wire.AckIndividual, Count: 1}
	for _, receipt := range receipts {
		r := receipt.(openWireReceipt)
		ack.Destination, ack.First, ack.Last = r.from, r.id, r.id
		s.conn.Send(&ack)
	}
	return quoted(s.conn.Flush())
}

func (s *openWireSource) close() {
	close(s.closing)
	closeOpenWire(s.conn)
}
