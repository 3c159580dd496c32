//go:build compare && linux

package compare

import (
	"time"

	"github.com/ferrymq/ferry/protocol/bench"
)

// warmRuns is how many rounds a warm-up has, because connecting and closing undo some of what a JVM has compiled.
const warmRuns = 4

// A loadKind stands for the code that a load runs, in a broker or in a client.
type loadKind struct {
	in, out           bench.Protocol
	persistent, topic bool
}

// A warmer runs loads that are not measured.
type warmer struct{ generator }

// jvmWarmUp is the time that a JVM gets before a shape, given what it has been warmed with, to which it adds.
func (b warmer) jvmWarmUp(warmed map[loadKind]bool, s shape) time.Duration {
	kind := loadKind{s.in, s.out, s.Persistent, s.Topic}
	defer func() { warmed[kind] = true }()
	switch {
	case len(warmed) == 0:
		return b.warmUp
	case !warmed[kind]:
		return b.warmUp / 2
	default:
		return b.warmUp / 6
	}
}

// warm runs a workload without measuring it. Only a JVM gets faster as it runs.
func (b warmer) warm(w workload) (err error) {
	length := b.warmUp / 12
	if w.shape.program == java { // Every broker gets the same time, since the client is a JVM too.
		length = b.jvmWarmUp(b.program(java).warmed, w.shape) * 3 / 2
	} else if b.isJVM() {
		length = b.jvmWarmUp(b.warmed, w.shape)
	}
	switch {
	case length == 0:
	case w.setup.cluster:
		_, err = b.clusterRound(w.shape, length)
	case w.shape.program != nil:
		for i := 0; i < warmRuns && err == nil; i++ {
			_, err = b.programRound(w.shape, length/warmRuns)
		}
	default:
		err = b.warmWithGenerator(w.shape, length)
	}
	return err
}

// warmWithGenerator spends half of the time unpaced and with few receipts, because a JIT counts
// calls, and a paced or sync-bound load makes too few. Erlang compiles at load, so RabbitMQ gains
// nothing from sparse receipts, and its quorum queues can reorder messages under them.
// With durable subscribers they would only build up a backlog that outlasts the warm-up.
func (b warmer) warmWithGenerator(s shape, length time.Duration) error {
	plain := b.load(s)
	plain.Duration = length / warmRuns
	fast := plain
	fast.Rate, fast.Sparse = 0, plain.In.Protocol == bench.STOMP && b.name != rabbitMQ && !s.Durable
	for i, load := range [warmRuns]bench.Load{fast, fast, plain, plain} {
		load.Tag = uint16(i + 1)
		if _, err := bench.Run(b.ctx, load); err != nil {
			return err
		}
	}
	return nil
}
