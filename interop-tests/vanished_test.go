//go:build interop

package interop

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// stall is how long a send must wait for the broker to count as no longer reading.
const stall = 500 * time.Millisecond

func TestAClientThatDiesWhileReadingIsPausedGivesBackWhatItHolds(t *testing.T) {
	body := strings.Repeat("x", 1<<20)
	for protocol, holdAndFlood := range map[string]func(*testing.T, net.Conn){
		"stomp": func(t *testing.T, socket net.Conn) {
			s := harness.NewStomp(t, socket)
			s.Connect()
			s.Subscribe("/queue/work", "ack:client")
			s.Receive()
			frame := harness.AppendFrame(nil, "SEND", body, "destination:/queue/full")
			for err := error(nil); err == nil; _, err = s.Conn.Write(frame) {
				harness.Must(t, s.Conn.SetWriteDeadline(time.Now().Add(stall)))
			}
		},
		"amqp": func(t *testing.T, socket net.Conn) {
			conn, err := amqp.NewConn(t.Context(), socket, nil)
			harness.Must(t, err)
			session, err := conn.NewSession(t.Context(), nil)
			harness.Must(t, err)
			receiver, err := session.NewReceiver(t.Context(), "work", nil)
			harness.Must(t, err)
			_, err = receiver.Receive(harness.Context(t), nil)
			harness.Must(t, err)
			sender, err := session.NewSender(t.Context(), "full", &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()})
			harness.Must(t, err)
			for err == nil {
				ctx, cancel := context.WithTimeout(t.Context(), stall)
				err = sender.Send(ctx, &amqp.Message{Value: body}, nil)
				cancel()
			}
		},
	} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t, harness.Options{Config: "policies: [{queue: full, cursor: vm, memoryLimit: 1mb}]"})
			heir := harness.ConnectStomp(t, b.STOMP)
			heir.Send("/queue/work", "job")
			socket, err := net.Dial("tcp", b.Addr(protocol))
			harness.Must(t, err)
			harness.Must(t, socket.(*net.TCPConn).SetLinger(0)) // so that closing resets it
			holdAndFlood(t, socket)
			_ = socket.Close() // go-amqp has closed it already

			heir.Subscribe("/queue/work")
			if m := heir.Receive(); m.Body != "job" || m.Headers["redelivered"] != "true" {
				t.Errorf("got %+v", m)
			}
		})
	}
}
