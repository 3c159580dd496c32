//go:build compare && linux

package compare

import (
	"errors"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
)

// An entrant is one process of a broker, which runs only while it is given a step to do.
// The steps run in a subtest of its own, so that a failure which ends that leaves the others alone.
type entrant struct {
	steps chan func(*broker)
	// stepped follows each step, and is closed once the subtest has ended.
	stepped chan struct{}
}

// enter returns once the broker is configured, and has been started if it could be.
func (c *comparison) enter(t *testing.T, name string, s setup) (*entrant, error) {
	e := &entrant{make(chan func(*broker)), make(chan struct{})}
	go func() {
		defer close(e.stepped)
		t.Run(name, func(t *testing.T) {
			b := c.prepare(t, name, s)
			for step := range e.steps {
				step(b)
				e.stepped <- struct{}{}
			}
		})
	}()
	return e, e.do((*broker).start)
}

var errAborted = errors.New("it could not go on; the reason follows the report")

// do has the broker run for one step, and then suspends it, so that the work which it has put off is not charged to
// another. The nodes of a cluster would take that for the loss of their leader, and so a cluster runs alone.
func (e *entrant) do(step func(*broker) error) error {
	err := errAborted
	select {
	case <-e.stepped:
		return err
	case e.steps <- func(b *broker) {
		b.nodes.signal(syscall.SIGCONT)
		if err = step(b); b.cluster == nil {
			b.nodes.signal(syscall.SIGSTOP)
		}
		if err != nil && b.name != report.Beside {
			b.t.Fail() // which shows the broker's output
		}
	}:
		<-e.stepped
		return err
	}
}

// leave ends the process. A nil entrant has none.
func (e *entrant) leave() {
	if e != nil {
		close(e.steps)
		<-e.stepped
	}
}
