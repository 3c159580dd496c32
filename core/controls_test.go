package core

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// governed gives some queues, or topics, the default policy as changed.
func governed(names string, change func(*policy.Policy)) tweak {
	return func(s *policy.Settings) {
		p := policy.Default()
		change(&p)
		for _, d := range list(names) {
			s.Policies.Entries = append(s.Policies.Entries[:len(s.Policies.Entries):len(s.Policies.Entries)], policy.Entry[policy.Policy]{Pattern: d, Value: p})
		}
	}
}

func livingFor(ttl time.Duration) func(*policy.Policy) {
	return func(p *policy.Policy) { p.MessageTTL, p.ExpiryPeriod = policy.Some(ttl), 0 }
}

func atMost(length int64, overflow policy.Overflow) func(*policy.Policy) {
	return func(p *policy.Policy) { p.MaxLength, p.Overflow = policy.Some(length), overflow }
}

// as091 is a message of AMQP 0-9-1, whose expiry is an expiration.
func as091(b *message.Builder) { b.SetEncoding(message.AMQP091, 0, 1) }

func (r *rig) wantDepth(name string, depth int64) {
	r.Helper()
	r.pass(0)
	r.wantEqual("the depth of "+name, r.inspect(name).Depth, depth)
}

func TestATimeToLiveEndsOnTimeAcrossSpillsAndRestarts(t *testing.T) {
	for _, cursor := range []policy.Cursor{policy.StoreCursor, policy.FileCursor} {
		bubble(t, func(r *rig) {
			p := r.connect()
			p.send("q", numbers(0, 300), padded(1000))
			p.send("q", numbers(0, 300), padded(1000), transient)
			r.pass(10 * time.Second)
			p.send("q", numbers(0, 300), padded(1000))
			p.send("q", "sooner", expiringIn(time.Second))
			r.pass(50*time.Second - time.Millisecond)
			r.wantDepth("q", 900)
			r.pass(time.Millisecond)
			r.wantDepth("q", 300)
			r.restart()
			r.pass(10*time.Second - time.Millisecond)
			r.wantDepth("q", 300)
			r.pass(time.Millisecond)
			r.wantEqual("those expired", r.endCount("q", dispatch.EndedByExpiry), int64(300))
			r.listen(dlq).expect("sooner")
		}, governed("q", func(p *policy.Policy) {
			livingFor(time.Minute)(p)
			p.QueueCursor, p.MemoryLimitBytes = cursor, 64<<10
		}))
	}
}

func TestNeitherARequeueNorARetryRestartsATimeToLive(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "requeued retried")
		c := r.listen("q")
		c.expect("requeued retried")
		r.pass(50 * time.Second)
		c.answer(Reject, "retried")
		r.pass(15 * time.Second)
		c.answer(Fail, "requeued")
		r.pass(10 * time.Second)
		c.expect("")
		r.wantEqual("those expired", r.endCount("q", dispatch.EndedByExpiry), int64(2))
	}, governed("q", livingFor(time.Minute)), retrying(policy.Retry{Limit: 5, FirstDelay: 20 * time.Second}))
}

func TestWithNoTimeToLiveOnlyAConsumerWithRoomGetsTheMessage(t *testing.T) {
	for _, useCache := range []bool{true, false} {
		bubble(t, func(r *rig) {
			p := r.connect()
			p.send("q", "unheard")
			c := r.listenWith("q", Subscription{Prefetch: 3})
			p.send("q", "stale", expiringIn(-time.Second))
			p.send("q", "a", transient)
			r.disk.hold(true)
			producer := p.producer("q")
			for _, body := range []string{"b", "c", "d"} {
				r.must(producer.Send(build(body), nil))
			}
			p.Flush()
			r.pass(5 * time.Second)
			r.disk.hold(false)
			c.expect("a b c")
			c.answer(Accept, "a b")
			c.answer(Release, "c")
			c.expect("")
			r.pass(time.Second)
			r.wantEqual("those expired", r.endCount("q", dispatch.EndedByExpiry), int64(4))
		}, governed("q", func(p *policy.Policy) {
			livingFor(0)(p)
			p.UseCache = useCache
		}))
	}
}

func TestAnExpirationIsOnTimeWhateverThePeriod(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for n := range 3 {
			p.send("q", "x", as091, expiringIn(time.Duration(n+1)*time.Second))
		}
		p.send("other", "x", expiringIn(time.Second))
		r.pass(time.Second)
		r.wantDepth("q", 2)
		r.crash()
		r.pass(time.Second)
		r.wantDepth("q", 1)
		r.pass(time.Second)
		r.wantDepth("q", 0)
		r.wantDepth("other", 1)
		c := r.listen("q")
		r.connect().send("q", "y", as091, expiringIn(0))
		c.expect("y")
	}, everywhere(func(p *policy.Policy) { p.ExpiryPeriod = 0 }))
}

