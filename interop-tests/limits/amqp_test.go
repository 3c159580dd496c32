//go:build interop

package limits

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	raw "github.com/ferrymq/ferry/interop-tests/internal/amqpraw"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

var amqpLimits = []limit{
	{"AMQP frame", "", 128 << 10, 128<<10 + 1, "framing-error: a frame of 131073 bytes is over the max-frame-size of 131072", func(c *client, n int) string {
		overhead := len(transfer(0, 0, false, value("")))
		return c.sender().ask(transfer(0, 0, false, value(text(n-overhead))), raw.Disposition)
	}},
	{"AMQP message", "", 100 << 20, 100<<20 + 1, "limits.message", func(c *client, n int) string {
		return c.sender().ask(transfers(0, value(text(n-len(value("")))), false), raw.Disposition)
	}},
	{"AMQP message to a coordinator", "", 64 << 10, 64<<10 + 1, "65536", func(c *client, n int) string {
		p, overhead := c.open(), len(value(raw.List(raw.Declare, nil, "")))
		p.must(raw.AppendFrame(nil, 0, raw.SenderLink("c", 0, raw.List(raw.Coordinator))), raw.Flow)
		return p.ask(transfers(0, value(raw.List(raw.Declare, nil, text(n-overhead))), false), raw.Disposition)
	}},
	{"AMQP message to a receiver", "", 1<<20 - 1024, 1<<20 + 1, "1048576", func(c *client, n int) string {
		c.connect().Send("/queue/q", text(n))
		a := harness.ConnectAMQP(c, c.broker.AMQP, nil)
		c.offered.Store(time.Now().UnixNano())
		receiver := a.Receiver("q", &amqp.ReceiverOptions{Credit: 1, MaxMessageSize: 1 << 20})
		m, err := receiver.Receive(harness.Context(c), nil)
		if err != nil {
			c.consume(1)
			return err.Error()
		}
		harness.Must(c, receiver.AcceptMessage(harness.Context(c), m))
		return ""
	}},
	{"AMQP properties and their copy", "", 50<<20 - 1024, 50<<20 + 1, "limits.message", func(c *client, n int) string {
		return c.sendProperties("p", text(n))
	}},
	{"AMQP values in small properties", "", 1<<20 - 2, 1<<20 - 1, "1048576", func(c *client, n int) string {
		return c.sendProperties("p", falses(n))
	}},
	{"AMQP values that fill a message's properties", "", 1000, 100<<20 - 64, "500000", func(c *client, n int) string {
		return c.sendProperties("p", falses(n))
	}},
	// As text in a list, each of these characters takes six bytes.
	{"AMQP properties that grow as text", "", 2<<20 - 64, 2<<20 + 64, "10485760", func(c *client, n int) string {
		properties := raw.Described{Code: raw.ApplicationProperties, Value: raw.Map{"p", []any{strings.Repeat("\x01", n)}}}
		return c.sender().ask(transfers(0, raw.Append(nil, properties, raw.Described{Code: raw.Value, Value: text(20 * n)}), false), raw.Disposition)
	}},
	{"AMQP values in large properties", "", 500_000 - 4, 500_000 - 3, "500000", func(c *client, n int) string {
		return c.sendProperties("p", falses(n), "padding", text(24*n))
	}},
	{"AMQP lists", "", 5_000_000, 33_000_000, "5000000", func(c *client, n int) string {
		return c.sender().ask(transfers(0, value(list(n-2, "\xc0\x01\x00")), false), raw.Disposition)
	}},
	{"AMQP sections", "", 5_000_000, 25_000_000, "5000000", func(c *client, n int) string {
		return c.sender().ask(transfers(0, []byte(strings.Repeat("\x00\x53\x76\x45", n)), false), raw.Disposition)
	}},
	// Only the message's size bounds these, so the refusal is for the last of them.
	{"AMQP values of one byte", "", 100<<20 - 1024, 100<<20 - 1023, "not a format code", func(c *client, n int) string {
		body := falses(n)
		if c.past {
			body[len(body)-1], c.untimed = 0xff, true // a fault, and no limit
		}
		return c.sender().ask(transfers(0, value(body), false), raw.Disposition)
	}},
	{"AMQP relay address", "", 128 << 10, 128<<10 + 1, "131072", func(c *client, n int) string {
		p := c.open()
		p.must(raw.AppendFrame(nil, 0, raw.SenderLink("relay", 0, raw.List(raw.Target))), raw.Flow)
		return p.ask(transfers(0, raw.Append(nil, raw.List(raw.Properties, nil, nil, "q"+strings.Repeat(" ", n-1))), false), raw.Disposition)
	}},
	{"AMQP unfinished deliveries in MiB", "limits: {message: 8mb}", 16, 17, "16777216", func(c *client, n int) string {
		p, frames := c.open(), []byte(nil)
		for i := range uint32(n) {
			p.must(attach(i), raw.Flow)
			frames = append(frames, transfers(i, make([]byte, 1<<20), true)...)
		}
		return p.ask(append(frames, attach(uint32(n))...), raw.Attach)
	}},
	{"AMQP sessions", "", 4096, 4097, "channel-max of 4095", func(c *client, n int) string {
		return c.open().repeat(n-1, raw.Begin, func(i int) []byte { return raw.AppendBegin(nil, uint16(i+1)) })
	}},
	{"AMQP links", "", 65536, 65537, "65536 links", func(c *client, n int) string {
		p := c.open() // A session's handles would run out first, so there are two.
		p.must(raw.AppendBegin(nil, 1), raw.Begin)
		return p.repeat(n, raw.Attach, func(i int) []byte {
			return raw.AppendFrame(nil, uint16(i%2), raw.SenderLink(strconv.Itoa(i), uint32(i/2), raw.List(raw.Target, "q")))
		})
	}},
	{"AMQP container-id", "", 1024, 1025, "1024", func(c *client, n int) string {
		return c.dial().ask(raw.Hello(text(n)), raw.Begin)
	}},
	{"AMQP link name", "", 1024, 1025, "1024", func(c *client, n int) string {
		return c.open().ask(raw.AppendFrame(nil, 0, raw.SenderLink(text(n), 0, raw.List(raw.Target, "q"))), raw.Flow)
	}},
	{"AMQP nesting", "", 100, 101, "100 deep", func(c *client, n int) string {
		var nested any
		for range n {
			nested = []any{nested}
		}
		return c.sender().ask(transfer(0, 0, false, value(nested)), raw.Disposition)
	}},
	{"AMQP elements that take no bytes", "", 4096, 4200, "4096", func(c *client, n int) string {
		nulls := append(binary.BigEndian.AppendUint32([]byte{0xf0, 0, 0, 0, 5}, uint32(n)), 0x40)
		return c.sender().ask(transfer(0, 0, false, value(raw.Encoded(nulls))), raw.Disposition)
	}},
	// A STOMP header line is too short to reach this one.
	{"selector length", "", 64 << 10, 64<<10 + 1, "65536", func(c *client, n int) string {
		selector := strings.Repeat("a=1 OR ", n/7-1) + "a="
		filter := raw.Described{Code: raw.SelectorFilter, Value: selector + strings.Repeat(" ", n-len(selector)-1) + "2"}
		source := raw.List(raw.Source, "q", nil, nil, nil, nil, nil, nil, raw.Map{raw.Symbol("selector"), filter})
		link := raw.AppendFrame(nil, 0, raw.List(raw.Attach, "r", uint32(0), true, nil, nil, source, raw.List(raw.Target)))
		// A detach is answered with a detach, as is a refusal.
		p := c.open()
		return p.ask(raw.AppendFrame(link, 0, raw.List(raw.Detach, uint32(0), true)), raw.Detach)
	}},
}

