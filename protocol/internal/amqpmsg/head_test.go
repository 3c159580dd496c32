package amqpmsg

import (
	"encoding/binary"
	"strings"
	"testing"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// repeated is a list (0xd0) or an array (0xf0) of count elements.
func repeated(format byte, constructor, element string, count int) wire.Value {
	encoded := binary.BigEndian.AppendUint32([]byte{format}, uint32(4+len(constructor)+count*len(element)))
	encoded = append(binary.BigEndian.AppendUint32(encoded, uint32(count)), constructor...)
	v, _, _ := wire.Cut(append(encoded, strings.Repeat(element, count)...))
	return v
}

func properties(values ...wire.Value) []byte {
	var entries []wire.Value
	for _, v := range values {
		entries = append(entries, wire.String("p"), v)
	}
	return section(wire.CodeApplicationProperties, wire.Map(entries...))
}

func TestHeadsAreBoundedBeforeTheyAreCopied(t *testing.T) {
	falses := func(count int) wire.Value { return repeated(0xd0, "", "\x42", count) }
	padding := wire.Text(wire.TypeBinary, strings.Repeat("x", smallHeadBytes))
	text := func(letter string, count int) wire.Value { return wire.String(strings.Repeat(letter, count)) }
	for _, c := range []struct {
		name    string
		encoded []byte
		want    string // empty if it is accepted
	}{
		{"small, with many values", join(properties(falses(2*largeHeadValues)), section(wire.CodeData, padding)), ""},
		{"small, with values that take no bytes", join(properties(repeated(0xf0, "\x42", "", smallHeadValues)), section(wire.CodeData, padding)), "more values than"},
		{"small, with a copy that fits in its allowance", join(properties(text("x", 9<<20)), section(wire.CodeValue, text("x", 15<<20))), ""},
		{"small, with a copy that does not", join(properties(wire.List(text("\x01", 1<<20), text("x", 8<<20))), section(wire.CodeValue, text("x", 15<<20))), "(limits.message)"},
		{"small, with a copy that grows too much", join(properties(wire.List(text("\x01", 3<<20))), section(wire.CodeData, padding)), "grow by more"},
		{"large, with the most values", properties(padding, falses(largeHeadValues-4)), ""},
		{"large, with one more", properties(padding, falses(largeHeadValues-3)), "more values than"},
		{"large, in its annotations", annotated("a", falses(smallHeadBytes)), "more values than"},
		{"large, with a copy that does not fit", properties(padding, padding), "(limits.message)"},
		{"large, with an id that doubles", (&wire.Properties{MessageID: padding}).Append(nil), "(limits.message)"},
		{"large and malformed", properties(padding, repeated(0xd0, "", "\xff", 1)), "application-properties section: 0xff"},
	} {
		_, _, err := (&Decoder{MessageBytes: 25 << 20}).Decode(c.encoded)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestCompoundsAreBoundedOnArrivalOnly(t *testing.T) {
	for name, message := range map[string]func(count int) []byte{
		"lists":     func(count int) []byte { return section(wire.CodeValue, repeated(0xf0, "\xc0", "\x01\x00", count-1)) },
		"described": func(count int) []byte { return section(wire.CodeValue, repeated(0xd0, "", "\x00\x40\x40", count-1)) },
		"sections":  func(count int) []byte { return []byte(strings.Repeat("\x00\x53\x76\x45", count)) },
	} {
		d, past := Decoder{MessageBytes: 100 << 20}, message(wire.MaxCompounds+1)
		if _, _, err := d.Prepare(message(wire.MaxCompounds)); err != nil {
			t.Errorf("%s, at the limit: %v", name, err)
		}
		if _, _, err := d.Prepare(past); err == nil || !strings.Contains(err.Error(), "more than 5000000") {
			t.Errorf("%s, past the limit: %v", name, err)
		}
		if _, err := wire.Flatten(past); err != nil {
			t.Errorf("%s, already stored: %v", name, err)
		}
	}
}

func BenchmarkDecodeTinyValues(b *testing.B) {
	const size = 8 << 20
	list := func(format byte, constructor, element string) []byte {
		return section(wire.CodeValue, repeated(format, constructor, element, size/len(element)))
	}
	for name, encoded := range map[string][]byte{
		"nulls":            list(0xd0, "", "\x40"),
		"empty strings":    list(0xd0, "", "\xa1\x00"),
		"empty lists":      list(0xd0, "", "\xc0\x01\x00"),
		"described nulls":  list(0xd0, "", "\x00\x40\x40"),
		"array of bytes":   list(0xf0, "\x50", "\x01"),
		"array of strings": list(0xf0, "\xa1", "\x00"),
		"array of lists":   list(0xf0, "\xc0", "\x01\x00"),
		"sections":         []byte(strings.Repeat("\x00\x53\x76\x45", size/4)),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			for d := (Decoder{MessageBytes: 100 << 20}); b.Loop(); {
				if _, _, err := d.Prepare(encoded); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRefuseALargeHead(b *testing.B) {
	const limit = 100 << 20
	filler := section(wire.CodeData, wire.Text(wire.TypeBinary, strings.Repeat("x", 80<<20)))
	for name, encoded := range map[string]func() []byte{
		"14 MiB of false":  func() []byte { return properties(repeated(0xd0, "", "\x42", 14<<20)) },
		"100 MiB of false": func() []byte { return properties(repeated(0xd0, "", "\x42", limit-64)) },
		"slowest numbers": func() []byte {
			return join(properties(repeated(0xf0, "\x94", strings.Repeat("\x31", 16), largeHeadValues-4), wire.String(strings.Repeat("x", 3<<20))), filler)
		},
		"escapes": func() []byte { return properties(wire.List(wire.String(strings.Repeat("\x01", 15<<20)))) },
	} {
		b.Run(name, func(b *testing.B) {
			d, sent := Decoder{MessageBytes: limit}, encoded()
			for b.Loop() {
				if _, _, err := d.Decode(sent); err == nil {
					b.Fatal("it was accepted")
				}
			}
		})
	}
}
