package core

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
	memorystore "github.com/ferrymq/ferry/storage/memory"
	"github.com/ferrymq/ferry/storage/transfer"
)

func TestEachTypeOfExchangeRoutes(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.exchange("events", policy.TopicExchange)
		p.bound("red", "amq.direct", "red")
		p.bound("all", "amq.fanout", "a")
		p.bound("all", "amq.fanout", "b")
		p.bound("eu", "events", "#.eu")
		p.bound("large", "amq.headers", "", header("size", "large"))
		r.wantEqual("direct", p.publish("amq.direct", "red Red *"), "red")
		r.wantEqual("fanout", p.publish("amq.fanout", "any"), "any")
		r.wantEqual("topic", p.publish("events", "eu a.b.eu eu.a"), "eu a.b.eu")
		r.wantEqual("headers", p.publish("amq.headers", "l", with("size", "large"))+p.publish("amq.headers", "s", with("size", "small")), "l")
		p.wantHeld("red", "red")
		p.wantHeld("all", "any")
		p.wantHeld("large", "l")
		r.wantEqual("routing", p.wantHeld("eu", "eu a.b.eu")[1].Routing(), message.Routing{Exchange: "events", Key: "a.b.eu"})
	})
}

func TestDefaultExchangeMakesNoQueue(t *testing.T) {
	bubble(t, func(r *rig) {
		p, producer := r.connect(), r.connect().Publisher()
		publish := func(key string) bool {
			routed, err := producer.Publish(&message.Routing{Key: key}, build("m"), nil, true)
			r.must(err)
			producer.session.Flush()
			return routed
		}
		r.wantEqual("routed to nothing", []bool{publish("a,*?"), publish("a,*?"), r.hasQueue("a,*?")}, []bool{false, false, false})
		r.wantEqual("warnings", r.logs.count("leads to no queue"), 1)
		p.declareAs(QueueSpec{Name: "a,*?"})
		r.wantEqual("routed once it exists", publish("a,*?"), true)
		d := p.wantHeld("a,*?", "m")[0]
		r.wantEqual("routing and note", []any{d.Routing(), d.Note == nil}, []any{message.Routing{Key: "a,*?"}, true})

		temporary, err := p.Destinations.CreateTemporary(message.Queue)
		r.must(err)
		r.wantEqual("a temporary and a composite", publish(temporary.String()) && publish("both"), true)
		p.subscribe(temporary.String(), Subscription{}).expect("m")
		p.wantHeld("copy", "m")
		stats, _ := r.Exchange("")
		r.wantEqual("counters", []int64{stats.Published, stats.Routed, stats.Unroutable}, []int64{5, 3, 2})
	}, func(s *policy.Settings) {
		s.Composites = []policy.Composite{{From: list("both")[0], To: []policy.Forward{{Destination: list("copy")[0]}}}}
	})
}

func TestAQueueGetsAMessageOnceThroughLoopsAndFurtherKeys(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.exchange("front", policy.TopicExchange)
		r.must(p.Exchanges.Declare(policy.Exchange{Name: "back", Type: policy.FanoutExchange, Internal: true}))
		p.link("front", "back", "eu.*")
		p.link("back", "front", "")
		p.link("back", "amq.topic", "")
		p.link("amq.topic", "front", "#")
		p.bound("q", "back", "")
		p.bound("q", "front", "#")
		p.bound("hidden", "front", "secret")
		listener := r.listen("/topic/eu.*")
		to := message.Routing{Exchange: "front", Key: "eu.a", CC: []string{"us.b"}, BCC: []string{"secret"}}
		_, err := p.Publisher().Publish(&to, build("m"), nil, true)
		r.must(err)
		p.sync()
		r.wantEqual("routing", p.wantHeld("q", "m")[0].Routing(), to)
		p.wantHeld("hidden", "m")
		listener.expect("m")
		r.wantError(p.Publisher().Aim(&message.Routing{Exchange: "back"}), ErrDenied)
		r.wantError(p.Publisher().Aim(&message.Routing{Exchange: "none"}), ErrNotFound)
		r.wantError(p.Publisher().Aim(&message.Routing{CC: make([]string, maxFurtherKeys+1)}), ErrLimit)
	})
}

