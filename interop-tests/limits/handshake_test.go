//go:build interop

package limits

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func handshakeLimits(t *testing.T) []limit {
	ca := harness.NewCA(t)
	server, own := ca.Issue(t, "localhost"), ca.Issue(t, "client")
	secure := fmt.Sprintf("listeners: ['stomp+ssl://{addr:stomp}?wantClientAuth=true']\ntls: {cert: %q, key: %q, ca: %q}",
		server.CertFile, server.KeyFile, ca.CertFile)
	return []limit{
		// The padding is a chain of certificates. The rest of the handshake takes under 4 KiB.
		{"TLS handshake", secure, 60 << 10, 64<<10 + 1, "hung up", func(c *client, n int) string {
			padded := *own
			padded.Certificate.Certificate = slices.Concat(own.Certificate.Certificate, slices.Repeat(ca.Certificate.Certificate, n/(len(ca.Leaf.Raw)+5)))
			conn, err := tls.Dial("tcp", c.broker.STOMP, ca.Client(&padded))
			if c.offered.Store(time.Now().UnixNano()); err != nil {
				return "hung up: " + err.Error()
			}
			refusal := c.ask(harness.NewStomp(c, conn), "CONNECT", "", "accept-version:1.2")
			if refusal != "" {
				c.broker.WaitLog("more than a handshake may hold")
			}
			return refusal
		}},
		{"WebSocket upgrade", webSocketListener, 16<<10 - 256, 16<<10 + 1, "hung up", func(c *client, n int) string {
			conn, err := c.dialWebSocket(text(n))
			if err != nil {
				return "hung up: " + err.Error()
			}
			return c.ask(harness.NewStomp(c, conn), "CONNECT", "", "accept-version:1.2")
		}},
	}
}

const webSocketListener = "listeners: ['stomp://{addr:stomp}', 'amqp://{addr:amqp}', 'ws://{addr:ws}']"

// dialWebSocket puts padding in a header of the upgrade request.
func (c *client) dialWebSocket(padding string) (net.Conn, error) {
	c.offered.Store(time.Now().UnixNano())
	ws, _, err := websocket.Dial(harness.Context(c), "ws://"+c.broker.Addr("ws"), &websocket.DialOptions{HTTPHeader: http.Header{"Cookie": {padding}}})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.Background(), ws, websocket.MessageText), nil
}

func (c *client) connectWebSocket() *harness.Stomp {
	conn, err := c.dialWebSocket("")
	harness.Must(c, err)
	s := harness.NewStomp(c, conn)
	s.Connect()
	return s
}
