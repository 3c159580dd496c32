package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

func TestRetroactiveSubscribersGetWhatTheTopicRemembers(t *testing.T) {
	for name, c := range map[string]struct {
		recovery policy.Recovery
		want     string
	}{
		"none":  {policy.Recovery{}, "kept new"},
		"count": {policy.Recovery{Count: 2}, "kept b c new"},
		"size":  {policy.Recovery{Bytes: 60}, "kept c new"},
		"age":   {policy.Recovery{Age: time.Minute}, "kept b c new"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				p := r.connect()
				p.send("/topic/t", "replaced kept", with(message.Retain, "true"))
				p.send("/topic/t", "a")
				r.pass(2 * time.Minute)
				p.send("/topic/t", "b c")
				late, plain := r.listenWith("/topic/>", Subscription{Retroactive: true}), r.listen("/topic/t")
				p.send("/topic/t", "new")
				r.wantProperty(late.expect(c.want)[0], "ActiveMQ.Retained", "true")
				plain.expect("new")
			}, everywhere(func(p *policy.Policy) { p.Recovery = c.recovery }))
		})
	}
}

func TestAnExpiredRetainedMessageIsNotADeadLetterForEachSubscriber(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("/topic/t", "stale", with(message.Retain, "true"), expiringIn(time.Second))
		r.pass(time.Minute)
		r.listenWith("/topic/t", Subscription{Retroactive: true}).expect("")
		r.listen(dlq).expect("")
	})
}

func TestHistoriesNeverFillTheBroker(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for n := range 40 {
			p.send("/topic/recent", strconv.Itoa(n), padded(100<<10))
		}
		late := r.listenWith("/topic/recent", Subscription{Retroactive: true})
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