func TestAlternateExchangeTakesWhatMatchesNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		r.must(p.Exchanges.Declare(policy.Exchange{Name: "main", Alternate: "spare"}))
		p.bound("known", "main", "known")
		producer := p.Publisher()
		routes := func() bool {
			routed, err := producer.Publish(&message.Routing{Exchange: "main", Key: "other"}, build("other"), nil, true)
			r.must(err)
			return routed
		}
		r.wantEqual("while it is missing", routes(), false)
		r.must(p.Exchanges.Declare(policy.Exchange{Name: "spare", Alternate: "main"}))
		r.wantEqual("in a loop", routes(), false)
		p.bound("rest", "spare", "other")
		p.bound("rest", "spare", "known")
		r.wantEqual("with a binding", routes(), true)
		p.publish("main", "known")
		p.wantHeld("rest", "other")
	})
}

func TestTopicExchangeIsTheTopics(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		early := p.producer("/topic/a.b.eu")
		p.bound("eu", "amq.topic", "#.eu")
		p.bound("all", "amq.topic", "#")
		p.link("amq.topic", "amq.match", "a.#")
		p.bound("red", "amq.match", "", header("colour", "red"))
		r.must(early.Send(build("red", with("colour", "red")), nil))
		r.must(early.Send(build("blue", with("colour", "blue")), nil))
		p.sync()
		r.wantEqual("routing", p.wantHeld("eu", "red blue")[0].Routing(), message.Routing{Exchange: "amq.topic", Key: "a.b.eu"})
		p.wantHeld("red", "red")

		p.bound("made", "amq.topic", "ActiveMQ.Advisory.Queue")
		wild, virtual := r.listen("/topic/order.>"), r.listen("Consumer.a.VirtualTopic.x")
		before := r.registry.Size()
		p.publish("amq.topic", "order.1 order.2 VirtualTopic.x ActiveMQ.Advisory.Forged")
		r.wantEqual("destinations made by keys", r.registry.Size(), before)
		r.wantEqual("topic", wild.expect("order.1 order.2")[1].Destination.String(), "topic://order.2")
		virtual.expect("VirtualTopic.x")
		p.wantHeld("all", "red blue order.1 order.2 VirtualTopic.x")
		if got := bodiesOf(p.read("made", Subscription{}).take()); !strings.Contains(got, "queue://Consumer.a.VirtualTopic.x") {
			t.Errorf("the advisories were %q", got)
		}
	}, func(s *policy.Settings) { s.Advisories = true })
}

func TestASteadyKeyFollowsSubscribersToATopicThatDoesNotExist(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		r.wantEqual("with none", p.publish("amq.topic", "a.b"), "")
		c := r.listen("/topic/a.*")
		r.wantEqual("with one", p.publish("amq.topic", "a.b"), "a.b")
		c.expect("a.b")
		c.leave()
		r.wantEqual("after it", p.publish("amq.topic", "a.b"), "")
		p.publish("amq.topic", "a.b", with(message.Retain, "true"))
		r.listenWith("/topic/a.b", Subscription{Retroactive: true}).expect("a.b")
	})
}

func TestChangingKeysKeepTheCacheSmall(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.publish("amq.direct", numbers(0, 10*maxCachedWeight))
		if n := len(p.routes.routes); n > maxCachedWeight {
			t.Errorf("%d routes are kept", n)
		}
	})
}

