package amqp

import (
	"io"
	"testing"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// traffic sends batches of 1 KiB messages through a queue, and accepts them.
type traffic struct {
	*rig
	socket   io.ReadWriter
	in, out  []byte
	message  []byte
	sent     uint32
	received uint32
}

const trafficBatch = 50

func newTraffic(r *rig) *traffic {
	tr := &traffic{rig: r, socket: r.pipe(), in: make([]byte, 0, 1<<20), message: padded("m", 1024)}
	tr.out = new(wire.Open).Append([]byte(wire.ProtocolHeader))
	tr.out = receiverFrom(1, "q").Append(senderTo(0, "q").Append(new(wire.Begin).Append(tr.out, 0), 0), 0)
	_, err := tr.socket.Write(tr.out)
	r.check(err)
	_, err = io.ReadFull(tr.socket, make([]byte, len(wire.ProtocolHeader)))
	r.check(err)
	return tr
}

func (tr *traffic) round() {
	flow := wire.Flow{NextIncomingID: wire.Some(tr.received), IncomingWindow: 1000, NextOutgoingID: tr.sent,
		Handle: wire.Some[uint32](1), DeliveryCount: wire.Some(tr.received), LinkCredit: wire.Some[uint32](1000)}
	accept := wire.Disposition{Role: wire.Receiver, First: tr.received - trafficBatch, Last: tr.received - 1, Settled: true, State: accepted}
	tr.out = accept.Append(flow.Append(tr.out[:0], 0), 0)
	for range trafficBatch {
		t := wire.Transfer{DeliveryID: wire.Some(tr.sent), DeliveryTag: "tag"}
		tr.out = append(t.Append(tr.out, 0, len(tr.message)), tr.message...)
		tr.sent++
	}
	_, err := tr.socket.Write(tr.out)
	for err == nil && tr.received < tr.sent {
		err = tr.readFrames()
	}
	tr.check(err)
}

func (tr *traffic) readFrames() error {
	n, err := tr.socket.Read(tr.in[len(tr.in):cap(tr.in)])
	rest := tr.in[:len(tr.in)+n]
	for err == nil && len(rest) >= wire.FrameHeaderBytes {
		var size uint32
		if size, err = wire.FrameSize(rest); err != nil || int(size) > len(rest) {
			break
		}
		var f wire.Frame
		if err = f.Parse(rest[:size]); f.Code == wire.CodeTransfer {
			tr.received++
		}
		rest = rest[size:]
	}
	tr.in = append(tr.in[:0], rest...)
	return err
}

func TestAMessageCostsAboutOneAllocation(t *testing.T) {
	r := newRig(t, nil)
	defer r.close()
	tr := newTraffic(r)
	if each := testing.AllocsPerRun(200, tr.round) / trafficBatch; each > 1.5 {
		t.Errorf("%.2f allocations a message", each)
	}
}

func BenchmarkSendAndAccept(b *testing.B) {
	r := newRig(b, nil)
	defer r.close()
	tr := newTraffic(r)
	b.ReportAllocs()
	for b.Loop() {
		tr.round()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(tr.sent), "ns/message")
}
