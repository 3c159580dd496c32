//go:build compare && linux

package compare

import (
	"fmt"
	"slices"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/protocol/bench"
)

const (
	limitsName = "limits"
	kibibyte   = 1024
	million    = 1_000_000
)

type workload struct {
	name  string
	round func(generator, workload) ([]report.Figure, error)
	shape shape
	setup setup
	peers []string
	// cold gives each round a new broker, with no warm-up. long takes -long-rounds in place of -rounds.
	cold, long bool
	// baseline is the workload of which this one is a variant, for ferry alone.
	baseline string
	targets  []report.Target
}

// A shape is a load that has yet to be given a broker and destinations.
type shape struct {
	bench.Load
	// in and out are STOMP if they are empty.
	in, out      bench.Protocol
	destinations int
	wildcards    bool
	viaFollower  bool
	// driver, unless nil, is a Go client library, and program one in another language.
	driver  bench.Driver
	program *language
	java    javaShape
}

var (
	transient    = shape{Load: bench.Load{Producers: 1, Consumers: 1}}
	paced        = shape{Load: bench.Load{Producers: 1, Consumers: 1, Rate: 5000}}
	durable1     = shape{Load: bench.Load{Producers: 1, Consumers: 1, Persistent: true, Confirms: 1}}
	durable16    = shape{Load: bench.Load{Producers: 16, Consumers: 4, Persistent: true, Confirms: 1}}
	pipelined    = shape{Load: bench.Load{Producers: 1, Consumers: 1, Persistent: true, Confirms: 256}}
	transactions = shape{Load: bench.Load{Producers: 4, Consumers: 1, Persistent: true, Transaction: 10, Confirms: 1}}
	filling      = shape{Load: bench.Load{Producers: 1, Persistent: true, Confirms: 16, Sparse: true}}

	allPeers = []string{activeMQ, artemis, rabbitMQ, natsServer}
	// NATS speaks only its own protocol.
	allButNATS   = []string{activeMQ, artemis, rabbitMQ}
	jvmPeers     = []string{activeMQ, artemis}
	onlyActiveMQ = []string{activeMQ}
	onlyRabbitMQ = []string{rabbitMQ}
	// Artemis and RabbitMQ are far behind NATS in transient, and so are left out of its variants.
	activeMQAndNATS = []string{activeMQ, natsServer}
)

func (s shape) sized(bodyBytes int) shape         { s.BodyBytes = bodyBytes; return s }
func (s shape) counted(count int64) shape         { s.Count = count; return s }
func (s shape) over(in, out bench.Protocol) shape { s.in, s.out = in, out; return s }
func (s shape) drivenBy(d bench.Driver) shape     { s.driver = d; return s }
func (s shape) runBy(l *language) shape           { s.program = l; return s }

func manyQueues(n int) shape {
	return shape{Load: bench.Load{Producers: 4, Consumers: 10}, destinations: n}
}

func manyConsumers(n int) shape { return shape{Load: bench.Load{Producers: 1, Consumers: n}} }

func manySelectors(n int) shape {
	return shape{Load: bench.Load{Producers: 1, Consumers: 10, Topic: true, Selectors: n}}
}

func manyWildcards(n int) shape {
	return shape{Load: bench.Load{Producers: 1, Consumers: 10, Topic: true}, destinations: n, wildcards: true}
}

func (w workload) includes(broker string) bool {
	return broker == report.Ferry || broker == report.Beside && !w.setup.cluster || slices.Contains(w.peers, broker)
}

// canFollow reports whether a peer that has served previous may serve w without a restart.
func (w workload) canFollow(previous workload) bool {
	bothJava := w.shape.program == java && previous.shape.program == java
	return !w.cold && !previous.cold && (w.setup == previous.setup || bothJava)
}

func traffic(name string, s shape, setup setup, peers []string, targets ...report.Target) workload {
	w := workload{name: name, round: trafficRound, shape: s, setup: setup, peers: peers, targets: targets}
	if s.program != nil {
		w.round = programTrafficRound
	}
	return w
}