func TestExchangesAreDeclaredAndDeletedByTheRules(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.exchange("amq.topic", policy.TopicExchange)
		p.exchange("x", policy.DirectExchange)
		p.bound("q", "x", "k")
		for i, c := range []struct{ err, want error }{
			{p.Exchanges.Declare(policy.Exchange{Name: "x"}), ErrInvalid},
			{p.Exchanges.Declare(policy.Exchange{Name: "x", Durable: true, Alternate: "y"}), ErrInvalid},
			{p.Exchanges.Declare(policy.Exchange{Name: "amq.mine"}), ErrDenied},
			{p.Exchanges.Declare(policy.Exchange{Durable: true}), ErrDenied},
			{p.Exchanges.Declare(policy.Exchange{Name: strings.Repeat("x", 256)}), ErrInvalid},
			{p.Exchanges.Find("y"), ErrNotFound},
			{p.Exchanges.Delete("x", true), ErrInUse},
			{p.Exchanges.Delete("amq.direct", false), ErrDenied},
			{p.Exchanges.Delete("y", false), nil},
			{p.Exchanges.Bind(policy.Binding{Target: "q"}), ErrDenied},
			{p.Exchanges.Bind(policy.Binding{Source: "y", Target: "q"}), ErrNotFound},
			{p.Exchanges.Bind(policy.Binding{Source: "x", Target: "none"}), ErrNotFound},
			{p.Exchanges.Bind(policy.Binding{Source: "x", Target: "q", Arguments: []policy.Argument{header("x-match", "most")}}), ErrInvalid},
			{p.Exchanges.Unbind(policy.Binding{Source: "y", Target: "none"}), nil},
			{p.Exchanges.Declare(policy.Exchange{Name: "second"}), ErrLimit},
			{p.Exchanges.Bind(policy.Binding{Source: "x", Target: "q", Key: "second"}), ErrLimit},
			{p.Exchanges.Bind(policy.Binding{Source: "x", Target: "q", Key: "k"}), nil},
		} {
			t.Log("case", i)
			r.wantError(c.err, c.want)
		}
	}, func(s *policy.Settings) { s.Limits.Destinations = 2 })
}

func TestBindingsGoWithEitherEndAndAutoDeleteCascades(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for _, name := range []string{"a", "b"} {
			r.must(p.Exchanges.Declare(policy.Exchange{Name: name, Durable: true, AutoDelete: true}))
		}
		p.link("a", "b", "k")
		p.link("amq.direct", "a", "k")
		p.bound("q", "b", "k")
		r.wantEqual("routed", p.publish("amq.direct", "k"), "k")
		_, err := p.Queues.Delete("q", false, false)
		r.must(err)
		p.declareAs(QueueSpec{Name: "q", Durable: true})
		r.wantEqual("routed", p.publish("amq.direct", "k"), "")
		for range 2 {
			r.wantEqual("left", []any{r.hasExchange("a"), r.hasExchange("b"), len(r.BindingsFrom("amq.direct"))}, []any{false, false, 0})
			r.crash()
		}
	})
}

func TestTopologySurvivesACrashAndARestore(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		r.must(p.Exchanges.Declare(policy.Exchange{Name: "front", Type: policy.TopicExchange, Durable: true, Alternate: "amq.fanout"}))
		r.must(p.Exchanges.Declare(policy.Exchange{Name: "fleeting"}))
		p.link("front", "amq.headers", "eu.#")
		p.link("front", "fleeting", "#")
		p.bound("q", "amq.headers", "\xff", header("x-match", "any"), header("colour", "red"), policy.Argument{Name: "n", Value: message.IntValue(message.Byte, 5)})
		p.bound("unbound", "front", "#")
		r.must(p.Exchanges.Unbind(policy.Binding{Source: "front", Target: "unbound", Key: "#"}))
		p.declareAs(QueueSpec{Name: "transient"})
		r.must(p.Exchanges.Bind(policy.Binding{Source: "front", Target: "transient", Key: "#"}))
		p.publish("front", "eu.1", with("colour", "red"))
		bindings := r.BindingsTo("q", false)

		var backup bytes.Buffer
		_, err := r.Backup(r.Context(), &backup)
		r.must(err)
		check := func() {
			p = r.connect()
			front, _ := r.Exchange("front")
			r.wantEqual("exchange", []any{front.Alternate, front.Bindings}, []any{"amq.fanout", 1})
			r.wantEqual("transient ones", r.hasExchange("fleeting") || r.hasQueue("transient"), false)
			r.wantEqual("bindings", r.BindingsTo("q", false), bindings)
			p.publish("front", "eu.2", func(b *message.Builder) { b.AddProperty("n", message.IntValue(message.Int, 5)) })
			r.wantEqual("routing", p.wantHeld("q", "eu.1 eu.2")[0].Routing(), message.Routing{Exchange: "front", Key: "eu.1"})
		}
		r.crash()
		check()

		r.stopBroker()
		r.must(r.disk.Close())
		r.disk = &diskStore{Store: memorystore.New()}
		verified, err := transfer.OpenBackup(r.Context(), bytes.NewReader(backup.Bytes()))
		r.must(err)
		_, err = verified.Restore(r.Context(), r.disk, nil)
		r.must(err)
		r.start()
		check()
	})
}

