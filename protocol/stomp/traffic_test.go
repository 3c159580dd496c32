package stomp

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"
)

const relayBatch = 500

// relay returns a function that sends a batch of messages through a queue, and
// receives and settles them.
func relay(r *rig, send, subscribe string) func() {
	dial := r.listen()
	sender, reader := dial().login("1.2"), dial().login("1.2")
	reader.call("SUBSCRIBE|id:s|destination:q|"+subscribe, "")
	batch := bytes.Repeat([]byte(wire("SEND|destination:q|content-length:1024|k:v|"+send, strings.Repeat("x", 1024))), relayBatch)
	r.must(sender.SetDeadline(time.Time{}))
	r.must(reader.SetDeadline(time.Time{}))
	go func() { _, _ = io.Copy(io.Discard, sender) }()
	var acks []byte
	return func() {
		_, err := sender.Write(batch)
		r.must(err)
		acks = acks[:0]
		for range relayBatch {
			frame, err := reader.frames.Read()
			if err != nil {
				r.t.Fatal(err)
			}
			if id := frame.Get("ack"); id != "" {
				acks = append(append(append(acks, "ACK\nid:"...), id...), "\n\n\x00"...)
			}
		}
		_, err = reader.Write(acks)
		r.must(err)
	}
}

func TestAMessageCostsOneAllocation(t *testing.T) {
	for _, ack := range []string{"ack:auto", "ack:client-individual"} {
		run := relay(newRig(t, setup{}), "receipt:r|reply-to:/queue/answers", ack)
		run()
		if got := testing.AllocsPerRun(10, run) / relayBatch; got >= 2 {
			t.Errorf("%s: got %.2f allocations a message, and only the message should be one", ack, got)
		}
	}
}

func BenchmarkRelay(b *testing.B) {
	for name, c := range map[string][2]string{
		"auto":       {"persistent:false", "ack:auto"},
		"inline":     {"persistent:false", "activemq.dispatchAsync:false"},
		"persistent": {"persistent:true|receipt:r", "ack:client-individual"},
	} {
		b.Run(name, func(b *testing.B) {
			run := relay(newRig(b, setup{}), c[0], c[1])
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.N*relayBatch)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
