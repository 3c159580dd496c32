package core

import (
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
)

func TestATopicCopiesToWhoeverListensNow(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		producer := p.producer("/topic/t.a")
		publish := func(body string, traits ...trait) {
			r.must(producer.Send(build(body, traits...), nil))
			p.sync()
		}
		publish("early")
		exact, wild := r.listen("/topic/t.a"), r.listen("/topic/t.*,/topic/t.>")
		red := r.listenWith("/topic/t.a", Subscription{Selector: "colour = 'red' AND size > 1"})
		publish("small", with("colour", "red"), with("size", "1"))
		exact.expect("small")
		exact.leave()
		publish("big", with("colour", "red"), with("size", "2"))
		wild.expect("small big")
		red.expect("big")
	})
}

func TestAListReachesASubscriberOnceForEachTopic(t *testing.T) {
	bubble(t, func(r *rig) {
		me := ClientInfo{ClientID: "me"}
		r.connectAs(me).subscribe("/topic/t.*", Subscription{Durable: true, Name: "d"})
		r.connect().send("q,/topic/t.a,/topic/t.b,q", "m")
		r.restart()
		got := r.connectAs(me).subscribe("/topic/t.*", Subscription{Durable: true, Name: "d"}).expect("m m")
		if got[0].Destination.Name != "t.a" || got[1].Destination.Name != "t.b" {
			r.Errorf("they came from %s and %s", got[0].Destination, got[1].Destination)
		}
		r.listen("q").expect("m")
	})
}

func TestAVirtualTopicFeedsTheQueuesThatExist(t *testing.T) {
	bubble(t, func(r *rig) {
		r.listen("Consumer.a.VirtualTopic.t").leave()
		r.crash()
		p := r.connect()
		producer := p.producer("/topic/VirtualTopic.t")
		r.must(producer.Send(build("1"), nil))
		p.sync()
		late := r.listen("Consumer.b.VirtualTopic.t")
		r.must(producer.Send(build("2"), nil))
		p.send("/topic/VirtualTopic.*", "literal")
		if d := late.expect("2")[0]; d.Origin().String() != "topic://VirtualTopic.t" {
			r.Errorf("its origin is %s", d.Origin())
		}
		r.listen("Consumer.a.VirtualTopic.t").expect("1 2")
	})
}

func TestASelectorAwareVirtualTopicCopiesOnlyWhatIsWanted(t *testing.T) {
	bubble(t, func(r *rig) {
		picky := r.listenWith("Consumer.a.VirtualTopic.t", Subscription{Selector: "k = 'v'"})
		picky.p.send("/topic/VirtualTopic.t", "other")
		picky.p.send("/topic/VirtualTopic.t", "wanted", with("k", "v"))
		picky.expect("wanted")
		r.listen("Consumer.a.VirtualTopic.t").expect("")
	}, func(s *policy.Settings) { s.VirtualTopics[0].SelectorAware = true })
}

func TestCompositesForwardFilterAndChain(t *testing.T) {
	big, err := selector.Parse("size = 'big'")
	if err != nil {
		t.Fatal(err)
	}
	to := func(name string, filter *selector.Selector) policy.Forward {
		return policy.Forward{Destination: list(name)[0], Selector: filter}
	}
	bubble(t, func(r *rig) {
		mirror, p := r.listen("/topic/mirror.all"), r.connect()
		p.send("orders", "small")
		p.send("orders", "big", with("size", "big"))
		r.listen("all").expect("small big")
		r.listen("large").expect("big")
		r.listen("orders").expect("")
		mirror.expect("small big")
	}, func(s *policy.Settings) {
		s.Mirror = &policy.Mirror{Prefix: "mirror."}
		s.Composites = []policy.Composite{
			{From: list("orders")[0], To: []policy.Forward{to("large", big), to("all", nil)}},
			{From: list("large")[0], To: []policy.Forward{to("all", nil)}, Keep: true},
		}
	})
}

func TestATemporaryDestinationIsItsOwnersAndGoesWithIt(t *testing.T) {
	for _, kind := range []message.Kind{message.TempQueue, message.TempTopic} {
		bubble(t, func(r *rig) {
			owner, other, spy := r.connect(), r.connect(), r.listen("/queue/>,/topic/ID*,/topic/*")
			d, err := owner.Destinations.CreateTemporary(kind)
			r.must(err)
			c, producer := owner.subscribe(d.String(), Subscription{}), other.producer(d.String())
			other.send(d.String(), "reply")
			c.expect("reply")
			spy.expect("")
			_, err = other.trySubscribe(d.String(), Subscription{})
			r.wantError(err, ErrDenied)
			owner.Destinations.DeleteTemporary(d)
			if c.take(); c.flow != Ended {
				r.Errorf("the consumer's flow is %d", c.flow)
			}
			r.wantError(producer.Send(build("late"), nil), ErrNotFound)
		})
	}
}

