package interop

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

const explainPolicies = `
<destinationPolicy><policyMap><policyEntries>
  <policyEntry queue="tight" memoryLimit="8kb"><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
</policyEntries></policyMap></destinationPolicy>
<plugins><redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap><redeliveryPolicyEntries>
  <redeliveryPolicy queue="retried" maximumRedeliveries="3" initialRedeliveryDelay="3600000"/>
</redeliveryPolicyEntries></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin></plugins>`

// causes returns what explain finds and notes, in order.
func (o operator) causes(destination ...string) string {
	o.t.Helper()
	var e explanation
	o.decode(&e, append([]string{"explain"}, destination...)...)
	return e.causes()
}

type explanation struct{ Findings, Notices []struct{ Cause string } }

func (e explanation) causes() string {
	var causes []string
	for _, f := range slices.Concat(e.Findings, e.Notices) {
		causes = append(causes, f.Cause)
	}
	return strings.Join(causes, " ")
}

// explains waits until explain names exactly these causes, and then requires the words.
func (o operator) explains(destination, causes string, words ...string) {
	o.t.Helper()
	last := "not asked yet"
	harness.Eventually(o.t, destination+" to show "+causes, func() bool {
		status, answer := o.broker.Get("/api/v1/destinations/" + url.PathEscape(destination) + "/explain")
		if status != http.StatusOK {
			return false // the send that makes it is still on its way
		}
		var e explanation
		harness.Must(o.t, json.Unmarshal([]byte(answer), &e))
		if got := e.causes(); got != last {
			last = got
			o.t.Logf("%s shows: %s", destination, got)
		}
		return last == causes
	})
	said := o.run("explain", destination)
	for _, want := range words {
		if !strings.Contains(said, want) {
			o.t.Errorf("explain %s did not say %q:\n%s", destination, want, said)
		}
	}
}

func TestExplainNamesEachCause(t *testing.T) {
	o := startOperator(t, harness.XML(explainPolicies))
	connect := func(id string) *harness.Stomp { return harness.ConnectStomp(t, o.broker.STOMP, "client-id:"+id) }
	producer, bodies := connect("producer"), harness.Numbered("m", 5)
	fill := func(destination string, headers ...string) {
		for _, body := range bodies {
			producer.Send(destination, body, append(headers, "persistent:true")...)
		}
	}
	stall := []string{"ack:client-individual", "activemq.prefetchSize:2"}

	connect("amnesiac").Subscribe("/queue/unanswered", "ack:client")
	fill("/queue/unanswered")
	fill("/queue/forgotten")
	connect("listener").Subscribe("/topic/confused")
	fill("/queue/confused")
	connect("typist").Subscribe("/queue/invocies")
	fill("/queue/invoices")
	fill("/topic/void")

	// A receipt does not say that the message has been dispatched, so each holder
	// is seen to have its messages before a rival comes.
	hog, owner := connect("hog"), connect("owner")
	hog.Subscribe("/queue/hogged", "ack:client-individual", "activemq.prefetchSize:5")
	fill("/queue/hogged")
	hog.Expect(bodies...)
	connect("bystander").Subscribe("/queue/hogged", stall...)
	owner.Subscribe("/queue/grouped", stall...)
	fill("/queue/grouped", "JMSXGroupID:g")
	owner.Expect(bodies[:2]...)
	connect("groupless").Subscribe("/queue/grouped", stall...)
	connect("sole").Subscribe("/queue/monopoly", append(stall, "activemq.exclusive:true")...)
	connect("heir").Subscribe("/queue/monopoly", stall...)
	fill("/queue/monopoly")
	harness.ConnectAMQP(t, o.broker.AMQP, nil).Receiver("creditless", &amqp.ReceiverOptions{Credit: -1})
	fill("/queue/creditless")

	connect("picky").Subscribe("/queue/selected", "selector:region = 'EU'")
	fill("/queue/selected", "region:eu")
	connect("choosy").Subscribe("/topic/filtered", "selector:region = 'EU'")
	fill("/topic/filtered", "region:eu")
	fill("/queue/halted")
	o.run("pause", "halted")
	fill("/queue/postponed", "AMQ_SCHEDULED_DELAY:3600000")
	for _, queue := range []string{"/queue/retried", "/queue/fatal"} {
		c := connect(queue)
		c.Subscribe(queue, stall...)
		producer.Send(queue, "bad", "persistent:true")
		reject(c)
	}
	producer.Send("/queue/poisoned", "poison", "persistent:true")
	for range 4 {
		c := harness.ConnectStomp(t, o.broker.STOMP)
		c.Subscribe("/queue/poisoned", stall...)
		c.Receive()
		c.Call("DISCONNECT") // whose receipt says that the message is back, and counted
	}
	flood := connect("flood")
	for range 8 {
		flood.Write("SEND", strings.Repeat("x", 2000), "destination:/queue/tight", "persistent:true")
	}
	absent := connect("absent")
	absent.Subscribe("/topic/prices", "activemq.subscriptionName:audit")
	absent.Call("DISCONNECT")
	fill("/topic/prices")
	producer.Send("/queue/fragile", "volatile")
	fill("/queue/fragile")

	o.explains("forgotten", "no-consumer", "has no consumer", "5 messages waiting")
	o.explains("confused", "wrong-kind no-consumer", "topic://confused")
	o.explains("invoices", "near-miss no-consumer", "queue://invocies")
	o.explains("/topic/void", "no-consumer", "5 reached nobody")
	o.explains("hogged", "prefetch-full", `client "hog"`, "holds 5 messages (prefetch 5)", "1 other consumer idle")
	o.explains("grouped", "group-stalled", `client "owner"`, "owns 1 group")
	o.explains("monopoly", "exclusive-stalled", `client "sole"`)
	o.explains("creditless", "no-credit")
	o.explains("selected", "selector-mismatch", "region = 'EU'", "region = 'eu'")
	o.explains("/topic/filtered", "selector-mismatch", "region = 'EU'")
	o.explains("halted", "paused", "ferry resume")
	o.explains("postponed", "delayed", "5 scheduled messages", "`ferry scheduled cancel queue://postponed`")
	o.explains("retried", "retrying", "1 rejected message")
	o.explains("ActiveMQ.DLQ", "dead-letters", "queue://fatal")
	o.explains("poisoned", "no-consumer redelivery-loop", "come back 4 times")
	o.explains("tight", "no-consumer producer-blocked", `"flood"`, "memory limit", "8.0 KiB")
	o.explains("/topic/prices", "offline-subscriber", "subscription://absent/audit")
	o.explains("fragile", "no-consumer restart-loss", "would lose 1 message.")
	o.explains("unanswered", "unacknowledged", `client "amnesiac"`)

	all := o.run("explain", "--limit", "100")
	for _, name := range strings.Fields("forgotten confused invoices void hogged grouped monopoly creditless selected filtered halted DLQ poisoned tight audit") {
		if !strings.Contains(all, name) {
			t.Errorf("the check of the whole broker misses %s:\n%s", name, all)
		}
	}
	o.refuses("check failed", "explain", "--check")
}