// andBare also runs a workload on the bare relay, which shows what the machine allows.
func (w workload) andBare() workload {
	w.peers = append(slices.Clip(w.peers), report.Bare)
	return w
}

func times(metric report.Metric, n float64) report.Target {
	if metric.Better == report.Lower {
		return report.Target{Metric: metric, Times: n, Text: fmt.Sprintf("1/%g", n)}
	}
	return report.Target{Metric: metric, Times: n, Text: fmt.Sprintf("%g×", n)}
}

func atMost(metric report.Metric, limit float64) report.Target {
	return report.Target{Metric: metric, Times: 1, Limit: limit, Text: fmt.Sprintf("at most %g", limit)}
}

func within(metric report.Metric, n float64, baseline string) report.Target {
	return report.Target{Metric: metric, Times: 1 / n, Baseline: baseline, Text: fmt.Sprintf("at most %g of `%s`", n, baseline)}
}

func allWorkloads() []workload {
	return slices.Concat([]workload{{name: limitsName, cold: true}}, againstPeers(), overJMS(), onClusters(), variants(), survey(), furtherGrowth(), growth())
}

// againstPeers keeps together the workloads that share a setup, with last the one that leaves most behind.
func againstPeers() []workload {
	twice := times(rate, 2)
	syncBound := report.Target{Metric: rate, Times: 1.5, Text: "1.5×, or 75% of the sync rate",
		Or: &report.Target{Times: 0.75, Baseline: limitsName, BaselineMetric: syncRate}}
	settled, unconfirmed := transient.over(bench.AMQP, bench.AMQP), transient.over(bench.AMQP091, bench.AMQP091)
	durableAMQP, durableAMQP091 := pipelined.over(bench.AMQP, bench.AMQP), pipelined.over(bench.AMQP091, bench.AMQP091)
	fanout := shape{Load: bench.Load{Producers: 1, Consumers: 10, Topic: true}}
	durableFanout := shape{Load: bench.Load{Producers: 1, Consumers: 10, Topic: true, Durable: true, Persistent: true, Confirms: 256}}
	return []workload{
		traffic("transient", transient, streaming, allPeers, twice).andBare(),
		traffic("transient-16b", transient.sized(16), streaming, activeMQAndNATS, twice).andBare(),
		traffic("transient-64k", transient.sized(64*kibibyte), streaming, allPeers, twice).andBare(),
		traffic("fanout", fanout, streaming, activeMQAndNATS, times(rate, 2.5)).andBare(),
		traffic("stomp.py-transient", transient.runBy(python), streaming, allButNATS, times(cpu, 2)),
		traffic("amqp-transient", settled, streaming, allButNATS, twice),
		traffic("go-amqp-transient", settled.drivenBy(goAMQP{}), streaming, allButNATS, times(cpu, 6)).andBare(),
		traffic("amqp091-transient", unconfirmed, streaming, onlyRabbitMQ, twice),
		traffic("amqp091-go-transient", unconfirmed.drivenBy(amqp091Go{}), streaming, onlyRabbitMQ, times(cpu, 2)),
		traffic("selectors", manySelectors(100), streaming, jvmPeers, twice),
		traffic("consumers-100", manyConsumers(100), streaming, activeMQAndNATS, twice).andBare(),
		traffic("queues-1000", manyQueues(1000), streaming, activeMQAndNATS, twice).andBare(),

		traffic("durable-1", durable1, stock, allPeers, syncBound).andBare(),
		traffic("durable-16", durable16, stock, allPeers, times(rate, 4)).andBare(),
		traffic("durable-pipelined", pipelined, stock, allPeers, twice),
		traffic("stomp.py-durable", pipelined.runBy(python), stock, allButNATS, times(cpu, 2)),
		traffic("amqp-durable-pipelined", durableAMQP, stock, allButNATS, twice),
		traffic("go-amqp-durable", durableAMQP.drivenBy(goAMQP{}), stock, allButNATS, times(cpu, 6)).andBare(),
		traffic("amqp091-durable-pipelined", durableAMQP091, stock, onlyRabbitMQ, twice),
		traffic("amqp091-go-durable", durableAMQP091.drivenBy(amqp091Go{}), stock, onlyRabbitMQ, times(cpu, 2)),
		traffic("bridge", pipelined.over(bench.AMQP, bench.STOMP), stock, []string{artemis, rabbitMQ}, twice),
		traffic("transactions", transactions, stock, allButNATS, twice),
		traffic("durable-fanout", durableFanout, stock, allButNATS, twice),
		workload{name: "neighbour", round: neighbourRound, shape: pipelined, peers: allButNATS, long: true,
			targets: []report.Target{times(p99Filling, 2), times(p99Draining, 2)}}.andBare(),

		traffic("latency", paced, setup{noDelay: true}, allPeers, times(p50, 2), times(p99, 2), times(cpu, 4)).andBare(),
		traffic("tls", transient, setup{nagle: true, tls: true}, activeMQAndNATS, twice),
		traffic("jdbc", durable16, setup{postgres: true}, onlyActiveMQ, twice),
		traffic("jdbc-pipelined", pipelined, setup{postgres: true}, onlyActiveMQ, twice),

		{name: "backlog", round: backlogRound, shape: filling.counted(200_000), peers: allButNATS, cold: true, long: true, targets: []report.Target{
			times(fillRate, 2), times(fillMemory, 2), times(restart, 2), times(drainRate, 2), times(drainMemory, 2),
		}},
		{name: "connections", round: connectionsRound, setup: setup{nio: true}, peers: []string{activeMQ, artemis, natsServer}, cold: true, long: true,
			targets: []report.Target{times(memoryEach, 2)}},
		{name: "startup", round: startupRound, peers: activeMQAndNATS, cold: true, targets: []report.Target{times(timeToAccept, 2), times(idleMemory, 2)}},
	}
}

