//go:build interop

package limits

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

const queue = "destination:/queue/q"

// brokerLimits hold for every protocol, and are met here over STOMP.
var brokerLimits = []limit{
	{"message", "", 100<<20 - 1024, 100<<20 + 1, "limits.message", func(c *client, n int) string {
		return c.send(text(n), queue, "persistent:true", fmt.Sprint("content-length:", n))
	}},
	{"message of unstated length", "", 100<<20 - 1024, 100<<20 + 1, "limits.message", func(c *client, n int) string {
		return c.send(text(n), queue, "persistent:true")
	}},
	{"transaction in MiB", "", 127, 128, "limits.transaction", func(c *client, n int) string {
		s, body := c.connect(), text(1<<20)
		s.Call("BEGIN", "transaction:t")
		for range n - 1 {
			s.Send("/queue/q", body, "persistent:true", "transaction:t")
		}
		if refusal := c.ask(s, "SEND", body, queue, "persistent:true", "transaction:t"); refusal != "" {
			return refusal
		}
		return c.ask(s, "COMMIT", "", "transaction:t")
	}},
	{"open transactions", "", 4096, 4097, "4096", func(c *client, n int) string {
		return c.repeat(n, "BEGIN", "transaction:%d")
	}},
	{"consumers", "", 65536, 65537, "65536", func(c *client, n int) string {
		return c.repeat(n, "SUBSCRIBE", queue+"\nid:%d")
	}},
	{"destinations", "limits: {destinations: 10000}", 10000, 10001, "10000", func(c *client, n int) string {
		return c.repeat(n, "SEND", "destination:/queue/%d")
	}},
	{"connections", "listeners: ['stomp://{addr:stomp}?maximumConnections=200']", 200, 201, "hung up", func(c *client, n int) string {
		for range n - 1 {
			c.connect()
		}
		return c.login()
	}},
	{"destination name", "", 1024, 1025, "1024", func(c *client, n int) string {
		return c.send("", "destination:/queue/"+text(n), "persistent:true")
	}},
	{"client id", "", 1024, 1025, "1024", func(c *client, n int) string { return c.login("client-id:" + text(n)) }},
	{"subscription name", "", 1024, 1025, "1024", func(c *client, n int) string {
		return c.ask(c.connect("client-id:c"), "SUBSCRIBE", "", "destination:/topic/t", "id:0", "activemq.subscriptionName:"+text(n))
	}},
	{"destinations in a list", "", 1024, 1025, "1024", func(c *client, n int) string {
		return c.send("", "destination:"+strings.Join(harness.Numbered("q", n), ","), "persistent:true")
	}},
	{"scheduled repeats", "", 1000, 1001, "1000", func(c *client, n int) string {
		return c.send("", queue, "AMQ_SCHEDULED_PERIOD:60000", fmt.Sprint("AMQ_SCHEDULED_REPEAT:", n))
	}},
	{"scheduled delay", "", 1 << 42, 1<<42 + 1, "AMQ_SCHEDULED_DELAY", func(c *client, n int) string {
		return c.send("", queue, fmt.Sprint("AMQ_SCHEDULED_DELAY:", n))
	}},
	{"selector depth", "", 199, 201, "200", func(c *client, n int) string {
		return c.selects(strings.Repeat("(", n) + "a" + strings.Repeat(")", n))
	}},
	{"regular expression", "", 1990, 2001, "2000", func(c *client, n int) string {
		return c.selects("REGEX('" + text(n) + "', a)")
	}},
	{"LIKE run", "", 128, 129, "128", func(c *client, n int) string { return c.selects("a LIKE '%x_" + text(n-2) + "%'") }},
}

var stompLimits = []limit{
	// No command is that long, so one within the limit is read and found unknown.
	{"STOMP command line", "", 1 << 10, 1<<10 + 1, "1024", func(c *client, n int) string {
		if refusal := c.ask(c.connect(), text(n), ""); !strings.Contains(refusal, "unknown command") {
			return cmp.Or(refusal, "it was taken for a command")
		}
		return ""
	}},
	{"STOMP header line", "", 10 << 10, 10<<10 + 1, "10240", func(c *client, n int) string { return c.send("", queue, "h:"+text(n-2)) }},
	{"STOMP headers", "", 1000, 1001, "1000", func(c *client, n int) string {
		const ownHeaders = 2
		return c.send("", queue, strings.Join(harness.Numbered("h", n-ownHeaders), ":v\n")+":v")
	}},
	{"STOMP frame before login", "", 16<<10 - 64, 16<<10 + 1, "16384", func(c *client, n int) string {
		return c.login("a:"+text(n/2), "b:"+text(n-n/2))
	}},
}

func (c *client) connect(headers ...string) *harness.Stomp {
	return harness.ConnectStomp(c, c.broker.STOMP, headers...)
}

func (c *client) ask(s *harness.Stomp, command, body string, headers ...string) string {
	c.offer(s.Conn, harness.AppendFrame(nil, command, body, append(headers, "receipt:last")...))
	switch answer, err := s.Next(harness.Patience); {
	case err != nil:
		return "hung up: " + err.Error()
	case answer.Command == "ERROR":
		return answer.Headers["message"]
	}
	return ""
}

func (c *client) login(headers ...string) string {
	return c.ask(harness.DialStomp(c, c.broker.STOMP), "CONNECT", "", append(headers, "accept-version:1.2")...)
}

func (c *client) send(body string, headers ...string) string {
	return c.ask(c.connect(), "SEND", body, headers...)
}

func (c *client) selects(selector string) string {
	return c.ask(c.connect(), "SUBSCRIBE", "", queue, "id:0", "selector:"+selector)
}

// repeat sends n frames, with their number in headers. All but the last must be accepted.
func (c *client) repeat(n int, command, headers string) string {
	s := c.connect()
	for i := range n - 2 {
		s.Write(command, "", fmt.Sprintf(headers, i))
	}
	s.Call(command, fmt.Sprintf(headers, n-2))
	return c.ask(s, command, "", fmt.Sprintf(headers, n-1))
}

func (c *client) expect(s *harness.Stomp, body string) {
	s.Subscribe("/queue/q", "ack:client")
	m := s.Receive()
	if m.Body != body {
		c.Errorf("got %d bytes: %.80q", len(m.Body), m.Body)
	}
	s.Ack(m)
}