func TestExplainNamesWhatFillsTheStoreAndABridgeThatIsDown(t *testing.T) {
	o := startOperator(t, `
limits: {store: 256kb}
bridges: [{name: east, direction: pull, url: "amqp://{addr:vacant}", remote: far, local: near}]`)
	absent := harness.ConnectStomp(t, o.broker.STOMP, "client-id:absent")
	absent.Subscribe("/topic/prices", "activemq.subscriptionName:audit")
	absent.Call("DISCONNECT")
	producer := harness.ConnectStomp(t, o.broker.STOMP)
	producer.Send("/topic/prices", strings.Repeat("x", 300<<10), "persistent:true")
	producer.Write("SEND", "x", "destination:/queue/innocent", "persistent:true")

	o.explains("innocent", "producer-blocked", "the store limit", "subscription://absent/audit holds", "subscriber offline")
	harness.Eventually(t, "the whole broker's causes", func() bool {
		return o.causes() == "bridge-down offline-subscriber producer-blocked limit-near"
	})
	o.says(o.broker.Addr("vacant"), "explain")
	o.run("delete", "subscription://absent/audit", "--yes")
	o.explains("innocent", "no-consumer")
}

func TestExplainRaisesNothingOnAHealthyBusyQueue(t *testing.T) {
	o := startOperator(t, "")
	for range 2 {
		c := harness.ConnectStomp(t, o.broker.STOMP)
		c.Subscribe("/queue/busy", "ack:client-individual", "activemq.prefetchSize:3")
		go func() { // until the test closes the connection
			for m, err := c.Next(harness.Patience); err == nil; m, err = c.Next(harness.Patience) {
				_, _ = c.Conn.Write(harness.AppendFrame(nil, "ACK", "", "id:"+m.Headers["ack"]))
			}
		}()
	}
	sender := o.command("send", "busy")
	sender.Stdin = nil
	feed, err := sender.StdinPipe()
	harness.Must(t, err)
	harness.Spawn(t, sender)
	const rounds, jobs = 15, 500
	for range rounds {
		_, err := io.WriteString(feed, strings.Repeat("job\n", jobs))
		harness.Must(t, err)
		if own, all := o.causes("busy"), o.causes(); own+all != "" {
			t.Fatalf("a healthy queue shows %q, and its broker %q", own, all)
		}
	}
	o.says("queue://busy is healthy", "explain", "busy", "--check")
	harness.Eventually(t, "every job to have passed", func() bool { return o.broker.Metrics()["ferry_acknowledged_total"] == rounds*jobs })
}
