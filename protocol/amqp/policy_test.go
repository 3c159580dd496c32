package amqp

import (
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/policy"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

func TestDeadLetterSaysWhereFromAndWhyWithItsBareMessageUnchanged(t *testing.T) {
	for _, state := range []wire.State{
		{Code: wire.CodeRejected, Error: &wire.Error{Condition: "app:bad", Description: "no such customer"}},
		{Code: wire.CodeModified, UndeliverableHere: true},
	} {
		scenario(t, nil, func(r *rig) {
			bare := with(wire.Properties{To: "orders", MessageID: wire.Uint(wire.TypeUlong, 7)}, "bad")
			r.put("orders", join((&wire.Header{Durable: true}).Append(nil), bare))
			p := r.connect().attach(receiverFrom(0, "orders")).grant(0, 9)
			p.want("transfer 0 #0 bad")
			p.settle(0, 0, state)
			p.want()

			dead := r.wantHeld("ActiveMQ.DLQ", "bad*")
			facts, received := dead.last().MessageAnnotations, dead.messages[0]
			equal(r.t, "bare message", string(received[len(received)-len(bare):]), string(bare))
			equal(r.t, "origin", facts.Get("x-opt-original-destination").String(), "queue://orders")
			equal(r.t, "attempts", facts.Get("x-opt-dlqAttempts").String(), "1")
			equal(r.t, "time", facts.Get("x-opt-dlqTime"), wire.Int(wire.TypeLong, time.Now().UnixMilli()))
			cause, _ := facts.Get("x-opt-dlqDeliveryFailureCause").Text()
			equal(r.t, "cause "+cause, matches(cause, "*app:bad: no such customer*"), state.Error != nil)
		})
	}
}

func TestExpiredMessageIsDeadLetteredWithNoTTL(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", join((&wire.Header{Durable: true, TTL: 1000}).Append(nil), text("stale")))
		time.Sleep(time.Minute)
		equal(r.t, "ttl", r.wantHeld("ActiveMQ.DLQ", "stale").last().Header.TTL, 0)
		r.wantHeld("q")
	})
}

func TestRetryBacksOffAndThenDeadLetters(t *testing.T) {
	scenario(t, func(s *setup) {
		s.settings.Retries.Default = &policy.Retry{Limit: 2, FirstDelay: 10 * time.Second, Delay: 10 * time.Second, Multiplier: 3}
	}, func(r *rig) {
		r.put("q", durable("m"))
		p := r.connect().attach(receiverFrom(0, "q")).grant(0, 9)
		p.want("transfer 0 #0 m")
		for i, c := range []struct {
			wait time.Duration
			want string
		}{{10 * time.Second, "transfer 0 #1 m count 1"}, {30 * time.Second, "transfer 0 #2 m count 2"}} {
			p.settle(uint32(i), uint32(i), rejected)
			time.Sleep(c.wait - time.Second)
			p.want()
			time.Sleep(2 * time.Second)
			p.want(c.want)
		}
		p.settle(2, 2, rejected)
		equal(r.t, "attempts", r.wantHeld("ActiveMQ.DLQ", "m*").last().MessageAnnotations.Get("x-opt-dlqAttempts").String(), "3")
	})
}

func TestPoisonMessageThatKillsItsReceiversStops(t *testing.T) {
	scenario(t, func(s *setup) { s.settings.Retries.Default = &policy.Retry{Limit: 1} }, func(r *rig) {
		r.put("q", durable("poison"))
		for range 2 {
			p := r.connect().attach(receiverFrom(0, "q")).grant(0, 9)
			p.want("transfer 0 #0 poison*")
			r.check(p.socket.Close())
			time.Sleep(time.Second)
		}
		r.wantHeld("q")
		r.wantHeld("ActiveMQ.DLQ", "poison*")
	})
}

func TestPriorityOrdersTheBacklog(t *testing.T) {
	scenario(t, func(s *setup) { s.policy.Prioritized = true }, func(r *rig) {
		at := func(priority uint8, body string) []byte {
			return join((&wire.Header{Durable: true, Priority: wire.Some(priority)}).Append(nil), text(body))
		}
		r.put("q", at(0, "low"), text("usual"), at(9, "high"), at(200, "clamped"), at(4, "second"))
		r.wantHeld("q", "high", "clamped", "usual", "second", "low")
	})
}

func TestGroupSticksToOneReceiver(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		one := r.connect().attach(receiverFrom(0, "q")).grant(0, 9)
		r.put("q", with(wire.Properties{GroupID: "g"}, "g1"))
		two := r.connect().attach(receiverFrom(0, "q")).grant(0, 9)
		r.put("q", with(wire.Properties{GroupID: "g"}, "g2"), with(wire.Properties{GroupID: "g"}, "g3"))
		one.want("transfer 0 #0 g1", "transfer 0 #1 g2", "transfer 0 #2 g3")
		two.want()
		one.settle(0, 1, accepted)
		one.close()
		two.want("transfer 0 #0 g3 count 1")
	})
}

func TestConsumerOptions(t *testing.T) {
	byProperty := receiverFrom(0, "q")
	byProperty.Properties = wire.Map(wire.Symbol("priority"), wire.Int(wire.TypeInt, 5))
	for _, attach := range []*wire.Attach{
		byProperty,
		receiverFrom(0, "q?consumer.priority=5&consumer.dispatchAsync=false"),
		receiverFrom(0, "q?consumer.exclusive=true"),
	} {
		scenario(t, nil, func(r *rig) {
			plain, favoured := r.connect().attach(receiverFrom(0, "q")).grant(0, 9), r.connect().attach(attach).grant(0, 9)
			r.put("q", texts("a b")...)
			favoured.want("transfer 0 #0 a", "transfer 0 #1 b")
			plain.want()
		})
	}
}

func TestRetroactiveSubscriber(t *testing.T) {
	scenario(t, func(s *setup) { s.policy.Recovery.Count = 1 }, func(r *rig) {
		r.put("topic://t", texts("old new")...)
		r.wantHeld("topic://t")
		r.wantHeld("topic://t?consumer.retroactive=true", "new")
	})
}

func TestFiltersAsAddressOptions(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", with(wire.Properties{Subject: "a"}, "first"), with(wire.Properties{Subject: "b"}, "second"))
		r.wantHeld("q?consumer.selector=JMSType%3D'b'", "second")

		p := r.connect().attach(receiverFrom(0, "topic://t?consumer.noLocal=true"), senderTo(1, "topic://t")).grant(0, 9)
		p.send(1, text("own"))
		p.want("accepted 0")
	})
}