func TestFrequentSweepsDoNotPutOffWhatWaitsForRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a")
		r.withoutRoom(func() { r.pass(time.Minute) })
		r.listen(dlq).expect("a")
	}, governed("q", func(p *policy.Policy) { p.MessageTTL, p.DeadLetter.KeepSurplus = policy.Some(time.Minute), true }))
}

func TestQueueControlsLeaveSubscriptionsAlone(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listenWith("/topic/t", Subscription{Prefetch: 1})
		r.connect().send("/topic/t", "a b c")
		r.pass(time.Hour)
		c.expectToConsume("a b c")
	}, everywhere(func(p *policy.Policy) {
		livingFor(time.Second)(p)
		atMost(1, policy.Refuse)(p)
	}))
}

func TestAMaximumLengthDropsTheOldestReadyMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		p, c := r.connect(), r.listenWith("q", Subscription{Prefetch: 2})
		p.send("q", numbers(0, 400), padded(1000))
		p.send("q", numbers(400, 600), padded(1000), transient)
		c.expect("0 1")
		r.wantEqual("those dropped", r.inspect("q").Totals.Dropped, map[string]int64{"maxLength": 298})
		c.answer(Accept, "0 1")
		c.leave()
		r.reload(governed("q", atMost(250, policy.DropOldest)))
		r.wantDepth("q", 250)
		r.restart()
		r.listen("q").expectToConsume(numbers(350, 400))
		r.wantDepth("q", 0)
		r.listen(dlq).expect("")
	}, governed("q", func(p *policy.Policy) {
		atMost(300, policy.DropOldest)(p)
		p.MemoryLimitBytes = 64 << 10
	}))
}

func TestWhatIsPushedOutWaitsForRoomForItsDeadLetter(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "a b c")
		r.withoutRoom(func() {
			p.send("q", "d e", transient)
			r.wantEqual("those that await the disk", r.inspect("q").AwaitingDisk, int64(2))
			r.listen("q").expectToConsume("c d e")
		})
		r.wantProperty(r.listen(dlq).expect("a b")[0], "dlqDeliveryFailureCause", "maximum length")
	}, governed("q", func(p *policy.Policy) {
		atMost(3, policy.DropOldest)(p)
		p.DeadLetter.KeepSurplus = true
	}))
}

func TestAMessageThatAPreparedBranchHoldsIsNotReadyAtAStart(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		c := p.subscribe("q", Subscription{Prefetch: 2})
		p.send("q", "a b")
		c.expect("a b")
		xid := XID{Format: 1, Global: "g"}
		tx, err := p.XA.Begin(xid)
		r.must(err)
		c.Grant(0)
		c.settle(Settlement{Tag: 2, Through: true, Tx: tx})
		_, err = p.XA.Prepare(xid)
		r.must(err)
		p.send("q", "c d")
		r.crash()
		r.listen("q").expect("c' d'")
	}, governed("q", atMost(2, policy.DropOldest)))
}

// The model is the sizes of the ready messages. Large properties, which do not count, make them leave memory.
func TestAMaximumSizeCountsTheBodiesOfReadyMessages(t *testing.T) {
	const most = 20_000
	limited := func(p *policy.Policy) {
		p.MaxBytes, p.Overflow, p.MemoryLimitBytes = policy.Some[int64](most), policy.Refuse, 32<<10
	}
	for seed := range uint64(4) {
		bubble(t, func(r *rig) {
			random, ready := rand.New(rand.NewPCG(seed, 0)), 0
			p := r.connect()
			for step := range 300 {
				switch n := random.IntN(20); {
				case n == 0:
					r.restart()
					r.pass(time.Second)
					p = r.connect()
				case n == 1:
					r.reload(governed("q", func(*policy.Policy) {}))
					r.reload(governed("q", limited))
					r.pass(time.Second)
				case n < 4:
					c := p.subscribe("q", Subscription{Credit: true})
					c.Grant(uint32(random.IntN(20)))
					r.pass(10 * time.Second)
					for _, d := range c.take() {
						if random.IntN(3) == 0 {
							c.settle(Settlement{Tag: d.Tag})
							ready -= len(d.Message.Body())
						}
					}
					r.pass(10 * time.Second)
					c.leave()
				default:
					size := 1 + random.IntN(1000)
					if room := most - ready; room < 1000 && random.IntN(2) == 0 {
						size = room + random.IntN(2)
					}
					err := p.producer("q").Send(build(strings.Repeat("x", size), padded(random.IntN(8000)), ofPriority(uint8(random.IntN(10)))), nil)
					if p.sync(); (err == nil) != (ready+size <= most) {
						r.Fatalf("seed %d, step %d: %d bytes after %d: %v", seed, step, size, ready, err)
					} else if err == nil {
						ready += size
					}
				}
			}
		}, governed("q", limited))
	}
}

