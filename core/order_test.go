package core

import (
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// A queue deals its messages out in order, but the consumers' writers take them
// when they can. These are all the ways in which one consumer then gets an earlier
// message after a later one. The mark says whether it may have been seen, not
// whether it is late.
func TestAConsumerStepsBackOnlyToWhatARivalReturns(t *testing.T) {
	for name, c := range map[string]struct {
		rival func(*taker)
		late  string
	}{
		"the rival is slow":                    {func(*taker) {}, ""},
		"it disconnects before any is written": {func(c *taker) { c.p.r.must(c.p.Close()) }, "a c"},
		"it disconnects after one is written":  {func(c *taker) { c.Take(nil, 1); c.p.r.must(c.p.Close()) }, "a' c"},
		"it unsubscribes":                      {(*taker).leave, "a c"},
		"it takes back its credit":             {func(c *taker) { c.Grant(1) }, "c"},
		"it releases one":                      {func(c *taker) { c.take(); c.answer(Release, "a") }, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				rival := r.listenWith("q", Subscription{Credit: true})
				rival.Grant(2)
				worker := r.listen("q")
				r.connect().send("q", "a b c d")
				worker.expect("b d")
				c.rival(rival)
				synctest.Wait()
				worker.expect(c.late)
			})
		})
	}
}

func TestAReturnedMessageRegainsItsPlace(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b c d")
		c := r.listenWith("q", Subscription{Prefetch: 2})
		c.expect("a b")
		c.answer(Release, "b")
		c.expect("b")
		c.answer(Fail, "b a")
		c.expect("a' b'")
		r.must(c.Settle(Settlement{Tag: 1, Outcome: Fail})) // A repeat is harmless.
		r.wantError(c.Settle(Settlement{Tag: 99}), ErrNotFound)
		if tag, ok := c.TagOf(c.got[0].Message.ID()); !ok || tag != c.tagOf("a") {
			r.Errorf("the id of a gives the tag %d", tag)
		}
	})
}

func TestEveryCursorKeepsOneOrderThroughMixedPersistence(t *testing.T) {
	for _, kind := range []policy.Cursor{policy.StoreCursor, policy.FileCursor, policy.VMCursor} {
		t.Run(kind.String(), func(t *testing.T) {
			bubble(t, func(r *rig) {
				p := r.connect()
				for n := range 300 {
					p.send("q", strconv.Itoa(n), padded(1000), func(b *message.Builder) { b.SetPersistent(n%3 == 0) })
				}
				if held := r.queue("q").Bound.Held(); (held > 100<<10) != (kind == policy.VMCursor) {
					r.Errorf("the queue holds %d bytes", held)
				}
				r.listenWith("q", Subscription{Prefetch: 7}).expectToConsume(numbers(0, 300))
			}, everywhere(func(p *policy.Policy) { p.MemoryLimitBytes, p.FlowControl, p.QueueCursor = 64<<10, false, kind }))
		})
	}
}

func TestPriorityReachesThroughAPagedBacklogAndARestart(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", numbers(0, 200), padded(1000), ofPriority(1))
		p.send("q", "urgent", ofPriority(9))
		r.settings.Policies.Default.Prioritized = true
		r.restart()
		r.listenWith("q", Subscription{Prefetch: 5}).expectToConsume("urgent " + numbers(0, 200))
	}, smallLimit)
}
