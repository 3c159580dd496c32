package amqpwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
)

const testChannel = 3

func encodeFrame(performative any) []byte {
	switch p := performative.(type) {
	case *Transfer:
		return p.Append(nil, testChannel, 0)
	case interface{ Append([]byte, uint16) []byte }:
		return p.Append(nil, testChannel)
	default:
		return p.(interface{ Append([]byte) []byte }).Append(nil)
	}
}

type decoder interface{ Decode(*Frame) error }

func decodeFrame(encoded []byte) (decoder, error) {
	if len(encoded) < FrameHeaderBytes {
		return nil, errors.New("no header")
	}
	size, err := FrameSize(encoded)
	if err != nil {
		return nil, err
	}
	if int(size) != len(encoded) {
		return nil, errors.New("not one whole frame")
	}
	var f Frame
	if err := f.Parse(encoded); err != nil || f.Code == 0 {
		return nil, err
	}
	var p decoder = new(SASL)
	if f.Code <= CodeClose {
		p = []decoder{new(Open), new(Begin), new(Attach), new(Flow), new(Transfer), new(Disposition),
			new(Detach), new(End), new(Close)}[f.Code-CodeOpen]
	}
	return p, p.Decode(&f)
}

// framed puts a header before a frame's body.
func framed(kind byte, body string) []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(FrameHeaderBytes+len(wire(body))))
	return append(append(header, 2, kind, 0, 0), wire(body)...)
}

var performatives = []struct {
	value any
	body  string
}{
	{&Open{}, "00 53 10 c0 03 01 a1 00"},
	{&Open{ContainerID: "c", Hostname: "h", MaxFrameSize: Some[uint32](512), ChannelMax: Some[uint16](0), IdleTimeout: 5,
		Offered: []string{"o"}, Properties: Map(Symbol("p"), Bool(true))},
		"00 53 10 c0 21 0a a101'c' a101'h' 7000000200 600000 5205 40 40 e00401a301'o' 40 c10502a301'p'41"},
	{&Begin{RemoteChannel: Some[uint16](1), IncomingWindow: 2, OutgoingWindow: 3, HandleMax: Some[uint32](4)},
		"00 53 11 c0 0b 05 600001 43 5202 5203 5204"},
	{&Attach{Name: "l", Role: Receiver, SenderSettleMode: SendMixed}, "00 53 12 c0 06 03 a101'l' 43 41"},
	{&Attach{Name: "l", Handle: 1, ReceiverSettleMode: SettleSecond, InitialDeliveryCount: Some[uint32](0), MaxMessageSize: 9,
		Source: &Source{Terminus: Terminus{Address: "a", Durable: 2}, DistributionMode: "copy", DefaultOutcome: State{Code: CodeReleased}},
		Target: &Target{Terminus: Terminus{Dynamic: true}}},
		"00 53 12 c0 35 0b a101'l' 5201 42 5000 5001 005328 c0 15 09 a101'a' 5202 40 40 42 40 a304'copy' 40 00532645" +
			"005329 c0 06 05 40 40 40 40 41 40 42 43 5309"},
	{&Attach{Name: "t", SenderSettleMode: SendMixed, Target: &Target{Coordinator: true, Terminus: Terminus{Capabilities: []string{"x"}}}},
		"00 53 12 c0 15 07 a101't' 43 42 40 40 40 005330 c0 07 01 e00401a301'x'"},
	{&Flow{IncomingWindow: 1}, "00 53 13 c0 06 04 40 5201 43 43"},
	{&Flow{NextIncomingID: Some[uint32](0), Handle: Some[uint32](1), DeliveryCount: Some[uint32](math.MaxUint32), LinkCredit: Some[uint32](0), Echo: true},
		"00 53 13 c0 10 0a 43 43 43 43 5201 70ffffffff 43 40 42 41"},
	{&Transfer{Handle: 1, DeliveryID: Some[uint32](2), DeliveryTag: "t", MessageFormat: Some[uint32](0), More: true},
		"00 53 14 c0 0b 06 5201 5202 a001't' 43 42 41"},
	{&Transfer{State: State{TxnID: "x"}, Aborted: true}, "00 53 14 c0 13 0a 43 40 40 40 42 42 40 005334 c00401a001'x' 42 41"},
	{&Disposition{Role: Receiver, First: 1, Last: 1, Settled: true, State: State{Code: CodeAccepted}},
		"00 53 15 c0 0a 05 41 5201 40 41 00532445"},
	{&Disposition{First: 1, State: State{Code: CodeModified, UndeliverableHere: true, TxnID: "x"}},
		"00 53 15 c0 17 05 42 5201 43 42 005334 c0 0c 02 a001'x' 005327 c003024241"},
	{&Disposition{State: State{Code: CodeRejected, Error: &Error{Condition: "c", Description: "d"}}},
		"00 53 15 c0 17 05 42 43 40 42 005325 c0 0d 01 00531d c0 07 02 a301'c' a101'd'"},
	{&Disposition{State: State{Code: CodeDeclared, TxnID: "x"}}, "00 53 15 c0 0e 05 42 43 40 42 005333 c00401a001'x'"},
	{&Disposition{State: State{Code: CodeReceived}}, "00 53 15 c0 0d 05 42 43 40 42 005323 c003024344"},
	{&Detach{Closed: true, Error: &Error{Condition: "c"}}, "00 53 16 c0 0c 03 43 41 00531d c00401a301'c'"},
	{&End{}, "00 53 17 45"},
	{&Close{}, "00 53 18 45"},
	{&SASL{Code: CodeSASLMechanisms, Mechanisms: []string{"PLAIN"}}, "00 53 40 c0 0b 01 e0 08 01 a3 05'PLAIN'"},
	{&SASL{Code: CodeSASLInit, Mechanism: "PLAIN", Data: "r"}, "00 53 41 c0 0b 02 a305'PLAIN' a001'r'"},
	{&SASL{Code: CodeSASLChallenge}, "00 53 42 c0 03 01 a000"},
	{&SASL{Code: CodeSASLResponse, Data: "r"}, "00 53 43 c0 04 01 a001'r'"},
	{&SASL{Code: CodeSASLOutcome}, "00 53 44 c0 03 01 5000"},
}

