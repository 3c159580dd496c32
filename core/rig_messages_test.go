package core

import (
	"strconv"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/message"
)

func list(names string) (all []message.Destination) {
	for name := range strings.SplitSeq(names, ",") {
		all = append(all, message.ParseAnyDestination(name))
	}
	return all
}

type trait func(*message.Builder)

func transient(b *message.Builder) { b.SetPersistent(false) }

func with(name, value string) trait {
	return func(b *message.Builder) { b.AddProperty(name, message.StringValue(value)) }
}

func padded(bytes int) trait { return with("pad", strings.Repeat("x", bytes)) }

func inGroup(group string) trait {
	return func(b *message.Builder) { b.SetField(message.GroupID, group) }
}

func ofPriority(n uint8) trait { return func(b *message.Builder) { b.Priority = n } }

func expiringIn(d time.Duration) trait {
	return func(b *message.Builder) { b.Expires = time.Now().Add(d).UnixMilli() }
}

// build makes a message, which is persistent unless a trait says otherwise.
func build(body string, traits ...trait) message.Message {
	var b message.Builder
	b.Reset()
	b.SetPersistent(true)
	for _, trait := range traits {
		trait(&b)
	}
	return b.Build([]byte(body))
}

func numbers(from, to int) string {
	var all []string
	for n := from; n < to; n++ {
		all = append(all, strconv.Itoa(n))
	}
	return strings.Join(all, " ")
}

func bodiesOf(deliveries []Delivery) string {
	var bodies []string
	for _, d := range deliveries {
		bodies = append(bodies, string(d.Message.Body())+strings.Repeat("'", int(d.Deliveries)))
	}
	return strings.Join(bodies, " ")
}
