package amqpwire

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

var bodies = []struct {
	name, wire, want string
	isJSON           bool
}{
	{"no body", propertiesSection, "", false},
	{"data sections are joined", wholeMessage, "oneone", false},
	{"footer ahead of the body", appSection + footerSection + dataSection, "one", false},
	{"symbolic descriptor", "00 a3 10 'amqp:data:binary' a0 01 'x'", "x", false},
	{"null", "00 53 77 40", "", false},
	{"string", "00 53 77 a1 02 'hi'", "hi", false},
	{"binary", "00 53 77 a0 01 00", "\x00", false},
	{"symbol", "00 53 77 a3 03 '<\">'", `"<\">"`, true},
	{"number", "00 53 77 54 fb", "-5", true},
	{"not a number", "00 53 77 72 7fc00000", `"NaN"`, true},
	{"map", "00 53 77 c1 13 04 a1 01 'b' a0 02 00ff 52 01 83 00000000000003e8", `{"b":"AP8=","1":1000}`, true},
	{"described list", "00 53 77 00 a3 01 'p' c0 03 02 41 40", "[true,null]", true},
	{"sequences are joined", "00 53 76 c0 02 01 41 00 53 76 45 00 53 76 c0 02 01 45", "[true,[]]", true},
}

func flattened(payload []byte) (body []byte, isJSON bool, err error) {
	flat, err := Flatten(payload)
	var out bytes.Buffer
	if err == nil {
		err = flat.Render(&out)
	}
	if flat.Size() != out.Len() {
		panic("Size and Render disagree")
	}
	return out.Bytes(), flat.IsJSON, err
}

func TestFlattenBody(t *testing.T) {
	for _, c := range bodies {
		body, isJSON, err := flattened(wire(c.wire))
		if err != nil || string(body) != c.want || isJSON != c.isJSON {
			t.Errorf("%s: got %q, %v, %v; want %q, %v", c.name, body, isJSON, err, c.want, c.isJSON)
		}
	}
}

func TestLargeValuesAreFlattenedInPieces(t *testing.T) {
	text := strings.Repeat("\x01é€😀<", 100_000) // a piece ends at every place in it
	encoded := CodeValue.Describe(Map(String(text), Text(TypeBinary, text))).Append(nil)
	var got map[string][]byte
	if body, _, err := flattened(encoded); err != nil || json.Unmarshal(body, &got) != nil || string(got[text]) != text {
		t.Errorf("got %.80s, %v", body, err)
	}
}

func TestNestedKeysDoNotMultiplyTheJSON(t *testing.T) {
	v := String(`"`)
	for range MaxDepth {
		v = Map(v, Value{})
	}
	encoded := CodeValue.Describe(v).Append(nil)
	if body, _, err := flattened(encoded); err != nil || len(body) > 2*len(encoded) {
		t.Errorf("%d bytes became %d, %v", len(encoded), len(body), err)
	}
}

func FuzzFlattenBody(f *testing.F) {
	for _, c := range bodies {
		f.Add(wire(c.wire))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		body, isJSON, _ := flattened(encoded)
		if isJSON && !json.Valid(body) || len(body) > 20*(len(encoded)+MaxEmptyElements) {
			t.Fatalf("flattened to %d bytes: %.200s", len(body), body)
		}
	})
}
