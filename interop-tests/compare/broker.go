//go:build compare && linux

package compare

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/protocol/bench"
)

const (
	activeMQ   = "activemq"
	artemis    = "artemis"
	rabbitMQ   = "rabbitmq"
	natsServer = "nats"

	startLimit = 5 * time.Minute
)

var allBrokers = []string{report.Ferry, activeMQ, artemis, rabbitMQ, natsServer, report.Bare}

// A broker is one process tree, or three for a cluster, with its own folders and loopback ports.
type broker struct {
	*comparison
	t    *testing.T
	name string
	// binary is set for a ferry, and native for a broker that speaks none of the generator's protocols.
	binary string
	native nativeClient
	// A broker has either a command or a cluster.
	command func() *exec.Cmd
	cluster cluster
	// runtime follows the version that the broker gives of itself.
	runtime string
	// A broker has no listener where its address is empty.
	stomp, amqp, openWire, secure, http string
	webSocket                           string
	trust                               *tls.Config

	nodes              nodes
	launched, accepted time.Time
	// clusterRounds counts the rounds on a cluster, which share one queue.
	clusterRounds uint16
	// manyQueues is the stem of the names of the queues that have been declared in bulk.
	manyQueues map[int]string
	// warmed has the kinds of load that this process has been warmed with.
	warmed map[loadKind]bool
}

// A nativeClient speaks a broker's own protocol.
type nativeClient interface {
	endpoint() bench.Endpoint
	// identify connects, and returns the broker's name and version.
	identify() (string, error)
	// declare makes a queue for persistent messages.
	declare(name string)
}

func (b *broker) isFerry() bool { return b.binary != "" }
func (b *broker) isJVM() bool   { return b.name == activeMQ || b.name == artemis }

// start launches the broker, and returns once it serves clients.
func (b *broker) start() error {
	if b.cluster != nil {
		b.nodes = b.cluster.start()
		b.t.Cleanup(func() { b.nodes.kill() })
		return nil
	}
	cmd := b.command()
	b.launched = time.Now()
	b.nodes = []*harness.Process{harness.Spawn(b.t, cmd)}
	b.t.Cleanup(func() { b.nodes.kill() })
	err := b.awaitServing(b.nodes[0], b.launched)
	b.accepted = time.Now()
	return err
}

// awaitServing waits until a node answers at the broker's addresses.
func (b *broker) awaitServing(node *harness.Process, launched time.Time) error {
	for err := b.probe(); err != nil; err = b.probe() {
		waited := time.Since(launched)
		if !node.Running() {
			return fmt.Errorf("it ended as it started: %s", lastLine(node.Log()))
		} else if waited > startLimit || b.ctx.Err() != nil {
			return fmt.Errorf("it did not start: %w", err)
		}
		time.Sleep(time.Millisecond + waited/200)
	}
	return nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func (b *broker) probe() error {
	for _, address := range []string{b.amqp, b.openWire, b.secure} {
		if address != "" && !harness.Listening(address) {
			return fmt.Errorf("nothing listens on %s", address)
		}
	}
	server, err := b.identify()
	if err == nil && !b.isFerry() {
		b.noteVersion(server)
	}
	return err
}

func (b *broker) identify() (string, error) {
	if b.native != nil {
		return b.native.identify()
	}
	ctx, hangUp := context.WithTimeout(b.ctx, harness.Patience)
	defer hangUp()
	return bench.Identify(ctx, b.endpoint(bench.STOMP))
}

func (b *broker) noteVersion(version string) { b.report.Versions[b.name] = version + b.runtime }

func (b *broker) endpoint(over bench.Protocol) bench.Endpoint {
	if b.native != nil {
		return b.native.endpoint()
	}
	e := bench.Endpoint{Protocol: cmp.Or(over, bench.STOMP), Address: b.stomp, User: "guest", Password: "guest"}
	if e.Protocol == bench.OpenWire {
		e.Address = b.openWire
	} else if e.Protocol != bench.STOMP {
		e.Address = b.amqp
	} else if b.secure != "" {
		e.Address, e.TLS = b.secure, b.trust
	}
	return e
}

// declare makes RabbitMQ's queues.
func (b *broker) declare(names []string, persistent bool) {
	kind := "classic"
	if persistent {
		kind = "quorum" // a classic queue confirms without syncing
	}
	c := harness.ConnectStomp(b.t, b.stomp, "login:guest", "passcode:guest")
	for _, name := range names {
		c.Call("SUBSCRIBE", "id:0", "ack:client", "prefetch-count:1", "destination:/queue/"+name, "x-queue-type:"+kind)
		c.Call("UNSUBSCRIBE", "id:0")
	}
	c.Call("DISCONNECT")
	c.Close()
}

func (b *broker) isProfiled() bool { return b.name == report.Ferry && b.profiles != "" }

// profile calls work. If profiles are wanted, it saves one of the CPU for about
// length from the start of work, and one of the mutexes since ferry was launched.
func (b *broker) profile(name string, length time.Duration, work func() error) error {
	if !b.isProfiled() {
		return work()
	}
	saved := make(chan error)
	go func() {
		saved <- b.download(fmt.Sprint("profile?seconds=", math.Ceil(length.Seconds())), name+".cpu.pprof")
	}()
	return errors.Join(work(), <-saved, b.download("mutex", name+".mutex.pprof"))
}

func (b *broker) download(profile, file string) error {
	response, err := http.Get("http://" + b.http + "/debug/pprof/" + profile)
	if err != nil {
		return err
	}
	content, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s: %s: %s", profile, response.Status, strings.TrimSpace(string(content)))
	}
	return os.WriteFile(filepath.Join(b.profiles, file), content, 0o644)
}
