package policy

import (
	"testing"

	"github.com/ferrymq/ferry/core/message"
)

func TestDeadLetterTarget(t *testing.T) {
	unchanged := func(*DeadLetter) {}
	for _, c := range []struct {
		name                       string
		strategy                   DeadLetterStrategy
		change                     func(*DeadLetter)
		source, subscription, want string
	}{
		{"shared", Shared, unchanged, "topic://a", "s", "queue://ActiveMQ.DLQ"},
		{"from a queue", Individual, unchanged, "a.b", "", "queue://ActiveMQ.DLQ.Queue.a.b"},
		{"from a topic", Individual, unchanged, "topic://a", "s", "queue://ActiveMQ.DLQ.Topic.a"},
		{"from a temporary topic", Individual, unchanged, "temp-topic://1", "", "queue://ActiveMQ.DLQ.Topic.1"},
		{"no dot is added", Individual, func(d *DeadLetter) { d.FromTopic.Prefix = "Test.DLQ" }, "topic://org.apache", "", "queue://Test.DLQorg.apache"},
		{"the source's kind chooses", Individual, func(d *DeadLetter) { d.FromTopic.Prefix = "x" }, "a", "", "queue://ActiveMQ.DLQ.Queue.a"},
		{"a suffix, to a topic", Individual, func(d *DeadLetter) { d.FromQueue = DeadLetterName{Kind: message.Topic, Suffix: ".dead"} }, "a", "", "topic://a.dead"},
		{"for each subscription", Individual, func(d *DeadLetter) { d.PerSubscription = true }, "topic://a", "s", "queue://ActiveMQ.DLQ.Topic.a.client:s"},
		{"a plain subscriber has no name", Individual, func(d *DeadLetter) { d.PerSubscription = true }, "topic://a", "", "queue://ActiveMQ.DLQ.Topic.a"},
		{"discarded", Discard, unchanged, "a", "", ""},
	} {
		d := DefaultDeadLetter()
		d.Strategy = c.strategy
		c.change(&d)
		got, kept := d.Target(message.ParseAnyDestination(c.source), "client", c.subscription)
		if kept != (c.want != "") || kept && got.String() != c.want {
			t.Errorf("%s: got %v, %t", c.name, got, kept)
		}
	}
}
