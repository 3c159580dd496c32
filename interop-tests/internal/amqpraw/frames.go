// Package amqpraw reads and writes AMQP 1.0 frames, for what go-amqp will not do:
// transactions, and anything past a limit. It shares no code with ferry's codec.
package amqpraw

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
)

// The descriptors that the tests use.
const (
	Open                  = 0x10
	Begin                 = 0x11
	Attach                = 0x12
	Flow                  = 0x13
	Transfer              = 0x14
	Disposition           = 0x15
	Detach                = 0x16
	End                   = 0x17
	Close                 = 0x18
	Accepted              = 0x24
	Rejected              = 0x25
	Source                = 0x28
	Target                = 0x29
	Coordinator           = 0x30
	Declare               = 0x31
	Discharge             = 0x32
	TransactionalState    = 0x34
	Header                = 0x70
	Properties            = 0x73
	ApplicationProperties = 0x74
	Value                 = 0x77
	SelectorFilter        = 0x468C00000004
)

// Window is the size of both windows of a session, which no test fills.
const Window uint32 = math.MaxInt32

const protocolHeader = "AMQP\x00\x01\x00\x00"

// Hello returns the bytes that open a connection without SASL, and begin a session on channel 0.
func Hello(container string) []byte {
	return AppendBegin(AppendFrame([]byte(protocolHeader), 0, List(Open, container)), 0)
}

// AppendBegin appends a frame that begins a session.
func AppendBegin(dst []byte, channel uint16) []byte {
	return AppendFrame(dst, channel, List(Begin, nil, uint32(0), Window, Window))
}

// AppendFrame appends a frame of a performative and, after a transfer, a message's sections (§2.3.2).
func AppendFrame(dst []byte, channel uint16, values ...any) []byte {
	body := Append(nil, values...)
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(8+len(body))), 2, 0)
	return append(binary.BigEndian.AppendUint16(dst, channel), body...)
}

// SenderLink returns the attach of a link to target.
func SenderLink(name string, handle uint32, target Described) Described {
	return List(Attach, name, handle, false, nil, nil, List(Source), target, nil, nil, uint32(0))
}

// Frame is a performative, and the sections of a message that fits in one frame.
type Frame struct {
	Described
	Sections []any
}

// Section returns the section with this descriptor, or the zero Described.
func (f Frame) Section(code uint64) Described {
	for _, section := range f.Sections {
		if d, _ := section.(Described); d.Code == code {
			return d
		}
	}
	return Described{}
}

// Err returns the error that the frame carries, or nil.
func (f Frame) Err() error {
	var failure Described
	switch state := Field[Described](f.Described, 4); {
	case f.Code == Close, f.Code == End:
		failure = Field[Described](f.Described, 0)
	case f.Code == Detach:
		failure = Field[Described](f.Described, 2)
	case f.Code == Disposition && state.Code == Rejected:
		failure = Field[Described](state, 0)
	case f.Code == Disposition && Field[Described](state, 1).Code == Rejected:
		failure = Field[Described](Field[Described](state, 1), 0)
	}
	if failure.Value == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", Field[string](failure, 0), Field[string](failure, 1))
}

// Reader reads a connection's frames.
type Reader struct{ in *bufio.Reader }

// NewReader reads from the start of conn.
func NewReader(conn net.Conn) Reader { return Reader{bufio.NewReader(conn)} }

// Next returns the next frame that is not empty.
func (r Reader) Next() (Frame, error) {
	for {
		var header [8]byte
		if _, err := io.ReadFull(r.in, header[:]); err != nil {
			return Frame{}, err
		}
		if string(header[:]) == protocolHeader {
			continue
		}
		body := make([]byte, binary.BigEndian.Uint32(header[:])-8)
		if _, err := io.ReadFull(r.in, body); err != nil {
			return Frame{}, err
		}
		if values := decodeAll(body); len(values) > 0 {
			performative, _ := values[0].(Described)
			return Frame{performative, values[1:]}, nil
		}
	}
}
