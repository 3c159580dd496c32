package harness

import (
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"
)

// AMQP is a go-amqp connection with one session.
type AMQP struct {
	Conn    *amqp.Conn
	Session *amqp.Session

	t testing.TB
}

// ConnectAMQP dials addr and begins a session, which ends with the test. options may be nil.
func ConnectAMQP(t testing.TB, addr string, options *amqp.ConnOptions) *AMQP {
	t.Helper()
	conn, err := amqp.Dial(Context(t), "amqp://"+addr, options)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(Context(t), nil)
	Must(t, err)
	return &AMQP{Conn: conn, Session: session, t: t}
}

// Plain returns the options that log in with a password.
func Plain(user, password string) *amqp.ConnOptions {
	return &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(user, password)}
}

// Durable returns a durable message whose body is text.
func Durable(text string) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Value: text}
}

// Body returns a message's data or value as text.
func Body(m *amqp.Message) string {
	if m.Value != nil {
		return fmt.Sprintf("%s", m.Value)
	}
	return string(m.GetData())
}

// Sender attaches a sender. An empty address is the anonymous relay.
func (a *AMQP) Sender(address string) *amqp.Sender {
	a.t.Helper()
	sender, err := a.Session.NewSender(Context(a.t), address, nil)
	Must(a.t, err)
	return sender
}

// Send sends durable messages on a link of their own, and waits until each is accepted.
func (a *AMQP) Send(address string, bodies ...string) {
	a.t.Helper()
	sender, ctx := a.Sender(address), Context(a.t)
	receipts := make([]amqp.SendReceipt, len(bodies))
	for i, body := range bodies {
		var err error
		receipts[i], err = sender.SendWithReceipt(ctx, Durable(body), nil)
		Must(a.t, err)
	}
	for i, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		Must(a.t, err)
		if _, accepted := state.(*amqp.StateAccepted); !accepted {
			a.t.Fatalf("message %d to %s: %+v", i, address, state)
		}
	}
	Must(a.t, sender.Close(ctx))
}

// Receiver attaches a receiver. With nil options it has a credit of 100.
func (a *AMQP) Receiver(address string, options *amqp.ReceiverOptions) *amqp.Receiver {
	a.t.Helper()
	if options == nil {
		options = &amqp.ReceiverOptions{Credit: 100}
	}
	receiver, err := a.Session.NewReceiver(Context(a.t), address, options)
	Must(a.t, err)
	return receiver
}

// Receive returns the next message, unsettled.
func (a *AMQP) Receive(receiver *amqp.Receiver) *amqp.Message {
	a.t.Helper()
	m, err := receiver.Receive(Context(a.t), nil)
	Must(a.t, err)
	return m
}

// Expect receives and accepts messages with these bodies, in this order.
func (a *AMQP) Expect(receiver *amqp.Receiver, bodies ...string) {
	a.t.Helper()
	ctx := Context(a.t)
	for i, want := range bodies {
		m, err := receiver.Receive(ctx, nil)
		if err != nil {
			a.t.Fatalf("message %d of %d: %v", i, len(bodies), err)
		}
		if got := Body(m); got != want {
			a.t.Fatalf("message %d is %.80q, want %.80q", i, got, want)
		}
		Must(a.t, receiver.AcceptMessage(ctx, m))
	}
}