func TestPerformativesBothWays(t *testing.T) {
	for _, c := range performatives {
		encoded := encodeFrame(c.value)
		if !bytes.Equal(encoded[FrameHeaderBytes:], wire(c.body)) {
			t.Errorf("%+v:\n got %x\nwant %x", c.value, encoded[FrameHeaderBytes:], wire(c.body))
		}
		if got, err := decodeFrame(encoded); err != nil || !reflect.DeepEqual(got, c.value) {
			t.Errorf("%s: got %+v, %v", c.body, got, err)
		}
	}
}

func TestOtherSpellingsOfAPerformative(t *testing.T) {
	want := &Open{ContainerID: "c", IdleTimeout: 5, Desired: []string{"s"}}
	for name, body := range map[string]string{
		"one symbol":          "00 53 10 c0 0f 09 a101'c' 40 40 40 5205 40 40 40 a301's'",
		"a list of symbols":   "00 53 10 c0 12 09 a101'c' 40 40 40 5205 40 40 40 c00401a301's'",
		"symbolic descriptor": "00 a3 0e 'amqp:open:list' c0 0f 09 a101'c' 40 40 40 5305 40 40 40 a301's'",
		"fields to come":      "00 53 10 d0 00000014 0000000b a101'c' 40 40 40 5205 40 40 40 a301's' 40 41",
	} {
		if got, err := decodeFrame(framed(frameAMQP, body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFrameWithExtendedHeaderAndPayload(t *testing.T) {
	var f Frame
	err := f.Parse(wire("00000015 03 00 0102 ffffffff 005314 c0020143 'hi'"))
	if err != nil || f.Channel != 0x102 || f.Code != CodeTransfer || string(f.Payload) != "hi" {
		t.Errorf("got %+v, %v", f, err)
	}
	if err := f.Parse([]byte(EmptyFrame)); err != nil || f.Code != 0 {
		t.Errorf("empty frame: got %+v, %v", f, err)
	}
}

func TestDecodedPerformativeOutlivesItsFrame(t *testing.T) {
	want := &Attach{Name: "link", Source: &Source{Terminus: Terminus{Address: "a"}, Filter: Map(Symbol("k"), String("v"))}}
	encoded := encodeFrame(want)
	got, err := decodeFrame(encoded)
	clear(encoded)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadFramesNameTheCause(t *testing.T) {
	for want, encoded := range map[string][]byte{
		"smaller than its header":                      wire("00000007 02 00 0000"),
		"cannot have its body at byte 4":               wire("00000008 01 00 0000"),
		"cannot have its body at byte 12":              wire("00000008 03 00 0000"),
		"frame type 2":                                 wire("00000008 02 02 0000"),
		"0xff is not a format code":                    framed(frameAMQP, "00 53 12 ff"),
		"type 0 cannot carry sasl-init":                framed(frameAMQP, "00 53 41 45"),
		"type 1 cannot carry open":                     framed(frameSASL, "00 53 10 45"),
		"open is a null, not a list":                   framed(frameAMQP, "00 53 10 40"),
		"container-id of open: the field is mandatory": framed(frameAMQP, "00 53 10 45"),
		"role of disposition: the field is mandatory":  framed(frameAMQP, "00 53 15 45"),
		"handle of detach: got a string, want a uint":  framed(frameAMQP, "00 53 16 c0 03 01 a100"),
		"handle of detach: got a ulong, want a uint":   framed(frameAMQP, "00 53 16 c0 0a 01 800000000100000000"),
		"error of close: got accepted, want error":     framed(frameAMQP, "00 53 18 c0 05 01 00532445"),
		"source is not a delivery state":               framed(frameAMQP, "00 53 15 c0 09 05 41 43 40 41 00532845"),
		"locales of open: got a null, want a symbol":   framed(frameAMQP, "00 53 10 c0 0b 06 a100 40404040 e002ff40"),
	} {
		if _, err := decodeFrame(encoded); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestControlMessagesBothWays(t *testing.T) {
	for spelling, want := range map[string]Control{
		"005377 005331 45":                     {},
		"005377 005332 c0 05 02 a001'x' 41":    {Discharge: true, TxnID: "x", Fail: true},
		"005377 005331 c0 04 01 a0 01 'g'    ": {GlobalID: Text(TypeBinary, "g")},
	} {
		var got Control
		if err := got.Decode(wire(spelling)); err != nil || got != want || !bytes.Equal(want.Append(nil), wire(spelling)) {
			t.Errorf("%s: got %+v, %v and %x", spelling, got, err, want.Append(nil))
		}
	}
	if err := new(Control).Decode(wire(dataSection)); err == nil {
		t.Error("a data section passed for a declare")
	}
}

func TestTransferOverheadIsEnough(t *testing.T) {
	most := Some[uint32](math.MaxUint32)
	largest := Transfer{Handle: math.MaxUint32, DeliveryID: most, DeliveryTag: "12345678", MessageFormat: most,
		ReceiverSettleMode: Some(SettleSecond), Batchable: true}
	if size := len(largest.Append(nil, 0, 0)); size > TransferOverheadBytes {
		t.Errorf("a transfer takes %d bytes", size)
	}
}

// steadyTraffic encodes and decodes a transfer, a disposition and a flow.
func steadyTraffic(tb testing.TB, buf []byte) {
	var f Frame
	transfer := Transfer{DeliveryID: Some[uint32](1000), DeliveryTag: "tag", MessageFormat: Some[uint32](0), State: State{TxnID: "x"}}
	disposition := Disposition{Role: Receiver, First: 1000, Last: 2000, Settled: true, State: State{Code: CodeAccepted}}
	flow := Flow{IncomingWindow: 5000, Handle: Some[uint32](0), LinkCredit: Some[uint32](1000)}
	if err := errors.Join(
		f.Parse(transfer.Append(buf, 0, 0)), transfer.Decode(&f),
		f.Parse(disposition.Append(buf, 0)), disposition.Decode(&f),
		f.Parse(flow.Append(buf, 0)), flow.Decode(&f),
	); err != nil {
		tb.Fatal(err)
	}
}

func TestSteadyTrafficDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 512)
	if n := testing.AllocsPerRun(10, func() { steadyTraffic(t, buf) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkSteadyTraffic(b *testing.B) {
	buf := make([]byte, 0, 512)
	b.ReportAllocs()
	for b.Loop() {
		steadyTraffic(b, buf)
	}
}

func FuzzFrame(f *testing.F) {
	for _, c := range performatives {
		f.Add(encodeFrame(c.value))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		first, err := decodeFrame(encoded)
		if err != nil || first == nil {
			return
		}
		canonical := encodeFrame(first)
		second, err := decodeFrame(canonical)
		if err != nil || !bytes.Equal(encodeFrame(second), canonical) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