func TestAQueueAtItsMaximumRefusesWhatOthersStillTake(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		producer := p.producer("q,other")
		r.disk.hold(true) // Sends on their way count.
		r.must(producer.Send(build("a"), nil))
		p.Flush()
		r.must(r.connect().producer("q").Send(build("b"), nil))
		r.wantError(producer.Send(build("c"), nil), ErrNoSpace)
		r.disk.hold(false)
		r.peers[1].sync()
		p.sync()
		r.wantEqual("those refused", r.inspect("q").Totals, Totals{Enqueued: 2, Refused: 1})
		r.listen("other").expect("a c")
		r.listenWith("q", Subscription{Prefetch: 1}).expect("a")
		p.send("q", "d")
		r.wantError(p.producer("q").Send(build("e"), nil), ErrNoSpace)
		p.sync()
		r.wantEqual("those dropped", len(r.Stats().Totals.Dropped), 0)
	}, governed("q", atMost(2, policy.Refuse)))
}

func TestSendsThatConsumersHaveRoomForAreNotRefused(t *testing.T) {
	bubble(t, func(r *rig) {
		p, c := r.connect(), r.listenWith("q", Subscription{Prefetch: 10})
		r.listenWith("q", Subscription{Selector: "never = 1"})
		producer := p.producer("q")
		for n := range 12 {
			r.must(producer.Send(build(fmt.Sprint(n)), nil))
		}
		r.wantError(producer.Send(build("12"), nil), ErrNoSpace)
		p.sync()
		c.expectToConsume(numbers(0, 12))
	}, governed("q", atMost(2, policy.Refuse)))
}

func TestATransactionKeepsPlacesAndIsRefusedAtTheSend(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		producer, tx := p.producer("spare,q"), p.begin()
		r.must(producer.Send(build("a"), tx))
		p.send("q", "b")
		r.wantError(p.producer("q").Send(build("c"), nil), ErrNoSpace)
		r.wantError(producer.Send(build("d"), tx), ErrNoSpace)
		tx.Rollback()
		tx = p.begin()
		r.must(producer.Send(build("e"), tx))
		r.must(tx.Commit())
		p.send("spare", "f")
		r.wantError(producer.Send(build("g"), nil), ErrNoSpace)
		r.listen("q").expect("b e")
		r.listen("spare").expect("e f")
	}, governed("q,spare", atMost(2, policy.Refuse)))
}

func TestARefusedMessageMayBeDeadLetteredToo(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("dead", "first")
		p.send("q", "a")
		r.wantError(p.producer("q").Send(build("b"), nil), ErrNoSpace)
		p.sync()
		r.wantDeaths(r.listen("dead").expect("first b")[1], "q maxlen 1")
		r.listen("q").expect("a")
	}, governed("q", func(p *policy.Policy) {
		atMost(1, policy.RefuseAndDeadLetter)(p)
		dyingTo("dead")(p)
	}))
}

func TestPriorityCountsOnlyUpToAQueuesMaximum(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for _, n := range []uint8{1, 5, 0, 9, 3} {
			p.send("capped,whole", fmt.Sprint(n), ofPriority(n))
		}
		r.restart()
		r.listen("capped").expectToConsume("5 9 3 1 0")
		r.listen("whole").expectToConsume("9 5 3 1 0")
		r.restart()
		r.wantEqual("the messages left", r.Stats().Depth, int64(0))
	}, everywhere(func(p *policy.Policy) { p.Prioritized = true }), governed("capped", func(p *policy.Policy) { p.Prioritized, p.MaxPriority = true, 5 }))
}

func TestADeliveryLimitCountsEveryReturnButARelease(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q,dropping", "a")
		for _, name := range []string{"q", "dropping"} {
			c := r.listen(name)
			c.expect("a")
			c.answer(Release, "a")
			c.expect("a")
			c.answer(Fail, "a")
			c.expect("a'")
			c.leave()
			c = r.listen(name)
			c.expect("a''")
			c.leave()
			r.wantDepth(name, 0)
		}
		r.wantProperty(r.listen(dlq).expect("a")[0], "dlqDeliveryFailureCause", "delivery limit of 2")
		r.wantEqual("those dropped", r.inspect("dropping").Totals.Dropped, map[string]int64{"deliveryLimit": 1})
	}, governed("q", func(p *policy.Policy) { p.DeliveryLimit = policy.Some[int64](2) }),
		governed("dropping", func(p *policy.Policy) { p.DeliveryLimit, p.DeadLetter.KeepExhausted = policy.Some[int64](2), false }))
}

