package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

func TestWhatAProgramHasSeenTakesNoPlaceInThePrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 12))
		c := r.listenWith("q", Subscription{Prefetch: 2, ReportsSeen: true})
		c.expect("0 1")
		c.Seen(100)
		c.expect("2 3")
		c.settle(Settlement{Tag: 2, Through: true})
		c.expect("")
		tx := c.p.begin()
		c.settle(Settlement{Tag: 4, Through: true, Tx: tx})
		c.expect("4 5")
		tx.Rollback()
		c.answer(Accept, "2 3")
		c.expect("")
		tx = c.p.begin()
		c.settle(Settlement{Tag: 6, Through: true, Tx: tx})
		c.expect("6 7")
		tx.Rollback()
		c.Seen(1)
		c.expect("8")
	})
}

func TestAPolicyKeepsWhatWasSeenWithinThePrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b")
		c := r.listenWith("q", Subscription{Prefetch: 1, ReportsSeen: true})
		c.expect("a")
		c.Seen(1)
		c.expect("")
	}, everywhere(func(p *policy.Policy) { p.PrefetchExtension = false }))
}

func TestAConsumerChangesBetweenCreditAndAPrefetch(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 6))
		c := r.listenWith("q", Subscription{Credit: true})
		c.expect("")
		c.SetPrefetch(2)
		c.expect("0 1")
		r.wantEqual("prefetch", c.Prefetch(), 2)
		c.Grant(0)
		c.answer(Accept, "0 1")
		c.expect("")
		c.Grant(1)
		c.expect("2")
		c.SetPrefetch(0)
		c.expect("3 4 5")
	})
}

func TestARangeIsSettledAndOnlyWhatWasSeenCountsAsDelivered(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b c d e f")
		c := r.listen("q")
		c.expect("a b c d e f")
		c.settle(Settlement{From: 2, Tag: 3, Through: true})
		r.wantEqual("unsettled", c.CountUnsettled(1, 5), 3)
		c.CloseAfter(4)
		r.listen("q").expect("a' d' e f")
	})
}

func TestAMessageThatExpiresAtItsClientEndsAsExpired(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a", expiringIn(time.Minute))
		c := r.listen("q")
		c.expect("a")
		c.answer(Expire, "a")
		r.wantProperty(r.listen("ActiveMQ.DLQ").expect("a")[0], "dlqDeliveryFailureCause", "expired")
		r.wantEqual("expired", r.endCount("q", dispatch.EndedByExpiry), int64(1))
	})
}

func TestTheFirstMessageOfAGroupIsMarkedForEachOwner(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b c", inGroup("g"))
		firsts := func(got []Delivery) (marks []bool) {
			for _, d := range got {
				marks = append(marks, d.FirstOfGroup)
			}
			return marks
		}
		c := r.listen("q")
		r.wantEqual("first owner", fmt.Sprint(firsts(c.expect("a b c"))), "[true false false]")
		c.answer(Accept, "a")
		c.leave()
		r.wantEqual("next owner", fmt.Sprint(firsts(r.listen("q").expect("b' c'"))), "[true false]")
	})
}

func TestAStrictSelectorConvertsNoText(t *testing.T) {
	bubble(t, func(r *rig) {
		typed := func(b *message.Builder) { b.AddProperty("n", message.IntValue(message.Int, 5)) }
		strict := Subscription{Selector: "n = 5", StrictSelector: true}
		c, lenient := r.listenWith("q", strict), r.listenWith("q", Subscription{Selector: "n = 5"})
		r.connect().send("q", "a b c d", with("n", "5"))
		c.expect("")
		lenient.expect("a b c d")

		strict.Durable, strict.Name = true, "s"
		r.connectAs(ClientInfo{ClientID: "app"}).subscribe("topic://t", strict)
		r.restart()
		r.connect().send("topic://t", "text", with("n", "5"))
		r.connect().send("topic://t", "number", typed)
		strict.StrictSelector = false
		r.connectAs(ClientInfo{ClientID: "app"}).subscribe("topic://t", strict).expect("number")
	})
}

type temporaryLog []string

func (l *temporaryLog) Temporary(d message.Destination, exists bool) {
	*l = append(*l, fmt.Sprint(d, " ", exists))
}

func TestClientsNameTemporaryDestinationsAndHearOfThemAtOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		owner, other, heard := r.connect(), r.connect(), new(temporaryLog)
		early, late := list("temp-queue://a")[0], list("temp-topic://b")[0]
		r.must(owner.Destinations.Create(early))
		other.Destinations.WatchTemporaries(heard)
		r.must(owner.Destinations.Create(late))
		r.must(owner.Destinations.Create(late))
		r.wantError(other.Destinations.Create(late), ErrInUse)
		r.wantError(other.Destinations.Delete(late), ErrDenied)
		r.wantError(other.Destinations.Create(list("temp-queue://ID-1-t1")[0]), ErrInvalid)
		r.must(owner.Destinations.Delete(early))
		r.must(other.Close())
		r.must(owner.Close())
		r.wantEqual("heard", fmt.Sprint(*heard), "[temp-queue://a true temp-topic://b true temp-queue://a false]")
	})
}

func TestAClientDeletesOnlyWhatHasNoConsumer(t *testing.T) {
	bubble(t, func(r *rig) {
		for _, name := range []string{"q", "topic://t"} {
			p, d := r.connect(), list(name)[0]
			r.must(p.Destinations.Create(d))
			r.wantEqual("exists", r.Exists(d), true)
			c := r.listen(name)
			r.wantError(p.Destinations.Delete(d), ErrInUse)
			c.leave()
			r.must(p.Destinations.Delete(d))
			r.wantEqual("exists", r.Exists(d), false)
		}
	})
}
