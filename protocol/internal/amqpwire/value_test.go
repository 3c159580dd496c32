package amqpwire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// wire reads bytes written as hexadecimal words and 'quoted' text.
func wire(spelling string) []byte {
	var out []byte
	for i, part := range strings.Split(spelling, "'") {
		if i%2 == 1 {
			out = append(out, part...)
			continue
		}
		decoded, err := hex.DecodeString(strings.Join(strings.Fields(part), ""))
		if err != nil {
			panic(err)
		}
		out = append(out, decoded...)
	}
	return out
}

func decodeValue(encoded []byte) (Value, error) {
	v, rest, err := Cut(encoded)
	if err == nil && len(rest) > 0 {
		err = errors.New("bytes are left over")
	}
	if err == nil {
		err = v.Check()
	}
	return v, err
}

// encodings has every encoding of §1.6. made is set where the encoder chooses that one.
var encodings = []struct {
	wire string
	kind Type
	text string
	made []byte
}{
	{"40", TypeNull, "null", Value{}.Append(nil)},
	{"41", TypeBool, "true", AppendBool(nil, true)},
	{"42", TypeBool, "false", AppendBool(nil, false)},
	{"56 01", TypeBool, "true", nil},
	{"56 00", TypeBool, "false", nil},
	{"50 ff", TypeUbyte, "255", AppendUint(nil, TypeUbyte, 255)},
	{"60 ffff", TypeUshort, "65535", AppendUint(nil, TypeUshort, 65535)},
	{"43", TypeUint, "0", AppendUint(nil, TypeUint, 0)},
	{"52 ff", TypeUint, "255", AppendUint(nil, TypeUint, 255)},
	{"70 00000100", TypeUint, "256", AppendUint(nil, TypeUint, 256)},
	{"44", TypeUlong, "0", AppendUint(nil, TypeUlong, 0)},
	{"53 80", TypeUlong, "128", AppendUint(nil, TypeUlong, 128)},
	{"80 ffffffffffffffff", TypeUlong, "18446744073709551615", AppendUint(nil, TypeUlong, 1<<64-1)},
	{"51 80", TypeByte, "-128", AppendInt(nil, TypeByte, -128)},
	{"61 fffe", TypeShort, "-2", AppendInt(nil, TypeShort, -2)},
	{"54 fd", TypeInt, "-3", AppendInt(nil, TypeInt, -3)},
	{"71 00000080", TypeInt, "128", AppendInt(nil, TypeInt, 128)},
	{"55 7f", TypeLong, "127", AppendInt(nil, TypeLong, 127)},
	{"81 8000000000000000", TypeLong, "-9223372036854775808", AppendInt(nil, TypeLong, -1<<63)},
	{"72 3dcccccd", TypeFloat, "0.1", AppendFloat(nil, TypeFloat, 0.1)},
	{"82 3fb999999999999a", TypeDouble, "0.1", AppendFloat(nil, TypeDouble, 0.1)},
	{"74 32800001", TypeDecimal, "1", nil},
	{"74 77f8967f", TypeDecimal, "9999999e90", nil},
	{"74 7c000000", TypeDecimal, "NaN", nil},
	{"84 b1800000000002ee", TypeDecimal, "-750e-2", nil},
	{"84 f800000000000000", TypeDecimal, "-Inf", nil},
	{"94 303e0000000000000000000000000019", TypeDecimal, "25e-1", nil},
	{"73 0001f422", TypeChar, "🐢", AppendInt(nil, TypeChar, '🐢')},
	{"83 ffffffffffffffff", TypeTimestamp, "-1", AppendInt(nil, TypeTimestamp, -1)},
	{"98 01020000000000000000000000000000", TypeUUID, "01020000-0000-0000-0000-000000000000", UUID([16]byte{1, 2}).Append(nil)},
	{"a0 02 00ff", TypeBinary, "AP8=", AppendText(nil, TypeBinary, "\x00\xff")},
	{"b0 00000002 00ff", TypeBinary, "AP8=", nil},
	{"a1 02 'hi'", TypeString, "hi", String("hi").Append(nil)},
	{"b1 00000100 '" + long + "'", TypeString, long, AppendText(nil, TypeString, long)},
	{"a3 01 's'", TypeSymbol, "s", Symbol("s").Append(nil)},
	{"b3 00000001 's'", TypeSymbol, "s", nil},
	{"45", TypeList, "[]", List().Append(nil)},
	{"c0 03 02 41 40", TypeList, "[true,null]", List(Bool(true), Value{}).Append(nil)},
	{"d0 00000109 00000001 b1 00000100 '" + long + "'", TypeList, `["` + long + `"]`, List(String(long)).Append(nil)},
	{"c1 01 00", TypeMap, "{}", Map().Append(nil)},
	{"c1 06 02 a1 01 'k' 54 01", TypeMap, `{"k":1}`, Map(String("k"), Int(TypeInt, 1)).Append(nil)},
	{"d1 00000008 00000004 43 41 45 42", TypeMap, `{"0":true,"RQ==":false}`, nil},
	{"e0 07 02 a3 01 'a' 02 'bc'", TypeArray, `["a","bc"]`, Symbols("a", "bc").Append(nil)},
	{"f0 00000109 00000001 b3 00000100 '" + long + "'", TypeArray, `["` + long + `"]`, Symbols(long).Append(nil)},
	{"e0 02 03 41", TypeArray, "[true,true,true]", nil},
	{"e0 01 00", TypeArray, "[]", nil},
	{"e0 07 02 c0 02 01 43 01 00", TypeArray, "[[0],[]]", nil},
	{"e0 07 01 e0 04 02 50 07 08", TypeArray, "[[7,8]]", nil},
	{"e0 07 02 00 53 01 54 05 06", TypeArray, "[5,6]", nil},
	{"00 a3 01 'd' 00 53 07 a1 01 'x'", TypeString, "x", Described(Symbol("d"), Code(7).Describe(String("x"))).Append(nil)},
}

