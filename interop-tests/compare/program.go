//go:build compare && linux

package compare

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// A language has a load program in interop-tests/clients. Load.java describes how one is driven.
type language struct {
	command func(*testing.T) *exec.Cmd
	// round returns the words of the line that starts a round, but for its length.
	round func(generator, shape) []any
}

// python runs stomp.py, with one producer and one consumer.
var python = &language{
	command: func(t *testing.T) *exec.Cmd {
		return harness.Command(harness.Need(t, "/usr/bin/python3"), "-B", harness.ClientPath(t, "stomp_py_load.py"))
	},
	round: func(b generator, s shape) []any {
		return []any{b.stomp, b.routes(s)[0].To, s.BodyBytes, s.Persistent, s.Confirms}
	},
}

// A program is a running load program. Each broker has its own, so that a JVM compiles it for that broker alone.
type program struct {
	*harness.Process
	in     io.Writer
	out    *bufio.Scanner
	warmed map[loadKind]bool
}

type programKey struct {
	broker string
	*language
}

// program returns the broker's program in a language, and starts it if need be.
func (b generator) program(l *language) *program {
	key := programKey{b.name, l}
	if p := b.programs[key]; p == nil || !p.Running() {
		cmd := l.command(b.t)
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		harness.Must(b.t, errors.Join(inErr, outErr))
		b.programs[key] = &program{harness.Spawn(b.group, cmd), in, bufio.NewScanner(out), map[loadKind]bool{}}
	}
	return b.programs[key]
}

// ask writes a line, and reads the answer in a format. It ends a program that gives another, or none in time.
func (p *program) ask(line, format string, values ...any) error {
	defer time.AfterFunc(startLimit, p.Kill).Stop()
	if _, err := io.WriteString(p.in, line+"\n"); err != nil || !p.out.Scan() {
		p.Kill()
		return errors.New("the client has ended; its output follows the report")
	}
	if _, err := fmt.Sscanf(p.out.Text(), format, values...); err != nil {
		p.Kill()
		return fmt.Errorf("the client says: %s", p.out.Text())
	}
	return nil
}

func programTrafficRound(b generator, w workload) ([]report.Figure, error) {
	return b.programRound(w.shape, b.length)
}

func (b generator) programRound(s shape, length time.Duration) ([]report.Figure, error) {
	client := b.program(s.program)
	words := append(s.program.round(b, s.sized(cmp.Or(s.BodyBytes, kibibyte))), max(length.Milliseconds(), 1))
	defer context.AfterFunc(b.ctx, client.Kill)()
	if err := client.ask(strings.TrimSpace(fmt.Sprintln(words...)), "ready"); err != nil {
		return nil, err
	}
	b.nodes.resetPeak()
	brokerCPU, ownCPU := b.nodes.cpu(), cpuTime(client.PID())
	var received float64
	var elapsed time.Duration
	if err := client.ask("", "%f %d", &received, &elapsed); err != nil {
		return nil, err
	}
	brokerCPU, ownCPU = b.nodes.cpu()-brokerCPU, cpuTime(client.PID())-ownCPU
	figures := append([]report.Figure{figure(rate, received/elapsed.Seconds())}, b.costs(brokerCPU, ownCPU, received)...)
	if err := client.ask("", "checked"); err != nil || received > 0 {
		return figures, err
	}
	return nil, fmt.Errorf("%v is too short for a round", length)
}
