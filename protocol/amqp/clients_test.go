package amqp

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// These scripts imitate the habits of client libraries.

func durableFrom(handle uint32, address, name string, capabilities ...string) *wire.Attach {
	attach := receiverFrom(handle, address)
	attach.Name, attach.Source.Durable, attach.Source.ExpiryPolicy, attach.Source.Capabilities = name, 2, "never", capabilities
	return attach
}

func lookUp(handle uint32, name string, desired ...string) *wire.Attach {
	return &wire.Attach{Name: name, Handle: handle, Role: wire.Receiver, Target: &wire.Target{}, Desired: desired}
}

func TestQpidJMSReadsTheOpen(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		open := r.connect().opened
		equal(r.t, "offered", strings.Join(open.Offered, " "), "ANONYMOUS-RELAY DELAYED_DELIVERY SHARED-SUBS sole-connection-for-container")
		equal(r.t, "prefixes", open.Properties.Get("queue-prefix").String()+open.Properties.Get("topic-prefix").String(), "queue://topic://")
	})
}

func TestQpidJMSBrowsesPresettledAndPollsByDrain(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", texts("a b c")...)
		attach := receiverFrom(0, "queue://q")
		attach.SenderSettleMode, attach.Source.DistributionMode = wire.SendSettled, modeCopy
		p := r.connect().attach(attach)
		equal(r.t, "mode", p.attached.Source.DistributionMode, modeCopy)
		p.grant(0, 2).want("transfer 0 #0 settled a", "transfer 0 #1 settled b")
		p.drain(0, 5)
		p.want("transfer 0 #2 settled c", "flow 0 count 7 credit 0 drain")
		p.drain(0, 1)
		p.want("flow 0 count 8 credit 0 drain")
		p.detach(0, true)

		attach.SenderSettleMode = wire.SendUnsettled
		p.attach(attach).grant(0, 2).want("transfer 0 #3 a", "transfer 0 #4 b")
		p.settle(3, 3, accepted)
		p.settle(4, 4, rejected)
		p.close()
		r.wantHeld("q", "a", "b", "c")
	})
}

func TestQpidJMSFilters(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		attach := receiverFrom(0, "topic://t")
		applied := []wire.Value{
			wire.Symbol("any"), wire.Described(wire.Symbol("apache.org:selector-filter:string"), wire.String("JMSType = 'wanted'")),
			wire.Symbol("no-local"), wire.CodeNoLocalFilter.Describe(wire.String("NoLocalFilter{}")),
		}
		attach.Source.Filter = wire.Map(append(applied, wire.Symbol("jms-selector"), wire.Described(wire.Symbol("odd"), wire.String("x")))...)
		p := r.connect().attach(attach).grant(0, 9)
		equal(r.t, "filters in force", p.attached.Source.Filter, wire.Map(applied...))
		p.attach(senderTo(1, "topic://t")).sendAs(wire.Transfer{Handle: 1, Settled: true}, with(wire.Properties{Subject: "wanted"}, "mine"))
		r.put("topic://t", text("other"), with(wire.Properties{Subject: "wanted"}, "theirs"))
		p.want("transfer 0 #0 theirs")
	})
}

func TestQpidJMSDurableSubscription(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		attach := durableFrom(0, "topic://t", "sub")
		attach.Source.Filter = selector("JMSPriority = 4")
		p := r.dial().start(wire.Open{ContainerID: "app"}).attach(attach)
		p.wantRefusal(lookUp(1, "sub"), "amqp:resource-locked: *")
		p.detach(0, false)
		r.put("topic://t", durable("kept"))
		r.connect().wantRefusal(lookUp(0, "sub"), "amqp:not-found: *")

		p.attach(lookUp(0, "sub"))
		equal(r.t, "address", p.attached.Source.Address, "topic://t")
		equal(r.t, "filter", p.attached.Source.Filter, attach.Source.Filter)
		p.grant(0, 1).want("transfer 0 #0 kept")
		p.detach(0, true)
		p.wantRefusal(lookUp(0, "sub"), "amqp:not-found: *")
	})
}

func TestQpidJMSSharedSubscriptions(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		first := durableFrom(0, "t", "work|global", capabilityTopic, capabilityShared, capabilityGlobal)
		first.Desired = []string{capabilitySharedSubs}
		one := r.connect().attach(first).grant(0, 1)
		equal(r.t, "offered", fmt.Sprint(one.attached.Offered), "[SHARED-SUBS]")
		two := r.connect().attach(durableFrom(0, "t", "work|global2", capabilityTopic, capabilityShared, capabilityGlobal))
		r.put("topic://t", texts("a b")...)
		one.want("transfer 0 #0 a")
		two.grant(0, 9).want("transfer 0 #0 b")

		one.detach(0, false)
		two.want("transfer 0 #1 a count 1")
		unsubscribe := lookUp(0, "work|global", capabilityShared, capabilityGlobal)
		one.attach(unsubscribe).say(&wire.Detach{Closed: true})
		one.want("detach 0 closed amqp:resource-locked: *")
		two.detach(0, false)
		one.attach(unsubscribe).detach(0, true)
		one.wantRefusal(unsubscribe, "amqp:not-found: *")

		for handle, name := range []string{"news|volatile1", "news|volatile2"} {
			volatile := durableFrom(uint32(handle), "topic://n", name, capabilityShared)
			volatile.Source.Durable = 0
			one.attach(volatile).grant(uint32(handle), 9)
		}
		r.put("topic://n", text("once"))
		one.want("transfer * once")
	})
}

