//go:build compare && linux

package compare

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/protocol/bench"
)

func higher(name string) report.Metric { return report.Metric{Name: name, Better: report.Higher} }
func lower(name string) report.Metric  { return report.Metric{Name: name, Better: report.Lower} }

var (
	rate, cpu, peakMemory = higher("msgs/s"), lower("CPU µs/msg"), lower("peak RSS MiB")
	generatorCPU          = report.Metric{Name: "generator CPU µs/msg"}
	p50, p99              = lower("p50 µs"), lower("p99 µs")

	fillRate, fillMemory   = higher("fill msgs/s"), lower("fill peak RSS MiB")
	drainRate, drainMemory = higher("drain msgs/s"), lower("restart and drain peak RSS MiB")
	restart, drainCPU      = lower("restart to first message ms"), lower("drain CPU µs/msg")

	p99Filling, p99Draining = lower("p99 ms while filling"), lower("p99 ms while draining")
	backlogSize             = report.Metric{Name: "messages in the backlog"}

	memoryEach, crowdMemory, coreShare = lower("RSS KiB each"), lower("RSS MiB"), lower("% of a core")
	timeToAccept, idleMemory           = lower("time to accept ms"), lower("idle RSS MiB")
)

func figure(metric report.Metric, value float64) report.Figure {
	return report.Figure{Metric: metric, Value: value}
}

func trafficRound(b generator, w workload) ([]report.Figure, error) {
	load := b.load(w.shape)
	load.Duration = b.length
	_, figures, err := b.measure(load)
	return figures, err
}

// backlogRound fills a queue that has no consumer, kills the broker, and drains the queue.
func backlogRound(b generator, w workload) ([]report.Figure, error) {
	load := b.load(w.shape)
	load.Count = int64(b.scaled(int(load.Count)))
	b.nodes.resetPeak()
	fill, err := b.phase(w.name+"-fill", load)
	if err != nil {
		return nil, err
	}
	fillPeak := b.nodes.peakMiB()

	if b.name == rabbitMQ { // killed soon after making a quorum queue, it can come back with that queue empty
		time.Sleep(5*time.Second - fill.Elapsed)
	}
	b.nodes.kill()
	if err := b.start(); err != nil {
		return nil, fmt.Errorf("restarting: %w", err)
	}
	before := b.nodes.cpu()
	drain, err := b.phase(w.name+"-drain", load.Drain(fill))
	if err != nil {
		return nil, err
	}
	count := float64(load.Count)
	return []report.Figure{
		figure(fillRate, count/fill.Elapsed.Seconds()),
		figure(fillMemory, fillPeak),
		figure(restart, micros(drain.First.Sub(b.launched))/1000),
		figure(drainRate, count/drain.Began.Add(drain.Elapsed).Sub(drain.First).Seconds()),
		figure(drainCPU, micros(b.nodes.cpu()-before)/count),
		figure(drainMemory, b.nodes.peakMiB()),
	}, nil
}

// neighbourRound times a paced durable queue while another's backlog is filled and then drained.
func neighbourRound(b generator, w workload) ([]report.Figure, error) {
	// A peer would take minutes over the whole backlog, so it is let off with a smaller one.
	const peersFillTime = 15 * time.Second
	fill := b.load(filling.counted(int64(b.scaled(million))))
	if b.name == report.Bare {
		return b.besideStreams(w)
	} else if !b.isFerry() {
		fill.Duration = peersFillTime
	}
	filled, whileFilling, err := b.beside(w, "-fill", fill)
	if err != nil {
		return nil, err
	}
	_, whileDraining, err := b.beside(w, "-drain", fill.Drain(filled))
	return []report.Figure{figure(p99Filling, whileFilling), figure(p99Draining, whileDraining), figure(backlogSize, float64(filled.Sent))}, err
}

// besideStreams is for the bare relay, which keeps no backlog. A persistent stream stands for the fill, and one that is not for the drain.
func (b generator) besideStreams(w workload) ([]report.Figure, error) {
	fill, drain := b.load(pipelined), b.load(transient)
	fill.Duration, drain.Duration = 3*b.length, 3*b.length
	_, whileFilling, fillErr := b.beside(w, "-fill", fill)
	_, whileDraining, drainErr := b.beside(w, "-drain", drain)
	return []report.Figure{figure(p99Filling, whileFilling), figure(p99Draining, whileDraining)}, cmp.Or(fillErr, drainErr)
}

// beside runs w's shape at a gentle pace for as long as heavy lasts.
func (b generator) beside(w workload, suffix string, heavy bench.Load) (heavyResult *bench.Result, p99Millis float64, err error) {
	// With every thread busy, Go would look for the gentle client's input only every 10 ms. A client in a process of its own has no such wait.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.NumCPU() + 4))
	var running sync.WaitGroup
	var heavyErr error
	done := make(chan struct{})
	stop := sync.OnceFunc(func() { close(done) })
	heavy.Finished = stop
	light := b.load(w.shape)
	light.Rate, light.Stop = 500, done
	light.AnyOrder = b.name == artemis // which reorders a few of these messages
	light.Started = func() {
		running.Go(func() {
			defer stop()
			heavyResult, heavyErr = b.phase(w.name+suffix, heavy)
		})
	}
	r, err := bench.Run(b.ctx, light)
	running.Wait()
	if err = cmp.Or(err, heavyErr); err != nil {
		return nil, 0, err
	}
	return heavyResult, micros(r.Latency.Percentile(99)) / 1000, nil
}

// withCrowd subscribes many clients to one topic, and calls idle. Then one message must reach them all.
func (b generator) withCrowd(count int, heartBeat time.Duration, idle func() error) error {
	ctx, hangUp := context.WithTimeout(b.ctx, 5*time.Minute+30*b.length)
	defer hangUp()
	one := b.load(shape{Load: bench.Load{Topic: true, Producers: 1, Confirms: 1, Count: 1}})
	crowd, err := bench.Gather(ctx, one.Out, one.Routes[0].From, count, heartBeat)
	if err != nil {
		return err
	}
	if err := idle(); err != nil {
		return err
	}
	if _, err := bench.Run(ctx, one); err != nil {
		return err
	}
	return crowd.Hear()
}

func connectionsRound(b generator, _ workload) ([]report.Figure, error) {
	count, before, after := b.scaled(2000), b.nodes.settledMiB(), 0.0
	err := b.withCrowd(count, 0, func() error {
		after = b.nodes.settledMiB()
		return nil
	})
	return []report.Figure{figure(memoryEach, (after-before)*kibibyte/float64(count)), figure(crowdMemory, after)}, err
}

// heartBeatsRound watches for the length of 30 rounds, which by default is one interval.
func heartBeatsRound(b generator, w workload) (figures []report.Figure, err error) {
	length := 30 * b.length
	err = b.withCrowd(b.scaled(10_000), 30*time.Second, func() error {
		return b.profile(w.name, length, func() error {
			before := b.nodes.cpu()
			select {
			case <-time.After(length):
			case <-b.ctx.Done():
			}
			figures = []report.Figure{figure(coreShare, 100*float64(b.nodes.cpu()-before)/float64(length)), figure(crowdMemory, b.nodes.rssMiB())}
			return b.ctx.Err()
		})
	})
	return figures, err
}

func startupRound(b generator, _ workload) ([]report.Figure, error) {
	return []report.Figure{figure(timeToAccept, micros(b.accepted.Sub(b.launched))/1000), figure(idleMemory, b.nodes.settledMiB())}, nil
}
