package peers

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/storage/storetest/loopback"
)

// RabbitMQ is a broker that keeps its addresses and data across restarts. Its
// user is guest, with the password guest.
type RabbitMQ struct {
	// Process is the latest run.
	*harness.Process
	AMQP, STOMP string

	t       testing.TB
	program string
	env     []string
}

const rabbitMQConfig = `listeners.tcp.1 = %s
stomp.listeners.tcp.1 = %s
distribution.listener.interface = 127.0.0.1
log.console = true
log.file = false
`

// StartRabbitMQ starts a broker and waits until it is ready. It runs the
// rabbitmq-server in $RABBITMQ_PREFIX/bin, on the PATH or where .ci/install puts it.
func StartRabbitMQ(t testing.TB) *RabbitMQ {
	t.Helper()
	r := NewRabbitMQ(t, "")
	r.Start()
	return r
}

// NewRabbitMQ prepares a broker without starting it. config is further lines of rabbitmq.conf.
func NewRabbitMQ(t testing.TB, config string) *RabbitMQ {
	t.Helper()
	dir, prefix := t.TempDir(), rabbitMQPrefix(t)
	r := &RabbitMQ{t: t, AMQP: loopback.FreeAddr(t), STOMP: loopback.FreeAddr(t), program: harness.Need(t, prefix+"/bin/rabbitmq-server")}
	harness.Must(t, os.WriteFile(dir+"/rabbitmq.conf", append(fmt.Appendf(nil, rabbitMQConfig, r.AMQP, r.STOMP), config...), 0o600))
	harness.Must(t, os.WriteFile(dir+"/plugins", []byte("[rabbitmq_stomp].\n"), 0o600))

	// Erlang would start its port mapper as a daemon, which outlives the test.
	mapper := loopback.FreeAddr(t)
	harness.Spawn(t, harness.Command(prefix+"/bin/epmd", "-address", "127.0.0.1", "-port", harness.Port(mapper)))
	harness.Eventually(t, "Erlang's port mapper", func() bool { return harness.Listening(mapper) })

	r.env = []string{
		"PATH=" + prefix + "/bin:" + os.Getenv("PATH"), "CONDA_PREFIX=" + prefix, "HOME=" + dir,
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + harness.Port(mapper),
		"RABBITMQ_NODENAME=peer@localhost", "RABBITMQ_DIST_PORT=" + harness.Port(loopback.FreeAddr(t)),
		"RABBITMQ_CONFIG_FILE=" + dir + "/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE=" + dir + "/plugins",
		// Erlang's schedulers spin while they wait, which starves a small machine.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_MNESIA_BASE=" + dir + "/data", "RABBITMQ_LOG_BASE=" + dir + "/log",
	}
	return r
}

func rabbitMQPrefix(t testing.TB) string {
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	prefix := filepath.Join(cache, "broker-peers", "rabbitmq")
	if program, err := exec.LookPath("rabbitmq-server"); err == nil {
		prefix = filepath.Dir(filepath.Dir(program))
	}
	return cmp.Or(os.Getenv("RABBITMQ_PREFIX"), prefix)
}

// Start runs the broker again after Kill, and waits until it is ready.
func (r *RabbitMQ) Start() {
	r.t.Helper()
	r.Process = harness.Spawn(r.t, r.Command())
	// On a busy machine a start can outlast the patience of WaitLog.
	const ready = "Server startup complete"
	for deadline := time.Now().Add(2 * harness.Patience); time.Now().Before(deadline) && r.Running() && !strings.Contains(r.Log(), ready); {
		time.Sleep(100 * time.Millisecond)
	}
	r.WaitLog(ready)
}

// Command prepares one run of the broker, for a caller that starts it itself.
func (r *RabbitMQ) Command() *exec.Cmd {
	cmd := harness.Command(r.program)
	cmd.Env = append(cmd.Env, r.env...)
	return cmd
}
