package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
)

// These tests show what goes on beside a copy that waits for the disk.

// hog leaves one rejection of over a quarter of 1 MiB waiting for the disk.
func hog(r *rig) {
	c := r.listen("hog")
	r.connect().send("hog", "huge", padded(300_000))
	c.take()
	r.disk.fill()
	c.answer(Reject, "huge")
}

func TestDeadLettersExpireWhileCopiesWait(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listen("q")
		r.connect().send("q", "a b c", padded(1000))
		c.take()
		c.answer(Reject, "a b c")
		r.wantEqual("the dead letters", r.inspect(dlq).Depth, int64(3))
		hog(r)
		r.pass(3 * time.Hour)
		r.wantEqual("dead letters past their lifetime", r.inspect(dlq).Depth, int64(0))
	}, brokerMemory(1<<20), everywhere(func(p *policy.Policy) { p.DeadLetter.Lifetime = time.Hour }))
}

func TestTransientMessagesExpireWhileAnotherQueuesCopiesWait(t *testing.T) {
	for _, kind := range []string{"subscriber", "temporary", "mixed"} {
		t.Run(kind, func(t *testing.T) {
			bubble(t, func(r *rig) {
				p, to := r.connect(), "/topic/t"
				switch kind {
				case "subscriber":
					r.listenWith(to, Subscription{Prefetch: 1})
				case "temporary":
					d, err := p.Destinations.CreateTemporary(message.TempQueue)
					r.must(err)
					to = d.String()
				case "mixed":
					to = "q"
					p.send(to, "immortal")
				}
				hog(r)
				producer := p.producer(to)
				n, _ := p.fill(producer, transient, expiringIn(time.Second))
				r.pass(time.Hour)
				if err := producer.Send(build("x", transient, padded(4000)), nil); err != nil {
					r.Errorf("an hour after %d non-persistent messages expired: %v", n, err)
				}
			}, brokerMemory(1<<20), vmLimit(nil))
		})
	}
}

func TestLargeDeadLettersKeepTheirOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 7), padded(70_000), expiringIn(time.Second))
		r.disk.fill()
		r.pass(time.Minute)
		r.disk.setStatus(storage.Status{})
		r.pass(time.Minute)
		r.listen(dlq).expectToConsume(numbers(0, 7))
	})
}

func TestACopyThatFitsPassesThoseThatDoNot(t *testing.T) {
	for name, c := range map[string]struct{ n, bytes int }{"one of 60 KB": {1, 60_000}, "200 of 70 KB": {200, 70_000}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				p, k := r.connect(), r.listen("q")
				p.send("q", numbers(0, c.n), padded(c.bytes))
				p.send("q", "small")
				k.take()
				r.disk.fill()
				k.answer(Reject, numbers(0, c.n)+" small")
				r.disk.setRoom(10_000)
				r.pass(30 * time.Second)
				r.listen(dlq).expect("small")
			})
		})
	}
}

func TestWaitingEvictionsKeepToTheMemoryLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listenWith("/topic/t", Subscription{Prefetch: 10, PendingLimit: 2})
		r.disk.setRoom(1)
		p := r.connect()
		for range 2000 {
			p.send("/topic/t", "x", padded(4000))
			r.pass(time.Millisecond)
		}
		r.pass(time.Second)
		if held := c.own.Bound.Held(); held > 2*256<<10 {
			r.Errorf("the subscription holds %d bytes under a limit of %d", held, 256<<10)
		}
		c.consume()
		p.send("/topic/t", numbers(0, 10))
		r.wantEqual("in flight with a prefetch of 10", len(c.take()), 10)
	}, everywhere(func(p *policy.Policy) { p.MemoryLimitBytes = 256 << 10 }))
}

func TestACommitMakesNoDeadLetterQueueForADeletedQueue(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a")
		c := r.listen("q")
		tx := c.p.begin()
		r.must(c.Settle(Settlement{Tag: c.take()[0].Tag, Outcome: Reject, Tx: tx}))
		_, err := r.Delete(r.Context(), addressOf(list("q")[0]), true)
		r.must(err)
		r.must(tx.Commit())
		c.p.sync()
		r.wantEqual("a dead-letter queue exists", r.queue(dlq) != nil, false)
	})
}

func TestWaitingMakesAndDeletesNoQueues(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listen("q")
		r.connect().send("q", "a")
		c.take()
		r.disk.fill()
		c.answer(Reject, "a")
		r.pass(time.Minute)
		count := func() int { r.disk.mu.Lock(); defer r.disk.mu.Unlock(); return len(r.disk.written) }
		before := count()
		r.pass(10 * time.Minute)
		r.wantEqual("batches written while waiting, but for empty ones", func() (n int) {
			for _, b := range r.disk.written[before:count()] {
				n += len(b.Queues) + len(b.Drops)
			}
			return n
		}(), 0)
	}, everywhere(func(p *policy.Policy) { p.IdleTimeout = 10 * time.Second }))
}

func TestEvictionResumesWhenTheDiskHasRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listenWith("/topic/t", Subscription{Prefetch: 1, PendingLimit: 2})
		hog(r)
		p := r.connect()
		p.send("/topic/t", numbers(0, 10))
		p.send("/topic/t", "mortal", transient, expiringIn(time.Second))
		r.pass(time.Minute)
		r.disk.setStatus(storage.Status{})
		r.pass(time.Hour)
		if n := c.own.Use().Messages; n > 3 {
			r.Errorf("the backlog is %d an hour after the disk got room, want at most 3", n)
		}
	}, brokerMemory(1<<20), everywhere(func(p *policy.Policy) { p.DeadLetter.KeepExpired = false }))
}

func TestLateDelayedMessagesAreNotBlamedOnADiskWithRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "late", with(message.ScheduledDelay, "1000"))
		r.disk.setRoom(1)
		r.pass(2 * time.Second)
		_, _ = p.fill(p.producer("hog"), transient)
		r.wantEqual("full memory", r.memory.IsFull(), true)
		r.pass(time.Second)
		r.disk.setStatus(storage.Status{})
		r.pass(time.Hour)
		r.wantEqual("delayed messages await the disk", r.Stats().DelayedAwaitDisk, false)
	}, brokerMemory(1<<20), everywhere(func(p *policy.Policy) { p.QueueCursor, p.FlowControl = policy.VMCursor, false }))
}

func TestAReloadFreesCopiesThatAreNoLongerWanted(t *testing.T) {
	bubble(t, func(r *rig) {
		hog(r)
		r.reload(everywhere(func(p *policy.Policy) { p.DeadLetter.Strategy = policy.Discard }))
		r.pass(time.Second)
		r.wantEqual("those discarded", r.endCount("hog", dispatch.DroppedRejected), int64(1))
	})
}

func TestAnExpiredBacklogOnDiskWaitsWithinItsMemoryAndThenGoes(t *testing.T) {
	for _, period := range []time.Duration{0, time.Second} {
		bubble(t, func(r *rig) {
			p := r.connect()
			p.send("q", numbers(0, 400), padded(50_000), expiringIn(time.Minute))
			p.send("q", "fresh")
			r.disk.fill()
			r.pass(10 * time.Minute)
			r.listen("q").expectToConsume("fresh")
			if used := r.inspect("q").Memory.Used; used > 6<<20 {
				r.Errorf("period %v: %d bytes are in memory", period, used)
			}
			r.disk.setStatus(storage.Status{})
			r.pass(time.Second)
			r.wantEqual("the dead letters", r.inspect(dlq).Depth, int64(400))
		}, everywhere(func(p *policy.Policy) { p.MemoryLimitBytes, p.ExpiryPeriod = 64<<10, period }))
	}
}

func TestTransientEvictionGoesOnBehindOnePersistent(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listenWith("/topic/t", Subscription{Prefetch: 1, PendingLimit: 2})
		p := r.connect()
		p.send("/topic/t", "a")
		c.take()
		p.send("/topic/t", "b c", padded(70_000))
		r.disk.fill()
		p.send("/topic/t", "d", transient)
		r.pass(time.Second)
		producer := p.producer("/topic/t")
		for i := range 5000 {
			if err := producer.Send(build("x", transient, padded(4000)), nil); err != nil {
				r.Errorf("the publisher is held after %d: %v; backlog %d", i, err, c.own.Use().Messages)
				r.Errorf("a send elsewhere: %v", r.connect().producer("other").Send(build("x", transient), nil))
				break
			}
			p.sync()
			r.pass(time.Millisecond)
		}
	}, brokerMemory(8<<20), everywhere(func(p *policy.Policy) { p.SubscriberCursor = policy.VMCursor }))
}

func TestALateDelayedMessageStopsNoExpiryThatFits(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint(late), func(t *testing.T) {
			bubble(t, func(r *rig) {
				p := r.connect()
				if late {
					p.send("later", "big", padded(50_000), with(message.ScheduledDelay, "1010"))
				}
				p.send("mortal", "stale", expiringIn(time.Minute+100*time.Millisecond))
				c := r.listen("hog")
				p.send("hog", "huge", padded(300_000))
				c.take()
				r.disk.setRoom(10_000)
				c.answer(Reject, "huge")
				r.pass(10 * time.Minute)
				r.listen(dlq).expect("stale")
			}, brokerMemory(1<<20))
		})
	}
}
