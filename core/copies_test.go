package core

import (
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// These tests hold what the broker claims for its own copies to what it stores.

// storedBytes is what the store has been given, with a copy for each queue.
func (r *rig) storedBytes() (bytes int) {
	r.pass(time.Millisecond)
	r.disk.mu.Lock()
	defer r.disk.mu.Unlock()
	for _, b := range r.disk.written {
		for _, a := range b.Adds {
			bytes += len(a.Data) * len(a.Refs)
		}
	}
	return bytes
}

func TestACommitThatCopiesNothingNeedsNoRoom(t *testing.T) {
	discard := everywhere(func(p *policy.Policy) { p.DeadLetter.Strategy = policy.Discard })
	for name, c := range map[string]struct {
		from    string
		outcome Outcome
		tweak   tweak
	}{
		"a first failure under a limit of 6": {"q", Fail, retrying(policy.Retry{Limit: 6})},
		"a failure with no limit":            {"q", Fail, retrying(policy.Retry{Limit: -1})},
		"a rejection that is discarded":      {"q", Reject, discard},
		"a plain subscriber's rejection":     {"/topic/t", Reject, func(*policy.Settings) {}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				k := r.listen(c.from)
				r.connect().send(c.from, "good bad")
				k.take()
				r.disk.fill()
				tx := k.p.begin()
				r.must(k.Settle(Settlement{Tag: k.tagOf("good"), Tx: tx}))
				r.must(k.Settle(Settlement{Tag: k.tagOf("bad"), Outcome: c.outcome, Tx: tx}))
				r.must(tx.Commit())
			}, c.tweak)
		})
	}
}

func TestACommitHasItsRoomFromTheSends(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listen("q")
		r.connect().send("q", "in")
		c.expect("in")
		tx := c.p.begin()
		r.must(c.Settle(Settlement{Tag: c.tagOf("in"), Tx: tx}))
		r.must(c.p.producer("out").Send(build("result", padded(100_000)), tx))
		r.disk.fill()
		c.p.sync()
		r.must(tx.Commit())
		c.p.sync()
		r.crash()
		r.listen("q,out").expect("result")
	})
}

func TestAMoveFromATemporaryQueueWaitsForRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		d, err := p.Destinations.CreateTemporary(message.TempQueue)
		r.must(err)
		p.send(d.String(), numbers(0, 20), padded(100_000))
		r.withoutRoom(func() {
			progress, err := r.Move(r.Context(), addressOf(d), addressOf(list("q")[0]), Selection{})
			r.wantError(err, ErrNoSpace)
			r.wantEqual("those moved", progress.Affected, int64(0))
		})
	})
}

func TestATransientJobWaitsForRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("/topic/t", "tick", transient, padded(1<<20),
			with(message.ScheduledDelay, "5000"), with(message.ScheduledPeriod, "1000"), with(message.ScheduledRepeat, "20"))
		r.withoutRoom(func() { r.pass(time.Minute) })
	})
}

func TestACopyToSeveralQueuesClaimsRoomForEach(t *testing.T) {
	const room = 150 << 10
	fanOut := func(s *policy.Settings) {
		c := policy.Composite{From: list("fan")[0]}
		for _, d := range list("a,b,c,d,e") {
			c.To = append(c.To, policy.Forward{Destination: d})
		}
		s.Composites = []policy.Composite{c}
	}
	check := func(r *rig, step func()) {
		before := r.storedBytes()
		r.disk.setRoom(room)
		r.wantError(r.connect().producer("fan").Send(build("x", padded(100<<10)), nil), ErrFull)
		step()
		if n := r.storedBytes() - before; n > room {
			r.Errorf("%d bytes were stored in a room of %d", n, room)
		}
	}
	t.Run("move", func(t *testing.T) {
		bubble(t, func(r *rig) {
			r.connect().send("old", "x", padded(100<<10))
			check(r, func() { _, _ = r.Move(r.Context(), addressOf(list("old")[0]), addressOf(list("fan")[0]), Selection{}) })
		}, fanOut)
	})
	t.Run("due", func(t *testing.T) {
		bubble(t, func(r *rig) {
			r.connect().send("fan", "x", padded(100<<10), with(message.ScheduledDelay, "5000"))
			check(r, func() { r.pass(time.Minute) })
		}, fanOut)
	})
	t.Run("dead letter", func(t *testing.T) {
		bubble(t, func(r *rig) {
			r.connect().send("q", "x", padded(100<<10), expiringIn(time.Second))
			check(r, func() { r.pass(time.Minute) })
		}, fanOut, everywhere(func(p *policy.Policy) { p.DeadLetter.Destination = list("fan")[0] }))
	})
	t.Run("repeating", func(t *testing.T) {
		bubble(t, func(r *rig) {
			r.connect().send("q", "x", padded(100<<10),
				with(message.ScheduledDelay, "5000"), with(message.ScheduledPeriod, "3600000"), with(message.ScheduledRepeat, "1"))
			check(r, func() { r.pass(time.Minute) })
		}, fanOut)
	})
}

func TestADueMessageThatStoresNothingNeedsNoRoom(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listen("/topic/t")
		r.connect().send("/topic/t", "due", with(message.ScheduledDelay, "5000"))
		r.disk.fill()
		r.pass(time.Minute)
		c.expect("due")
	})
}

func TestAStoppedReplayCountsOnlyWhatItMoved(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b c")
		c := r.listen("q")
		c.take()
		c.answer(Reject, "a b c")
		r.disk.fill()
		p, err := r.Replay(r.Context(), addressOf(list(dlq)[0]), Selection{})
		r.wantError(err, ErrNoSpace)
		r.wantEqual("the targets' sum", p.Targets[addressOf(list("q")[0])], p.Affected)
	})
}
