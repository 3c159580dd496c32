//go:build compare && linux

package compare

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/protocol/bench"
)

// A generator puts loads on a broker that is running, and measures them. The rounds of workloads are made of its steps.
type generator struct{ *broker }

// load aims a shape at the broker.
func (b generator) load(s shape) bench.Load {
	l := s.Load
	l.BodyBytes, l.In, l.Out, l.Routes = cmp.Or(l.BodyBytes, kibibyte), b.endpoint(s.in), b.endpoint(s.out), b.routes(s)
	if s.driver != nil {
		l.In.Driver, l.Out.Driver = s.driver, s.driver
	}
	return l
}

// routes names destinations that nothing has used before, except that a set of
// many is made once: a broker would otherwise hold more of them in each round.
func (b generator) routes(s shape) []bench.Route {
	stem, declared := b.manyQueues[s.destinations]
	if !declared {
		stem = "compare" + rand.Text()[:8]
	}
	if s.destinations > 1 {
		b.manyQueues[s.destinations] = stem
	}
	var names []string
	var routes []bench.Route
	for i := range max(s.destinations, 1) {
		name := fmt.Sprint(stem, ".", i)
		route := bench.Route{To: b.spell(name, s.Topic, s.in), From: b.spell(name, s.Topic, s.out)}
		if s.wildcards {
			route.To, route.From = route.To+".x", route.From+".*"
		}
		names, routes = append(names, name), append(routes, route)
	}
	if b.name == rabbitMQ && !s.Topic && !declared {
		b.declare(names, s.Persistent)
	} else if b.native != nil && s.Persistent {
		b.native.declare(names[0])
	}
	return routes
}

func (b generator) spell(name string, topic bool, over bench.Protocol) string {
	switch {
	case b.native != nil:
		return name
	case topic:
		return "/topic/" + name
	case over == bench.AMQP091:
		return name
	case b.name == rabbitMQ && over == bench.AMQP:
		return "/queues/" + name
	case b.name == rabbitMQ:
		return "/amq/queue/" + name
	case over == bench.AMQP && b.name != artemis: // which would make a topic of a bare name
		return name
	default:
		return "/queue/" + name
	}
}

// measure runs a load. Its figures count the messages received or, if it has no consumers, those sent.
func (b generator) measure(load bench.Load) (*bench.Result, []report.Figure, error) {
	var brokerCPU, ownCPU time.Duration
	load.Started = func() { b.nodes.resetPeak(); brokerCPU, ownCPU = b.nodes.cpu(), cpuTime(os.Getpid()) }
	load.Finished = func() { ownCPU = cpuTime(os.Getpid()) - ownCPU; brokerCPU = b.nodes.cpu() - brokerCPU }
	r, err := bench.Run(b.ctx, load)
	if err != nil {
		return nil, nil, err
	}
	messages := float64(r.Received)
	if load.Consumers == 0 {
		messages = float64(r.Sent)
	}
	if messages == 0 {
		return nil, nil, fmt.Errorf("%v is too short for a round", load.Duration)
	}
	speed := []report.Figure{figure(rate, messages/r.Elapsed.Seconds())}
	if load.Rate > 0 {
		speed = []report.Figure{figure(p50, micros(r.Latency.Percentile(50))), figure(p99, micros(r.Latency.Percentile(99)))}
	}
	return r, append(speed, b.costs(brokerCPU, ownCPU, messages)...), nil
}

func (b generator) costs(brokerCPU, ownCPU time.Duration, received float64) []report.Figure {
	return []report.Figure{figure(cpu, micros(brokerCPU)/received), figure(peakMemory, b.nodes.peakMiB()), figure(generatorCPU, micros(ownCPU)/received)}
}

// phase runs one part of a long workload, under the profiler if there is one.
func (b generator) phase(name string, load bench.Load) (r *bench.Result, err error) {
	err = b.profile(name, b.length, func() error {
		r, err = bench.Run(b.ctx, load)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}
