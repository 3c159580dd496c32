//go:build compare && linux

// Package compare measures ferry, ActiveMQ, Artemis, RabbitMQ and NATS under the same loads,
// one broker at a time, on loopback. docs/internals/benchmarking.md has the method.
//
// It is built as a test binary, so that it starts brokers and databases as the
// other tests here do, and whatever it starts ends with a subtest.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"sync"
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
	// group is the test of the present group of workloads, for which the programs last.
	group    *testing.T
	programs map[programKey]*program
	// turn is held by whichever of the brokers that alternate may run, and may touch the comparison. It is nil at other times.
	turn chan struct{}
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

// runGroup runs workloads that share a setup. A peer serves them all with one
// process, unless it takes turns with ferry. ferry comes last, so each of its turns completes some rows.
func (c *comparison) runGroup(t *testing.T, group []workload) {
	if group[0].name == limitsName {
		c.attempt(t, group[0], report.Machine, func() ([]report.Figure, error) {
			return c.repeat(report.Machine, c.rounds, func() ([]report.Figure, error) { return limits(c.length / 3) })
		})
		return
	}
	if group[0].setup.postgres {
		c.postgres = database.Start(t, database.PostgreSQL)
	}
	c.group, c.programs = t, map[programKey]*program{}
	for _, name := range c.brokers {
		entered := slices.DeleteFunc(slices.Clone(group), func(w workload) bool { return !slices.Contains(w.peers, name) || w.takesTurns(name) })
		for len(entered) > 0 && c.ctx.Err() == nil {
			entered = c.serve(t, name, entered)
		}
	}
	for _, w := range group {
		c.alternate(t, w, slices.DeleteFunc(slices.Clone(c.brokers), func(name string) bool { return !w.takesTurns(name) }))
		c.report.Judge(w.name, w.baseline, w.targets)
		c.print(t, c.report.Lines(w.name))
		c.save(t)
	}
}

// takesTurns reports whether a broker's rounds alternate with ferry's. Those do that start at once and rest when idle.
func (w workload) takesTurns(name string) bool {
	switch name {
	case report.Ferry:
		return true
	case report.Beside:
		return !w.setup.cluster
	case report.Bare, natsServer:
		return !w.setup.cluster && slices.Contains(w.peers, name)
	default:
		return false
	}
}

// alternate has brokers take turns at the rounds of a workload, so that a change in the machine's speed touches them alike.
func (c *comparison) alternate(t *testing.T, w workload, names []string) {
	var running sync.WaitGroup
	c.turn = make(chan struct{}, 1)
	for _, name := range names {
		running.Go(func() {
			c.turn <- struct{}{}
			defer func() { <-c.turn }()
			c.serve(t, name, []workload{w})
		})
	}
	running.Wait()
	c.turn = nil
}

// passTurn lets a broker that is waiting run until it passes the turn back. A channel serves its senders in order.
func (c *comparison) passTurn() {
	if c.turn != nil {
		syscall.Sync()
		<-c.turn
		c.turn <- struct{}{}
	}
}

// serve puts one process of a broker through workloads until one fails, and returns the rest.
func (c *comparison) serve(t *testing.T, name string, pending []workload) []workload {
	defer syscall.Sync() // or the next broker's syncs would pay for this one's dirty pages
	w := pending[0]
	if w.cold {
		c.attempt(t, w, name, func() ([]report.Figure, error) {
			return c.repeat(name, c.roundsOf(w), func() ([]report.Figure, error) { return c.coldRound(t, w, name) })
		})
		return pending[1:]
	}
	var b *broker
	t.Run(name, func(t *testing.T) {
		b = c.prepare(t, name, w.setup)
		for ok := true; ok && len(pending) > 0; {
			w, pending = pending[0], pending[1:]
			ok = c.attempt(t, w, name, func() ([]report.Figure, error) { return c.warmRounds(b, w) })
		}
	})
	if b == nil {
		c.fail(t, w, name, errAborted)
		return pending[1:]
	}
	return pending
}

var errAborted = errors.New("it could not be set up; the reason follows the report")

func (c *comparison) coldRound(t *testing.T, w workload, name string) (figures []report.Figure, err error) {
	defer syscall.Sync()
	err = errAborted
	t.Run("round", func(t *testing.T) {
		b := c.prepare(t, name, w.setup)
		if err = b.start(); err == nil {
			figures, err = w.round(generator{b}, w)
		}
		if err != nil && name != report.Beside {
			t.Fail() // which shows the broker's output
		}
	})
	return figures, err
}

func (c *comparison) warmRounds(b *broker, w workload) ([]report.Figure, error) {
	if b.nodes == nil {
		if err := b.start(); err != nil {
			return nil, err
		}
	}
	if err := (warmer{generator{b}}).warm(w); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	syscall.Sync()
	figures, err := c.repeat(b.name, c.roundsOf(w), func() ([]report.Figure, error) { return w.round(generator{b}, w) })
	if err == nil && !w.long && b.isProfiled() { // a round of its own, since profiling costs a little
		err = b.profile(w.name, c.length, func() error {
			_, err := w.round(generator{b}, w)
			return err
		})
	}
	return figures, err
}

func (c *comparison) roundsOf(w workload) int {
	if w.long {
		return c.longRounds
	}
	return c.rounds
}

func (c *comparison) repeat(name string, rounds int, round func() ([]report.Figure, error)) (all []report.Figure, err error) {
	for range rounds {
		c.passTurn()
		figures, err := round()
		if err != nil {
			return nil, err
		}
		log.Printf("  %s: %v", name, figures)
		all = append(all, figures...)
	}
	return all, nil
}

// attempt enters a broker's figures for a workload in the report, or else its failure.
func (c *comparison) attempt(t *testing.T, w workload, name string, measure func() ([]report.Figure, error)) bool {
	if c.ctx.Err() != nil {
		return false
	}
	log.Printf("%s on %s", w.name, name)
	figures, err := []report.Figure(nil), errAborted
	defer func() { // also if measure ends the test
		if err != nil {
			c.fail(t, w, name, err)
		}
	}()
	if figures, err = measure(); err == nil {
		c.report.Add(w.name, name, figures)
	}
	return err == nil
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
