package core

import (
	"strconv"
	"testing"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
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
