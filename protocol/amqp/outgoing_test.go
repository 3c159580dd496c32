package amqp

import (
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"testing/synctest"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

func TestCreditDrainAndEcho(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", texts("a b c d")...)
		p := r.connect().attach(receiverFrom(0, "q"))
		stale := p.linkFlow(0, 2)
		p.say(stale)
		p.want("transfer 0 #0 a", "transfer 0 #1 b")
		stale.Echo = true
		p.say(stale)
		p.want("flow 0 count 2 credit 0")

		p.drain(0, 1)
		p.want("transfer 0 #2 c", "flow 0 count 3 credit 0 drain")
		p.drain(0, 10)
		p.want("transfer 0 #3 d", "flow 0 count 13 credit 0 drain")
		p.drain(0, 0)
		p.want("flow 0 count 13 credit 0 drain")
		r.put("q", texts("e f")...)
		p.want()

		p.grant(0, math.MaxUint32).want("transfer 0 #4 e", "transfer 0 #5 f")
		stop := p.linkFlow(0, 0)
		stop.Echo = true
		p.say(stop)
		p.want("flow 0 count 15 credit 0")
		r.put("q", text("g"))
		r.wantHeld("q", "g")

		session := p.sessionFlow()
		session.Echo = true
		p.say(session)
		p.want("flow in 0 out 6")
	})
}

func TestSessionWindowCountsFrames(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", padded("long", 1200), text("short"))
		p := r.dial()
		p.window = 2
		p.start(wire.Open{MaxFrameSize: wire.Some[uint32](512)}).attach(receiverFrom(0, "q"))
		stale := p.linkFlow(0, 5)
		p.say(stale)
		p.want("transfer 0 #0 more", "transfer 0 more")
		stale.Echo = true
		p.say(stale)
		p.want("flow 0 count 1 credit 4")

		stop := p.linkFlow(0, 0)
		stop.Echo, stop.IncomingWindow = true, 1
		p.say(stop)
		p.want("transfer 0 long")
		p.say(p.sessionFlow())
		p.want("transfer 0 #1 short", "flow 0 count 2 credit 0")
		if p.largest > 512 {
			r.t.Errorf("a frame had %d bytes", p.largest)
		}
	})
}

func TestWhatTheWindowHeldBackIsNotCountedAsDelivered(t *testing.T) {
	for _, mode := range []wire.SenderSettleMode{wire.SendUnsettled, wire.SendSettled} {
		scenario(t, nil, func(r *rig) {
			r.put("q", texts("a b c")...)
			p, attach := r.dial(), receiverFrom(0, "q")
			p.window, attach.SenderSettleMode = 1, mode
			p.start(wire.Open{}).attach(attach).grant(0, 5).want("transfer 0 #0 *a")
			p.settle(0, 2, accepted)
			p.detach(0, true)
			r.wantHeld("q", "b", "c")
		})
	}
}

func TestShutWindowHoldsUpNoOtherSession(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("a,b", text("m"))
		p := r.connect().attach(receiverFrom(0, "a"))
		shut := p.linkFlow(1, 1)
		shut.IncomingWindow = 0
		p.write(shut.Append(receiverFrom(1, "b").Append(new(wire.Begin).Append(nil, 5), 5), 5))
		p.want("begin on 5", "attach on 5 1")
		p.grant(0, 1).want("transfer 0 #0 m")
	})
}

func TestOutcomes(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", durable("m"))
		p := r.connect().attach(receiverFrom(0, "q")).grant(0, 100)
		p.want("transfer 0 #0 m")
		for id, c := range []struct {
			state wire.State
			want  string
		}{
			{released, "m"}, {failed, "m count 1"}, {wire.State{Code: wire.CodeModified}, "m count 1"},
			{wire.State{}, "m count 2"}, {wire.State{Code: wire.CodeReceived}, "m count 3"},
		} {
			p.say(&wire.Disposition{Role: wire.Receiver, First: uint32(id), Last: uint32(id), State: wire.State{Code: wire.CodeReceived}})
			p.want()
			p.settle(uint32(id), uint32(id), c.state)
			p.want(fmt.Sprintf("transfer 0 #%d %s", id+1, c.want))
		}
		p.settle(0, 5, accepted)
		p.settle(5, 5, released) // too late, and harmless
		p.close()
		r.wantHeld("q")
	})
}

func TestDefaultOutcomeIsTheSources(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", text("m"))
		attach := receiverFrom(0, "q")
		attach.Source.DefaultOutcome = accepted
		p := r.connect().attach(attach).grant(0, 5)
		p.want("transfer 0 #0 m")
		p.settle(0, 0, wire.State{})
		p.close()
		r.wantHeld("q")
	})
}

