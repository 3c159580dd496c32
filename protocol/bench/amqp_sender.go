package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

type amqpSender struct {
	*amqpConn
	targets     []*amqpLink // by route
	heads       [][]byte    // by lane: a message up to its body's bytes
	coordinator *amqpLink
	txnID       string

	nextDelivery uint32
	// confirmed counts the deliveries accepted, and not yet taken by awaitConfirm.
	confirmed int
}

func newAMQPSender(ctx context.Context, l *Load, linked func()) (sender, error) {
	c, err := dialAMQP(ctx, l.In, rand.Text())
	if err != nil {
		return nil, err
	}
	s := &amqpSender{amqpConn: c}
	for lane := range l.lanes() {
		s.heads = append(s.heads, messageHead(l, lane))
	}
	mode := amqpwire.SendUnsettled
	if l.Sparse || l.Transaction > 0 {
		mode = amqpwire.SendMixed
	} else if l.Confirms == 0 {
		mode = amqpwire.SendSettled
	}
	for _, route := range l.Routes {
		link, err := s.attachTo(&amqpwire.Target{Terminus: terminus(l, route.To)}, mode)
		if err != nil {
			return nil, fmt.Errorf("send to %s: %w", route.To, err)
		}
		s.targets = append(s.targets, link)
		linked()
	}
	if l.Transaction > 0 {
		local := amqpwire.Terminus{Capabilities: []string{"amqp:local-transactions"}}
		if s.coordinator, err = s.attachTo(&amqpwire.Target{Terminus: local, Coordinator: true}, amqpwire.SendUnsettled); err != nil {
			return nil, fmt.Errorf("use transactions: %w", err)
		}
	}
	return s, nil
}

func terminus(l *Load, address string) amqpwire.Terminus {
	if l.Topic {
		return amqpwire.Terminus{Address: address, Capabilities: []string{"topic"}}
	}
	return amqpwire.Terminus{Address: address}
}

func messageHead(l *Load, lane int) []byte {
	head := (&amqpwire.Header{Durable: l.Persistent}).Append(nil)
	if l.Selectors > 0 {
		properties := amqpwire.Map(amqpwire.String(laneProperty), amqpwire.String(laneValue(lane)))
		head = amqpwire.CodeApplicationProperties.Describe(properties).Append(head)
	}
	return amqpwire.AppendTextSize(amqpwire.AppendDescriptor(head, amqpwire.CodeData), amqpwire.TypeBinary, l.BodyBytes)
}

func (s *amqpSender) attachTo(target *amqpwire.Target, mode amqpwire.SenderSettleMode) (*amqpLink, error) {
	return s.attach(amqpwire.Attach{
		Name: "sender-" + strconv.Itoa(len(s.links)), Role: amqpwire.Sender, SenderSettleMode: mode,
		Source: new(amqpwire.Source), Target: target, InitialDeliveryCount: amqpwire.Some[uint32](0),
	})
}

func (s *amqpSender) send(lane int, body []byte, confirm bool) error {
	return s.transfer(s.targets[lane%len(s.targets)], s.heads[lane], body, confirm)
}

// transfer sends head and body as one message, in as many frames as it takes.
func (s *amqpSender) transfer(link *amqpLink, head, body []byte, confirm bool) error {
	var tag [4]byte
	binary.BigEndian.PutUint32(tag[:], s.nextDelivery)
	t := amqpwire.Transfer{
		Handle: link.handle, DeliveryID: amqpwire.Some(s.nextDelivery), DeliveryTag: string(tag[:]),
		MessageFormat: amqpwire.Some[uint32](0), Settled: !confirm, State: amqpwire.State{TxnID: s.txnID}, More: true,
	}
	const stateBytes = 64 // a transaction's id has at most 32 (§4.5.4)
	for first := true; t.More; first, head = false, nil {
		for !before(s.nextOutgoing, s.outgoingLimit) || first && !before(link.count, link.limit) {
			if err := s.hear(); err != nil {
				return err
			}
		}
		part := min(len(body), s.maxFrameBytes-amqpwire.TransferOverheadBytes-stateBytes-len(head))
		t.More = part < len(body)
		s.out = append(append(t.Append(s.out, 0, len(head)+part), head...), body[:part]...)
		body = body[part:]
		s.nextOutgoing++
	}
	s.nextDelivery++
	link.count++
	return s.explain(s.flushIfFull())
}

// hear waits for one frame.
func (s *amqpSender) hear() error {
	if err := s.next(); err != nil || s.frame.Code != amqpwire.CodeDisposition {
		return err
	}
	var d amqpwire.Disposition
	if err := d.Decode(&s.frame); err != nil {
		return err
	}
	switch {
	case d.State.Code == amqpwire.CodeAccepted:
		s.confirmed += int(d.Last-d.First) + 1
	case d.State.Code == amqpwire.CodeDeclared:
		s.txnID = strings.Clone(d.State.TxnID)
	case d.State.Error != nil:
		return refusal(d.State.Error.Error())
	default:
		return fmt.Errorf("the broker did not accept a message: its outcome is %v", d.State.Code)
	}
	return nil
}

func (s *amqpSender) awaitConfirm() (waited bool, err error) {
	for ; s.confirmed == 0 && err == nil; waited = true {
		err = s.hear()
	}
	s.confirmed--
	return waited, err
}

func (s *amqpSender) begin() error {
	err := s.transfer(s.coordinator, new(amqpwire.Control).Append(nil), nil, true)
	for err == nil && s.txnID == "" {
		err = s.hear()
	}
	return err
}

func (s *amqpSender) commit() error {
	discharge := amqpwire.Control{Discharge: true, TxnID: s.txnID}
	s.txnID = ""
	return s.transfer(s.coordinator, discharge.Append(nil), nil, true)
}
