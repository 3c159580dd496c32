package harness

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running program, with its standard output and error collected.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output *output
	exited chan struct{}
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// Command prepares a program to run without the FERRY_* variables of whoever runs the tests.
func Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "FERRY_") })
	return cmd
}

// Spawn starts cmd. When the test ends it is killed with its children, and its
// output is shown if the test failed.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, output: new(output), exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.output
	}
	cmd.Stderr, cmd.WaitDelay = p.output, time.Second
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if text := p.Log(); t.Failed() {
			t.Logf("output of %s:\n%s", cmd, text[max(0, len(text)-6000):])
		}
	})
	return p
}

// Run runs ferry to its end, and returns its output and exit status.
func Run(t testing.TB, args ...string) (output string, status int) {
	t.Helper()
	p := Spawn(t, Command(Binary(t), args...))
	status = p.Wait()
	return p.Log(), status
}

// Log returns all that the process has written.
func (p *Process) Log() string { return p.output.String() }

// WaitLog waits until the process has written text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.await("the output "+strconv.Quote(text), func() bool { return strings.Contains(p.Log(), text) })
}

func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running := p.Running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("%s ended (%s) while the test waited for %s", p.cmd.Path, p.cmd.ProcessState, what)
		}
		return false
	})
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the process to exit, and returns its status: -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process and its children, unless it has exited.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), signal) // it may exit at any moment
	}
}

// Kill is kill -9, and returns once the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and requires exit status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("exit status %d after SIGTERM", status)
	}
}

// Freeze suspends the process, leaving its sockets open.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// RSS returns the resident memory in bytes. It works on Linux only.
func (p *Process) RSS() int64 {
	p.t.Helper()
	return p.memory("VmRSS")
}

// PeakRSS returns the highest that RSS has been.
func (p *Process) PeakRSS() int64 {
	p.t.Helper()
	return p.memory("VmHWM")
}

func (p *Process) memory(key string) int64 {
	p.t.Helper()
	status, err := os.ReadFile("/proc/" + strconv.Itoa(p.PID()) + "/status")
	Must(p.t, err)
	match := regexp.MustCompile(key + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		p.t.Fatalf("the process has no %s", key)
	}
	kib, err := strconv.ParseInt(string(match[1]), 10, 64)
	Must(p.t, err)
	return kib << 10
}
