package core

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/policy"
	memorystore "github.com/ferrymq/ferry/storage/memory"
)

// crowd is a broker on which many things come and go.
type crowd struct {
	*testing.B
	broker  *Broker
	session *Session
	size    int
}

func (c *crowd) must(err error) {
	if err != nil {
		c.Fatal(err)
	}
}

func (c *crowd) connect(clientID string) *Session {
	s, err := c.broker.Connect(ClientInfo{ClientID: clientID}, new(peer))
	c.must(err)
	return s
}

func (c *crowd) send(to string, traits ...trait) {
	p, err := c.session.Producer(list(to)...)
	c.must(err)
	c.must(p.Send(build("m", append(traits, transient)...), nil))
	p.Close()
	c.session.Flush()
}

func (c *crowd) subscribe(from string, spec Subscription) *Consumer {
	spec.Destinations = list(from)
	consumer, err := c.session.Subscribe(spec)
	c.must(err)
	return consumer
}

// comeAndGo starts all, and ends them oldest first.
func (c *crowd) comeAndGo(start func(n string) (end func())) {
	ends := make([]func(), c.size)
	for i := range ends {
		ends[i] = start(strconv.Itoa(i))
	}
	for _, end := range ends {
		end()
	}
}

var crowds = []struct {
	name string
	run  func(*crowd)
}{
	{"selectors", func(c *crowd) {
		c.send("q") // Nobody wants it, so there is always something to dispatch.
		c.comeAndGo(func(n string) func() {
			consumer := c.subscribe("q", Subscription{Selector: "n = " + n, Credit: true})
			consumer.Grant(1)
			return consumer.Close
		})
	}},
	{"exclusive", func(c *crowd) {
		c.comeAndGo(func(string) func() { return c.subscribe("q", Subscription{Exclusive: true}).Close })
	}},
	{"group-owners", func(c *crowd) {
		c.comeAndGo(func(n string) func() {
			consumer := c.subscribe("q", Subscription{Prefetch: 1})
			c.send("q", inGroup(n))
			taken, _ := consumer.Take(nil, 1)
			return func() {
				c.must(consumer.Settle(Settlement{Tag: taken[0].Tag}))
				consumer.Close()
			}
		})
	}},
	{"subscribers", func(c *crowd) {
		c.comeAndGo(func(string) func() { return c.subscribe("/topic/t", Subscription{}).Close })
	}},
	{"subscribers-amid-messages", func(c *crowd) {
		c.comeAndGo(func(n string) func() {
			consumer := c.subscribe("/topic/t", Subscription{Selector: "n = " + n})
			c.send("/topic/t", with("n", n))
			return func() {
				consumer.Close()
				c.send("/topic/t", with("n", n))
			}
		})
	}},
	{"advised-subscribers", func(c *crowd) {
		c.subscribe("/topic/ActiveMQ.Advisory.Connection", Subscription{})
		c.comeAndGo(func(string) func() { return c.subscribe("/topic/t", Subscription{}).Close })
	}},
	{"wildcard-consumers", func(c *crowd) {
		c.send("q.1")
		c.comeAndGo(func(string) func() { return c.subscribe("q.*", Subscription{Credit: true}).Close })
	}},
	{"queues-under-a-wildcard", func(c *crowd) {
		c.subscribe("q.*", Subscription{Credit: true})
		c.comeAndGo(func(n string) func() {
			c.send("q." + n)
			return func() {
				c.broker.registry.Delete(c.broker.registry.Queue(list("q." + n)[0]), dispatch.DroppedDeleted, route.Always)
			}
		})
	}},
	{"sessions-of-one-client", func(c *crowd) {
		c.comeAndGo(func(string) func() {
			s := c.connect("shared")
			return func() { c.must(errors.Join(c.broker.Admin().Disconnect(s.number()), s.Close())) }
		})
	}},
}

// BenchmarkGrowth shows that one more consumer, queue or session costs the same however many there are.
func BenchmarkGrowth(b *testing.B) {
	for _, kind := range crowds {
		for _, size := range []int{1000, 16_000} {
			b.Run(fmt.Sprint(kind.name, "=", size), func(b *testing.B) {
				for b.Loop() {
					store := memorystore.New()
					broker, err := Open(Options{Store: store, Settings: policy.DefaultSettings(), Log: zerolog.Nop()})
					c := &crowd{B: b, broker: broker, size: size}
					c.must(err)
					c.session = c.connect("")
					kind.run(c)
					c.must(errors.Join(c.session.Close(), broker.Close(), store.Close()))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/each")
			})
		}
	}
}
