//go:build compare && linux

package compare

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/peers"
	"github.com/ferrymq/ferry/storage/storetest/database"
	"github.com/ferrymq/ferry/storage/storetest/loopback"
)

// A setup is how the brokers are configured for a workload. No one tuning of
// the peers is best at everything, so each workload names its own. ferry is never tuned.
type setup struct {
	// nagle turns Nagle's algorithm on in RabbitMQ and Artemis, and noDelay turns it off in
	// ActiveMQ. nio chooses ActiveMQ's connector that has no thread for each connection.
	nagle, noDelay, nio bool
	tls, postgres       bool
	// openWire and webSocket each add a listener. A workload asks only for what it uses, since an older ferry may lack the rest.
	openWire, webSocket bool
	// cluster runs three nodes.
	cluster bool
	// yaml is a further line of ferry's configuration.
	yaml string
}

var (
	stock     = setup{}
	streaming = setup{nagle: true}
)

// A site is what a broker's configuration refers to. Keys and Database may be nil.
type site struct {
	setup
	Dir      string
	Keys     *harness.Certificate
	Database *database.Database
}

// An installer writes the configuration of a broker, and gives it its addresses and its command.
type installer struct{ *broker }

// prepare configures a broker without starting it.
func (c *comparison) prepare(t *testing.T, name string, s setup) *broker {
	b := installer{&broker{comparison: c, t: t, name: name, manyQueues: map[int]string{}, warmed: map[loadKind]bool{}}}
	b.binary = map[string]string{report.Ferry: c.binary, report.Beside: c.besideBinary}[name]
	at := site{setup: s, Dir: t.TempDir()}
	if s.tls {
		authority := harness.NewCA(t)
		at.Keys, b.trust, b.secure = authority.Issue(t, name), authority.Client(nil), loopback.FreeAddr(t)
	}
	if s.postgres {
		at.Database = c.postgres.Create(t)
	}
	switch {
	case s.cluster:
		b.cluster = b.newCluster()
	case name == activeMQ:
		b.prepareActiveMQ(at)
	case name == artemis:
		b.prepareArtemis(at)
	case name == natsServer:
		b.prepareNATS(at)
	case name == rabbitMQ:
		b.prepareRabbitMQ(at)
	case name == report.Bare:
		b.prepareBare(at)
	default:
		b.prepareFerry(at)
	}
	return b.broker
}

func (b installer) prepareFerry(at site) {
	b.stomp, b.amqp, b.http = loopback.FreeAddr(b.t), loopback.FreeAddr(b.t), loopback.FreeAddr(b.t)
	yaml := fmt.Sprintf("%s\nhttp: {address: %q, profiles: %t}\nlisteners:\n- stomp://%s\n- amqp://%s\n", at.yaml, b.http, b.isProfiled(), b.stomp, b.amqp)
	if at.webSocket {
		b.webSocket = loopback.FreeAddr(b.t)
		yaml += fmt.Sprintf("- ws://%s\n", b.webSocket)
	}
	if at.openWire {
		b.openWire = loopback.FreeAddr(b.t)
		yaml += fmt.Sprintf("- tcp://%s\n", b.openWire)
	}
	if at.Keys != nil {
		yaml += fmt.Sprintf("- stomp+ssl://%s\ntls: {cert: %q, key: %q}\n", b.secure, at.Keys.CertFile, at.Keys.KeyFile)
	}
	if at.Database != nil {
		yaml += fmt.Sprintf("store: {kind: jdbc, dsn: %q}\n", at.Database.URL())
	}
	file := filepath.Join(at.Dir, "ferry.yaml")
	harness.Must(b.t, os.WriteFile(file, []byte(yaml), 0o600))
	b.command = func() *exec.Cmd {
		return harness.Command(b.binary, "serve", "--config", file, "--data", filepath.Join(at.Dir, "data"))
	}
	b.noteVersion(b.firstLine(b.binary, "version"))
}

func (b installer) prepareBare(at site) {
	program := filepath.Join(at.Dir, "bare")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, barePackage).CombinedOutput(); err != nil {
		b.t.Fatalf("build %s: %v\n%s", barePackage, err, output)
	}
	b.stomp, b.amqp = loopback.FreeAddr(b.t), loopback.FreeAddr(b.t)
	b.command = func() *exec.Cmd { return harness.Command(program, b.stomp, b.amqp, filepath.Join(at.Dir, "journal")) }
}

const barePackage = "github.com/ferrymq/ferry/interop-tests/compare/bare"

const (
	rabbitMQQuiet = "log.console.level = warning\n"
	// Setting one of a listener's options drops the defaults of the others, so those are repeated.
	rabbitMQNagle = `stomp.tcp_listen_options.nodelay = false
stomp.tcp_listen_options.backlog = 128
tcp_listen_options.nodelay = false
tcp_listen_options.backlog = 128
tcp_listen_options.linger.on = true
tcp_listen_options.linger.timeout = 0
tcp_listen_options.exit_on_close = false
`
)

// rabbitMQOptions leave Erlang a scheduler for each core, and note in the report any flags that the user adds.
func (b installer) rabbitMQOptions(config string) peers.RabbitMQOptions {
	flags := os.Getenv("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS")
	if flags != "" {
		b.runtime = " with " + flags
	}
	return peers.RabbitMQOptions{Config: config, ErlangFlags: flags}
}

func (b installer) prepareRabbitMQ(at site) {
	config := rabbitMQQuiet
	if at.nagle {
		config += rabbitMQNagle
	}
	if at.Keys != nil {
		config += fmt.Sprintf("stomp.listeners.ssl.1 = %s\nssl_options.certfile = %s\nssl_options.keyfile = %s\nssl_options.verify = verify_none\n",
			b.secure, at.Keys.CertFile, at.Keys.KeyFile)
	}
	peer := peers.NewRabbitMQ(b.t, b.rabbitMQOptions(config))
	b.stomp, b.amqp, b.command = peer.STOMP, peer.AMQP, peer.Command
}

func (b *broker) firstLine(program string, args ...string) string {
	output, err := exec.Command(program, args...).Output()
	harness.Must(b.t, err)
	line, _, _ := strings.Cut(string(output), "\n")
	return line
}
