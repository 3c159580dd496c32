package interop

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// testdata/formats has an archive for each release that changed a format. It holds
// a data folder of each store, and a backup. Archives are added, and never rewritten.
var newFormats = flag.String("write-formats", "", "first add testdata/formats/`RELEASE`.zip, written by this checkout")

const formatBackup = "ferry.backup"

func TestEveryReleasesDataOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFormats != "" {
		writeFormats(t, filepath.Join("testdata", "formats", *newFormats+".zip"))
	}
	archives, err := filepath.Glob("testdata/formats/*.zip")
	if err != nil || len(archives) == 0 {
		t.Fatalf("no archives: %v", err)
	}
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := zip.OpenReader(path)
			harness.Must(t, err)
			dir := t.TempDir()
			harness.Must(t, os.CopyFS(dir, archive))
			harness.Must(t, archive.Close())
			for _, kind := range durableStores {
				t.Run(kind, func(t *testing.T) {
					expectFormatContent(t, harness.Start(t, harness.Options{Data: filepath.Join(dir, kind), Args: []string{"--store", kind}}))
				})
			}
			t.Run("backup", func(t *testing.T) {
				b := harness.New(t, harness.Options{})
				wantRun(t, 0, "", "restore", filepath.Join(dir, formatBackup), "--data", b.Data)
				b.Start()
				expectFormatContent(t, b)
			})
		})
	}
}

func writeFormats(t *testing.T, path string) {
	dir := t.TempDir()
	for _, kind := range durableStores {
		b := harness.Start(t, harness.Options{Data: filepath.Join(dir, kind), Args: []string{"--store", kind}})
		writeFormatContent(t, b)
		if kind == durableStores[0] {
			wantRun(t, 0, "", "backup", filepath.Join(dir, formatBackup), "--url", b.URL())
		}
		b.Kill()
		// It names the machine that held it.
		harness.Must(t, os.Remove(filepath.Join(b.Data, kind, "lock")))
	}
	harness.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	writeArchive(t, path, dir)
}

func formatAMQPMessage() *amqp.Message {
	return &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: true, Priority: 7},
		Annotations:           amqp.Annotations{"x-opt-note": "kept"},
		Properties:            &amqp.MessageProperties{MessageID: uint64(42), Subject: new("typed")},
		ApplicationProperties: map[string]any{"count": int32(-3), "ratio": 0.5, "urgent": true},
		Value:                 map[string]any{"parts": []any{"a", int64(1)}},
	}
}

// writeFormatContent leaves one part in the index, by a clean stop, and the rest in the journal alone.
func writeFormatContent(t *testing.T, b *harness.Broker) {
	const persistent, individual = "persistent:true", "ack:client-individual"
	c := harness.ConnectStomp(t, b.STOMP, "client-id:reader")
	c.Subscribe("/topic/news", "activemq.subscriptionName:red", "selector:colour = 'red'")
	c.Call("UNSUBSCRIBE", "id:/topic/news")
	c.Send("/queue/orders", "consumed", persistent)
	c.Send("/queue/orders,/topic/news", "shared ☃", persistent, "colour:red", "priority:9", "expires:4102444800000", "correlation-id:c")
	c.Send("/queue/orders", "by\x00tes", persistent, "content-length:6")
	c.Send("/queue/later", "in a century", persistent, "AMQ_SCHEDULED_DELAY:3155760000000")
	c.Send("/queue/paused", "held", persistent)
	wantRun(t, 0, "", "pause", "paused", "--url", b.URL())
	c.Send("/queue/rejected", "dead", persistent)
	c.Subscribe("/queue/rejected", individual)
	reject(c)
	a := harness.ConnectAMQP(t, b.AMQP, nil)
	harness.Must(t, a.Sender("typed").Send(harness.Context(t), formatAMQPMessage(), nil))
	c.Send("/queue/failed", "noted", persistent)
	c.Subscribe("/queue/failed", individual)
	c.Call("NACK", "id:"+c.Receive().Headers["ack"], "requeue:true")
	c.Receive()
	c.Call("DISCONNECT")
	b.Stop()

	b.Start()
	c = harness.ConnectStomp(t, b.STOMP)
	c.Send("/queue/orders", "recent", persistent)
	c.Send("/topic/news", "recent", persistent, "colour:red")
	c.Subscribe("/queue/orders", individual, "selector:colour IS NULL", "activemq.prefetchSize:1")
	c.Ack(c.Receive())
	c.Send("/queue/soon", "came due", persistent, "AMQ_SCHEDULED_DELAY:3000")
}

func expectFormatContent(t *testing.T, b *harness.Broker) {
	c := harness.ConnectStomp(t, b.STOMP, "client-id:reader")
	expect := func(body string, headers ...string) {
		t.Helper()
		m := c.Receive()
		for _, header := range headers {
			if name, value, _ := strings.Cut(header, ":"); m.Headers[name] != value {
				t.Errorf("%q lacks %s: %v", m.Body, header, m.Headers)
			}
		}
		if m.Body != body {
			t.Fatalf("got %q, want %q", m.Body, body)
		}
	}
	c.Subscribe("/queue/orders")
	expect("shared ☃", "colour:red", "priority:9", "expires:4102444800000", "correlation-id:c", "persistent:true")
	expect("by\x00tes", "content-length:6")
	expect("recent")
	c.Subscribe("/queue/failed")
	expect("noted", "redelivered:true", "JMSXDeliveryCount:3")
	c.Subscribe("/queue/ActiveMQ.DLQ")
	expect("dead", "original-destination:/queue/rejected", "dlqAttempts:1")
	c.Subscribe("/queue/soon")
	expect("came due")

	c.Send("/topic/news", "unwanted", "colour:blue")
	c.Send("/topic/news", "wanted", "colour:red")
	c.Subscribe("/topic/news", "activemq.subscriptionName:red", "selector:colour = 'red'")
	c.Expect("shared ☃", "recent", "wanted")

	a := harness.ConnectAMQP(t, b.AMQP, nil)
	receiver := a.Receiver("typed", nil)
	got, want := a.Receive(receiver), formatAMQPMessage()
	parts := func(m *amqp.Message) []any {
		return []any{m.Header.Priority, m.Annotations, *m.Properties, m.ApplicationProperties, m.Value}
	}
	if !reflect.DeepEqual(parts(got), parts(want)) {
		t.Errorf("got %+v, want %+v", parts(got), parts(want))
	}

	wantRun(t, 0, "in a century", "scheduled", "later", "--url", b.URL())
	var paused struct{ Paused bool }
	if b.GetJSON("/api/v1/destinations/paused", &paused); !paused.Paused {
		t.Error("the paused queue is running")
	}
	wantRun(t, 0, "held", "peek", "paused", "--url", b.URL())
	// Those two are left, and the AMQP message that was not settled.
	harness.Eventually(t, "nothing else to be left", func() bool {
		metrics := b.Metrics()
		return metrics["ferry_messages"] == 2 && metrics["ferry_delayed_messages"] == 1
	})
}
