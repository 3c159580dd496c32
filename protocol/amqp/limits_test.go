package amqp

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

func TestClientThatReadsNoRepliesIsNotReadEither(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		socket := r.pipe()
		data := new(wire.Begin).Append(new(wire.Open).Append([]byte(wire.ProtocolHeader)), 0)
		for range 50_000 {
			data = (&wire.Flow{Echo: true}).Append(data, 0)
		}
		written := make(chan error, 1)
		go func() {
			_, err := socket.Write(data)
			written <- err
		}()
		synctest.Wait()
		equal(r.t, "writes finished", len(written), 0)
		go func() { _, _ = io.Copy(io.Discard, socket) }()
		r.check(<-written)
	})
}

func TestUnfinishedDeliveriesAreBoundedTogether(t *testing.T) {
	scenario(t, func(s *setup) { s.settings.Limits.MessageBytes = 1 << 20 }, func(r *rig) {
		p := r.connect()
		for handle := range uint32(9) {
			p.attach(senderTo(handle, "q")).sendAs(wire.Transfer{Handle: handle, More: true}, make([]byte, 1<<20))
		}
		p.want("close amqp:resource-limit-exceeded: * unfinished deliveries are over the limit of 8388608 bytes", "hang-up")
	})
}

func TestLinksAreBounded(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		socket := r.pipe()
		data := new(wire.Begin).Append(new(wire.Begin).Append(new(wire.Open).Append([]byte(wire.ProtocolHeader)), 0), 1)
		for handle := range uint32(maxLinks) {
			data = senderTo(handle, "").Append(data, 0)
		}
		go func() { _, _ = socket.Write(senderTo(0, "").Append(data, 1)) }()
		answer, err := io.ReadAll(socket)
		r.check(err)
		if !strings.HasSuffix(string(answer), "a connection may have at most 65536 links") {
			r.t.Errorf("the broker ended with %q", answer[len(answer)-80:])
		}
	})
}

func TestMessageToACoordinatorIsBounded(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		p := r.connect().attach(coordinatorOn(0))
		p.discharge(0, strings.Repeat("1", maxControlBytes), false)
		p.want("detach 0 closed amqp:link:message-size-exceeded: * over the limit of 65536 *")
	})
}

func TestRelayAddressIsBoundedBeforeItIsSplit(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		p := r.connect().attach(senderTo(0, ""))
		p.send(0, with(wire.Properties{To: strings.Repeat(",", 1<<20)}, "m"))
		p.want("rejected 0 amqp:invalid-field: a `to` address of 1048576 bytes is over the limit of 131072")
	})
}

func TestAMessageOfTheAnnouncedSizeIsAccepted(t *testing.T) {
	const limit = 200_000
	scenario(t, func(s *setup) { s.settings.Limits.MessageBytes = limit }, func(r *rig) {
		// The first has little beside its body, and becomes a message where it was joined.
		for _, subject := range []string{"s", strings.Repeat("s", limit/2)} {
			head := (&wire.Properties{Subject: subject}).Append(nil)
			whole := join(head, padded("a", limit-len(head)-len(padded("a", 1000))+1000))
			equal(r.t, "size", len(whole), limit)
			r.put("q", whole)
			p := r.connect().attach(receiverFrom(0, "q")).grant(0, 1)
			p.want("transfer 0 #0 a")
			equal(r.t, "it arrived unchanged", bytes.HasSuffix(p.messages[0], whole), true)
			p.settle(0, 0, accepted)
			p.close()
		}
	})
}

func TestLargePropertiesAreAcceptedIfTheirCopyFits(t *testing.T) {
	scenario(t, func(s *setup) { s.settings.Limits.MessageBytes = 24 << 20 }, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"))
		p.send(0, with(wire.Properties{Subject: strings.Repeat("s", 11<<20)}, "a"))
		p.want("accepted 0")
		p.send(0, with(wire.Properties{Subject: strings.Repeat("s", 13<<20)}, "a"))
		p.want("rejected 1 *over the limit of 25165824*")
	})
}

func TestListenerBoundsFramesAndMessages(t *testing.T) {
	scenario(t, func(s *setup) { s.listener.MaxFrameBytes = 2000 }, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"))
		equal(r.t, "max-frame-size", p.opened.MaxFrameSize.Value, 2000)
		p.sendAs(wire.Transfer{More: true}, make([]byte, 1500))
		p.write(p.frame(nil, wire.Transfer{}, make([]byte, 1500)))
		p.want("detach 0 closed *: a message of 3000 bytes is over the limit of 2000 (the listener's maxFrameSize)")
	})
}

func TestListenerChoosesTheFrameSize(t *testing.T) {
	for _, c := range []struct{ frame, message, want int64 }{
		{0, 0, 128 << 10}, {4096, 0, 4096}, {512 << 10, 0, 512 << 10}, {100 << 20, 0, 1 << 20}, {1, 0, 512}, {4096, 2000, 2000},
	} {
		scenario(t, func(s *setup) { s.listener.AMQPFrameBytes, s.listener.MaxFrameBytes = c.frame, c.message }, func(r *rig) {
			equal(r.t, "max-frame-size", int64(r.connect().opened.MaxFrameSize.Value), c.want)
		})
	}
}
