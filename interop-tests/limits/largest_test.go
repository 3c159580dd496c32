//go:build interop

package limits

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/Azure/go-amqp"

	raw "github.com/ferrymq/ferry/interop-tests/internal/amqpraw"
	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// TestLargestMessagesPassUnderTheCap takes several through one broker, since the
// garbage of each must make way for the next.
func TestLargestMessagesPassUnderTheCap(t *testing.T) {
	body := text(100<<20 - 1024)
	sized := fmt.Sprint("content-length:", len(body))
	for name, pass := range map[string]func(*client){
		"STOMP bytes to STOMP": func(c *client) {
			c.connect().Send("/queue/q", body, "persistent:true", sized)
			c.expect(c.connect(), body)
		},
		"STOMP text to AMQP": func(c *client) {
			c.connect().Send("/queue/q", body, "persistent:true")
			a := harness.ConnectAMQP(c, c.broker.AMQP, nil)
			a.Expect(a.Receiver("q", &amqp.ReceiverOptions{Credit: 1}), body)
		},
		"not persistent, over WebSocket": func(c *client) {
			s := c.connectWebSocket()
			s.Send("/queue/q", body, sized)
			c.expect(s, body)
		},
		"AMQP to the API and STOMP": func(c *client) {
			c.sender().must(transfers(0, value(body), false), raw.Disposition)
			var page struct{ Items []struct{ Body string } }
			if c.broker.GetJSON(fmt.Sprint("/api/v1/destinations/q/messages?bodyBytes=", len(body)), &page); page.Items[0].Body != body {
				c.Error("the API shows another body")
			}
			c.expect(c.connect(), body)
		},
		"an AMQP list to four subscribers, as JSON": func(c *client) {
			subscribers := []*harness.Stomp{c.connect(), c.connect(), c.connect(), c.connectWebSocket()}
			for _, s := range subscribers {
				s.Subscribe("/topic/t")
			}
			p := c.open()
			p.must(raw.AppendFrame(nil, 0, raw.SenderLink("t", 0, raw.List(raw.Target, "topic://t"))), raw.Flow)
			p.must(transfers(0, value([]any{body}), false), raw.Disposition)
			for _, s := range subscribers {
				if got := s.Receive().Body; len(got) != len(body)+len(`[""]`) || got[2:len(got)-2] != body {
					c.Errorf("got %d bytes: %.80s", len(got), got)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, webSocketListener)
			for range 3 {
				t.Run("", func(t *testing.T) { pass(&client{T: t, broker: c.broker}) })
			}
			c.stop()
		})
	}
}

// TestMemoryDoesNotFollowABacklogOfLargestMessages has half of them stored and half spilled.
func TestMemoryDoesNotFollowABacklogOfLargestMessages(t *testing.T) {
	const count, headerBytes = 8, 10_000
	for _, headerCount := range []int{0, 500} {
		t.Run(fmt.Sprint(headerCount, " headers"), func(t *testing.T) {
			c := start(t, "")
			s, body := c.connect(), text(100<<20-1024-headerCount*(headerBytes+32))
			var headers []string
			for i := range headerCount {
				headers = append(headers, fmt.Sprint("h", i, ":", text(headerBytes)))
			}
			for i := range count {
				s.Send("/queue/q", body, append(headers, fmt.Sprint("persistent:", i < count/2))...)
			}
			s.Subscribe("/queue/q", "ack:client", "activemq.prefetchSize:1")
			for range count {
				m := s.Receive()
				if m.Body != body {
					t.Errorf("got %d bytes: %.80q", len(m.Body), m.Body)
				}
				s.Ack(m)
			}
			c.stop()
		})
	}
}

// TestAbandonedMessagesLeaveNoMemory sends more than the cap in each way, and finishes none of it.
func TestAbandonedMessagesLeaveNoMemory(t *testing.T) {
	const count, size = 16, 48 << 20
	c := start(t, "")
	overSTOMP := harness.AppendFrame(nil, "SEND", text(size), queue)
	overAMQP := transfers(0, value(text(size)), true)
	for range count {
		for conn, beginning := range map[net.Conn][]byte{c.connect().Conn: overSTOMP[:size], c.sender().conn: overAMQP} {
			_, err := conn.Write(beginning)
			harness.Must(c, errors.Join(err, conn.Close()))
		}
	}
	c.connect().Send("/queue/q", text(size))
	c.stop()
}

// TestBlockedSendersOfLargeMessagesFitUnderTheCap has each wait behind a small message of its own.
// Together they send more than twice the cap.
func TestBlockedSendersOfLargeMessagesFitUnderTheCap(t *testing.T) {
	const senders, size = 24, 24 << 20
	c := start(t, smallQueues)
	overSTOMP := harness.AppendFrame(harness.AppendFrame(nil, "SEND", "small", queue), "SEND", text(size), queue)
	overAMQP := append(deliver(0, 0, value("small"), false), deliver(0, 1, value(text(size)), false)...)
	var peers []peer
	for range senders {
		peers = append(peers, c.sender())
	}
	c.connect().Send("/queue/q", text(1<<20))
	for _, p := range peers {
		c.offer(p.conn, overAMQP)
		c.offer(c.connect().Conn, overSTOMP)
	}
	c.awaitQuiet()
	c.consume(1 + 4*senders)
	c.stop()
}