func TestConfiguredTopologyFollowsReloads(t *testing.T) {
	binding := policy.Binding{Source: "x", Target: "q", Key: "a.*"}
	bubble(t, func(r *rig) {
		p := r.connect()
		r.wantEqual("routed", p.publish("x", "a.b a.*"), "a.*")
		r.wantError(p.Exchanges.Delete("x", false), ErrDenied)
		r.wantError(p.Exchanges.Unbind(binding), ErrDenied)
		p.bound("own", "x", "own")
		_, err := p.Queues.Delete("q", false, false)
		r.must(err)

		expires := r.queueArguments("x-expires", message.IntValue(message.Long, 1e9))
		r.reload(func(s *policy.Settings) {
			s.Exchanges = []policy.Exchange{{Name: "x", Type: policy.TopicExchange}}
			s.Queues = []policy.Queue{{Name: "q", Arguments: expires}}
		})
		r.wantEqual("the other exchange", r.hasExchange("unused"), false)
		r.wantEqual("routed", p.publish("x", "a.b own"), "a.b own")
		p.wantHeld("q", "a.b")
		_, err = p.Queues.Declare(QueueSpec{Name: "q", Durable: true})
		r.wantError(err, ErrInvalid)
		p.declareAs(QueueSpec{Name: "q", Durable: true, Arguments: expires})

		r.reload(func(s *policy.Settings) { s.Exchanges, s.Bindings = nil, nil })
		r.wantEqual("routed by the client's binding alone", p.publish("x", "a.b own"), "own")
		r.crash()
		r.wantEqual("after a crash", r.connect().publish("x", "a.b own"), "own")
	}, func(s *policy.Settings) {
		s.Exchanges, s.Bindings = []policy.Exchange{{Name: "x"}, {Name: "unused"}}, []policy.Binding{binding}
	})
}

func TestTransactionsAndDelaysKeepTheirKeys(t *testing.T) {
	for name, pad := range map[string]int{"in memory": 1, "staged": 300 << 10} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				p := r.connect()
				p.bound("a,b", "amq.direct", "k,1")
				p.bound("a,b", "amq.direct", "k2")
				tx, producer, to := p.begin(), p.Publisher(), message.Routing{Exchange: "amq.direct", Key: "k,1", BCC: []string{"k2"}}
				for _, m := range []message.Message{build("later", with("AMQ_SCHEDULED_DELAY", "1000")), build("now", padded(pad))} {
					routed, err := producer.Publish(&to, m, tx, true)
					r.wantEqual("routed", []any{routed, err}, []any{true, nil})
				}
				routed, err := producer.Publish(&message.Routing{Exchange: "amq.direct", Key: "late"}, build("returned"), tx, true)
				r.wantEqual("routed", []any{routed, err, tx.stage != nil}, []any{false, nil, pad > 1})
				p.bound("a,b", "amq.direct", "late")
				r.must(tx.Commit())
				p.sync()
				r.crash()
				r.pass(2 * time.Second)
				got := r.connect().read("a,b", Subscription{}).take()
				r.wantEqual("bodies", strings.ReplaceAll(bodiesOf(got), "'", ""), "now later")
				for _, d := range got {
					r.wantEqual("routing", d.Routing(), to)
				}
			}, func(s *policy.Settings) { s.Limits.MemoryBytes = 1 << 20 })
		})
	}
}

func TestQueueShowsWhoWaitsToReachItThroughAnExchange(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.bound("q", "amq.fanout", "")
		p.publish("", "q", with(message.ScheduledDelay, "1000"))
		r.disk.setStatus(storage.Status{Full: true})
		_, err := p.Publisher().Publish(&message.Routing{Exchange: "amq.fanout"}, build("m"), nil, true)
		r.wantError(err, ErrFull)
		r.wantEqual("scheduled and blocked", []any{r.inspect("q").Scheduled, r.inspect("q").BlockedProducers}, []any{int64(1), 1})
	})
}