func value(v any) []byte {
	return raw.Append(nil, raw.List(raw.Header, true), raw.Described{Code: raw.Value, Value: v})
}

func attach(handle uint32) []byte {
	return raw.AppendFrame(nil, 0, raw.SenderLink(strconv.Itoa(int(handle)), handle, raw.List(raw.Target, "q")))
}

// transfer is a frame of a delivery.
func transfer(handle, id uint32, more bool, payload []byte) []byte {
	return raw.AppendFrame(nil, 0, raw.List(raw.Transfer, handle, id, []byte("tag"), uint32(0), false, more), raw.Encoded(payload))
}

func deliver(handle, id uint32, payload []byte, unfinished bool) []byte {
	frames := make([]byte, 0, len(payload)+len(payload)/1000+128)
	for part := range slices.Chunk(payload, 64<<10) {
		frames = append(frames, transfer(handle, id, true, part)...)
	}
	return append(frames, transfer(handle, id, unfinished, nil)...)
}

// transfers is a link's first delivery, where links deliver in the order of their handles.
func transfers(handle uint32, payload []byte, unfinished bool) []byte {
	return deliver(handle, handle, payload, unfinished)
}

// falses is a list of n, than which nothing is longer once it is printed for STOMP.
func falses(n int) raw.Encoded { return list(n, "\x42") }

func list(n int, element string) raw.Encoded {
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0xd0}, uint32(4+n*len(element))), uint32(n))
	return append(head, strings.Repeat(element, n)...)
}

func (c *client) sendProperties(entries ...any) string {
	properties := raw.Described{Code: raw.ApplicationProperties, Value: raw.Map(entries)}
	return c.sender().ask(transfers(0, raw.Append(nil, properties), false), raw.Disposition)
}

type peer struct {
	*client
	conn   net.Conn
	reader raw.Reader
}

func (c *client) dial() peer {
	conn := c.dialTCP(c.broker.AMQP)
	return peer{c, conn, raw.NewReader(conn)}
}

func (c *client) open() peer {
	p := c.dial()
	p.must(raw.Hello("c"), raw.Begin)
	return p
}

func (c *client) sender() peer {
	p := c.open()
	p.must(attach(0), raw.Flow)
	return p
}

// await reads up to a refusal, or a frame of this kind.
func (p peer) await(answer uint64) string {
	for {
		frame, err := p.reader.Next()
		harness.Must(p, err)
		if err := frame.Err(); err != nil {
			return err.Error()
		}
		if frame.Code == answer {
			return ""
		}
	}
}

func (p peer) ask(frames []byte, answer uint64) string {
	p.offer(p.conn, frames)
	return p.await(answer)
}

func (p peer) must(frames []byte, answer uint64) {
	if refusal := p.ask(frames, answer); refusal != "" {
		p.Fatal(refusal)
	}
}

// repeat sends n frames. All but the last must be accepted.
func (p peer) repeat(n int, answer uint64, frame func(i int) []byte) string {
	var frames []byte
	for i := range n - 1 {
		frames = append(frames, frame(i)...)
	}
	p.offer(p.conn, frames)
	for i := range n - 1 {
		if refusal := p.await(answer); refusal != "" {
			p.Fatalf("frame %d: %s", i, refusal)
		}
	}
	return p.ask(frame(n-1), answer)
}
