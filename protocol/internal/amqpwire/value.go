// Package amqpwire encodes and decodes AMQP 1.0: its types, frames and message
// sections, for a server or a client. Clauses are those of the OASIS standard.
//
// Decoding builds no tree. A [Value] is a view of encoded bytes, so no length
// or count from the wire sizes an allocation. Values, and the strings of a
// [Transfer], [Disposition] or [Sections], share the memory that they were read
// from: clone one that is to outlive it. Every other performative decodes into
// a copy of its frame.
package amqpwire

import (
	"errors"
	"fmt"
	"math"
	"unsafe"
)

// Type is a primitive type (§1.6), whichever of its encodings is used.
type Type uint8

// The primitive types.
const (
	TypeNull Type = iota
	TypeBool
	TypeUbyte
	TypeUshort
	TypeUint
	TypeUlong
	TypeByte
	TypeShort
	TypeInt
	TypeLong
	TypeFloat
	TypeDouble
	TypeDecimal
	TypeChar
	TypeTimestamp
	TypeUUID
	TypeBinary
	TypeString
	TypeSymbol
	TypeList
	TypeMap
	TypeArray
)

// String returns the type's name in the standard.
func (t Type) String() string {
	return [...]string{"null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float",
		"double", "decimal", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array"}[t]
}

// Format codes (§1.6). The high four bits give the width of the value or of its size (§1.2).
const (
	fmtDescribed  = 0x00
	fmtNull       = 0x40
	fmtTrue       = 0x41
	fmtFalse      = 0x42
	fmtUint0      = 0x43
	fmtUlong0     = 0x44
	fmtList0      = 0x45
	fmtUbyte      = 0x50
	fmtByte       = 0x51
	fmtSmallUint  = 0x52
	fmtSmallUlong = 0x53
	fmtSmallInt   = 0x54
	fmtSmallLong  = 0x55
	fmtBool       = 0x56
	fmtUshort     = 0x60
	fmtShort      = 0x61
	fmtUint       = 0x70
	fmtInt        = 0x71
	fmtFloat      = 0x72
	fmtChar       = 0x73
	fmtDecimal32  = 0x74
	fmtUlong      = 0x80
	fmtLong       = 0x81
	fmtDouble     = 0x82
	fmtTimestamp  = 0x83
	fmtDecimal64  = 0x84
	fmtDecimal128 = 0x94
	fmtUUID       = 0x98
	fmtBinary8    = 0xa0
	fmtString8    = 0xa1
	fmtSymbol8    = 0xa3
	fmtList8      = 0xc0
	fmtMap8       = 0xc1
	fmtArray8     = 0xe0

	// wide turns a format with one-byte sizes into the one with four-byte sizes.
	wide = 0x10
)

// formatTypes holds TypeNull for the codes that the standard does not define.
var formatTypes = [256]Type{
	fmtTrue: TypeBool, fmtFalse: TypeBool, fmtBool: TypeBool,
	fmtUbyte: TypeUbyte, fmtUshort: TypeUshort,
	fmtUint0: TypeUint, fmtSmallUint: TypeUint, fmtUint: TypeUint,
	fmtUlong0: TypeUlong, fmtSmallUlong: TypeUlong, fmtUlong: TypeUlong,
	fmtByte: TypeByte, fmtShort: TypeShort,
	fmtSmallInt: TypeInt, fmtInt: TypeInt, fmtSmallLong: TypeLong, fmtLong: TypeLong,
	fmtFloat: TypeFloat, fmtDouble: TypeDouble,
	fmtDecimal32: TypeDecimal, fmtDecimal64: TypeDecimal, fmtDecimal128: TypeDecimal,
	fmtChar: TypeChar, fmtTimestamp: TypeTimestamp, fmtUUID: TypeUUID,
	fmtBinary8: TypeBinary, fmtBinary8 | wide: TypeBinary,
	fmtString8: TypeString, fmtString8 | wide: TypeString,
	fmtSymbol8: TypeSymbol, fmtSymbol8 | wide: TypeSymbol,
	fmtList0: TypeList, fmtList8: TypeList, fmtList8 | wide: TypeList,
	fmtMap8: TypeMap, fmtMap8 | wide: TypeMap,
	fmtArray8: TypeArray, fmtArray8 | wide: TypeArray,
}

// width is the bytes of a fixed-width value, or of the size that leads any other.
func width(format byte) int {
	return int([16]uint8{0x5: 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4}[format>>4])
}

func isSized(format byte) bool { return format >= fmtBinary8 }

// Value is one encoded value, which may be described. The zero Value is null.
type Value struct {
	descriptors string // the constructor up to the format code: { 0x00, descriptor }...
	data        string // what follows the format code and any size
	format      byte
}

var errTruncated = errors.New("a value is cut short")

// Cut splits the first value off data. It checks only the value's outline: see [Value.Check].
func Cut(data []byte) (v Value, rest []byte, err error) {
	after, err := v.cut(view(data), 0)
	return v, data[len(data)-len(after):], err
}

func (v *Value) cut(s string, depth int) (rest string, err error) {
	if s, err = v.cutConstructor(s, depth); err != nil {
		return "", err
	}
	return v.cutData(s)
}

// cutConstructor reads any descriptors and the format code (§1.2).
func (v *Value) cutConstructor(s string, depth int) (rest string, err error) {
	for rest = s; rest != "" && rest[0] == fmtDescribed; {
		if depth++; depth > MaxDepth {
			return "", errTooDeep
		}
		if len(rest) > 2 && rest[1] == fmtSmallUlong { // nearly every descriptor
			rest = rest[3:]
			continue
		}
		if rest, err = v.cut(rest[1:], depth); err != nil { // v is only scratch here
			return "", err
		}
	}
	if rest == "" {
		return "", errTruncated
	}
	v.descriptors, v.format = s[:len(s)-len(rest)], rest[0]
	if formatTypes[v.format] == TypeNull && v.format != fmtNull {
		return "", fmt.Errorf("0x%02x is not a format code", v.format)
	}
	return rest[1:], nil
}

func (v *Value) cutData(s string) (rest string, err error) {
	size := uint64(width(v.format))
	if isSized(v.format) && size <= uint64(len(s)) {
		size, s = bigEndian(s[:size]), s[size:]
	}
	if size > uint64(len(s)) {
		return "", errTruncated
	}
	v.data = s[:size]
	return s[size:], nil
}

// Type is the primitive type, under any descriptor.
func (v Value) Type() Type { return formatTypes[v.format] }

// IsNull reports whether v is null and not described.
func (v Value) IsNull() bool { return v.Type() == TypeNull && v.descriptors == "" }

// Descriptor returns the outermost descriptor, which is null if v has none.
func (v Value) Descriptor() Value {
	var descriptor Value
	if v.descriptors != "" {
		_, _ = descriptor.cut(v.descriptors[1:], 0) // it was cut once already
	}
	return descriptor
}

// Undescribed returns v without its outermost descriptor.
func (v Value) Undescribed() Value {
	if v.descriptors != "" {
		var descriptor Value
		v.descriptors, _ = descriptor.cut(v.descriptors[1:], 0) // it was cut once already
	}
	return v
}

// Bool returns a boolean.
func (v Value) Bool() (b, ok bool) {
	return v.format == fmtTrue || v.format == fmtBool && v.data != "\x00", v.Type() == TypeBool
}

// Uint returns a ubyte, ushort, uint or ulong.
func (v Value) Uint() (n uint64, ok bool) {
	if t := v.Type(); t < TypeUbyte || t > TypeUlong {
		return 0, false
	}
	return bigEndian(v.data), true
}

// Int returns any integer that fits an int64, a char, or a timestamp in epoch milliseconds.
func (v Value) Int() (n int64, ok bool) {
	switch v.Type() {
	case TypeByte, TypeShort, TypeInt, TypeLong, TypeTimestamp:
		unused := 64 - 8*len(v.data)
		return int64(bigEndian(v.data)) << unused >> unused, true
	case TypeUbyte, TypeUshort, TypeUint, TypeUlong, TypeChar:
		n = int64(bigEndian(v.data))
		return n, n >= 0
	default:
		return 0, false
	}
}

// Float returns a float or a double.
func (v Value) Float() (f float64, ok bool) {
	switch v.format {
	case fmtFloat:
		return float64(math.Float32frombits(uint32(bigEndian(v.data)))), true
	case fmtDouble:
		return math.Float64frombits(bigEndian(v.data)), true
	default:
		return 0, false
	}
}

// Text returns a string or a symbol.
func (v Value) Text() (s string, ok bool) {
	if t := v.Type(); t != TypeString && t != TypeSymbol {
		return "", false
	}
	return v.data, true
}

// Data returns the bytes of a binary, string, symbol, uuid or decimal.
func (v Value) Data() string { return v.data }

func bigEndian(s string) (n uint64) {
	for i := range len(s) {
		n = n<<8 | uint64(s[i])
	}
	return n
}

// view is b as a string that lasts only while b is unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
