//go:build interop

package interop

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// An audit's producers number their messages. Every fourth goes to a queue that
// is not read until the end; a consumer keeps up with the rest.
const (
	auditBusyQueue = "/queue/busy"
	auditKeptQueue = "/queue/kept"
	auditWindow    = 64
)

// audit puts load on one master after another, and records what each confirmed.
// Masters are numbered from 1, in the order of their reigns.
type audit struct {
	t       *testing.T
	clients sync.WaitGroup
	reign   int

	mu       sync.Mutex
	messages []audited
	// sends and acks count confirmations.
	sends, acks int
	faults      []string
}

// audited is a message's history. Its numbers are reigns, and 0 is never.
type audited struct{ confirmed, lastDelivered, firstAcked int }

// load starts a producer and a consumer, which run until their connections end.
func (a *audit) load(master *harness.Broker) {
	a.reign++
	producer, consumer, reign := harness.ConnectStomp(a.t, master.STOMP), harness.ConnectStomp(a.t, master.STOMP), a.reign
	consumer.Subscribe(auditBusyQueue, "ack:client-individual", fmt.Sprint("activemq.prefetchSize:", auditWindow))
	a.clients.Go(func() { a.produce(producer, reign) })
	a.clients.Go(func() { a.consume(consumer, reign) })
}

func (a *audit) produce(c *harness.Stomp, reign int) {
	for unconfirmed := 0; ; unconfirmed-- {
		for ; unconfirmed < auditWindow; unconfirmed++ {
			a.mu.Lock()
			n := len(a.messages)
			a.messages = append(a.messages, audited{})
			a.mu.Unlock()
			queue := auditBusyQueue
			if n%4 == 0 {
				queue = auditKeptQueue
			}
			writeOrDrop(c, "SEND", strconv.Itoa(n), "destination:"+queue, "persistent:true", fmt.Sprint("receipt:", n))
		}
		frame, err := c.Next(time.Hour)
		if err != nil || frame.Command != "RECEIPT" {
			return
		}
		a.record(frame.Headers["receipt-id"], func(m *audited) {
			m.confirmed = reign
			a.sends++
		})
	}
}

func (a *audit) consume(c *harness.Stomp, reign int) {
	for {
		switch frame, err := c.Next(time.Hour); {
		case err != nil || frame.Command == "ERROR":
			return
		case frame.Command == "MESSAGE":
			a.recordDelivery(frame.Body, reign)
			writeOrDrop(c, "ACK", "", "id:"+frame.Headers["ack"], "receipt:"+frame.Body)
		default:
			a.record(frame.Headers["receipt-id"], func(m *audited) {
				if a.acks++; m.firstAcked == 0 || reign < m.firstAcked {
					m.firstAcked = reign
				}
			})
		}
	}
}

// writeOrDrop leaves a lost connection for the next read to find, so that every
// receipt that did arrive is recorded.
func writeOrDrop(c *harness.Stomp, command, body string, headers ...string) {
	if c.Conn.SetWriteDeadline(time.Time{}) == nil {
		_, _ = c.Conn.Write(harness.AppendFrame(nil, command, body, headers...))
	}
}

func (a *audit) record(number string, change func(*audited)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if n, err := strconv.Atoi(number); err == nil && n < len(a.messages) {
		change(&a.messages[n])
	} else {
		a.faults = append(a.faults, fmt.Sprintf("%q was never sent", number))
	}
}

func (a *audit) recordDelivery(number string, reign int) {
	a.record(number, func(m *audited) {
		if m.lastDelivered == reign {
			a.faults = append(a.faults, fmt.Sprintf("%s was delivered twice by master %d", number, reign))
		}
		m.lastDelivered = max(m.lastDelivered, reign)
	})
}

// awaitProgress waits until some more sends and acknowledgements are confirmed.
func (a *audit) awaitProgress() {
	a.t.Helper()
	progress := func() (sends, acks int) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.sends, a.acks
	}
	sendsBefore, acksBefore := progress()
	harness.Eventually(a.t, "sends and acknowledgements to be confirmed", func() bool {
		sends, acks := progress()
		return sends > sendsBefore+5*auditWindow && acks > acksBefore+5*auditWindow
	})
}

// finish restarts the master, so that its store has the last word, drains both
// queues and checks every message's history.
func (a *audit) finish(master *harness.Broker) {
	a.t.Helper()
	master.Stop()
	a.clients.Wait()
	master.Start()
	a.reign++
	for _, queue := range []string{auditBusyQueue, auditKeptQueue} {
		c := harness.ConnectStomp(a.t, master.STOMP)
		c.Send(queue, "end", "persistent:true")
		c.Subscribe(queue)
		for body := c.Receive().Body; body != "end"; body = c.Receive().Body {
			a.recordDelivery(body, a.reign)
		}
	}
	for n, m := range a.messages {
		if m.confirmed > 0 && m.lastDelivered == 0 {
			a.faults = append(a.faults, fmt.Sprintf("%d was confirmed by master %d, and lost", n, m.confirmed))
		}
		if m.firstAcked > 0 && m.lastDelivered > m.firstAcked {
			a.faults = append(a.faults, fmt.Sprintf("%d was acknowledged to master %d, and came back from %d", n, m.firstAcked, m.lastDelivered))
		}
	}
	a.t.Logf("%d sends and %d acknowledgements were confirmed", a.sends, a.acks)
	if len(a.faults) > 0 {
		a.t.Errorf("%d faults, starting with:\n%s", len(a.faults), strings.Join(a.faults[:min(len(a.faults), 10)], "\n"))
	}
}
