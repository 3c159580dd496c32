//go:build compare && linux

package compare

import (
	"fmt"
	"strconv"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/protocol/bench"
)

// mostGrowth is the most that a delivery may cost with ten times the work, as a multiple.
const mostGrowth = 1.2

var (
	fillCPU, onlineCPU = lower("fill CPU µs/msg"), lower("online CPU µs/msg")
	makingCPU          = lower("CPU µs to make one")
)

// furtherGrowth sets ferry against itself with more delayed messages, durable subscribers and selectors.
func furtherGrowth() (all []workload) {
	series := func(name string, sizes []int, sized func(n int) workload, metrics ...report.Metric) {
		for i, n := range sizes {
			w := sized(n)
			w.name, w.long = "grow-"+name+"-"+abbreviate(n), w.cold
			if i > 0 {
				w.baseline = all[len(all)-1].name
				for _, metric := range metrics {
					w.targets = append(w.targets, within(metric, mostGrowth, w.baseline))
				}
			}
			all = append(all, w)
		}
	}
	delayed := func(distinct int64) func(int) workload {
		return func(n int) workload {
			round := func(b generator, w workload) ([]report.Figure, error) { return delayedRound(b, w, distinct) }
			return workload{round: round, shape: filling.counted(int64(n)), cold: true}
		}
	}
	series("delayed", []int{20_000, 200_000, million}, delayed(1), cpu)
	series("delayed-scattered", []int{20_000, 200_000}, delayed(1009), cpu)
	series("durables", []int{100, 1000, 10_000}, func(n int) workload {
		return workload{round: func(b generator, w workload) ([]report.Figure, error) { return durablesRound(b, w.name, n) }, cold: true}
	}, makingCPU, onlineCPU, fillCPU, drainCPU)
	for _, kind := range []struct {
		name, form string
		topic      bool
	}{
		{"queue-selectors", "lane = '%s'", false},
		{"in-selectors", "lane IN ('%s', 'none')", true},
		{"and-selectors", "region = 'north' AND lane = '%s' AND total > 10", true},
	} {
		series(kind.name, []int{100, 1000}, func(n int) workload {
			s := manySelectors(n)
			s.Topic, s.SelectorForm, s.Headers = kind.topic, kind.form, [][]string{{"region", "north", "total", "25"}}
			return traffic("", s, stock, nil)
		}, cpu)
	}
	return all
}

func abbreviate(n int) string {
	switch {
	case n >= million:
		return strconv.Itoa(n/million) + "m"
	case n > 1000:
		return strconv.Itoa(n/1000) + "k"
	default:
		return strconv.Itoa(n)
	}
}

// cost returns the microseconds of CPU that one ferry spends on each of count things during work.
func (b generator) cost(name string, count int, work func() error) (float64, error) {
	var used time.Duration
	err := b.profile(name, b.length, func() error {
		before := b.nodes.cpu()
		defer func() { used = b.nodes.cpu() - before }()
		return work()
	})
	return micros(used) / float64(count), err
}

// delayedRound sends messages with so many distinct delays, which are long enough that all wait at once.
// The delays grow with the count, so that messages fall due at the same pace at any size.
func delayedRound(b generator, w workload, distinct int64) ([]report.Figure, error) {
	const stride, perMillisecond = 389, 125
	load := b.load(w.shape)
	load.Count, load.AnyOrder = int64(b.scaled(int(load.Count))), true
	least := load.Count / perMillisecond
	for i := range distinct {
		delay := least + least*(i*stride%distinct)/distinct
		load.Headers = append(load.Headers, []string{"AMQ_SCHEDULED_DELAY", strconv.FormatInt(delay, 10)})
	}
	cost, err := b.cost(w.name, int(load.Count), func() error {
		filled, err := bench.Run(b.ctx, load)
		if err == nil {
			_, err = bench.Run(b.ctx, load.Drain(filled))
		}
		return err
	})
	return []report.Figure{figure(cpu, cost), figure(peakMemory, b.nodes.peakMiB())}, err
}

