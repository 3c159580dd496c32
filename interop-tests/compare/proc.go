//go:build compare && linux

package compare

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"

	"golang.org/x/sys/unix"
)

// Indexes into what stat returns: the fields of /proc/PID/stat after the command name.
const (
	statState      = 0
	statParent     = 1
	statChildTimes = 13 // cutime, cstime

	clockTick = 10 * time.Millisecond
)

// stat is nil for a process that is gone.
func stat(pid int) []string {
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil || len(line) == 0 {
		return nil
	}
	return strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
}

func isRunning(pid int) bool {
	fields := stat(pid)
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return fields != nil && (fields[statState] != "Z" || len(threads) > 1)
}

// processTree lists root and all of its descendants.
func processTree(root int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if fields := stat(pid); fields != nil {
				parent, _ := strconv.Atoi(fields[statParent])
				children[parent] = append(children[parent], pid)
			}
		}
	}
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree
}

// cpuTime is the user and system time that the processes, and their children that have ended, have used.
// It reads each process's own clock, since some work lasts only a few ticks.
func cpuTime(pids ...int) (total time.Duration) {
	const schedulerClock = 2 // with the pid, as clock_getcpuclockid(3) makes it
	for _, pid := range pids {
		var own unix.Timespec
		if fields := stat(pid); fields != nil && unix.ClockGettime(int32(^pid<<3|schedulerClock), &own) == nil {
			total += time.Duration(own.Nano())
			for _, field := range fields[statChildTimes : statChildTimes+2] {
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * clockTick
			}
		}
	}
	return total
}

// nodes are a broker's process trees, which are measured together.
type nodes []*harness.Process

// pids lists all their processes.
func (n nodes) pids() (all []int) {
	for _, node := range n {
		all = append(all, processTree(node.PID())...)
	}
	return all
}

func (n nodes) cpu() time.Duration { return cpuTime(n.pids()...) }
func (n nodes) rssMiB() float64    { return n.statusMiB("VmRSS") }
func (n nodes) peakMiB() float64   { return n.statusMiB("VmHWM") }

func (n nodes) settledMiB() float64 {
	time.Sleep(2 * time.Second)
	return n.rssMiB()
}

// resetPeak makes peakMiB start again from the present RSS.
func (n nodes) resetPeak() {
	for _, pid := range n.pids() {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0) // the process may be gone
	}
}

func (n nodes) statusMiB(key string) (total float64) {
	for _, pid := range n.pids() {
		total += kibibytes(field(fmt.Sprintf("/proc/%d/status", pid), key)) / 1024
	}
	return total
}

// each calls a method on every node.
func (n nodes) each(method func(*harness.Process)) {
	for _, node := range n {
		method(node)
	}
}

// kill sends SIGKILL to all their processes, and waits until those are gone.
func (n nodes) kill() {
	var tree []int
	for _, node := range n {
		if node.Running() {
			tree = append(tree, processTree(node.PID())...)
			node.Kill()
		}
	}
	for deadline := time.Now().Add(10 * time.Second); slices.ContainsFunc(tree, isRunning) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func isInMemory(dir string) bool {
	const tmpfsMagic = 0x01021994
	var fs syscall.Statfs_t
	return syscall.Statfs(dir, &fs) == nil && fs.Type == tmpfsMagic
}

// field is the value on a file's first line of the form "key: value", or "" if it has none.
func field(file, key string) string {
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(string(content)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func kibibytes(value string) float64 {
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib
}

func describeMachine() string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d × %s (%s), %.0f GiB, Linux %s", runtime.NumCPU(), cmp.Or(field("/proc/cpuinfo", "model name"), "processor"),
		runtime.GOARCH, kibibytes(field("/proc/meminfo", "MemTotal"))/(1<<20), bytes.TrimSpace(kernel))
}
