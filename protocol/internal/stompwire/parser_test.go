package stompwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const testLimit = 64 << 10

func frameOf(command Command, body string, pairs ...string) *Frame {
	f := &Frame{Command: command, Body: []byte(body)}
	for pair := range slices.Chunk(pairs, 2) {
		f.Headers = append(f.Headers, Header{pair[0], pair[1]})
	}
	return f
}

func show(frames ...*Frame) string {
	var s strings.Builder
	for _, f := range frames {
		fmt.Fprintf(&s, "%s %q %q\n", f.Command, f.Headers, f.Body)
	}
	return s.String()
}

// parsePieces moves the unconsumed bytes before each piece, as a read buffer may.
func parsePieces(p *Parser, pieces ...[]byte) (frames []*Frame, err error) {
	var held []byte
	for _, piece := range pieces {
		old := held
		held = slices.Concat(old, piece)
		clear(old)
		for {
			frame, n, err := p.Next(held)
			if err != nil {
				return frames, err
			}
			if held = held[n:]; frame == nil {
				break
			}
			frames = append(frames, frame.Clone())
		}
	}
	return frames, nil
}

// cuts returns wire cut in two at every byte, and cut into single bytes.
func cuts(wire string) [][][]byte {
	data := []byte(wire)
	all := [][][]byte{slices.Collect(slices.Chunk(data, 1))}
	for at := 0; at <= len(data); at += 1 + len(data)/500 {
		all = append(all, [][]byte{data[:at], data[at:]})
	}
	return all
}

