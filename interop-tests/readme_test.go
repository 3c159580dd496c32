package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestCommandsOfTheReadmeDeliverAMessage(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(harness.Root(t), "README.md"))
	harness.Must(t, err)
	lines := regexp.MustCompile(`(?m)^go run \./cmd/ferry (.*)$`).FindAllStringSubmatch(string(readme), -1)
	if len(lines) < 3 {
		t.Fatalf("found the commands %q, and want ones that serve, send and receive", lines)
	}

	// Variables move the ports, so that the commands need no change.
	b := harness.New(t, harness.Options{})
	run := func(args string) *harness.Process {
		cmd := harness.Command("sh", "-c", `exec "$0" `+args, harness.Binary(t))
		cmd.Dir = b.Dir
		cmd.Env = append(cmd.Env, "FERRY_STOMP="+b.STOMP, "FERRY_AMQP="+b.AMQP, "FERRY_HTTP="+b.HTTP, "FERRY_URL="+b.URL())
		return harness.Spawn(t, cmd)
	}
	b.Process = run(lines[0][1])
	b.WaitReady()
	var last *harness.Process
	for _, line := range lines[1:] {
		if last = run(line[1]); last.Wait() != 0 {
			t.Fatalf("%s failed", line[0])
		}
	}
	if received := strings.TrimSpace(last.Log()); received == "" || !strings.Contains(lines[1][1], received) {
		t.Errorf("%s printed %q", lines[len(lines)-1][0], received)
	}
	b.Stop()
}
