//go:build compare && linux

package compare

import (
	"crypto/rand"
	"os/exec"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/protocol/bench"
)

// javaShape is the part of a shape that only the Java clients have.
type javaShape struct{ asyncSend, failover, text bool }

// java runs Load.java, on Qpid JMS for a shape over AMQP and otherwise on ActiveMQ's client.
var java = &language{
	command: func(t *testing.T) *exec.Cmd {
		return javaCommand(t, []string{"openwire", "jms"}, "-Xms512M", "-Xmx512M", "-XX:+UseParallelGC", harness.ClientPath(t, "openwire", "Load.java"))
	},
	round: func(b generator, s shape) []any {
		url, destination := b.jmsURL(s), "compare"+rand.Text()[:8]
		if s.in == bench.AMQP {
			destination = b.routes(s)[0].To
		}
		return []any{url, destination, s.Topic, s.Producers, s.Consumers, s.BodyBytes, s.java.text, s.Persistent, s.Transaction}
	},
}

func (b generator) jmsURL(s shape) string {
	switch {
	case s.in == bench.AMQP && s.Persistent:
		return "amqp://" + b.amqp + "?jms.username=guest&jms.password=guest"
	case s.in == bench.AMQP:
		return "amqp://" + b.amqp + "?jms.username=guest&jms.password=guest&jms.presettlePolicy.presettleAll=true"
	case s.java.failover:
		return "failover:(tcp://" + b.openWire + ")"
	case s.java.asyncSend:
		return "tcp://" + b.openWire + "?jms.useAsyncSend=true"
	default:
		return "tcp://" + b.openWire
	}
}

// overJMS has the workloads of the Java clients. Those over OpenWire come first, since a peer keeps the first one's listeners.
func overJMS() (all []workload) {
	add := func(name string, s shape, peers []string, targets ...report.Target) {
		all = append(all, traffic(name, s.runBy(java), setup{openWire: s.in != bench.AMQP}, peers, append(targets, times(cpu, 2))...))
	}
	twice := times(rate, 2)
	async, failover, fanout := durable1, durable16, shape{Load: bench.Load{Producers: 1, Consumers: 10, Topic: true}}.sized(100)
	async.java.asyncSend, failover.java.failover, fanout.java.text = true, true, true
	add("openwire-transient", transient, jvmPeers)
	add("openwire-async", async, jvmPeers, twice)
	add("openwire-durable-16", durable16, jvmPeers, twice)
	add("openwire-transactions", transactions, jvmPeers, twice)
	add("openwire-failover", failover, jvmPeers)
	add("openwire-fanout", fanout, jvmPeers)
	add("openwire-100k", transient.sized(100*kibibyte), jvmPeers)
	add("qpid-jms-transient", transient.over(bench.AMQP, bench.AMQP), allButNATS)
	add("qpid-jms-durable-16", durable16.over(bench.AMQP, bench.AMQP), allButNATS)
	return all
}
