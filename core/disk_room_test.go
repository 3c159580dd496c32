package core

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/storage"
)

func TestTheDisksRoomBoundsASendAndACommit(t *testing.T) {
	bubble(t, func(r *rig) {
		p, large := r.connect(), strings.Repeat("x", 100<<10)
		commit := func(count int, to string) error {
			tx, err := p.Begin()
			r.must(err)
			for range count {
				r.must(p.producer(to).Send(build(large), tx))
			}
			defer synctest.Wait()
			defer p.Flush()
			return tx.Commit()
		}
		r.disk.setStatus(storage.Status{RoomBytes: 250 << 10})
		r.must(commit(2, "q"))
		r.must(commit(3, "/topic/unstored"))
		r.wantError(commit(3, "q"), ErrNoSpace)
		r.wantError(p.producer("q").Send(build(strings.Repeat(large, 3)), nil), ErrFull)
		r.connect().send("q", "small")
		r.wantEqual("the depth", r.inspect("q").Depth, int64(3))
		r.wantEqual("the limit", r.inspect("q").Blocked[0].Limit, LimitDisk)
	})
}

func TestSendersDoNotCountOnTheSameRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		send := func(to string) error {
			p := r.connect()
			defer p.Flush()
			return p.producer(to).Send(build(strings.Repeat("x", 100<<10)), nil)
		}
		r.disk.setStatus(storage.Status{RoomBytes: 350 << 10, CopyPerQueue: true})
		r.disk.hold(true)
		r.must(send("a,b"))
		r.wantError(send("a,b"), ErrFull)
		r.must(send("a"))
		r.wantError(send("a"), ErrFull)
		r.disk.hold(false)
		r.must(send("a,b,c"))
	})
}

func TestOnlyTheCopiesThatAreStoredNeedRoom(t *testing.T) {
	never, err := selector.Parse("colour = 'none'")
	if err != nil {
		t.Fatal(err)
	}
	bubble(t, func(r *rig) {
		r.disk.setStatus(storage.Status{RoomBytes: 150 << 10, CopyPerQueue: true})
		r.connect().send("orders", strings.Repeat("x", 100<<10))
	}, func(s *policy.Settings) {
		s.Composites = []policy.Composite{{From: list("orders")[0], To: []policy.Forward{
			{Destination: list("all")[0]}, {Destination: list("none")[0], Selector: never}, {Destination: list("/topic/unstored")[0]},
		}}}
	})
}

// withoutRoom runs a step on a disk that has none, and fails if a message is stored meanwhile.
func (r *rig) withoutRoom(step func()) {
	r.Helper()
	adds := func() (n int) {
		r.pass(time.Second)
		r.disk.mu.Lock()
		defer r.disk.mu.Unlock()
		for _, b := range r.disk.written {
			n += len(b.Adds)
		}
		return n
	}
	r.disk.setStatus(storage.Status{Full: true, RoomBytes: 1})
	before := adds()
	step()
	r.wantEqual("the messages stored", adds(), before)
	r.disk.setStatus(storage.Status{})
	r.pass(2 * time.Second)
}

func TestExpiredMessagesWaitForRoomAndConsumersPassThem(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", numbers(0, 3000), expiringIn(time.Minute))
		p.send("q", "fresh")
		p.send("discarding", "stale", expiringIn(time.Minute))
		r.withoutRoom(func() {
			r.pass(2 * time.Minute)
			r.listen("q").expectToConsume("fresh")
			r.wantEqual("those discarded", r.fateCount("discarding", expiredAway), int64(1))
		})
		r.listen(dlq).expectToConsume(numbers(0, 3000))
	}, func(s *policy.Settings) {
		discarding := policy.Default()
		discarding.DeadLetter.Strategy = policy.Discard
		s.Policies.Entries = []policy.Entry[policy.Policy]{{Pattern: list("discarding")[0], Value: discarding}}
	})
}

func TestRejectedMessagesWaitForRoomWithinTheMemoryLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 200), padded(1000))
		c, rejected := r.listen("q"), 0
		rejectAll := func() {
			for got := c.take(); len(got) > 0; got = c.take() {
				for _, d := range got {
					c.settle(Settlement{Tag: d.Tag, Outcome: Reject})
				}
				rejected += len(got)
			}
		}
		if r.withoutRoom(func() {
			if rejectAll(); rejected < 10 || rejected > 100 {
				r.Errorf("%d were rejected", rejected)
			}
		}); r.fateCount("q", deadLettered) == 0 {
			r.Error("none became a dead letter")
		}
		rejectAll()
		r.wantEqual("the deliveries", rejected, 200)
		r.listen(dlq).expectToConsume(numbers(0, 200))
	}, smallLimit)
}

func TestDelayedMessagesAndMovesWaitForRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		p, c := r.connect(), r.listen("q")
		p.send("q", "first second", with(message.ScheduledDelay, "5000"))
		p.send("old", "moved")
		move := func() (Progress, error) {
			return r.Move(r.Context(), addressOf(list("old")[0]), addressOf(list("q")[0]), Selection{})
		}
		r.withoutRoom(func() {
			progress, err := move()
			r.wantError(err, ErrNoSpace)
			r.wantEqual("those moved", progress.Affected, int64(0))
		})
		_, err := move()
		r.must(err)
		c.expect("first second moved")
	})
}
