//go:build interop

package torture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// visit is one short use of the broker, on connections and destinations of its
// own. It keeps its own cleanups, so that those end with it and not with the test.
type visit struct {
	testing.TB
	*soak
	random   *rand.Rand
	name     string
	cleanups []func()
}

var visits = []func(*visit){
	(*visit).workQueue, (*visit).requestAndReply, (*visit).slowSubscriber, (*visit).durableSubscriber,
	(*visit).failures, (*visit).transactions, (*visit).amqpRoundTrip, (*visit).rudeClients,
}

func (v *visit) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }

func (v *visit) run(body func(*visit)) {
	body(v)
	for _, cleanup := range slices.Backward(v.cleanups) {
		cleanup()
	}
}

func (v *visit) connect(headers ...string) *harness.Stomp {
	return harness.ConnectStomp(v, v.broker.STOMP, headers...)
}

func (v *visit) persistence() string { return fmt.Sprint("persistent:", v.random.IntN(2) == 0) }

// send sends count messages of 2 KiB, and waits for the last to be confirmed.
func (s *soak) send(c *harness.Stomp, destination string, count int, headers ...string) {
	body := strings.Repeat("x", 2<<10)
	for range count - 1 {
		c.Write("SEND", body, append([]string{"destination:" + destination}, headers...)...)
	}
	c.Send(destination, body, headers...)
	s.sent.Add(int64(count))
}

// take receives and acknowledges count messages.
func (v *visit) take(c *harness.Stomp, count int, headers ...string) {
	for range count - 1 {
		c.Write("ACK", "", append([]string{"id:" + c.Receive().Headers["ack"]}, headers...)...)
	}
	c.Call("ACK", append([]string{"id:" + c.Receive().Headers["ack"]}, headers...)...)
	v.acknowledged.Add(int64(count))
}

// workQueue builds a backlog that pages or spills. Its first consumer vanishes.
func (v *visit) workQueue() {
	queue, count := "/queue/brief."+v.name, 20+v.random.IntN(80)
	first, second := v.connect("heart-beat:0,1000"), v.connect()
	first.Subscribe(queue, "ack:client-individual", "activemq.prefetchSize:10", "selector:owner = '"+v.name+"'")
	v.send(second, queue, count, v.persistence(), "owner:"+v.name, "JMSXGroupID:"+v.name)
	v.take(first, 5)
	first.Close()
	second.Subscribe(queue, "ack:client-individual")
	v.take(second, count-5)
	second.Call("DISCONNECT")
}

// requestAndReply leaves replies unread in a temporary queue.
func (v *visit) requestAndReply() {
	queue, client, server := "/queue/brief."+v.name, v.connect(), v.connect()
	server.Subscribe(queue, "ack:client-individual")
	client.Subscribe("/temp-queue/replies", "ack:client-individual")
	v.send(client, queue, 1, "reply-to:/temp-queue/replies")
	request := server.Receive()
	server.Ack(request)
	v.acknowledged.Add(1)
	v.send(server, request.Headers["reply-to"], 10)
	v.take(client, 3)
}

// slowSubscriber falls behind, so that its backlog spills or is evicted, and then leaves.
func (v *visit) slowSubscriber() {
	topic := []string{"/topic/brief.", "/topic/lossy."}[v.random.IntN(2)] + v.name
	subscriber := v.connect()
	subscriber.Subscribe(topic, "ack:client-individual", "activemq.prefetchSize:2")
	v.send(v.connect(), topic, 100)
	for range 4 {
		time.Sleep(soakPause / 2)
		v.take(subscriber, 1)
	}
}

// durableSubscriber is away for a while, and in the end deletes its subscription unfinished.
func (v *visit) durableSubscriber() {
	topic, c := "/topic/brief."+v.name, v.connect("client-id:"+v.name)
	c.Subscribe(topic, "activemq.subscriptionName:s")
	c.Call("DISCONNECT")
	v.send(v.connect(), topic, 50, "persistent:true")
	c = v.connect("client-id:" + v.name)
	c.Subscribe(topic, "activemq.subscriptionName:s", "ack:client-individual")
	v.take(c, 30)
	c.Call("UNSUBSCRIBE", "id:"+topic, "durable-subscription-name:s")
}

// failures lets messages expire, and rejects a delayed one until it is dead.
func (v *visit) failures() {
	queue, c := "/queue/brief.retried."+v.name, v.connect()
	v.send(c, "/queue/brief."+v.name, 10, v.persistence(), fmt.Sprint("expires:", time.Now().UnixMilli()+200))
	v.send(c, queue, 1, "persistent:true", "AMQ_SCHEDULED_DELAY:10")
	c.Subscribe(queue, "ack:client-individual")
	for range 2 {
		c.Call("NACK", "id:"+c.Receive().Headers["ack"])
	}
}

// transactions commits two, and leaves a third open.
func (v *visit) transactions() {
	queue, c := "/queue/brief."+v.name, v.connect()
	c.Subscribe(queue, "ack:client-individual")
	for _, name := range []string{"send", "take", "abandoned"} {
		c.Call("BEGIN", "transaction:"+name)
	}
	c.Send(queue, "never seen", "transaction:abandoned")
	v.send(c, queue, 20, v.persistence(), "transaction:send")
	c.Call("COMMIT", "transaction:send")
	v.take(c, 20, "transaction:take")
	c.Call("COMMIT", "transaction:take")
}

// amqpRoundTrip uses a named queue and a dynamic one.
func (v *visit) amqpRoundTrip() {
	c, bodies := harness.ConnectAMQP(v, v.broker.AMQP, nil), harness.Numbered(strings.Repeat("x", 2<<10), 30)
	for _, receiver := range []*amqp.Receiver{
		c.Receiver("brief."+v.name, nil),
		c.Receiver("", &amqp.ReceiverOptions{DynamicAddress: true, Credit: 10}),
	} {
		c.Send(receiver.Address(), bodies...)
		c.Expect(receiver, bodies...)
		harness.Must(v, receiver.Close(harness.Context(v)))
		v.sent.Add(int64(len(bodies)))
		v.acknowledged.Add(int64(len(bodies)))
	}
}

// rudeClients hang up before they log in, and in the middle of a message.
func (v *visit) rudeClients() {
	harness.DialStomp(v, v.broker.AMQP)
	_, err := v.connect().Conn.Write([]byte("SEND\ndestination:/queue/brief." + v.name + "\ncontent-length:1000000\n\nhalf"))
	harness.Must(v, err)
}
