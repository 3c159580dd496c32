package amqpmsg

import (
	"fmt"

	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// A message's head is its sections other than the body. The broker copies its
// properties, and as text they can be many times their size.
const (
	// A small head has no account taken of that copy. Its size is what STOMP's headers
	// can add up to. It may hold a value for each byte, as it does unless some take none.
	smallHeadBytes  = 10 << 20
	smallHeadValues = smallHeadBytes
	// largeHeadValues are few enough that their copy is quickly measured.
	largeHeadValues = 500_000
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
	large, most := len(encoded)-(s.BodyTo-s.BodyFrom) > smallHeadBytes, smallHeadValues
	if large {
		most = largeHeadValues
	}
	if amqpwire.HoldMore(most, s.DeliveryAnnotations, s.MessageAnnotations, s.Properties.MessageID,
		s.Properties.CorrelationID, s.ApplicationProperties, s.Footer) {
		return fmt.Errorf("the sections other than the body hold more values than the limit of %d, or %d if they take over %d bytes",
			smallHeadValues, largeHeadValues, smallHeadBytes)
	}
	if err := s.Admit(encoded); err != nil {
		return err
	}
	if large && !fitsWithCopy(s, len(encoded)-s.KeptFrom, d.MessageBytes) {
		return fmt.Errorf("with the broker's copy of its properties the message is over the limit of %d bytes (limits.message)", d.MessageBytes)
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