// dyingTo names the default exchange and a key.
func dyingTo(key string) func(*policy.Policy) {
	return func(p *policy.Policy) {
		p.DeadLetter = policy.DeadLetterExchange("")
		p.DeadLetter.RoutingKey = policy.Some(key)
	}
}

func (r *rig) wantDeaths(d Delivery, want ...string) {
	r.Helper()
	var got []string
	for _, death := range d.Note.Deaths.List() {
		got = append(got, fmt.Sprint(death.Queue, " ", death.Reason, " ", death.Count))
	}
	r.wantEqual("the history", got, want)
}

func TestADelayBuiltOfDeadLetterExchangesKeepsItsHistory(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().producer("wait")
		r.connect().send("work", "job", expiringIn(time.Second))
		for range 3 {
			c := r.listen("work")
			r.wantEqual("the deliveries", len(c.take()), 1)
			c.answer(Reject, "job")
			r.crash()
			r.pass(time.Minute)
		}
		got := r.listen("work").expect("job")[0]
		r.wantDeaths(got, "wait expired 3", "work rejected 3")
		r.wantEqual("its expiry", got.Expires(), int64(0))
	}, governed("work", dyingTo("wait")), governed("wait", func(p *policy.Policy) {
		livingFor(time.Minute)(p)
		dyingTo("work")(p)
	}))
}

func TestADeadLetterKeepsItsKeysAndItsPersistence(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		c, dead := r.listen("q"), r.listen("dead")
		for exchange, target := range map[string]string{"front": "q", "back": "dead"} {
			r.must(p.Exchanges.Declare(policy.Exchange{Name: exchange, Type: policy.DirectExchange}))
			r.must(p.Exchanges.Bind(policy.Binding{Source: exchange, Target: target, Key: "hidden"}))
		}
		_, err := p.Publisher().Publish(&message.Routing{Exchange: "front", Key: "k", CC: []string{"cc"}, BCC: []string{"hidden"}}, build("a", transient), nil, false)
		r.must(err)
		p.sync()
		c.expect("a")
		c.answer(Reject, "a")
		got := dead.expect("a")[0]
		death := got.Note.Deaths.List()[0]
		r.wantEqual("the letter", []any{got.Routing().Exchange, got.Routing().Key, got.Persistent()}, []any{"back", "k", false})
		r.wantEqual("its death", []any{death.Exchange, death.Keys, death.First}, []any{"front", []string{"k", "cc"}, true})
		dead.answer(Reject, "a")
		r.listen(dlq).expect("a")
	}, governed("q", func(p *policy.Policy) { p.DeadLetter = policy.DeadLetterExchange("back") }))
}

func TestADeadLetterThatLeadsNowhereOrInACircleIsDroppedAndCountedOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		p, c := r.connect(), r.listen("lost")
		p.producer("b")
		p.send("a,lost", "x")
		c.expect("x")
		c.answer(Reject, "x")
		r.pass(time.Second)
		totals := r.Stats().Totals
		r.wantEqual("the totals", []any{totals.Enqueued, totals.DeadLettered, totals.Dropped}, []any{int64(3), int64(1), map[string]int64{"maxLength": 1, "rejected": 1}})
		r.wantEqual("the warnings", r.logs.count("a dead letter was dropped"), 1)
	}, governed("lost", func(p *policy.Policy) { p.DeadLetter = policy.DeadLetterExchange("missing") }),
		governed("a", func(p *policy.Policy) { atMost(0, policy.DropOldest)(p); dyingTo("b")(p) }),
		governed("b", func(p *policy.Policy) { atMost(0, policy.DropOldest)(p); dyingTo("a")(p) }))
}

func TestARejectionWaitsForRoomBehindADeadLetterExchange(t *testing.T) {
	bubble(t, func(r *rig) {
		dead, c := r.listen("dead"), r.listen("q")
		r.connect().send("q", "a")
		c.expect("a")
		r.withoutRoom(func() {
			c.answer(Reject, "a")
			dead.expect("")
		})
		r.wantDeaths(dead.expect("a")[0], "q rejected 1")
	}, governed("q", dyingTo("dead")))
}
