package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

func TestHistoriesNeverFillTheBroker(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for n := range 40 {
			p.send("/topic/recent", strconv.Itoa(n), padded(100<<10))
		}
		late := r.connect().subscribe("/topic/recent", Subscription{Retroactive: true})
		late.expectToConsume(numbers(35, 40))
		for n := range 40 {
			p.send("/topic/retained."+strconv.Itoa(n), "m", padded(100<<10), with(message.Retain, "true"))
		}
		if r.logs.count("topics remember") == 0 {
			t.Error("nothing says that messages were forgotten")
		}
		p.send("q", "m")
	}, brokerMemory(1<<20), everywhere(func(p *policy.Policy) { p.Recovery.Count = 100 }))
}

func TestAConsumerGetsPastExpiredMessagesAtTheBrokersLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 200), expiringIn(time.Second), padded(4000))
		r.restart()
		p := r.connect()
		n, err := p.fill(p.producer("q"))
		r.wantError(err, ErrFull)
		r.pass(2 * time.Second)
		c := r.listen("q")
		for range 10 {
			c.consume()
			r.pass(time.Second)
		}
		if got := bodiesOf(c.got); got != numbers(0, n) {
			t.Errorf("got %.40q, want %d messages", got, n)
		}
		if gone := r.fateCount("q", expiredAway); gone != 200 {
			t.Errorf("%d have expired", gone)
		}
	}, brokerMemory(1<<20), everywhere(func(p *policy.Policy) {
		p.QueueCursor, p.ExpiryPeriod, p.DeadLetter.KeepExpired = policy.VMCursor, 0, false
	}))
}

func TestWhatWaitsBehindASyncCountsAgainstTheLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		first, p, c := r.connect(), r.connect(), r.listen("q")
		producer := p.producer("q")
		r.disk.hold(true)
		r.must(first.producer("q").Send(build("stored"), nil))
		first.Flush()
		n, err := p.fill(producer, transient)
		r.wantError(err, ErrFull)
		r.disk.hold(false)
		c.expectToConsume("stored " + numbers(0, n))
		p.wantResumed(true)
	}, brokerMemory(1<<20))
}

func TestAWideFanOutIsHeldBeforeItsFlush(t *testing.T) {
	const subscribers, limit = 200, 1 << 20
	bubble(t, func(r *rig) {
		listener, p := r.connect(), r.connect()
		for range subscribers {
			listener.subscribe("/topic/t", Subscription{})
		}
		producer, sent := p.producer("/topic/t"), 0
		for producer.Send(build("m", transient), nil) == nil {
			sent++
		}
		if cost := sent * subscribers * cursors.Overhead; cost > 2*limit {
			t.Errorf("%d were let in, whose places cost %d bytes", sent, cost)
		}
	}, brokerMemory(limit))
}

func TestABrowserThatSettlesNothingKeepsNoMessage(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 50), padded(100<<10))
		c := r.connect().subscribe("q", Subscription{Browse: true})
		seen, kept := c.expect(numbers(0, 50)), 0
		for _, it := range c.sent.values() {
			kept += len(it.entry.Data)
		}
		if kept > 10<<10 {
			t.Errorf("it keeps %d bytes, which no limit counts", kept)
		}
		if tag, ok := c.TagOf(seen[7].Message.ID()); !ok || tag != seen[7].Tag {
			t.Errorf("the id leads to the tag %d", tag)
		}
	})
}

func TestDelayedMessagesKeepToTheMemoryLimitWhereThereIsNoDisk(t *testing.T) {
	bubble(t, func(r *rig) {
		r.dir = ""
		r.restart()
		r.disk.setStatus(storage.Status{UsedBytes: 1 << 20})
		producer := r.connect().producer("q")
		r.wantError(producer.Send(build("m", with(message.ScheduledDelay, "1000")), nil), ErrFull)
	}, brokerMemory(1<<20))
}

func TestABacklogBehindAStalledConsumerKeepsToItsLimitAndItsOrder(t *testing.T) {
	const limit, count = 128 << 10, 2000
	for _, cursor := range []policy.Cursor{policy.StoreCursor, policy.FileCursor} {
		bubble(t, func(r *rig) {
			p, c := r.connect(), r.listen("q")
			for n := 0; n < count; n += 20 {
				p.send("q", numbers(n, n+20), padded(2000))
				if used := r.memory.used.Load(); used > 2*limit {
					t.Fatalf("%s: %d messages take %d bytes", cursor, n+20, used)
				}
			}
			c.expectToConsume(numbers(0, count))
		}, everywhere(func(p *policy.Policy) { p.QueueCursor, p.MemoryLimitBytes = cursor, limit }))
	}
}
