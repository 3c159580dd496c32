package amqp

import (
	"bytes"
	"fmt"
	"strings"
	"testing/synctest"

	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// The steps of which the scripts are made.

var (
	accepted = wire.State{Code: wire.CodeAccepted}
	released = wire.State{Code: wire.CodeReleased}
	rejected = wire.State{Code: wire.CodeRejected}
	failed   = wire.State{Code: wire.CodeModified, DeliveryFailed: true}
)

func text(body string) []byte { return wire.CodeValue.Describe(wire.String(body)).Append(nil) }

func durable(body string) []byte { return join((&wire.Header{Durable: true}).Append(nil), text(body)) }

func with(properties wire.Properties, body string) []byte {
	return join(properties.Append(nil), text(body))
}

func join(sections ...[]byte) []byte { return bytes.Join(sections, nil) }

// padded is a text message of about that many bytes, which shows as "label".
func padded(label string, size int) []byte { return text(label + strings.Repeat(" ", size)) }

func senderTo(handle uint32, address string) *wire.Attach {
	return &wire.Attach{Name: fmt.Sprint("link", handle), Handle: handle, Role: wire.Sender, SenderSettleMode: wire.SendMixed,
		Source: &wire.Source{}, Target: &wire.Target{Terminus: wire.Terminus{Address: address}}, InitialDeliveryCount: wire.Some[uint32](0)}
}

func receiverFrom(handle uint32, address string) *wire.Attach {
	return &wire.Attach{Name: fmt.Sprint("link", handle), Handle: handle, Role: wire.Receiver,
		Source: &wire.Source{Terminus: wire.Terminus{Address: address}}, Target: &wire.Target{}}
}

func coordinatorOn(handle uint32) *wire.Attach {
	attach := senderTo(handle, "")
	attach.Target.Coordinator = true
	return attach
}

func selector(text string) wire.Value {
	return wire.Map(wire.Symbol("jms-selector"), wire.CodeSelectorFilter.Describe(wire.String(text)))
}

func (p *peer) tryAttach(attach *wire.Attach) {
	p.mu.Lock()
	p.counts[attach.Handle] = attach.InitialDeliveryCount.Value
	if attach.Role == wire.Sender {
		p.limits[attach.Handle] = attach.InitialDeliveryCount.Value
	}
	p.mu.Unlock()
	p.say(attach)
}

func (p *peer) attach(attaches ...*wire.Attach) *peer {
	p.t.Helper()
	for _, attach := range attaches {
		p.tryAttach(attach)
		p.want(fmt.Sprint("attach ", attach.Handle))
	}
	return p
}

// wantRefusal checks that a link is refused with an error like this, and that its handle is then free.
func (p *peer) wantRefusal(attach *wire.Attach, pattern string) {
	p.t.Helper()
	p.tryAttach(attach)
	p.want(fmt.Sprint("attach ", attach.Handle, " refused"), fmt.Sprint("detach ", attach.Handle, " closed ", pattern))
	p.say(&wire.Detach{Handle: attach.Handle, Closed: true})
	p.want()
}

func (p *peer) detach(handle uint32, closed bool) {
	p.t.Helper()
	p.say(&wire.Detach{Handle: handle, Closed: closed})
	p.want(fmt.Sprint("detach ", handle) + when(closed, "closed"))
}

func (p *peer) close() {
	p.t.Helper()
	p.write(new(wire.Close).Append(nil))
	p.want("close", "hang-up")
}

func (p *peer) sessionFlow() *wire.Flow {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &wire.Flow{NextIncomingID: wire.Some(p.received), IncomingWindow: p.window, NextOutgoingID: p.transferred, OutgoingWindow: 1000}
}

func (p *peer) linkFlow(handle, credit uint32) *wire.Flow {
	flow := p.sessionFlow()
	p.mu.Lock()
	defer p.mu.Unlock()
	flow.Handle, flow.DeliveryCount, flow.LinkCredit = wire.Some(handle), wire.Some(p.counts[handle]), wire.Some(credit)
	return flow
}

func (p *peer) grant(handle, credit uint32) *peer {
	p.say(p.linkFlow(handle, credit))
	return p
}

func (p *peer) drain(handle, credit uint32) {
	flow := p.linkFlow(handle, credit)
	flow.Drain = true
	p.say(flow)
}

// credit is what one of the peer's senders has, once the broker has nothing more to do.
func (p *peer) credit(handle uint32) uint32 {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limits[handle] - p.counts[handle]
}

// frame appends one transfer frame.
func (p *peer) frame(dst []byte, t wire.Transfer, payload []byte) []byte {
	p.transferred++
	return append(t.Append(dst, 0, len(payload)), payload...)
}

// delivery appends the frames of the peer's next delivery, on the terms of t.
func (p *peer) delivery(dst []byte, t wire.Transfer, payload []byte) []byte {
	p.mu.Lock()
	p.counts[t.Handle]++
	p.mu.Unlock()
	t.DeliveryID, t.DeliveryTag = wire.Some(p.nextID), "tag"
	p.nextID++
	const partBytes = 60_000
	for more := t.More; ; t.DeliveryID.Set = false {
		if t.More = more || len(payload) > partBytes; len(payload) <= partBytes {
			return p.frame(dst, t, payload)
		}
		dst, payload = p.frame(dst, t, payload[:partBytes]), payload[partBytes:]
	}
}

// sendAs writes deliveries all at once, whatever the credit.
func (p *peer) sendAs(t wire.Transfer, messages ...[]byte) {
	var data []byte
	for _, message := range messages {
		data = p.delivery(data, t, message)
	}
	p.write(data)
}

func (p *peer) send(handle uint32, messages ...[]byte) {
	p.sendAs(wire.Transfer{Handle: handle}, messages...)
}

func (p *peer) sendIn(txn string, handle uint32, messages ...[]byte) {
	p.sendAs(wire.Transfer{Handle: handle, State: wire.State{TxnID: txn}}, messages...)
}

func (p *peer) settle(first, last uint32, state wire.State) {
	p.say(&wire.Disposition{Role: wire.Receiver, First: first, Last: last, Settled: true, State: state})
}

// declare starts a transaction, whose id the test has to foresee.
func (p *peer) declare(handle uint32, txn string) {
	p.t.Helper()
	p.send(handle, new(wire.Control).Append(nil))
	p.want("declared * txn " + txn)
}

func (p *peer) discharge(handle uint32, txn string, fail bool) {
	p.send(handle, (&wire.Control{Discharge: true, TxnID: txn, Fail: fail}).Append(nil))
}

// put sends messages on a connection of their own.
func (r *rig) put(address string, messages ...[]byte) {
	r.t.Helper()
	p := r.connect().attach(senderTo(0, address))
	for _, message := range messages {
		p.send(0, message)
		p.want("accepted *")
	}
	p.close()
}

func texts(bodies string) (messages [][]byte) {
	for _, body := range strings.Fields(bodies) {
		messages = append(messages, text(body))
	}
	return messages
}

// wantHeld empties a queue, and checks what was in it.
func (r *rig) wantHeld(address string, bodies ...string) *peer {
	r.t.Helper()
	p := r.connect().attach(receiverFrom(0, address)).grant(0, 1000)
	var lines []string
	for i, body := range bodies {
		lines = append(lines, fmt.Sprintf("transfer 0 #%d %s", i, body))
	}
	p.want(lines...)
	p.settle(0, uint32(len(bodies)), accepted)
	p.close()
	return p
}