func TestMandatoryMessageOutlivesAnUnbindBeforeItsCommit(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.bound("q", "amq.direct", "k")
		tx := p.begin()
		_, err := p.Publisher().Publish(&message.Routing{Exchange: "amq.direct", Key: "k"}, build("m"), tx, true)
		r.must(err)
		r.must(p.Exchanges.Unbind(policy.Binding{Source: "amq.direct", Target: "q", Key: "k"}))
		r.must(tx.Commit())
		p.wantHeld("q", "m")
	})
}

func TestSubscriberOfAnExchangeHasAPrivateQueue(t *testing.T) {
	bubble(t, func(r *rig) {
		p, before := r.connect(), r.registry.Size()
		p.exchange("x", policy.TopicExchange)
		from := func(exchange string) Subscription {
			return Subscription{Destinations: []message.Destination{message.Routing{Exchange: exchange, Key: "out.#"}.Destination()}}
		}
		_, err := p.Subscribe(from("none"))
		r.wantError(err, ErrNotFound)
		c, err := p.Subscribe(from("x"))
		r.must(err)
		to := message.Routing{Exchange: "x", Key: "out.a"}
		producer, err := p.Producer(to.Destination())
		r.must(err)
		r.must(producer.Send(build("m"), nil))
		p.sync()
		r.wantEqual("routing", (&taker{Consumer: c, p: p}).expect("m")[0].Routing(), to)
		c.Close()
		r.wantEqual("what is left", []any{r.registry.Size(), len(r.BindingsFrom("x"))}, []any{before, 0})
	})
}

func TestAMissNamesTheNearestBinding(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.exchange("t", policy.TopicExchange)
		for i, key := range []string{"orders.*.created", "invoices.#", "orders.*.shipped.#"} {
			p.bound("q", "t", key)
			p.bound("q", "amq.direct", key)
			p.bound("q", "amq.headers", key, header("region", "eu"), header("size", strings.Repeat(strconv.Itoa(i), 3)))
		}
		r.wantEqual("before any", r.LastMiss("t") == nil, true)
		p.publish("t", "order.12345678.shipped")
		p.publish("amq.direct", "Invoices.#")
		p.publish("amq.headers", "k", with("region", "eu"), with("size", "00"))
		r.wantEqual("nearest", []string{r.LastMiss("t").Key, r.LastMiss("t").Nearest.Key, r.LastMiss("amq.direct").Nearest.Key, r.LastMiss("amq.headers").Nearest.Key},
			[]string{"order.12345678.shipped", "orders.*.shipped.#", "invoices.#", "orders.*.created"})
	})
}

func TestAMisspelledWordIsNearerThanAnotherWord(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.exchange("t", policy.TopicExchange)
		p.bound("q", "t", "a.#")
		p.bound("q", "t", "*.cancelled")
		p.publish("t", "b.canceld")
		r.wantEqual("nearest", r.LastMiss("t").Nearest.Key, "*.cancelled")
	})
}

