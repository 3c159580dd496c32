//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/peers"
)

func TestHabitsOfProgramsOnActiveMQsClient(t *testing.T) {
	t.Parallel()
	b := startClientBroker(t, `
populateJMSXUserID: true
statistics: true
limits: {message: 1 MiB}
policies: [{queue: blocked, cursor: vm, memoryLimit: 100 KiB}]
retries: [{queue: retried, limit: 2, delay: 10ms}]
`)
	program := filepath.Join(harness.Root(t), "interop-tests", "clients", "openwire", "Habits.java")
	source, err := os.ReadFile(program)
	harness.Must(t, err)
	args := append(harness.JavaFlags(t, "openwire", "jms"), program, b.Addr("openwire"), b.AMQP)
	for _, match := range regexp.MustCompile(`static void (\w+)\(Queue queue\)`).FindAllSubmatch(source, -1) {
		args = append(args, string(match[1]))
	}
	finishClient(t, harness.Spawn(t, harness.Command(harness.Need(t, "java"), args...)))
}

func TestBenchRunsOverOpenWireOnActiveMQ(t *testing.T) {
	t.Parallel()
	peer := peers.StartActiveMQ(t, peers.ActiveMQOptions{})
	for flags, received := range map[string]int{
		"--producers 3 --consumers 2 --confirms 1": 300,
		"--persistent=false --destinations 3":      300,
		"--transaction 7 --selectors 2":            300,
		"--topic --persistent=false --consumers 2": 600,
		"--topic --durable --consumers 2":          600,
	} {
		var stdout bytes.Buffer // A slow run shows its progress on standard error.
		cmd := harness.Command(harness.Binary(t), strings.Fields("bench --json --count 300 --url tcp://"+peer.OpenWire+" "+flags)...)
		cmd.Stdout = &stdout
		status := harness.Spawn(t, cmd).Wait()
		var report struct{ Received int }
		if err := json.Unmarshal(stdout.Bytes(), &report); err != nil || status != 0 || report.Received != received {
			t.Errorf("%s: status %d, want %d received:\n%s", flags, status, received, &stdout)
		}
	}
}