func TestOneRangeSettlesSeveralLinksAndWaitsForTheSync(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("a,b", durable("1"), durable("2"))
		p := r.connect().attach(receiverFrom(0, "a"), receiverFrom(1, "b"))
		p.grant(0, 2).want("transfer 0 #0 1", "transfer 0 #1 2")
		p.grant(1, 2).want("transfer 1 #2 1", "transfer 1 #3 2")
		r.store.hold()
		p.say(&wire.Disposition{Role: wire.Receiver, First: 1, Last: 2, State: accepted})
		p.want()
		r.store.release()
		p.want("accepted 1 to 2 as sender")
		p.close()
		r.wantHeld("a", "1 count 1")
		r.wantHeld("b", "2 count 1")
	})
}

func TestUnsettledMessageReturnsHoweverTheReceiverLeaves(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", durable("m"))
		for count, leave := range []func(*peer){
			(*peer).close,
			func(p *peer) { _ = p.socket.Close() },
			func(p *peer) { p.detach(0, false) },
			func(p *peer) { p.say(&wire.End{}); p.want("end") },
		} {
			p := r.connect().attach(receiverFrom(0, "q")).grant(0, 5)
			p.want("transfer 0 #0 m" + when(count > 0, "count ", count))
			leave(p)
		}
		r.wantHeld("q", "m count 4")
	})
}

func TestPresettledMessageIsConsumedOnlyOnceWritten(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		attach := receiverFrom(0, "q")
		attach.SenderSettleMode = wire.SendSettled
		r.put("q", text("read"))
		p := r.connect().attach(attach).grant(0, 5)
		p.want("transfer 0 #0 settled read")
		p.close()
		r.wantHeld("q")

		deaf := r.pipe()
		go func() { _, _ = io.CopyN(io.Discard, deaf, 1000) }()
		_, err := deaf.Write(p.linkFlow(0, 5).Append(attach.Append((&wire.Begin{IncomingWindow: 9}).Append(
			new(wire.Open).Append([]byte(wire.ProtocolHeader)), 0), 0), 0))
		r.check(err)
		r.put("q", padded("unread", 5000))
		r.check(deaf.Close())
		synctest.Wait()
		r.wantHeld("q", "unread*")
	})
}

func TestMessageOverTheReceiversLimitStaysInItsQueue(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", text("small"), padded("large", 1000))
		attach := receiverFrom(0, "q")
		attach.MaxMessageSize = 500
		p := r.connect().attach(attach).grant(0, 5)
		p.want("transfer 0 #0 small", "detach 0 closed amqp:link:message-size-exceeded: * max-message-size of 500")
		r.wantHeld("q", "small count 1", "large")
	})
}

func TestDynamicNodeEndsWithItsLink(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		owner := senderTo(0, "")
		owner.Target.Dynamic, owner.Target.Capabilities = true, []string{capabilityTempTopic}
		p := r.connect().attach(owner)
		address := p.attached.Target.Address
		if !strings.HasPrefix(address, "temp-topic://") || !p.attached.Target.Dynamic {
			r.t.Errorf("the target is %+v", p.attached.Target)
		}
		p.attach(receiverFrom(1, address)).grant(1, 1)
		r.put(address, text("reply"))
		p.want("transfer 1 #0 reply")
		p.say(&wire.Detach{Closed: true})
		p.want("detach 0 closed", "detach 1 closed amqp:resource-deleted: *")
		p.wantRefusal(senderTo(2, address), "amqp:not-found: *")
	})
}

func TestLinksOfASessionTakeTurns(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		for range 20 {
			r.put("busy", padded("m", 50_000))
		}
		r.put("quiet", text("m"))
		p := r.connect().attach(receiverFrom(0, "busy"), receiverFrom(1, "quiet"))
		p.say(p.linkFlow(0, 20), p.linkFlow(1, 1))
		if lines := p.heard(); len(lines) != 21 || !strings.Contains(strings.Join(lines[:10], ","), "transfer 1") {
			r.t.Errorf("the broker sent %q", lines)
		}
	})
}

func TestRemaining(t *testing.T) {
	for _, c := range []struct{ seen, allowance, sent, want uint32 }{
		{0, 10, 4, 6},
		{0, 3, 4, 0},
		{math.MaxUint32 - 1, 10, 3, 5},
		{5, math.MaxUint32, 6, math.MaxUint32 - 1},
		{9, 10, 4, 10},
	} {
		equal(t, "remaining", remaining(c.seen, c.allowance, c.sent), c.want)
	}
}
