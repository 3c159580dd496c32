//go:build compare && linux && nats

package compare

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/peers"
	"github.com/ferrymq/ferry/protocol/bench"
	"github.com/ferrymq/ferry/storage/storetest/loopback"
)

// A natsNode is a single server: core NATS for non-persistent messages, and a work-queue stream for each persistent queue.
type natsNode struct {
	b       *broker
	address string
}

func (b installer) prepareNATS(at site) {
	node, config := natsNode{b.broker, loopback.FreeAddr(b.t)}, ""
	if at.Keys != nil {
		node.address, config = b.secure, fmt.Sprintf("tls {cert_file: %q, key_file: %q}", at.Keys.CertFile, at.Keys.KeyFile)
	}
	b.native, b.command = node, peers.NATSCommand(b.t, "peer", node.address, config)
}

func (n natsNode) endpoint() bench.Endpoint {
	return bench.Endpoint{Address: n.address, TLS: n.b.trust, Driver: natsDriver{}}
}

func (n natsNode) identify() (string, error) {
	ctx, hangUp := context.WithCancel(n.b.ctx)
	defer hangUp()
	js, err := dialNATS(ctx, n.endpoint())
	if err != nil {
		return "", err
	}
	return natsVersion(js), nil
}

func (n natsNode) declare(name string) {
	ctx, hangUp := context.WithTimeout(n.b.ctx, harness.Patience)
	defer hangUp()
	js, err := dialNATS(ctx, n.endpoint())
	harness.Must(n.b.t, err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{
		Name: streamOf(name), Subjects: []string{name}, Storage: jetstream.FileStorage, Retention: jetstream.WorkQueuePolicy,
	})
	harness.Must(n.b.t, err)
}

func streamOf(subject string) string { return strings.ReplaceAll(subject, ".", "-") }

func natsVersion(js jetstream.JetStream) string {
	return "nats-server " + js.Conn().ConnectedServerVersion() + " with nats.go " + nats.Version
}

// A natsCluster has a stream for its queue.
type natsCluster struct {
	b       *broker
	members []*peers.NATS
	stream  jetstream.Stream
}

func newNATSCluster(b *broker) cluster { return &natsCluster{b: b} }

func (c *natsCluster) start() (processes []*harness.Process) {
	c.members = peers.StartNATSCluster(c.b.t)
	for _, node := range c.members {
		processes = append(processes, node.Process)
	}
	js, err := dialNATS(c.b.t.Context(), c.endpoint(c.members[0].Name))
	harness.Must(c.b.t, err)
	c.b.noteVersion(natsVersion(js))
	harness.Eventually(c.b.t, "a stream with three replicas", func() bool {
		ctx, cancel := context.WithTimeout(c.b.ctx, time.Second) // a request goes unanswered until there is a leader
		defer cancel()
		c.stream, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: clusterQueue, Storage: jetstream.FileStorage, Replicas: len(c.members)})
		return err == nil
	})
	return processes
}

// settle also empties the stream, which keeps what has been read.
func (c *natsCluster) settle() (leader, follower bench.Endpoint) {
	harness.Must(c.b.t, c.stream.Purge(c.b.ctx))
	var group *jetstream.ClusterInfo
	harness.Eventually(c.b.t, "a stream with a leader and two current followers", func() bool {
		info, err := c.stream.Info(c.b.ctx)
		harness.Must(c.b.t, err)
		group = info.Cluster
		return group.Leader != "" && len(group.Replicas) == 2 && group.Replicas[0].Current && group.Replicas[1].Current
	})
	return c.endpoint(group.Leader), c.endpoint(group.Replicas[0].Name)
}

func (c *natsCluster) endpoint(name string) bench.Endpoint {
	i := slices.IndexFunc(c.members, func(node *peers.NATS) bool { return node.Name == name })
	return bench.Endpoint{Address: c.members[i].Address, Driver: natsDriver{readOnly: true}}
}
