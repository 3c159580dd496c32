package amqpwire

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The protocol headers that start a connection (§2.2) and its SASL layer (§5.3.1).
const (
	ProtocolHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader     = "AMQP\x03\x01\x00\x00"
)

const (
	// FrameHeaderBytes is the size of the smallest frame (§2.3.1).
	FrameHeaderBytes = 8
	// MinMaxFrameBytes is the frame size that every peer must accept (§2.4.1).
	MinMaxFrameBytes = 512
	// EmptyFrame keeps an idle connection open (§2.4.5).
	EmptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
)

// Frame types (§2.3.2, §5.3.1).
const (
	frameAMQP = 0
	frameSASL = 1
)

// Frame is a frame whose performative is yet to be decoded, by the Decode method of the type that Code names.
type Frame struct {
	Channel uint16
	// Code is 0 for an empty frame.
	Code Code
	// Payload follows the performative. It shares the memory that the frame was read from.
	Payload []byte

	performative Value
}

// FrameSize reads the size of a whole frame from its first FrameHeaderBytes,
// and checks that header. The caller compares the size with its own limit.
func FrameSize(header []byte) (uint32, error) {
	size, offset := binary.BigEndian.Uint32(header), 4*uint32(header[4])
	switch {
	case size < FrameHeaderBytes:
		return 0, fmt.Errorf("a frame of %d bytes is smaller than its header of %d", size, FrameHeaderBytes)
	case offset < FrameHeaderBytes || offset > size:
		return 0, fmt.Errorf("a frame of %d bytes cannot have its body at byte %d", size, offset)
	case header[5] > frameSASL:
		return 0, fmt.Errorf("frame type %d is neither AMQP nor SASL", header[5])
	}
	return size, nil
}

// Parse reads one whole frame, whose header has passed FrameSize.
func (f *Frame) Parse(data []byte) error {
	*f = Frame{Channel: binary.BigEndian.Uint16(data[6:])}
	body := data[4*int(data[4]):]
	if len(body) == 0 {
		return nil
	}
	rest, err := f.performative.cut(view(body), 0)
	if err != nil {
		return fmt.Errorf("performative: %w", err)
	}
	f.Code, f.Payload = f.performative.Code(), body[len(body)-len(rest):]
	first, last := CodeOpen, CodeClose
	if data[5] == frameSASL {
		first, last = CodeSASLMechanisms, CodeSASLOutcome
	}
	if f.Code < first || f.Code > last {
		return fmt.Errorf("a frame of type %d cannot carry %s", data[5], f.Code)
	}
	return nil
}

func (c *composite) beginFrame(dst []byte, channel uint16, code Code) {
	kind := byte(frameAMQP)
	if code >= CodeSASLMechanisms {
		kind = frameSASL
	}
	c.beginWrite(append(dst, 0, 0, 0, 0, FrameHeaderBytes/4, kind, byte(channel>>8), byte(channel)), code)
}

// endFrame completes the frame that starts at start, and counts in the payload that its caller will append.
func (c *composite) endFrame(start, payloadBytes int) []byte {
	out := c.endWrite()
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start+payloadBytes))
	return out
}

// fielded is a composite type. Calls through it allocate, so transfer, disposition and flow make theirs directly.
type fielded interface{ fields(*composite) }

func appendFrame(dst []byte, channel uint16, code Code, p fielded) []byte {
	var c composite
	c.beginFrame(dst, channel, code)
	p.fields(&c)
	return c.endFrame(len(dst), 0)
}

func appendComposite(dst []byte, code Code, p fielded) []byte {
	var c composite
	c.beginWrite(dst, code)
	p.fields(&c)
	return c.endWrite()
}

// decodeCopy fills p, which is zero, with values that share no memory with v.
func decodeCopy(v Value, code Code, p fielded) error {
	v.data = strings.Clone(v.data)
	var c composite
	c.beginRead(&v, code)
	p.fields(&c)
	return c.err
}