var long = strings.Repeat("x", 256)

func TestEveryEncodingBothWays(t *testing.T) {
	for _, c := range encodings {
		encoded := wire(c.wire)
		v, err := decodeValue(encoded)
		if err != nil || v.Type() != c.kind || v.String() != c.text {
			t.Errorf("%s: got %s %s, %v; want %s %s", c.wire, v.Type(), v, err, c.kind, c.text)
		}
		if again := v.Append(nil); !bytes.Equal(again, encoded) {
			t.Errorf("%s: encoded again as %x", c.wire, again)
		}
		if c.made != nil && !bytes.Equal(c.made, encoded) {
			t.Errorf("%s: the encoder made %x", c.wire, c.made)
		}
		for size := range encoded {
			if _, err := decodeValue(encoded[:size]); err == nil {
				t.Errorf("%s: its first %d bytes decoded", c.wire, size)
			}
		}
	}
}

func TestDescriptors(t *testing.T) {
	for spelling, want := range map[string]Code{
		"00 53 24 45":                          CodeAccepted,
		"00 80 0000000000000024 45":            CodeAccepted,
		"00 a3 12 'amqp:accepted:list' 45":     CodeAccepted,
		"00 b3 00000011 'amqp:declare:list'45": CodeDeclare,
		"00 80 0000468c00000004 a1 00":         CodeSelectorFilter,
		"00 53 77 00 53 31 45":                 CodeValue,
		"00 a3 03 'odd' 45":                    0,
		"45":                                   0,
	} {
		if v, err := decodeValue(wire(spelling)); err != nil || v.Code() != want {
			t.Errorf("%s: got %s, %v; want %s", spelling, v.Code(), err, want)
		}
	}
}

func nestedLists(depth int) []byte {
	v := List()
	for range depth {
		v = List(v)
	}
	return v.Append(nil)
}

var malformed = []struct {
	name    string
	encoded []byte
	want    string
}{
	{"unknown format", wire("ff"), "0xff is not a format code"},
	{"size of 4 GiB", wire("b0 ffffffff 00"), "cut short"},
	{"count of four billion", wire("d0 00000005 ffffffff 40"), "count"},
	{"count too small", wire("c0 03 01 40 40"), "count"},
	{"no count", wire("c0 00"), "cut short"},
	{"odd map", wire("c1 02 01 40"), "no value"},
	{"short array", wire("e0 05 02 70 000000"), "cut short"},
	{"four billion nulls", wire("f0 00000005 ffffffff 40"), "more than 4096 elements"},
	{"nulls that add up", wire("e0 3e 14 e0 " + strings.Repeat("02 ff 40", 20)), "more than 4096 elements"},
	{"deep lists", nestedLists(MaxDepth + 1), "more than 100 deep"},
	{"deep descriptors", make([]byte, 1<<20), "more than 100 deep"},
	{"chained descriptors", wire(strings.Repeat("00 53 01", MaxDepth+1) + "40"), "more than 100 deep"},
}

func TestMalformedValuesAreRefused(t *testing.T) {
	for _, c := range malformed {
		if _, err := decodeValue(c.encoded); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
	if _, err := decodeValue(nestedLists(MaxDepth)); err != nil {
		t.Errorf("nesting at the limit: %v", err)
	}
}

func FuzzValue(f *testing.F) {
	for _, c := range encodings {
		f.Add(wire(c.wire))
	}
	f.Add(nestedLists(MaxDepth))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		v, err := decodeValue(encoded)
		if err != nil {
			return
		}
		if again := v.Append(nil); !bytes.Equal(again, encoded) {
			t.Fatalf("encoded again as %x", again)
		}
		text := List(v).String()
		if !json.Valid([]byte(text)) || len(text) > 20*(len(encoded)+MaxEmptyElements) {
			t.Fatalf("printed as %d bytes: %.200s", len(text), text)
		}
	})
}
