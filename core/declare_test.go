package core

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

func TestASecondDeclarationMustAgree(t *testing.T) {
	bubble(t, func(r *rig) {
		first := QueueSpec{Name: "q", Durable: true, Arguments: r.queueArguments("x-max-length", message.IntValue(message.Int, 9))}
		r.connect().declareAs(first)
		for range 2 {
			p := r.connect()
			p.declareAs(first)
			for spec, want := range map[QueueSpec]error{
				{Name: "q", Durable: true}:                                               ErrInvalid,
				{Name: "q", Arguments: first.Arguments}:                                  ErrInvalid,
				{Name: "q", Durable: true, Arguments: first.Arguments, AutoDelete: true}: ErrInvalid,
				{Name: "q", Durable: true, Arguments: first.Arguments, Exclusive: true}:  ErrLocked,
				{Name: "amq.q"}:     ErrDenied,
				{Name: "topic://q"}: ErrInvalid,
				{Name: "transient", Arguments: r.queueArguments("x-queue-type", message.StringValue("quorum"))}: ErrInvalid,
			} {
				_, err := p.Queues.Declare(spec)
				r.wantError(err, want)
			}
			r.wantEqual("what an operator sees", []any{*r.inspect("q").Declared, r.inspect("q").Policy.MaxLength}, []any{first, policy.Some[int64](9)})
			r.crash()
		}
	})
}

func TestFirstDeclarationAdoptsAQueueThatStaysDurable(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "early")
		_, err := p.Queues.Declare(QueueSpec{Name: "q", Exclusive: true})
		r.wantError(err, ErrLocked)
		_, err = p.Queues.Declare(QueueSpec{Name: "q", AutoDelete: true})
		r.wantError(err, ErrInvalid)
		p.declareAs(QueueSpec{Name: "q"})
		r.crash()
		p = r.connect()
		_, err = p.Queues.Declare(QueueSpec{Name: "q", Durable: true})
		r.wantError(err, ErrInvalid)
		p.wantHeld("q", "early")
	})
}

func TestCountsPurgeAndDeleteSeeOnlyReadyMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true})
		p.send("q", "a b")
		c := r.connect().read("q", Subscription{Prefetch: 1})
		c.expect("a")
		p.read("q", Subscription{Fetch: true, Credit: true})
		r.must(p.producer("q").Send(build("unsynced"), nil))
		info, err := p.Queues.Find("q")
		r.wantEqual("counts", []any{info, err, c.Ready()}, []any{QueueInfo{"q", 2, 1}, nil, int64(2)})
		_, err = p.Queues.Delete("q", false, true)
		r.wantError(err, ErrInUse)
		purged, err := p.Queues.Purge("q")
		r.wantEqual("purged", []any{purged, err}, []any{int64(2), nil})
		_, err = p.Queues.Delete("q", true, true)
		r.wantError(err, ErrInUse)
		p.send("q", "c")
		deleted, err := p.Queues.Delete("q", false, false)
		r.wantEqual("deleted", []any{deleted, err}, []any{int64(1), nil})
		c.take()
		r.wantEqual("the consumer's end", []any{c.flow, errors.Is(c.Err(), ErrNotFound)}, []any{Ended, true})
		c.answer(Accept, "a")
		_, err = p.tryRead("q", Subscription{})
		r.wantError(err, ErrNotFound)
	})
}

func TestExclusiveQueueIsOneConnections(t *testing.T) {
	bubble(t, func(r *rig) {
		owner, other, before := r.connect(), r.connect(), r.listen(">")
		owner.declareAs(QueueSpec{Name: "q", Durable: true, Exclusive: true})
		_, find := other.Queues.Find("q")
		_, declare := other.Queues.Declare(QueueSpec{Name: "q", Durable: true, Exclusive: true})
		_, read := other.trySubscribe("q", Subscription{Browse: true})
		_, purge := other.Queues.Purge("q")
		_, remove := other.Queues.Delete("q", false, false)
		binding := policy.Binding{Source: "amq.direct", Target: "q"}
		for _, err := range []error{find, declare, read, purge, remove, other.Destinations.Delete(list("q")[0]), other.Exchanges.Bind(binding), other.Exchanges.Unbind(binding)} {
			r.wantError(err, ErrLocked)
		}
		other.send("q", "a")
		other.publish("", "q")
		before.expect("")
		r.listen(">").expect("")
		owner.wantHeld("q", "a q")
		r.must(owner.Close())
		r.wantEqual("exists", r.hasQueue("q"), false)
	})
}

func TestAGoneQueueIsNotMadeAgainByALateMessage(t *testing.T) {
	bubble(t, func(r *rig) {
		client, server := r.connect(), r.connect()
		replies, err := client.Queues.DeclareReply()
		r.must(err)
		named := client.declareAs(QueueSpec{})
		r.wantEqual("names", strings.HasPrefix(replies, ReplyQueue+".") && strings.HasPrefix(named, "amq.gen-"), true)
		client.declareAs(QueueSpec{Name: "q", Durable: true})
		c := client.read(replies, Subscription{AutoAck: true})
		_, err = server.Queues.Find(replies)
		r.must(err)
		for _, name := range []string{replies, named, "q"} {
			r.must(server.producer(name).Send(build("on its way"), nil))
		}
		c.leave()
		for _, name := range []string{named, "q"} {
			_, err = client.Queues.Delete(name, false, false)
			r.must(err)
		}
		server.sync()
		r.wantEqual("exists", r.hasQueue(replies) || r.hasQueue(named) || r.hasQueue("q"), false)
		_, err = server.Producer(list(replies)...)
		r.wantError(err, ErrNotFound)
	})
}

