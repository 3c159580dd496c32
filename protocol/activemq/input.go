package activemq

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

var errShort = errors.New("it ends too soon")

// input reads what Java's DataOutput wrote. After the first error every read
// gives zero, so a caller checks err once. The slices returned share data.
type input struct {
	data []byte
	err  error
}

func (in *input) fail(err error) {
	if in.err == nil {
		in.data, in.err = nil, err
	}
}

func (in *input) failf(format string, args ...any) { in.fail(fmt.Errorf(format, args...)) }

func (in *input) take(n int) []byte {
	if n < 0 || n > len(in.data) {
		in.fail(errShort)
		return nil
	}
	taken := in.data[:n:n]
	in.data = in.data[n:]
	return taken
}

func (in *input) unsigned(size int) (n uint64) {
	for _, b := range in.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (in *input) byte() byte   { return byte(in.unsigned(1)) }
func (in *input) uint16() int  { return int(in.unsigned(2)) }
func (in *input) int32() int   { return int(int32(in.unsigned(4))) }
func (in *input) int64() int64 { return int64(in.unsigned(8)) }

func (in *input) bool() bool {
	b := in.byte()
	if b > 1 {
		in.failf("%#x is not a boolean", b)
	}
	return b == 1
}

func (in *input) uvarint() uint64 {
	n, size := binary.Uvarint(in.data)
	if size <= 0 {
		in.fail(errShort)
		return 0
	}
	in.take(size)
	return n
}

// utf reads a string with a 16-bit length.
func (in *input) utf() string { return string(fromJavaUTF8(in.take(in.uint16()))) }

// fromJavaUTF8 turns Java's modified UTF-8, which spells NUL in two bytes and
// encodes each half of a surrogate pair, into UTF-8. Other bytes stay as they
// are, since ActiveMQ stores the text of a STOMP frame without checking it.
func fromJavaUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		if len(text) >= 2 && text[0] == 0xc0 && text[1] == 0x80 {
			out, text = append(out, 0), text[2:]
		} else if r := surrogatePair(text); r != utf8.RuneError {
			out, text = utf8.AppendRune(out, r), text[6:]
		} else {
			out, text = append(out, text[0]), text[1:]
		}
	}
	return out
}

func surrogatePair(text []byte) rune {
	if len(text) < 6 || text[0] != 0xed || text[3] != 0xed {
		return utf8.RuneError
	}
	half := func(b []byte) rune { return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f) }
	return utf16.DecodeRune(half(text), half(text[3:]))
}

// maxProtoField is the highest field number in KahaDB's commands.
const maxProtoField = 9

// proto is a protocol buffer message, by field number. A field that is absent
// is nil or 0; of a repeated one, the last counts.
type proto struct {
	bytes   [maxProtoField + 1][]byte
	numbers [maxProtoField + 1]int64
}

func parseProto(data []byte) (p proto, err error) {
	in := input{data: data}
	for len(in.data) > 0 {
		tag := in.uvarint()
		field := tag >> 3
		if field > maxProtoField {
			field = 0 // a later release's field: no command has a field 0
		}
		switch tag & 7 {
		case 0:
			p.numbers[field] = int64(in.uvarint())
		case 2:
			p.bytes[field] = in.take(int(in.uvarint()))
		default:
			in.failf("field %d has wire type %d", tag>>3, tag&7)
		}
	}
	return p, in.err
}
