//go:build interop

package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

var httpLimits = []limit{
	// net/http allows itself 4 KiB more.
	{"HTTP headers", "", 128<<10 - 256, 132<<10 + 1, "431", func(c *client, n int) string {
		return c.request("GET /api/v1/status", "X-Padding: "+text(n)+"\r\n", "")
	}},
	{"API change", "destinations: q", 128 << 10, 128<<10 + 1, "128 KiB", func(c *client, n int) string {
		return c.request("POST /api/v1/destinations/q/purge", "", "{"+strings.Repeat(" ", n-2)+"}")
	}},
	{"API send", "", 16 << 20, 16<<20 + 1, "16 MiB", func(c *client, n int) string {
		return c.request("POST /api/v1/destinations/q/messages", "", `{"body":"`+text(n-len(`{"body":""}`))+`"}`)
	}},
	{"API page", "", 10000, 10001, "10000", func(c *client, n int) string {
		return c.request(fmt.Sprint("GET /api/v1/destinations?limit=", n), "", "")
	}},
}

func (c *client) request(line, headers, body string) string {
	conn := c.dialTCP(c.broker.HTTP)
	c.offer(conn, fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", line, headers, len(body), body))
	answer, err := readResponse(conn)
	harness.Must(c, err)
	return verdict(answer[0] == '2', answer)
}

// readResponse returns the status and the body.
func readResponse(conn net.Conn) (string, error) {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	body, _ := io.ReadAll(response.Body) // a refusal may end in a reset
	return response.Status + " " + string(body), nil
}
