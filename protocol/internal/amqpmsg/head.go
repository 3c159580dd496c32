package amqpmsg

import (
	"fmt"

	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// A message's head is its sections other than the body. The broker copies its
// properties, and as text they can be many times their size.
const (
	// smallHeadBytes is what STOMP's headers can add up to. The copy of a small head may
	// take that much beyond the limit, and is not measured in a message no larger than that.
	smallHeadBytes = 10 << 20
	// growthBytes is how much longer than the head a copy that is measured may be.
	growthBytes = 10 << 20
	// These are few enough that their copy is quickly measured and made.
	smallHeadValues, largeHeadValues = 1 << 20, 500_000
)

// parse is s.Parse, and refuses a message that would cost too much before it has.
func (d *Decoder) parse(s *amqpwire.Sections, encoded []byte) error {
	// A byte of a message stands for two values at most: its own, and one that takes none.
	if d.MessageBytes == 0 || 2*len(encoded)+amqpwire.MaxEmptyElements <= smallHeadValues {
		return s.Parse(encoded)
	}
	if err := s.Outline(encoded); err != nil {
		return err
	}
	head, most, room := len(encoded)-(s.BodyTo-s.BodyFrom), smallHeadValues, d.MessageBytes+smallHeadBytes
	if head > smallHeadBytes {
		most, room = largeHeadValues, d.MessageBytes
	}
	if amqpwire.HoldMore(most, s.DeliveryAnnotations, s.MessageAnnotations, s.Properties.MessageID,
		s.Properties.CorrelationID, s.ApplicationProperties, s.Footer) {
		return fmt.Errorf("the sections other than the body hold more values than the limit of %d, or %d if they take over %d bytes",
			smallHeadValues, largeHeadValues, smallHeadBytes)
	}
	if err := s.Admit(encoded); err != nil {
		return err
	}
	room = min(room, int64(len(encoded)+head+growthBytes))
	if len(encoded) > smallHeadBytes && !fitsWithCopy(s, len(encoded)-s.KeptFrom, room) {
		return fmt.Errorf("with the broker's copy of its properties the message is over the limit of %d bytes (limits.message), "+
			"or as text they grow by more than %d bytes", d.MessageBytes, growthBytes)
	}
	return nil
}

// fitsWithCopy reports whether a message can fit in room together with the copy of its fields and properties.
func fitsWithCopy(s *amqpwire.Sections, payloadBytes int, room int64) bool {
	p := &s.Properties
	room -= int64(payloadBytes + len(p.ReplyTo) + len(p.Subject) + len(p.ContentType) + len(p.GroupID))
	count := func(v amqpwire.Value) {
		switch v.Type() {
		case amqpwire.TypeList, amqpwire.TypeMap, amqpwire.TypeArray:
			room -= v.JSONBytes(room)
		case amqpwire.TypeBinary, amqpwire.TypeString, amqpwire.TypeSymbol:
			room -= int64(len(v.Data()))
		}
	}
	for _, id := range [...]amqpwire.Value{p.MessageID, p.CorrelationID} {
		if count(id); id.Type() == amqpwire.TypeBinary { // which is spelled in hexadecimal
			count(id)
		}
	}
	for key, value := range s.ApplicationProperties.Entries() {
		count(key)
		if count(value); room < 0 {
			break
		}
	}
	return room >= 0
}
