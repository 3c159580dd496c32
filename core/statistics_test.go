package core

import (
	"strings"
	"testing"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

func TestStatisticsAreAnsweredToTheReplyAddress(t *testing.T) {
	replyTo := func(b *message.Builder) { b.SetField(message.ReplyTo, "queue://replies") }
	bubble(t, func(r *rig) {
		c := r.listen("replies")
		c.p.send("orders.eu", "a b c")
		c.p.send("ActiveMQ.Statistics.Destination.orders.*", "?", replyTo, with(endWithEmpty, "true"))
		got := c.take()
		if len(got) != 2 || !strings.Contains(string(got[0].Message.Body()), `"size":3`) || len(got[1].Message.Body()) != 0 {
			r.Fatalf("got %s", bodiesOf(got))
		}
		r.wantProperty(got[0], "destinationName", "queue://orders.eu")
		c.p.send("ActiveMQ.Statistics.Broker", "?", replyTo)
		r.wantProperty(c.take()[0], "memoryLimit", "268435456")
		c.p.send("ActiveMQ.Statistics.Subscription", "?", replyTo)
		r.wantProperty(c.take()[0], "destinationName", "replies")
		r.wantError(c.p.producer("ActiveMQ.Statistics.Broker").Send(build("?"), nil), ErrInvalid)
	}, func(s *policy.Settings) { s.Statistics = true })
}

func TestAListMakesNoQueueUnderAStatisticsName(t *testing.T) {
	bubble(t, func(r *rig) {
		_, err := r.connect().Producer(list("q,ActiveMQ.Statistics.Broker.mine")...)
		r.wantError(err, ErrInvalid)
	}, func(s *policy.Settings) { s.Statistics = true })
}