func TestRightsToExchangesAndDeclaredQueues(t *testing.T) {
	bubble(t, func(r *rig) {
		admin := r.connect()
		admin.exchange("app.x", policy.FanoutExchange)
		admin.exchange("secret", policy.FanoutExchange)
		admin.bound("secret", "app.x", "")
		admin.declareAs(QueueSpec{Name: "app.q", Durable: true})
		admin.send("app.used", "m")
		everyone := []string{auth.Everyone}
		var err error
		r.auth, err = auth.New(auth.Config{Rules: []auth.Rule{
			{Destination: list("app.>")[0], Write: everyone}, {Destination: list("own.>")[0], Admin: everyone},
			{Destination: list("/topic/app.>")[0], Write: everyone, Read: everyone},
			{Destination: list("/topic/news.*")[0], Read: everyone}, {Destination: list("/topic/own.>")[0], Admin: everyone},
		}})
		r.must(err)
		p := r.connect()
		aim := func(to message.Routing) error { return p.Publisher().Aim(&to) }
		r.must(aim(message.Routing{Exchange: "secret"}))
		r.reload()
		declare := func(spec QueueSpec) error { _, err := p.Queues.Declare(spec); return err }
		bind := func(source, target, key string) error {
			return p.Exchanges.Bind(policy.Binding{Source: source, Target: target, Key: key})
		}
		private := p.declareAs(QueueSpec{Exclusive: true})
		deadLetters := func(exchange string) policy.Arguments {
			return r.queueArguments("x-dead-letter-exchange", message.StringValue(exchange))
		}
		for i, err := range []error{
			aim(message.Routing{Key: "app.q"}), aim(message.Routing{Key: private}), aim(message.Routing{Exchange: "app.x"}),
			aim(message.Routing{Exchange: "amq.topic", Key: "app.a"}), bind("amq.topic", private, "news.*"), bind("app.x", "app.q", ""),
			declare(QueueSpec{Name: "app.q", Durable: true}), declare(QueueSpec{Name: "app.used"}), declare(QueueSpec{Name: "own.a", Arguments: deadLetters("app.x")}),
			p.Exchanges.Declare(policy.Exchange{Name: "app.x", Type: policy.FanoutExchange, Durable: true}), p.Exchanges.Find("amq.topic"),
		} {
			if err != nil {
				t.Errorf("case %d: %v", i, err)
			}
		}
		_, purge := p.Queues.Purge("app.q")
		_, remove := p.Queues.Delete("app.q", false, false)
		_, read := p.tryRead("app.q", Subscription{})
		_, find := p.Queues.Find("secret")
		for i, err := range []error{
			purge, remove, read, find,
			aim(message.Routing{Exchange: "secret"}), aim(message.Routing{Key: "app.q", BCC: []string{"secret"}}), aim(message.Routing{Exchange: "amq.topic", Key: "news.a"}),
			bind("amq.topic", private, "news.#"), bind("secret", private, ""), bind("app.x", "secret", ""),
			p.Exchanges.Bind(policy.Binding{Source: "app.x", Target: "amq.topic", ToExchange: true}),
			declare(QueueSpec{Name: "app.new"}), declare(QueueSpec{}), declare(QueueSpec{Name: "app.used", Arguments: deadLetters("app.x")}),
			declare(QueueSpec{Name: "own.b", Arguments: deadLetters("secret")}), declare(QueueSpec{Name: "own.b", Arguments: deadLetters("")}),
			p.Exchanges.Declare(policy.Exchange{Name: "app.y"}), p.Exchanges.Declare(policy.Exchange{Name: "own.x", Alternate: "secret"}), p.Exchanges.Delete("app.x", false),
		} {
			t.Log("case", i)
			r.wantError(err, ErrDenied)
		}
	})
}

// A dead letter that keeps its own key goes wherever that names, and a fanout exchange takes any key.
func TestDeadLettersCannotCarryAMessageToATopicWithoutTheRight(t *testing.T) {
	bubble(t, func(r *rig) {
		everyone := []string{auth.Everyone}
		var err error
		r.auth, err = auth.New(auth.Config{Rules: []auth.Rule{{Destination: list(">")[0], Write: everyone, Admin: everyone}}})
		r.must(err)
		r.reload()
		p, spec := r.connect(), QueueSpec{Name: "q", Arguments: r.queueArguments("x-dead-letter-exchange", message.StringValue(""))}
		_, err = p.Queues.Declare(spec)
		r.wantError(err, ErrDenied)
		r.must(spec.Arguments.Set("x-dead-letter-routing-key", message.StringValue("dead")))
		p.declareAs(spec)
	})
}

func TestALargeBindingCountsAsSeveralTowardTheLimit(t *testing.T) {
	for _, b := range []policy.Binding{
		{Source: "amq.topic", Target: "q", Key: strings.Repeat(".", 250)},
		{Source: "amq.direct", Target: "q", Arguments: []policy.Argument{header("a", strings.Repeat("v", 4000))}},
	} {
		bubble(t, func(r *rig) {
			p, small := r.connect(), policy.Binding{Source: "amq.topic", Target: "q", Key: "a.b.c.d.e.f"}
			p.declareAs(QueueSpec{Name: "q"})
			r.must(p.Exchanges.Bind(b))
			r.wantError(p.Exchanges.Bind(small), ErrLimit)
			r.must(p.Exchanges.Unbind(b))
			for n := range 5 {
				small.Key += strconv.Itoa(n)
				r.must(p.Exchanges.Bind(small))
			}
		}, func(s *policy.Settings) { s.Limits.Destinations = 5 })
	}
}