func TestIdleDestinationsAreDeletedAndNoSendIsLostToThat(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		racing := p.producer("racing")
		p.producer("/topic/quiet")
		p.send("holding", "m")
		r.listen("watched")
		r.must(racing.Send(build("routed before"), nil))
		r.pass(3 * time.Minute)
		if r.queue("racing") != nil || r.queue("holding") == nil || r.queue("watched") == nil || r.Stats().Topics != 0 {
			r.Fatalf("these are left: %+v", r.Destinations())
		}
		p.sync()
		r.crash()
		r.listen("racing").expect("routed before")
	}, everywhere(func(p *policy.Policy) { p.IdleTimeout = time.Minute }))
}

func TestBadNamesAreRefused(t *testing.T) {
	bubble(t, func(r *rig) {
		for _, name := range []string{"", "a,b", "nul\x00", "\xff", strings.Repeat("n", route.MaxNameBytes+1)} {
			_, err := r.connect().Producer(message.Destination{Name: name})
			r.wantError(err, ErrInvalid)
		}
	})
}

func TestTheBrokerCompletesAMessage(t *testing.T) {
	unstated := func(b *message.Builder) { b.Reset() }
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "unstated", unstated)
		p.send("q", "declined", transient)
		r.reload(func(s *policy.Settings) { s.Stamping = &policy.Stamping{MaxLifetime: time.Hour} })
		p.send("q", "skewed", func(b *message.Builder) { b.Timestamp, b.Expires = 1000, 1000+48*3600_000 })
		r.restart()
		got := r.listen("q").expect("unstated skewed")
		if now := time.Now().UnixMilli(); got[0].Message.Timestamp() != now || got[1].Expires() != now+3600_000 {
			r.Errorf("at %d the times are %d and %d", now, got[0].Message.Timestamp(), got[1].Expires())
		}
	}, everywhere(func(p *policy.Policy) { p.PersistentByDefault = true }))
}

func TestAPersistentDefaultHoldsHoweverItsQueueIsReached(t *testing.T) {
	const name = "Consumer.a.VirtualTopic.t"
	unstated := func(b *message.Builder) { b.Reset() }
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("other,"+name, "listed", unstated)
		p.send("/topic/VirtualTopic.t", "copied", unstated)
		p.send("/topic/VirtualTopic.t", "declined", transient)
		r.crash()
		r.listen(name).expect("listed copied")
	}, func(s *policy.Settings) {
		p := policy.Default()
		p.PersistentByDefault = true
		s.Policies.Entries = []policy.Entry[policy.Policy]{{Pattern: list("Consumer.>")[0], Value: p}}
	})
}

func TestEachCopyOfASendToAListNotesAllOfIt(t *testing.T) {
	const prefix = "payments.settlement.region."
	names := prefix + strings.ReplaceAll(numbers(0, 150), " ", ","+prefix)
	bubble(t, func(r *rig) {
		c := r.listen(prefix + "7")
		c.p.send(names, "m")
		if origin := c.expect("m")[0].Origin().Name; origin != names {
			r.Errorf("its origin has %d bytes of %d", len(origin), len(names))
		}
	})
}

func TestEachCopyOfASendToAHugeListNotesOnlyItsStart(t *testing.T) {
	long := "q" + strings.ReplaceAll(numbers(0, route.MaxListLength), " ", ",q")
	bubble(t, func(r *rig) {
		c := r.listen("q399")
		c.p.send(long, "now")
		c.p.send(long, "later", with(message.ScheduledDelay, "1000"))
		r.pass(2 * time.Second)
		for _, d := range c.expect("now later") {
			if origin := d.Origin().Name; len(origin) > route.MaxNameBytes || !strings.HasPrefix(long, origin+",") || len(origin) < 500 {
				r.Errorf("its origin is %d bytes: %.40q", len(origin), origin)
			}
		}
	})
}

func TestADurableSubscriptionToALongListSurvivesWhole(t *testing.T) {
	long := "/topic/t" + strings.ReplaceAll(numbers(0, 400), " ", ",/topic/t")
	bubble(t, func(r *rig) {
		r.connectAs(ClientInfo{ClientID: "me"}).subscribe(long, Subscription{Durable: true, Name: "s"})
		r.restart()
		r.connect().send("/topic/t399", "m")
		r.connectAs(ClientInfo{ClientID: "me"}).subscribe(long, Subscription{Durable: true, Name: "s"}).expect("m")
	})
}
