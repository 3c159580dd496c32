//go:build compare && linux

// Package compare measures ferry, ActiveMQ, Artemis, RabbitMQ and NATS under the same loads,
// one broker at a time, on loopback. docs/internals/benchmarking.md has the method.
//
// It is built as a test binary, so that it starts brokers and databases as the
// other tests here do, and whatever it starts ends with a subtest.
package compare

import (
	"context"
	"fmt"
	"io"
	"log"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/storage/storetest/database"
)

// A comparison is one run.
type comparison struct {
	options
	ctx      context.Context
	out      io.Writer
	report   report.Report
	postgres *database.Server
	// group is the test of the present group of workloads, for which the programs and the instances last.
	group     *testing.T
	programs  map[programKey]*program
	instances map[string]*instance
	// journalTimeout is Artemis's journal-buffer-timeout for this disk, once it is known.
	journalTimeout string
}

func (c *comparison) run(t *testing.T) {
	c.report = report.Report{Brokers: c.brokers, Versions: map[string]string{}, Machine: describeMachine(), Method: c.describe()}
	c.print(t, c.report.Head())
	for pending := c.workloads; len(pending) > 0 && c.ctx.Err() == nil; {
		n := 1
		for n < len(pending) && pending[n].canFollow(pending[n-1]) {
			n++
		}
		t.Run(pending[0].name, func(t *testing.T) { c.runGroup(t, pending[:n]) })
		pending = pending[n:]
	}
	c.print(t, c.report.Foot())
}

func (c *comparison) print(t *testing.T, text string) {
	if _, err := io.WriteString(c.out, text); err != nil {
		t.Error(err)
	}
}

// runGroup runs workloads that share a setup. A peer serves them all with one process, and ferry has a new one for each.
func (c *comparison) runGroup(t *testing.T, group []workload) {
	if group[0].name == limitsName {
		c.measureLimits(t, group[0])
		return
	}
	if group[0].setup.postgres {
		c.postgres = database.Start(t, database.PostgreSQL)
	}
	c.group, c.programs, c.instances = t, map[programKey]*program{}, map[string]*instance{}
	defer c.stop(c.brokers...)
	for i, w := range group {
		names := slices.DeleteFunc(slices.Clone(c.brokers), func(name string) bool { return !w.includes(name) })
		if w.setup.cluster {
			for _, name := range names { // A cluster cannot be suspended, and so runs alone.
				c.alternate(t, w, []string{name})
				c.stop(name)
			}
		} else {
			c.alternate(t, w, names)
		}
		c.stop(report.Ferry, report.Beside)
		for _, name := range c.brokers {
			if !slices.ContainsFunc(group[i+1:], func(later workload) bool { return later.includes(name) }) {
				c.stop(name)
			}
		}
		c.report.Judge(w.name, w.baseline, w.targets)
		c.print(t, c.report.Lines(w.name))
		c.save(t)
	}
}

func (c *comparison) measureLimits(t *testing.T, w workload) {
	for range c.rounds {
		figures, err := limits(c.length / 3)
		if err != nil {
			c.fail(t, w, report.Machine, err)
			return
		}
		c.report.Add(w.name, report.Machine, figures)
	}
}

// alternate has brokers take turns at the rounds of a workload, so that a change in the machine's speed touches them alike.
// One that fails has no figures.
func (c *comparison) alternate(t *testing.T, w workload, names []string) {
	measured := map[string][]report.Figure{}
	if !w.cold {
		names = c.takeTurns(t, w, names, w.warmUp)
	}
	for range c.roundsOf(w) {
		names = c.takeTurns(t, w, names, func(b *broker) error {
			figures, err := w.measure(b)
			log.Printf("%s on %s: %v", w.name, b.name, figures)
			measured[b.name] = append(measured[b.name], figures...)
			return err
		})
	}
	if !w.long && !w.cold {
		names = c.takeTurns(t, w, names, w.profile)
	}
	for _, name := range names {
		c.report.Add(w.name, name, measured[name])
	}
}

// takeTurns has each broker do some work, and returns those that did not fail.
func (c *comparison) takeTurns(t *testing.T, w workload, names []string, work func(*broker) error) (passed []string) {
	for _, name := range names {
		if c.ctx.Err() != nil {
			return nil
		}
		var err error
		if c.instances[name] == nil {
			c.instances[name], err = c.startInstance(t, name, w.setup)
		}
		if err == nil {
			err = c.instances[name].do(work)
		}
		if err == nil {
			passed = append(passed, name)
		} else {
			c.fail(t, w, name, err)
		}
		if err != nil || w.cold {
			c.stop(name)
		}
		syscall.Sync() // or the next broker's syncs would pay for this one's dirty pages
	}
	return passed
}

// stop stops those of the brokers that are running.
func (c *comparison) stop(names ...string) {
	for _, name := range names {
		if running := c.instances[name]; running != nil {
			running.stop()
			delete(c.instances, name)
		}
	}
}

// measure runs one round. A short one follows a lead-in, in which a broker that was suspended catches up with its timers.
func (w workload) measure(b *broker) ([]report.Figure, error) {
	if !w.cold && !w.long && !w.setup.cluster {
		length := b.length
		b.length = min(length, leadIn)
		_, err := w.round(generator{b}, w)
		if b.length = length; err != nil {
			return nil, err
		}
	}
	return w.round(generator{b}, w)
}

const leadIn = 250 * time.Millisecond

func (w workload) warmUp(b *broker) error {
	if err := (warmer{generator{b}}).warm(w); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	return nil
}

// profile takes a round of its own, since profiling costs a little.
func (w workload) profile(b *broker) error {
	if !b.isProfiled() {
		return nil
	}
	return b.profile(w.name, b.length, func() error {
		_, err := w.round(generator{b}, w)
		return err
	})
}

func (c *comparison) roundsOf(w workload) int {
	if w.long {
		return c.longRounds
	}
	return c.rounds
}

func (c *comparison) fail(t *testing.T, w workload, name string, err error) {
	failure := report.Failure{Workload: w.name, Broker: name, Error: err.Error()}
	if name == report.Beside {
		log.Printf("%s did not serve %s: %v", name, w.name, err)
		c.report.Unserved = append(c.report.Unserved, failure)
		return
	}
	log.Printf("FAILED %s on %s: %v", w.name, name, err)
	c.report.Failures = append(c.report.Failures, failure)
	t.Fail()
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
