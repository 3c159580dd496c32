//go:build linux

package main

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/protocol/bench"
)

// start returns a relay's address, and a function that reports whether its file has some bytes.
func start(t *testing.T, speak func(*client) protocol) (address string, hasStored func(string) bool) {
	file := filepath.Join(t.TempDir(), "journal")
	r, err := newRelay(file)
	harness.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), r.journal.file.Close() })
	go func() { _ = r.accept(listener, speak) }()
	return listener.Addr().String(), func(text string) bool {
		content, err := os.ReadFile(file)
		harness.Must(t, err)
		return bytes.Contains(content, []byte(text))
	}
}

func TestTheGeneratorsLoadsArriveWholeAndOnlyPersistentOnesAreStored(t *testing.T) {
	address, hasStored := start(t, speakSTOMP)
	for destination, load := range map[string]bench.Load{
		"/queue/shared":  {Producers: 2, Consumers: 3, BodyBytes: 1024},
		"/queue/large":   {Producers: 1, Consumers: 1, BodyBytes: 64 << 10},
		"/topic/all":     {Producers: 1, Consumers: 3, BodyBytes: 16, Topic: true},
		"/queue/durable": {Producers: 4, Consumers: 2, BodyBytes: 1024, Persistent: true, Confirms: 8},
	} {
		load.In = bench.Endpoint{Protocol: bench.STOMP, Address: address}
		load.Out, load.Count, load.Routes = load.In, 400, []bench.Route{{To: destination, From: destination}}
		if _, err := bench.Run(t.Context(), load); err != nil || hasStored(destination) != load.Persistent {
			t.Errorf("%s: %v, and that it was stored is %t", destination, err, hasStored(destination))
		}
	}
}

func TestAnAMQPMessageIsStoredBeforeItIsAccepted(t *testing.T) {
	address, hasStored := start(t, speakAMQP)
	open := func() *amqp.Session {
		conn, err := amqp.Dial(t.Context(), "amqp://"+address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("guest", "guest")})
		harness.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		session, err := conn.NewSession(t.Context(), nil)
		harness.Must(t, err)
		return session
	}
	receiver, err := open().NewReceiver(t.Context(), "orders", nil)
	harness.Must(t, err)
	sender, err := open().NewSender(t.Context(), "orders", &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()})
	harness.Must(t, err)
	harness.Must(t, sender.Send(t.Context(), amqp.NewMessage([]byte("first order")), nil))
	if !hasStored("first order") {
		t.Error("it is not in the file")
	}
	if m, err := receiver.Receive(t.Context(), nil); err != nil || string(m.GetData()) != "first order" {
		t.Errorf("received %v, %v", m, err)
	}
}
