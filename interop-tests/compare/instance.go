//go:build compare && linux

package compare

import (
	"errors"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// An instance is a broker that has been started, and that runs only while it is given work.
// The work is done in a subtest of its own, so that a failure which ends that leaves the other brokers alone.
type instance struct {
	work chan func(*broker)
	// done follows each piece of work, and is closed once the subtest has ended.
	done chan struct{}
}

// startInstance returns one that must be stopped even after an error.
func (c *comparison) startInstance(t *testing.T, name string, s setup) (*instance, error) {
	i := &instance{make(chan func(*broker)), make(chan struct{})}
	go func() {
		defer close(i.done)
		t.Run(name, func(t *testing.T) {
			b := c.prepare(t, name, s)
			for work := range i.work {
				work(b)
				i.done <- struct{}{}
			}
		})
	}()
	return i, i.do((*broker).start)
}

var errAborted = errors.New("it could not go on; the reason follows the report")

// do suspends the broker afterwards, so that what it has put off does not slow another.
// It leaves a cluster running, whose nodes would take that for the loss of their leader.
func (i *instance) do(work func(*broker) error) error {
	err := errAborted
	resumeFor := func(b *broker) {
		b.nodes.each((*harness.Process).Thaw)
		err = work(b)
		if err != nil && b.name != report.Beside {
			b.t.Fail() // which shows the broker's output
		}
		if b.cluster == nil {
			b.nodes.each((*harness.Process).Freeze)
		}
	}
	select {
	case i.work <- resumeFor:
		<-i.done
	case <-i.done:
	}
	return err
}

func (i *instance) stop() {
	close(i.work)
	<-i.done
}
