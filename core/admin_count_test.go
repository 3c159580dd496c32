package core

import (
	"context"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// count makes a dry run, and returns the selection that confirms it.
func (r *rig) count(change func(context.Context, Address, Selection) (Progress, error), address Address, s Selection, want int64) Selection {
	r.Helper()
	s.DryRun, s.Count = true, new(Count)
	p, err := change(r.Context(), address, s)
	if r.must(err); p.Affected != want {
		r.Errorf("counted %d, want %d", p.Affected, want)
	}
	s.DryRun = false
	return s
}

func TestACountedPurgeTakesNeitherWhatCameNorWhatCameBack(t *testing.T) {
	for _, cursor := range []policy.Cursor{policy.StoreCursor, policy.FileCursor} {
		for _, read := range []bool{false, true} {
			bubble(t, func(r *rig) {
				p := r.connect()
				p.send("q", numbers(0, 1500))
				c := r.listenWith("q", Subscription{Prefetch: 2})
				c.expect("0 1")
				var s Selection
				if read {
					s.Selector = r.selecting("JMSPriority = 4")
				}
				s = r.count(r.Purge, "queue://q", s, 1498)
				c.Close()
				p.send("q", "late")
				r.wantProgress(Progress{Affected: 1498})(r.Purge(r.Context(), "queue://q", s))
				r.wantHeld("q", "0 1 late")
			}, smallMemory(cursor))
		}
	}
}

func TestACountWithALimitDoesNotMakeUpForWhatHasLeft(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b c d")
		s := r.count(r.Purge, "queue://q", Selection{Limit: 2}, 2)
		r.wantProgress(Progress{Affected: 1})(r.Purge(r.Context(), "queue://q", Selection{Limit: 1}))
		r.wantProgress(Progress{Affected: 1})(r.Purge(r.Context(), "queue://q", s))
		r.wantHeld("q", "c d")
	})
}

func TestAStoppedMoveSaysExactlyWhatItMoved(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 1500))
		move := func(ctx context.Context, from Address, s Selection) (Progress, error) {
			return r.Move(ctx, from, "queue://to", s)
		}
		s := r.count(move, "queue://q", Selection{}, 1500)
		s.Report = func(Progress) { s.Count.Stop() }
		p, err := move(r.Context(), "queue://q", s)
		if r.must(err); p.Affected == 0 || !s.Count.WasCutShort(p) {
			r.Fatalf("it moved %d", p.Affected)
		}
		r.wantHeld("to", numbers(0, int(p.Affected)))
		r.wantHeld("q", numbers(int(p.Affected), 1500))
	})
}

func TestACountedCancellationFollowsAJobThatRepeats(t *testing.T) {
	bubble(t, func(r *rig) {
		session := r.connect()
		schedule := func(body string, properties ...string) {
			var b message.Builder
			b.Reset()
			for i := 0; i < len(properties); i += 2 {
				b.AddProperty(properties[i], message.StringValue(properties[i+1]))
			}
			producer, err := session.Producer(list("q")...)
			r.must(err)
			r.must(producer.Send(b.Build([]byte(body)), nil))
			r.must(session.changes.await(session.Confirm()))
		}
		schedule("job", message.ScheduledPeriod, "1000", message.ScheduledRepeat, "100", message.ScheduledDelay, "1000")
		schedule("due", message.ScheduledDelay, "2000")
		schedule("once", message.ScheduledDelay, "60000")
		s := r.count(r.CancelScheduled, "", Selection{}, 3)
		schedule("uncounted", message.ScheduledDelay, "30000")
		time.Sleep(3500 * time.Millisecond)
		r.wantProgress(Progress{Affected: 2})(r.CancelScheduled(r.Context(), "", s))
		if got := r.leaf(r.Scheduled, "", 10); got != "uncounted" {
			r.Errorf("%q are left", got)
		}
	})
}

func TestMessagesInAnOpenTransactionCountAsHeld(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b")
		c := r.listenWith("q", Subscription{Prefetch: 2})
		wantHeld := func(want int64) {
			r.Helper()
			d, err := r.Inspect("queue://q")
			r.must(err)
			var attached int64
			for _, a := range d.Attached {
				attached += a.Unsettled
			}
			if got := r.Connections()[1]; got.Unsettled != want || got.InTransaction != want || attached != want {
				r.Errorf("the connection is %+v and the queue's consumers hold %d, want %d", got, attached, want)
			}
		}
		c.expect("a b")
		tx, err := c.p.Begin()
		r.must(err)
		c.settle(Settlement{Tag: c.tagOf("b"), Through: true, Tx: tx})
		wantHeld(2)
		c.Close()
		wantHeld(2)
		tx.Rollback()
		wantHeld(0)
	})
}