// variants show what one of ferry's settings changes.
func variants() (all []workload) {
	add := func(name string, s shape, yaml, baseline string) {
		w := traffic(name, s, setup{yaml: yaml}, nil)
		w.baseline = baseline
		all = append(all, w)
	}
	for _, store := range []string{"kahadb", "amq", "memory", "jdbc", "jdbc-journal"} {
		add("store-"+store, pipelined, "store: "+store, "durable-pipelined")
	}
	const syncDispatch = "defaultPolicy: {dispatchAsync: false}"
	add("async-send", durable1, "useAsyncSend: true", "durable-1")
	add("sync-dispatch", transient, syncDispatch, "transient")
	add("sync-dispatch-latency", paced, syncDispatch, "latency")
	return all
}

// growth sets ferry against itself with ten times the work.
func growth() (all []workload) {
	for _, kind := range []struct {
		name  string
		shape func(int) shape
		bare  bool
	}{{"queues", manyQueues, true}, {"consumers", manyConsumers, true}, {"wildcards", manyWildcards, false}, {"selectors", manySelectors, false}} {
		small := traffic("grow-"+kind.name+"-100", kind.shape(100), stock, nil)
		large := traffic(small.name+"0", kind.shape(1000), stock, nil, within(cpu, mostGrowth, small.name))
		large.baseline = small.name
		if kind.bare {
			small, large = small.andBare(), large.andBare()
		}
		all = append(all, small, large)
	}
	small := workload{name: "grow-backlog-1m", round: backlogRound, shape: filling.sized(16).counted(million), cold: true, long: true}
	large := small
	large.name, large.shape, large.baseline = "grow-backlog-10m", small.shape.counted(10*million), small.name
	large.targets = []report.Target{
		within(drainCPU, mostGrowth, small.name), within(fillMemory, 2, small.name), within(drainMemory, 2, small.name), within(restart, 2, small.name),
	}
	return append(all, small, large,
		workload{name: "heart-beats", round: heartBeatsRound, cold: true, long: true, targets: []report.Target{atMost(coreShare, 5)}})
}
