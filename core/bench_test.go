package core_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	memorystore "github.com/ferrymq/ferry/storage/memory"
)

// roundMessages is how many messages a front-end passes on from one read.
const roundMessages = 100

// A pattern is one way through the core. In its names and its selector, %d stands
// for a number below lanes, and each lane has one producer and so many consumers.
type pattern struct {
	name, to, from, selector string
	lanes, consumers         int
	// copies is how many deliveries a message makes.
	copies           int
	acks, persistent bool
	// bindings, unless 0, are those of the exchange that it publishes to, of which each lane matches one.
	bindings int
	exchange policy.ExchangeType
	// extraAllocations is how many a message may make beside that of its own bytes.
	extraAllocations float64
}

var dispatchPatterns = []pattern{
	{name: "auto-ack", to: "/queue/q%d", from: "/queue/q%d", lanes: 1, consumers: 1, copies: 1},
	{name: "acked", to: "/queue/q%d", from: "/queue/q%d", lanes: 1, consumers: 1, copies: 1, acks: true},
	{name: "persistent", to: "/queue/q%d", from: "/queue/q%d", lanes: 1, consumers: 1, copies: 1, acks: true, persistent: true, extraAllocations: 1},
	{name: "consumers=100", to: "/queue/q%d", from: "/queue/q%d", lanes: 1, consumers: 100, copies: 1},
	{name: "consumers=1000", to: "/queue/q%d", from: "/queue/q%d", lanes: 1, consumers: 1000, copies: 1},
}

func routingPatterns() []pattern {
	all := []pattern{
		{name: "fan-out=10", to: "/topic/t%d", from: "/topic/t%d", lanes: 1, consumers: 10, copies: 10, extraAllocations: 1.2},
		{name: "virtual-topic", to: "/topic/VirtualTopic.t%d", from: "/queue/Consumer.a.VirtualTopic.t%d", lanes: 1, consumers: 1, copies: 1},
	}
	for _, p := range []pattern{
		{name: "queues", to: "/queue/q%d", from: "/queue/q%d"},
		{name: "wildcards", to: "/topic/t.%d.x", from: "/topic/t.%d.*"},
		{name: "selectors", to: "/topic/t", from: "/topic/t", selector: "lane = 'k%d'"},
		{name: "in-selectors", to: "/topic/t", from: "/topic/t", selector: "lane IN ('k%d', 'none')"},
		{name: "queue-selectors", to: "/queue/q", from: "/queue/q", selector: "lane = 'k%d'"},
	} {
		for _, lanes := range []int{100, 1000} {
			sized := p
			sized.name, sized.lanes, sized.consumers, sized.copies = fmt.Sprint(p.name, "=", lanes), lanes, 1, 1
			all = append(all, sized)
		}
	}
	return all
}

// exchangePatterns have a steady key, or so many that no route is used twice.
func exchangePatterns(bindings, lanes int) (all []pattern) {
	for _, kind := range []policy.ExchangeType{policy.DirectExchange, policy.TopicExchange, policy.HeadersExchange} {
		name := fmt.Sprintf("%v/keys=%d/bindings=%d", kind, lanes, bindings)
		all = append(all, pattern{name: name, from: "/queue/q", lanes: lanes, copies: 1, bindings: bindings, exchange: kind})
	}
	return all
}

// frontEnd is a client that polls.
type frontEnd struct{}

func (frontEnd) Wake(bool)           {}
func (frontEnd) Resume()             {}
func (frontEnd) Evict(error)         {}
func (frontEnd) Idle() time.Duration { return 0 }

// traffic drives a pattern through a broker on one goroutine.
type traffic struct {
	testing.TB
	pattern
	sending, receiving *core.Session
	producers          []*core.Producer
	routings           []message.Routing
	values             []message.Value
	sent               int

	builder    message.Builder
	body       []byte
	written    core.WriteBatch
	ready      []*core.Consumer
	deliveries []core.Delivery
}

func newTraffic(tb testing.TB, p pattern) *traffic {
	tr, store := &traffic{TB: tb, pattern: p, body: make([]byte, 1024)}, memorystore.New()
	broker, err := core.Open(core.Options{Store: store, ScratchDir: tb.TempDir(), Settings: policy.DefaultSettings(), Log: zerolog.Nop()})
	tr.must(err)
	tr.sending, err = broker.Connect(core.ClientInfo{}, frontEnd{})
	tr.must(err)
	tr.receiving, err = broker.Connect(core.ClientInfo{}, frontEnd{})
	tr.must(err)
	tb.Cleanup(func() { tr.must(errors.Join(tr.sending.Close(), tr.receiving.Close(), broker.Close(), store.Close())) })
	if p.bindings > 0 {
		tr.bind()
	}
	for lane := 0; lane < p.lanes && p.bindings == 0; lane++ {
		fill := strings.NewReplacer("%d", strconv.Itoa(lane)).Replace
		for range p.consumers {
			from := []message.Destination{message.ParseAnyDestination(fill(p.from))}
			_, err := tr.receiving.Subscribe(core.Subscription{Destinations: from, Selector: fill(p.selector), AutoAck: !p.acks})
			tr.must(err)
		}
		producer, err := tr.sending.Producer(message.ParseAnyDestination(fill(p.to)))
		tr.must(err)
		tr.producers, tr.values = append(tr.producers, producer), append(tr.values, message.StringValue(fill("k%d")))
	}
	tr.receiving.Flush()
	for range 50 { // until buffers have grown
		tr.round()
	}
	return tr
}