var wireCases = []struct {
	name     string
	version  Version
	wire     string
	frame    *Frame
	readOnly bool // the encoder spells the frame another way
}{
	{"no headers", V12, "DISCONNECT\n\n\x00\n", frameOf(Disconnect, ""), false},
	{"body ends at NUL", V12, "SEND\na:b\n\nx\n\ny\x00\n", frameOf(Send, "x\n\ny", "a", "b"), false},
	{"content-length carries NULs", V12, "SEND\ncontent-length:3\n\n\x00a\x00\x00\n", frameOf(Send, "\x00a\x00", "content-length", "3"), false},
	{"first content-length wins", V12, "SEND\ncontent-length:1\ncontent-length:x\n\n\x00\x00\n", frameOf(Send, "\x00", "content-length", "1", "content-length", "x"), false},
	{"1.2 escapes", V12, "SEND\n" + `a\cb: \\n\n\r\c ` + "\n\n\x00\n", frameOf(Send, "", "a:b", " \\n\n\r: "), false},
	{"1.1 has CR as a character", V11, "SEND\n" + `k:\c` + "\r\n\n\x00\n", frameOf(Send, "", "k", ":\r"), false},
	{"1.0 has no escapes", V10, "SEND\n" + `k:C:\new` + "\n\n\x00\n", frameOf(Send, "", "k", `C:\new`), false},
	{"CONNECT is neither unescaped nor trimmed", V10, "CONNECT\n" + `passcode: a\cb:c ` + "\n\n\x00\n", frameOf(Connect, "", "passcode", ` a\cb:c `), false},
	{"CONNECTED is never escaped", V12, "CONNECTED\n" + `session:a:\t` + "\n\n\x00\n", frameOf(Connected, "", "session", `a:\t`), false},
	{"empty name and value", V12, "SEND\n:\n\n\x00\n", frameOf(Send, "", "", ""), false},
	{"heart-beats around a frame", V12, "\n\r\nACK\nid:1\n\n\x00\r\n\n", frameOf(Ack, "", "id", "1"), true},
	{"CR LF in 1.2", V12, "SEND\r\nk:v\r\nl:w\n\r\nb\r\n\x00", frameOf(Send, "b\r\n", "k", "v", "l", "w"), true},
	{"CR LF throughout in 1.1", V11, "SEND\r\nk:v\r\n\r\n\x00", frameOf(Send, "", "k", "v"), true},
	{"1.0 trims", V10, "SEND\n k : v \ncontent-length: 1\n\n\x00\x00", frameOf(Send, "\x00", "k", "v", "content-length", "1"), true},
	{"1.1 lets an undefined escape stand", V11, "SEND\n" + `k:a\tb\` + "\n\n\x00", frameOf(Send, "", "k", `a\tb\`), true},
	{"a raw colon in a value", V12, "SEND\nk:12:30\n\n\x00", frameOf(Send, "", "k", "12:30"), true},
	{"a line with no colon", V12, "SEND\nodd\n\n\x00", frameOf(Send, "", "odd", ""), true},
}

func TestFramesParseHoweverTheyAreCut(t *testing.T) {
	for _, c := range wireCases {
		t.Run(c.name, func(t *testing.T) {
			for _, pieces := range cuts(c.wire + c.wire) {
				got, err := parsePieces(&Parser{Version: c.version, MaxFrameBytes: testLimit}, pieces...)
				if want := show(c.frame, c.frame); err != nil || show(got...) != want {
					t.Fatalf("%q gave %s, %v; want %s", pieces, show(got...), err, want)
				}
			}
		})
	}
}

func TestFramesEncode(t *testing.T) {
	for _, c := range wireCases {
		if got := string(c.version.AppendFrame(nil, c.frame)); !c.readOnly && got != c.wire {
			t.Errorf("%s: got %q, want %q", c.name, got, c.wire)
		}
	}
}

var badCases = []struct{ name, wire, want string }{
	{"unknown command", "PUBLISH\n\n\x00", `unknown command "PUBLISH"`},
	{"lower case", "send\n\n\x00", "unknown command"},
	{"endless command", strings.Repeat("S", MaxCommandBytes+1), "limit of 1024 bytes"},
	{"endless header", "SEND\nk:" + strings.Repeat("v", MaxLineBytes), "limit of 10240 bytes"},
	{"too many headers", "SEND\n" + strings.Repeat("k:\n", MaxHeaders+1), "limit of 1000 headers"},
	{"length not a number", "SEND\ncontent-length:two\n\n", `"two" is not a number`},
	{"negative length", "SEND\ncontent-length:-1\n\n", "not a number"},
	{"length overflows", "SEND\ncontent-length:18446744073709551615\n\n", "not a number"},
	{"length too short", "SEND\ncontent-length:1\n\nmm\x00", "content-length of 1"},
	{"length over the limit", "SEND\ncontent-length:2000000000\n\n", "2000000033 bytes is over the limit of 65536"},
	{"no blank line", "DISCONNECT\n\x00", "NUL before the blank line"},
	{"NUL in a header", "SEND\nk:a\x00b\n\n\x00", "NUL before the blank line"},
	{"undefined escape", "SEND\nk:a\\tb\n\n\x00", `"k" has an undefined escape`},
	{"escape cut short", "SEND\nk:a\\\n\n\x00", "undefined escape"},
}

func TestBadFramesAreNamedHoweverTheyAreCut(t *testing.T) {
	for _, c := range badCases {
		t.Run(c.name, func(t *testing.T) {
			for _, pieces := range cuts(c.wire) {
				_, err := parsePieces(&Parser{Version: V12, MaxFrameBytes: testLimit}, pieces...)
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v, want %q", err, c.want)
				}
			}
		})
	}
}

func TestFrameLimitIsExact(t *testing.T) {
	for _, wire := range []string{"SEND\n\nbody\x00", "SEND\ncontent-length:4\n\nbody\x00"} {
		for _, pieces := range cuts(wire) {
			if got, err := parsePieces(&Parser{MaxFrameBytes: len(wire)}, pieces...); len(got) != 1 {
				t.Fatalf("%q at the limit: %v", pieces, err)
			}
			_, err := parsePieces(&Parser{MaxFrameBytes: len(wire) - 1}, pieces...)
			if large, ok := errors.AsType[*TooLargeError](err); !ok || large.Bytes != uint64(len(wire)) {
				t.Fatalf("%q over the limit: %v", pieces, err)
			}
		}
	}
}

func TestEndlessBodyIsRefusedWithItsHeaders(t *testing.T) {
	p := Parser{Version: V12, MaxFrameBytes: 100}
	data := []byte("SEND\nreceipt:a\\cb\n\n" + strings.Repeat("x", 100))
	if frame, _, err := p.Next(data[:50]); frame != nil || err != nil {
		t.Fatalf("got %v, %v from half a frame", frame, err)
	}
	frame, _, err := p.Next(data)
	if err == nil || !strings.Contains(err.Error(), "at least 119 bytes") || frame.Get("receipt") != "a:b" {
		t.Fatalf("got %s, %v", show(frame), err)
	}
}

func TestNoHeaderCanForgeAnother(t *testing.T) {
	const hostile = "x:y\nforged:yes\r\n\r\n\nbody\x00"
	for v := V10; v <= V12; v++ {
		wire := v.AppendFrame(nil, frameOf(Message, "real", hostile, hostile))
		got, err := parsePieces(&Parser{Version: v, MaxFrameBytes: testLimit}, wire)
		if err != nil || len(got) != 1 || len(got[0].Headers) != 1 || got[0].Headers[0].Name == "x" || string(got[0].Body) != "real" {
			t.Errorf("%s: %q gave %s, %v", v, wire, show(got...), err)
		}
	}
}

func TestReaderTakesWhatServersSend(t *testing.T) {
	long, huge := strings.Repeat("h", 2*MaxLineBytes), strings.Repeat("b", 20*readerBytes)
	want := []*Frame{frameOf(Error, "", "message", long+`\t`), frameOf(Message, huge), frameOf(Receipt, "")}
	wire := "ERROR\nmessage:" + long + "\\t\n\n\x00\nMESSAGE\n\n" + huge + "\x00\n\nRECEIPT\n\n\x00MESS"
	r := NewReader(iotest.HalfReader(strings.NewReader(wire)))
	r.Version = V12
	for i := range want {
		if got, err := r.Read(); err != nil || show(got) != show(want[i]) {
			t.Fatalf("frame %d is wrong: %v", i, err)
		}
	}
	if _, err := r.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %v for a frame that was cut off", err)
	}
}

func TestReaderBufferFollowsTheTraffic(t *testing.T) {
	const frame = "RECEIPT\n\n\x00"
	for count, least := range map[int]int{1: firstReaderBytes, 100_000: readerBytes} {
		r := NewReader(strings.NewReader(strings.Repeat(frame, count)))
		for range count {
			if _, err := r.Read(); err != nil {
				t.Fatal(err)
			}
		}
		if size := cap(r.buffer); size < least || size > 3*least {
			t.Errorf("%d frames took a buffer of %d bytes", count, size)
		}
	}
}

func TestReaderBufferStopsAtAFrameOfKnownSize(t *testing.T) {
	const size = 4 << 20
	r := NewReader(strings.NewReader("MESSAGE\ncontent-length:4194304\n\n" + strings.Repeat("x", size) + "\x00"))
	if _, err := r.Read(); err != nil || cap(r.buffer) > size+2*readerBytes {
		t.Errorf("the buffer has %d bytes: %v", cap(r.buffer), err)
	}
}

func FuzzParser(f *testing.F) {
	for _, c := range wireCases {
		f.Add([]byte(c.wire), uint8(c.version), uint8(3))
	}
	for _, c := range badCases {
		f.Add([]byte(c.wire), uint8(V12), uint8(200))
	}
	f.Fuzz(func(t *testing.T, wire []byte, version, step uint8) {
		v := Version(version % 3)
		whole, wholeErr := parsePieces(&Parser{Version: v, MaxFrameBytes: 2000}, wire)
		cut, cutErr := parsePieces(&Parser{Version: v, MaxFrameBytes: 2000}, slices.Collect(slices.Chunk(wire, int(step)+1))...)
		if show(whole...) != show(cut...) || (wholeErr == nil) != (cutErr == nil) {
			t.Fatalf("whole: %s%v\ncut: %s%v", show(whole...), wholeErr, show(cut...), cutErr)
		}
		for _, frame := range whole {
			if frame.Command.precedesVersion() {
				continue // it has no way to spell a value that ends in CR
			}
			if slices.ContainsFunc(frame.Headers, func(h Header) bool { return h.Name == "content-length" && strings.Contains(h.Value, "\r") }) {
				continue // that is read as a space, before escapes are undone, and ferry writes its own
			}
			again, err := parsePieces(&Parser{Version: V12, MaxFrameBytes: testLimit}, V12.AppendFrame(nil, frame))
			if err != nil || show(again...) != show(frame) {
				t.Fatalf("%s came back as %s, %v", show(frame), show(again...), err)
			}
		}
	})
}

var typicalSend = frameOf(Send, strings.Repeat("x", 1024),
	"destination", "/queue/orders", "persistent", "true", "content-length", "1024", "receipt", "12345")

func TestParsingAndEncodingDoNotAllocate(t *testing.T) {
	p := Parser{Version: V12, MaxFrameBytes: testLimit}
	var wire []byte
	allocations := testing.AllocsPerRun(100, func() {
		wire = V12.AppendFrame(wire[:0], typicalSend)
		if frame, _, _ := p.Next(wire); frame == nil || !bytes.Equal(frame.Body, typicalSend.Body) {
			t.Fatal("the frame did not come back")
		}
	})
	if allocations != 0 {
		t.Errorf("got %v allocations a frame", allocations)
	}
}

func BenchmarkParse(b *testing.B) {
	p := Parser{Version: V12, MaxFrameBytes: testLimit}
	wire := V12.AppendFrame(nil, typicalSend)
	b.ReportAllocs()
	for b.Loop() {
		if frame, _, err := p.Next(wire); frame == nil || err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	var wire []byte
	b.ReportAllocs()
	for b.Loop() {
		wire = V12.AppendFrame(wire[:0], typicalSend)
	}
}
