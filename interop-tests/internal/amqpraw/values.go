package amqpraw

import (
	"encoding/binary"
	"fmt"
)

// Symbol is an AMQP symbol.
type Symbol string

// Map is an AMQP map: keys and values by turns.
type Map []any

// Encoded is written as it is.
type Encoded []byte

// Described is a value with a numeric descriptor.
type Described struct {
	Code  uint64
	Value any
}

// List returns a described list, such as a performative.
func List(code uint64, fields ...any) Described { return Described{code, fields} }

// Field returns a field of a described list, or the zero T if it has none of that type.
// Every unsigned number is read as a uint64, and every binary, string or symbol as a string.
func Field[T any](d Described, i int) (value T) {
	if fields, _ := d.Value.([]any); i < len(fields) {
		value, _ = fields[i].(T)
	}
	return value
}

// Append encodes values, each in its widest form (AMQP 1.0 §1.6).
func Append(dst []byte, values ...any) []byte {
	sized := func(code byte, data string) []byte {
		return append(binary.BigEndian.AppendUint32(append(dst, code), uint32(len(data))), data...)
	}
	compound := func(code byte, items []any) []byte {
		return sized(code, string(Append(binary.BigEndian.AppendUint32(nil, uint32(len(items))), items...)))
	}
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			dst = append(dst, 0x40)
		case bool:
			dst = append(dst, map[bool]byte{true: 0x41, false: 0x42}[v])
		case uint8:
			dst = append(dst, 0x50, v)
		case uint16:
			dst = binary.BigEndian.AppendUint16(append(dst, 0x60), v)
		case uint32:
			dst = binary.BigEndian.AppendUint32(append(dst, 0x70), v)
		case []byte:
			dst = sized(0xb0, string(v))
		case string:
			dst = sized(0xb1, v)
		case Symbol:
			dst = sized(0xb3, string(v))
		case []any:
			dst = compound(0xd0, v)
		case Map:
			dst = compound(0xd1, v)
		case Described:
			dst = Append(binary.BigEndian.AppendUint64(append(dst, 0, 0x80), v.Code), v.Value)
		case Encoded:
			dst = append(dst, v...)
		default:
			panic(fmt.Sprintf("amqpraw cannot encode a %T", v))
		}
	}
	return dst
}

// decode reads one value. It trusts the broker, and panics on a value that is cut short.
// A type that the tests have no use for is left Encoded.
func decode(data []byte) (value any, rest []byte) {
	code := data[0]
	if code == 0 {
		descriptor, rest := decode(data[1:])
		value, rest = decode(rest)
		number, _ := descriptor.(uint64)
		return Described{number, value}, rest
	}
	// §1.2: the high nibble gives the width of a fixed value, or of a variable one's size.
	width := [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}[code>>4]
	var number uint64
	for _, b := range data[1 : 1+width] {
		number = number<<8 | uint64(b)
	}
	var content []byte
	if rest = data[1+width:]; code >= 0xa0 {
		content, rest = rest[:number], rest[number:]
	}
	switch code {
	case 0x40:
		return nil, rest
	case 0x41, 0x42, 0x56:
		return code == 0x41 || number == 1, rest
	case 0x43, 0x44, 0x50, 0x52, 0x53, 0x60, 0x70, 0x80:
		return number, rest
	case 0xa0, 0xa1, 0xa3, 0xb0, 0xb1, 0xb3:
		return string(content), rest
	case 0x45, 0xc0, 0xd0:
		return decodeAll(content[width:]), rest
	}
	return Encoded(data[:len(data)-len(rest)]), rest
}

func decodeAll(data []byte) (values []any) {
	for len(data) > 0 {
		var value any
		value, data = decode(data)
		values = append(values, value)
	}
	return values
}