func TestQpidJMSSettlesBeforeTheDischargeAndDeclaresBehindIt(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		r.put("q", durable("m"))
		p := r.connect().attach(coordinatorOn(0), receiverFrom(1, "q")).grant(1, 1)
		p.want("transfer 1 #0 m")
		p.declare(0, "1")
		p.settle(0, 0, acceptedIn("1"))
		p.send(0, (&wire.Control{Discharge: true, TxnID: "1", Fail: true}).Append(nil), new(wire.Control).Append(nil))
		p.want("accepted 1", "declared 2 txn 2")
		p.grant(1, 1).want("transfer 1 #1 m count 1")
		p.settle(1, 1, acceptedIn("2"))
		p.discharge(0, "2", false)
		p.want("accepted 3")
		p.close()
		r.wantHeld("q")
	})
}

func TestQpidJMSDeliveryDelay(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		due := wire.Map(wire.Symbol("x-opt-delivery-time"), wire.Int(wire.TypeLong, time.Now().Add(time.Minute).UnixMilli()))
		r.put("q", join(wire.CodeMessageAnnotations.Describe(due).Append(nil), text("later")), text("now"))
		p := r.connect().attach(receiverFrom(0, "q")).grant(0, 9)
		time.Sleep(59 * time.Second)
		p.want("transfer 0 #0 now")
		time.Sleep(2 * time.Second)
		p.want("transfer 0 #1 later")
	})
}

func TestProtonUsesSymbolicDescriptorsAndLeavesAcceptsUnsettled(t *testing.T) {
	control := func(descriptor string, fields ...wire.Value) []byte {
		return wire.CodeValue.Describe(wire.Described(wire.Symbol(descriptor), wire.List(fields...))).Append(nil)
	}
	scenario(t, nil, func(r *rig) {
		r.put("q", durable("m"))
		p := r.connect().attach(coordinatorOn(0), receiverFrom(1, "q")).grant(1, 9)
		p.want("transfer 1 #0 m")
		p.send(0, control("amqp:declare:list", wire.Value{}))
		p.want("declared 0 txn 1")
		p.say(&wire.Disposition{Role: wire.Receiver, State: acceptedIn("1")})
		p.send(0, control("amqp:discharge:list", wire.Text(wire.TypeBinary, "1"), wire.Bool(true)))
		p.want("accepted 1")
		r.wantHeld("q")
		p.settle(0, 0, released)
		p.want("transfer 1 #1 m")

		p.declare(0, "2")
		p.say(&wire.Disposition{Role: wire.Receiver, First: 1, Last: 1, State: acceptedIn("2")})
		p.discharge(0, "2", false)
		p.want("accepted 1 as sender", "accepted 3")
		p.close()
		r.wantHeld("q")
	})
}

func TestRheaNeedsConsecutiveIDsAcrossTheSession(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		presettled := receiverFrom(1, "topic://t")
		presettled.SenderSettleMode = wire.SendSettled
		p := r.connect().attach(receiverFrom(0, "topic://t"), presettled, receiverFrom(2, "topic://t")).grant(0, 9).grant(1, 9).grant(2, 9)
		r.put("topic://t", texts("a b")...)
		p.want("* #0 *", "* #1 *", "* #2 *", "* #3 *", "* #4 *", "* #5 *")
	})
}

func TestNetLiteWrapsAtOnceAndNamesNoCapabilities(t *testing.T) {
	scenario(t, nil, func(r *rig) {
		p := r.dial()
		p.nextID, p.transferred, p.window = math.MaxUint32-2, math.MaxUint32-2, 2048
		p.start(wire.Open{}).attach(senderTo(0, "q"), coordinatorOn(1))
		equal(r.t, "first capability", p.attached.Target.Capabilities[0], "amqp:local-transactions")
		p.send(0, texts("a b c d e")...)
		p.want("accepted 4294967293 to 4294967295", "accepted 0 to 1")
		echo := p.sessionFlow()
		echo.Echo = true
		p.say(echo)
		p.want("flow in 2 out 0")
		r.wantHeld("q", "a", "b", "c", "d", "e")
	})
}
