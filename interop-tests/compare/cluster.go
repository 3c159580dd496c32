//go:build compare && linux

package compare

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/peers"
	"github.com/ferrymq/ferry/protocol/bench"
)

const clusterQueue = "compare"

// A cluster is three nodes that each keep clusterQueue, and confirm a send once two have synced it.
type cluster interface {
	start() []*harness.Process
	// settle waits until the queue has a leader and two followers, and returns the leader and one of them.
	settle() (leader, follower bench.Endpoint)
}

// onClusters measures confirmed sends alone, because the brokers differ in what an acknowledgement promises.
func onClusters() []workload {
	row := func(name string, producers, outstanding int) workload {
		return workload{name: "cluster-" + name, round: clusterTrafficRound, setup: setup{cluster: true},
			shape: shape{Load: bench.Load{Producers: producers, Persistent: true, Confirms: outstanding}},
			peers: []string{rabbitMQ, natsServer}, targets: []report.Target{times(rate, 2)}}
	}
	sixteen := row("16", 16, 1)
	relayed := sixteen
	relayed.name, relayed.baseline, relayed.shape.viaFollower, relayed.peers, relayed.targets = "cluster-16-follower", sixteen.name, true, nil, nil
	return []workload{row("1", 1, 1), sixteen, row("pipelined", 1, 256), relayed}
}

func (b installer) newCluster() cluster {
	switch b.name {
	case rabbitMQ:
		return rabbitMQCluster{b.broker, peers.NewRabbitMQCluster(b.t, b.rabbitMQOptions(rabbitMQQuiet))}
	case natsServer:
		return newNATSCluster(b.broker)
	default:
		return ferryCluster{b.broker, harness.NewCluster(b.t, harness.Options{Config: fmt.Sprintf("http: {profiles: %t}", b.isProfiled())})}
	}
}

func clusterTrafficRound(b generator, w workload) ([]report.Figure, error) {
	return b.clusterRound(w.shape, b.length)
}

// clusterRound times the sends, and then reads every one of them back.
func (b generator) clusterRound(s shape, length time.Duration) ([]report.Figure, error) {
	b.clusterRounds++
	leader, follower := b.cluster.settle()
	load := s.Load
	load.In, load.Out, load.Routes = leader, leader, []bench.Route{{To: clusterQueue, From: clusterQueue}}
	load.BodyBytes, load.Duration, load.Tag = kibibyte, length, b.clusterRounds
	if s.viaFollower {
		load.In = follower
	}
	filled, figures, err := b.measure(load)
	if err != nil {
		return nil, err
	}
	if _, err := bench.Run(b.ctx, load.Drain(filled)); err != nil {
		return nil, fmt.Errorf("reading back %d confirmed messages: %w", filled.Sent, err)
	}
	return figures, nil
}

func overAMQP091(address string) bench.Endpoint {
	return bench.Endpoint{Protocol: bench.AMQP091, Address: address, User: "guest", Password: "guest"}
}

type ferryCluster struct {
	b *broker
	*harness.Cluster
}

func (c ferryCluster) start() (processes []*harness.Process) {
	c.b.noteVersion(c.b.firstLine(c.b.binary, "version"))
	c.Start()
	for _, node := range c.Nodes {
		processes = append(processes, node.Process)
	}
	return processes
}

func (c ferryCluster) settle() (leader, follower bench.Endpoint) {
	c.WaitSettled()
	node := c.Leader()
	c.b.http = node.HTTP // for profiles
	return overAMQP091(node.AMQP), overAMQP091(c.Followers()[0].AMQP)
}

type rabbitMQCluster struct {
	b       *broker
	members []*peers.RabbitMQ
}

func (c rabbitMQCluster) start() (processes []*harness.Process) {
	for _, node := range c.members {
		node.Process = harness.Spawn(c.b.t, node.Command())
		processes = append(processes, node.Process)
	}
	for _, node := range c.members {
		c.b.stomp, c.b.amqp = node.STOMP, node.AMQP
		harness.Must(c.b.t, c.b.awaitServing(node.Process, time.Now()))
	}
	c.b.declare([]string{clusterQueue}, true)
	return processes
}

func (c rabbitMQCluster) settle() (leader, follower bench.Endpoint) {
	harness.Eventually(c.b.t, "a quorum queue with a leader and two voting followers", func() bool {
		output, err := c.members[0].Tool("rabbitmq-queues", "quorum_status", clusterQueue, "--formatter", "json", "--timeout", "30").Output()
		var rows []map[string]any
		if err != nil || json.Unmarshal(output, &rows) != nil {
			c.b.t.Fatalf("rabbitmq-queues: %v: %s", err, output)
		}
		addresses := map[any][]string{} // by role
		for _, row := range rows {
			for _, node := range c.members {
				if row["Node Name"] == node.Name && row["Membership"] == "voter" {
					addresses[row["Raft State"]] = append(addresses[row["Raft State"]], node.AMQP)
				}
			}
		}
		if len(addresses["leader"]) != 1 || len(addresses["follower"]) != 2 {
			return false
		}
		leader, follower = overAMQP091(addresses["leader"][0]), overAMQP091(addresses["follower"][0])
		return true
	})
	return leader, follower
}