func TestAutoDeleteQueueGoesWithItsLastConsumerButNotAtAShutdown(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true, AutoDelete: true})
		p.wantHeld("q", "")
		p.subscribe(">", Subscription{}).leave()
		p.read("q", Subscription{})
		r.restart()
		first, second := r.connect().read("q", Subscription{}), r.listen("q")
		first.leave()
		r.wantEqual("exists", r.hasQueue("q"), true)
		second.leave()
		r.crash()
		r.wantEqual("exists", r.hasQueue("q"), false)
	})
}

func TestUnusedQueueExpiresWithItsMessagesAndBindings(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true, Arguments: r.queueArguments("x-expires", message.IntValue(message.Int, 10_000))})
		r.must(p.Exchanges.Bind(policy.Binding{Source: "amq.fanout", Target: "q"}))
		c := p.read("q", Subscription{})
		r.pass(time.Minute)
		c.leave()
		r.pass(8 * time.Second)
		_, err := p.Queues.Find("q")
		r.must(err)
		r.pass(8 * time.Second)
		r.restart()
		r.pass(8 * time.Second)
		r.wantEqual("routed", r.connect().publish("amq.fanout", "m"), "m")
		r.pass(3 * time.Second)
		r.wantEqual("left", []any{r.hasQueue("q"), r.hasQueue("ActiveMQ.DLQ"), len(r.BindingsFrom("amq.fanout"))}, []any{false, false, 0})
	})
}

func TestDeleteWhenIdleLeavesQueuesThatNoPublishWouldMakeAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		p, binding := r.connect(), policy.Binding{Source: "amq.fanout", Target: "bound"}
		p.declareAs(QueueSpec{Name: "declared", Durable: true})
		p.producer("bound")
		r.must(p.Exchanges.Bind(binding))
		r.pass(time.Hour)
		r.wantEqual("routed by name", p.publish("", "declared"), "declared")
		r.wantEqual("bindings", len(r.BindingsFrom("amq.fanout")), 1)
		r.must(p.Exchanges.Unbind(binding))
		r.pass(time.Hour)
		r.wantEqual("exists once it is unbound", r.hasQueue("bound"), false)
	}, everywhere(func(p *policy.Policy) { p.IdleTimeout = time.Minute }))
}

func TestAMessageThatExpiresWithItsQueueIsDeadLettered(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true, Arguments: r.queueArguments("x-expires", message.IntValue(message.Int, 60_000))})
		p.send("q", "a", expiringIn(time.Minute))
		r.pass(time.Hour)
		r.listen(dlq).expect("a")
		r.wantEqual("exists", r.hasQueue("q"), false)
	})
}

func TestSoleConsumerStandsAlone(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q"})
		c := p.read("q", Subscription{})
		_, err := p.tryRead("q", Subscription{Sole: true})
		r.wantError(err, ErrExclusive)
		c.leave()
		sole := p.read("q", Subscription{Sole: true, Prefetch: 1})
		_, err = p.trySubscribe("q", Subscription{})
		r.wantError(err, ErrExclusive)
		wild := r.listen(">")
		p.send("q", "a b")
		wild.expect("")
		sole.expect("a")
		sole.leave()
		wild.expect("a' b")
	})
}

func TestWildcardsInADeclaredNameAreOrdinary(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.bound("a.*", "amq.direct", "star")
		p.send("a.b", "other")
		p.publish("amq.direct", "star")
		p.wantHeld("a.*", "star")
	})
}

func TestARetryDoesNotBringBackAQueueThatHasGone(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true, AutoDelete: true})
		p.send("q", "m")
		c := p.read("q", Subscription{})
		c.expect("m")
		c.answer(Reject, "m")
		r.pass(2 * time.Second)
		c.expect("m'")
		c.answer(Reject, "m")
		c.leave()
		r.pass(2 * time.Second)
		r.wantEqual("exists, and dropped", []any{r.hasQueue("q"), r.Stats().Totals.Dropped["deleted"]}, []any{false, int64(1)})
	}, func(s *policy.Settings) {
		s.Retries.Default = &policy.Retry{Limit: -1, FirstDelay: time.Second, Delay: time.Second}
	})
}

func TestTopologyChangesWhileOthersPublish(t *testing.T) {
	bubble(t, func(r *rig) {
		const workers, rounds = 4, 150
		r.connect().bound("steady", "amq.topic", "#")
		var all sync.WaitGroup
		for range workers {
			p := r.connect()
			all.Go(func() {
				producer := p.Publisher()
				for n := range rounds {
					// These may fail, as the others delete what they need.
					name := "q" + strconv.Itoa(n%3)
					_ = p.Exchanges.Declare(policy.Exchange{Name: "x", Type: policy.HeadersExchange, Durable: true, AutoDelete: true})
					_, _ = p.Queues.Declare(QueueSpec{Name: name, Durable: n%3 > 0, AutoDelete: true})
					_ = p.Exchanges.Bind(policy.Binding{Source: "x", Target: name})
					_ = p.Exchanges.Bind(policy.Binding{Source: "amq.topic", Target: "x", ToExchange: true, Key: "*"})
					c, unread := p.tryRead(name, Subscription{Sole: n%2 == 0})
					if routed, err := producer.Publish(&message.Routing{Exchange: "amq.topic", Key: name}, build("m"), nil, true); !routed {
						t.Errorf("the message was not routed: %v", err)
					}
					if r.registry.PackIdle(); unread == nil {
						c.Close()
					}
					p.Flush()
				}
			})
		}
		all.Wait()
		r.restart()
		r.wantEqual("messages", r.inspect("steady").Depth, int64(workers*rounds))
		for _, d := range r.Destinations() {
			if r.inspect(string(d.Address)).Declared == nil {
				t.Errorf("%s was made by a message", d.Address)
			}
		}
	})
}
