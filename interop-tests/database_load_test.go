//go:build interop

package interop

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/interop-tests/internal/history"
)

// An audit's producers number their messages. Every fourth goes to a queue that
// is not read until the end; a consumer keeps up with the rest.
const (
	auditBusyQueue = "/queue/busy"
	auditKeptQueue = "/queue/kept"
	auditWindow    = 64
)

// audit puts load on one master after another, and records what each confirmed.
// Its clients never reconnect, so that a lost connection shows as a lack of progress.
type audit struct {
	t       *testing.T
	clients sync.WaitGroup
	history history.History
}

// load starts a producer and a consumer, which run until their connections end.
func (a *audit) load(master *harness.Broker) {
	producing, consuming := a.history.Open("producer", false), a.history.Open("consumer", true)
	producer, consumer := harness.ConnectStomp(a.t, master.STOMP), harness.ConnectStomp(a.t, master.STOMP)
	consumer.Subscribe(auditBusyQueue, "ack:client-individual", fmt.Sprint("activemq.prefetchSize:", auditWindow))
	a.clients.Go(func() { auditSends(producer, producing) })
	a.clients.Go(func() { auditAcks(consumer, consuming) })
}

func auditSends(c *harness.Stomp, session *history.Session) {
	unconfirmed := make(map[string]*history.Work)
	for sent := 0; ; {
		for ; len(unconfirmed) < auditWindow; sent++ {
			queue, send := auditBusyQueue, session.Begin()
			if sent%4 == 0 {
				queue = auditKeptQueue
			}
			number := strconv.Itoa(send.Send(true, queue))
			unconfirmed[number] = send
			send.Submit()
			writeOrDrop(c, "SEND", number, "destination:"+queue, "persistent:true", "receipt:"+number)
		}
		frame, err := c.Next(time.Hour)
		if err != nil || frame.Command != "RECEIPT" {
			return
		}
		unconfirmed[frame.Headers["receipt-id"]].Confirm()
		delete(unconfirmed, frame.Headers["receipt-id"])
	}
}

func auditAcks(c *harness.Stomp, session *history.Session) {
	acks := make(map[string]*history.Work)
	for {
		switch frame, err := c.Next(time.Hour); {
		case err != nil || frame.Command == "ERROR":
			return
		case frame.Command == "MESSAGE":
			acks[frame.Body] = recordAck(session, frame)
			writeOrDrop(c, "ACK", "", "id:"+frame.Headers["ack"], "receipt:"+frame.Body)
		default:
			acks[frame.Headers["receipt-id"]].Confirm()
		}
	}
}

// recordAck records a delivery, and that it is about to be acknowledged.
func recordAck(session *history.Session, m harness.Frame) *history.Work {
	number, _ := strconv.Atoi(m.Body) // no message has the number 0
	ack := session.Begin()
	ack.Ack(session.Delivered(history.Copy{Message: number, Queue: m.Headers["destination"]}, m.Headers["redelivered"] == "true"))
	ack.Submit()
	return ack
}

// writeOrDrop leaves a lost connection for the next read to find, so that every
// receipt that did arrive is recorded.
func writeOrDrop(c *harness.Stomp, command, body string, headers ...string) {
	if c.Conn.SetWriteDeadline(time.Time{}) == nil {
		_, _ = c.Conn.Write(harness.AppendFrame(nil, command, body, headers...))
	}
}

// awaitProgress waits until some more sends and acknowledgements are confirmed.
func (a *audit) awaitProgress() {
	a.t.Helper()
	before := a.history.Counts()
	harness.Eventually(a.t, "sends and acknowledgements to be confirmed", func() bool {
		now := a.history.Counts()
		return now.Sends > before.Sends+5*auditWindow && now.Acks > before.Acks+5*auditWindow
	})
}

// finish restarts the master, so that its store has the last word, drains both
// queues and checks the history.
func (a *audit) finish(master *harness.Broker) {
	a.t.Helper()
	master.Stop()
	a.clients.Wait()
	master.Start()
	for _, queue := range []string{auditBusyQueue, auditKeptQueue} {
		session, c := a.history.Open("consumer", true), harness.ConnectStomp(a.t, master.STOMP)
		c.Send(queue, "end", "persistent:true")
		c.Subscribe(queue)
		for m := c.Receive(); m.Body != "end"; m = c.Receive() {
			recordAck(session, m)
		}
	}
	a.history.Verify(a.t)
}