// bind leads all the bindings to one queue, so that only their number varies.
func (tr *traffic) bind() {
	_, err := tr.receiving.Subscribe(core.Subscription{Destinations: []message.Destination{message.ParseAnyDestination(tr.from)}, AutoAck: true})
	tr.must(err)
	tr.must(tr.sending.Exchanges.Declare(policy.Exchange{Name: "x", Type: tr.exchange, Durable: true}))
	tr.producers = append(tr.producers, tr.sending.Publisher())
	for n := range tr.bindings {
		key := fmt.Sprintf("k%d.%d.x", n%100, n/100)
		b := policy.Binding{Source: "x", Target: "q", Key: key, Arguments: []policy.Argument{{Name: "lane", Value: message.StringValue(key)}}}
		if tr.exchange == policy.TopicExchange {
			b.Key = key[:len(key)-1] + [...]string{"*", "#"}[n%2]
		}
		if tr.must(tr.sending.Exchanges.Bind(b)); n%(tr.bindings/tr.lanes) == 0 {
			tr.routings, tr.values = append(tr.routings, message.Routing{Exchange: "x", Key: key}), append(tr.values, message.StringValue(key))
		}
	}
}

func (tr *traffic) must(err error) {
	if err != nil {
		tr.Fatal(err)
	}
}

// round sends roundMessages, and consumes all that comes of them.
func (tr *traffic) round() {
	for range roundMessages {
		lane := tr.sent % tr.lanes
		if m := tr.build(lane); tr.bindings == 0 {
			tr.must(tr.producers[lane].Send(m, nil))
		} else {
			_, err := tr.producers[0].Publish(&tr.routings[lane], m, nil, false)
			tr.must(err)
		}
	}
	tr.sending.Flush()
	tr.receive(roundMessages * tr.copies)
}

func (tr *traffic) build(lane int) message.Message {
	tr.sent++
	tr.builder.Reset()
	tr.builder.SetPersistent(tr.persistent)
	tr.builder.AddProperty("lane", tr.values[lane])
	return tr.builder.Build(tr.body)
}

func (tr *traffic) receive(missing int) {
	for missing > 0 {
		if tr.ready = tr.receiving.Ready(tr.ready[:0]); len(tr.ready) == 0 {
			runtime.Gosched() // the store has yet to answer
		}
		for _, consumer := range tr.ready {
			missing -= tr.consume(consumer)
		}
		tr.receiving.Flush()
	}
}

func (tr *traffic) consume(c *core.Consumer) (count int) {
	for flow := core.More; flow == core.More; count += len(tr.deliveries) {
		tr.deliveries, flow = c.Take(tr.deliveries[:0], 64<<10)
		if tr.acks {
			for i := range tr.deliveries {
				tr.must(c.Settle(core.Settlement{Tag: tr.deliveries[i].Tag, Outcome: core.Accept}))
			}
		} else if n := len(tr.deliveries); n > 0 {
			tr.written.Add(c, tr.deliveries[n-1].Tag, 1)
			tr.written.Written(1)
		}
	}
	return count
}

func benchmark(b *testing.B, patterns []pattern) {
	for _, p := range patterns {
		b.Run(p.name, func(b *testing.B) {
			tr := newTraffic(b, p)
			b.ReportAllocs()
			for b.Loop() {
				tr.round()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*roundMessages*p.copies), "ns/delivery")
		})
	}
}

func BenchmarkDispatch(b *testing.B) { benchmark(b, dispatchPatterns) }

func BenchmarkRouting(b *testing.B) { benchmark(b, routingPatterns()) }

// BenchmarkExchanges is to be set against BenchmarkDispatch/auto-ack, and 100,000 bindings against 10,000.
func BenchmarkExchanges(b *testing.B) {
	for _, lanes := range []int{1, 10_000} {
		benchmark(b, slices.Concat(exchangePatterns(10_000, lanes), exchangePatterns(100_000, lanes)))
	}
}

func BenchmarkBind(b *testing.B) {
	for _, p := range slices.Concat(exchangePatterns(10_000, 1), exchangePatterns(100_000, 1)) {
		b.Run(p.name, func(b *testing.B) {
			for b.Loop() {
				newTraffic(b, p)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*p.bindings), "ns/binding")
		})
	}
}

// BenchmarkTransactions sets a two-phase XA commit against a local one. Its store never syncs, so it shows the core's own cost.
func BenchmarkTransactions(b *testing.B) {
	for _, sends := range []int{1, 1000} {
		for _, kind := range []string{"local", "xa"} {
			b.Run(fmt.Sprint(kind, "/sends=", sends), func(b *testing.B) {
				tr := newTraffic(b, pattern{to: "/queue/q", from: "/queue/q", lanes: 1, consumers: 1, copies: 1, acks: true, persistent: true})
				b.ReportAllocs()
				for b.Loop() {
					tr.transact(sends, kind == "xa")
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*sends), "ns/message")
			})
		}
	}
}

func (tr *traffic) transact(sends int, twoPhases bool) {
	s, xid := tr.sending, core.XID{Format: 1, Global: strconv.Itoa(tr.sent)}
	begin, steps := s.Begin, []func(*core.Tx) error{(*core.Tx).Commit}
	if twoPhases {
		begin = func() (*core.Tx, error) { return s.XA.Begin(xid) }
		steps = []func(*core.Tx) error{
			func(*core.Tx) error { _, err := s.XA.Prepare(xid); return err },
			func(*core.Tx) error { return s.XA.Commit(xid, false) },
		}
	}
	tx, err := begin()
	tr.must(err)
	for range sends {
		tr.must(tr.producers[0].Send(tr.build(0), tx))
	}
	for _, step := range steps {
		tr.must(step(tx))
		ticket := s.Confirm()
		for s.Flush(); s.Confirmed() < ticket; {
			runtime.Gosched()
		}
	}
	tr.receive(sends)
}
