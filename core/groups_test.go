package core

import (
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/message"
)

func TestAGroupNeverStarvesBehindAStalledOwner(t *testing.T) {
	bubble(t, func(r *rig) {
		p, stalled := r.connect(), r.listenWith("q", Subscription{Prefetch: 1})
		p.send("q", numbers(0, 3000), inGroup("slow"))
		stalled.expect("0")
		idle := r.listen("q")
		p.send("q", "x y", inGroup("quick"))
		idle.expect("x y")
		stalled.answer(Accept, "0")
		stalled.expect("1")
		stalled.leave()
		idle.expectToConsume("1' " + numbers(2, 3000))
	}, smallLimit)
}

func TestAGroupEndsWithSequenceMinusOne(t *testing.T) {
	bubble(t, func(r *rig) {
		p, first := r.connect(), r.listenWith("q", Subscription{Prefetch: 2})
		p.send("q", "a", inGroup("g"))
		second := r.listen("q")
		p.send("q", "last", inGroup("g"), func(b *message.Builder) { b.SetField(message.GroupSeq, "-1") })
		p.send("q", "anew", inGroup("g"))
		first.expect("a last")
		second.expect("anew")
	})
}

func TestGroupsWithLongNamesStickToo(t *testing.T) {
	bubble(t, func(r *rig) {
		a, b := r.listen("q"), r.listen("q")
		r.connect().send("q", "1 2 3", inGroup(strings.Repeat("g", 1000)))
		a.expect("1 2 3")
		b.expect("")
	})
}