// durablesRound makes subscriptions to one topic, publishes to them while they are online and
// then while they are not, and drains them. Each size has the same number of deliveries.
func durablesRound(b generator, name string, count int) (figures []report.Figure, err error) {
	const connections, deliveries = 10, 400_000
	messages := max(b.scaled(deliveries)/count, 1)
	load := b.load(shape{Load: bench.Load{Producers: 1, Topic: true, Persistent: true, Confirms: 8, Count: int64(messages)}})
	subscribers := make([]durableSubscriber, connections)
	for i := range subscribers {
		subscribers[i] = durableSubscriber{broker: b.broker, clientID: strconv.Itoa(i), topic: load.Routes[0].From, subscriptions: count / connections}
	}
	each := func(act func(*durableSubscriber)) {
		for i := range subscribers {
			act(&subscribers[i])
		}
	}
	publish := func() error {
		_, err := bench.Run(b.ctx, load)
		return err
	}
	consumeBeside := func(work func() error) error {
		results := make(chan error, connections)
		each(func(s *durableSubscriber) { go func() { results <- s.consume(messages) }() })
		err := work()
		for i := 0; i < connections && err == nil; i++ {
			err = <-results
		}
		return err
	}
	phase := func(suffix string, metric report.Metric, count int, work func() error) {
		if err == nil {
			var cost float64
			cost, err = b.cost(name+suffix, count, work)
			figures = append(figures, figure(metric, cost))
		}
	}
	each((*durableSubscriber).connect)
	phase("-make", makingCPU, count, func() error {
		each(func(s *durableSubscriber) { s.subscribe(); s.await() })
		return nil
	})
	phase("-online", onlineCPU, count*messages, func() error { return consumeBeside(publish) })
	each(func(s *durableSubscriber) { s.Call("DISCONNECT") })
	phase("-fill", fillCPU, count*messages, publish)
	each((*durableSubscriber).connect)
	phase("-drain", drainCPU, count*messages, func() error {
		return consumeBeside(func() error {
			each((*durableSubscriber).subscribe)
			return nil
		})
	})
	return append(figures, figure(peakMemory, b.nodes.peakMiB())), err
}

// A durableSubscriber is one connection with many durable subscriptions.
type durableSubscriber struct {
	*harness.Stomp
	broker          *broker
	clientID, topic string
	subscriptions   int
}

func (s *durableSubscriber) connect() {
	s.Stomp = harness.ConnectStomp(s.broker.t, s.broker.stomp, "client-id:"+s.clientID)
}

func (s *durableSubscriber) subscribe() {
	var frames []byte
	for i := range s.subscriptions {
		id := strconv.Itoa(i)
		frames = harness.AppendFrame(frames, "SUBSCRIBE", "", "id:"+id, "activemq.subscriptionName:"+id, "destination:"+s.topic, "ack:client-individual")
	}
	_, err := s.Conn.Write(frames)
	harness.Must(s.broker.t, err)
}

// await returns once the broker has acted on all that it was sent.
func (s *durableSubscriber) await() {
	s.Write("BEGIN", "", "transaction:t")
	s.Call("COMMIT", "transaction:t")
}

// consume acknowledges so many messages of each subscription, and fails if one gets more.
func (s *durableSubscriber) consume(messages int) error {
	const ackBytes = 2 << 10
	var acks []byte
	received := map[string]int{}
	for left := messages * s.subscriptions; left > 0; left-- {
		frame, err := s.Next(harness.Patience)
		if err != nil {
			return fmt.Errorf("%d deliveries are lost or stuck: %w", left, err)
		}
		id := frame.Headers["subscription"]
		if received[id]++; frame.Command != "MESSAGE" || received[id] > messages {
			return fmt.Errorf("a subscriber got an unexpected %s with %v", frame.Command, frame.Headers)
		}
		if acks = harness.AppendFrame(acks, "ACK", "", "id:"+frame.Headers["ack"]); len(acks) >= ackBytes || left == 1 {
			if _, err := s.Conn.Write(acks); err != nil {
				return err
			}
			acks = acks[:0]
		}
	}
	return nil
}
