package activemq

import (
	"fmt"
	"strconv"

	"github.com/ferrymq/ferry/core/message"
)

// OpenWire's type codes, as far as stores hold them.
const (
	typePlainMessage  = 23
	typeBytesMessage  = 24
	typeMapMessage    = 25
	typeObjectMessage = 26
	typeStreamMessage = 27
	typeTextMessage   = 28
	typeBlobMessage   = 29
	typeSubscription  = 55
	typeQueue         = 100 // then topic, temporary queue and temporary topic, as in message.Kind
	typeTempTopic     = 103
	typeMessageID     = 110
	typeLocalTx       = 111
	typeXATx          = 112
	typeConnectionID  = 120
	typeConsumerID    = 122
	typeProducerID    = 123
	typeBrokerID      = 124
)

// wireMessage is a stored OpenWire message. Its slices share the stored bytes.
type wireMessage struct {
	kind byte
	// producer and sequence make the id that ActiveMQ's store knows it by.
	producer string
	sequence int64
	// senderID is the id that an AMQP sender gave it.
	senderID string

	destination, origin, replyTo message.Destination

	group, correlationID, jmsType, user string
	groupSequence, redeliveries         int
	priority                            int8
	compressed                          bool
	timestamp, expires, arrived         int64
	content, properties                 []byte
}

func (w *wireMessage) id() string { return w.producer + ":" + strconv.FormatInt(w.sequence, 10) }

// parseMessage reads OpenWire's loose encoding. Nothing in a record or a table
// gives its version, but only one of the two layouts can fit: versions 10 and
// later (ActiveMQ 5.12 stores 11) or 6 to 9.
func parseMessage(data []byte) (wireMessage, error) {
	w, err := parseMessageLayout(data, true)
	if err != nil {
		if old, oldErr := parseMessageLayout(data, false); oldErr == nil {
			return old, nil
		}
		return w, fmt.Errorf("not an OpenWire message: %w", err)
	}
	return w, nil
}

func parseMessageLayout(data []byte, since10 bool) (w wireMessage, err error) {
	in := openWire{input{data: data}}
	if w.kind = in.head(); w.kind < typePlainMessage || w.kind > typeBlobMessage {
		in.failf("its type is %d", w.kind)
	}
	in.take(4 + 1) // command id, response required
	in.skipID()    // producer
	w.destination = in.destination()
	in.skipID() // transaction
	w.origin = in.destination()
	in.messageID(&w, since10)
	in.skipID() // original transaction
	w.group, w.groupSequence, w.correlationID = in.string(), in.int32(), in.string()
	in.bool() // persistent, as all that is stored is
	w.expires, w.priority = in.int64(), int8(in.byte())
	w.replyTo, w.timestamp, w.jmsType = in.destination(), in.int64(), in.string()
	w.content, w.properties = in.bytes(), in.bytes()
	in.skipID() // what an advisory is about
	in.skipID() // target consumer
	w.compressed, w.redeliveries = in.bool(), in.int32()
	in.skipIDs() // broker path
	in.int64()   // arrival, which the broker does not set
	w.user = in.string()
	in.take(2)   // received by a bridge, droppable
	in.skipIDs() // cluster
	w.arrived = in.int64()
	in.int64() // when it left
	if since10 {
		in.bool() // first of its group
	}
	if w.kind != typeBlobMessage && len(in.data) > 0 {
		in.failf("%d bytes follow its end", len(in.data))
	}
	return w, in.err
}

// parseSubscription reads a SubscriptionInfo.
func parseSubscription(data []byte) (subscription, error) {
	in := openWire{input{data: data}}
	if kind := in.head(); kind != typeSubscription {
		in.failf("its type is %d", kind)
	}
	clientID, topic, selector, name, subscribed := in.string(), in.destination(), in.string(), in.string(), in.destination()
	if subscribed.IsZero() {
		subscribed = topic
	}
	s := newSubscription(clientID, name, subscribed.Name, selector)
	s.noLocal = len(in.data) > 0 && in.bool() // from version 11
	if in.err != nil {
		return s, fmt.Errorf("not an OpenWire subscription: %w", in.err)
	}
	return s, nil
}

// openWire reads values that start with a byte saying whether they are present.
type openWire struct{ input }

// head reads the size and type that start a top-level value.
func (in *openWire) head() (kind byte) {
	if size := in.int32(); size != len(in.data) {
		in.failf("it claims %d bytes and has %d", size, len(in.data))
	}
	return in.byte()
}

func (in *openWire) string() string {
	if !in.bool() {
		return ""
	}
	return in.utf()
}

func (in *openWire) bytes() []byte {
	if !in.bool() {
		return nil
	}
	return in.take(in.int32())
}

func (in *openWire) destination() message.Destination {
	if !in.bool() {
		return message.Destination{}
	}
	kind := in.byte()
	if kind < typeQueue || kind > typeTempTopic {
		in.failf("type %d is not a destination", kind)
		return message.Destination{}
	}
	return message.Destination{Kind: message.Kind(kind - typeQueue), Name: in.string()}
}

func (in *openWire) expect(want byte) {
	if !in.bool() || in.byte() != want {
		in.failf("it lacks a value of type %d", want)
	}
}

func (in *openWire) messageID(w *wireMessage, since10 bool) {
	in.expect(typeMessageID)
	if since10 {
		w.senderID = in.string()
	}
	in.expect(typeProducerID)
	connection, producer, session := in.string(), in.int64(), in.int64()
	w.producer = connection + ":" + strconv.FormatInt(session, 10) + ":" + strconv.FormatInt(producer, 10)
	w.sequence = in.int64()
	in.int64() // the broker's sequence number
}

// skipID passes over an identifier of any type, if one is present.
func (in *openWire) skipID() {
	if !in.bool() {
		return
	}
	switch kind := in.byte(); kind {
	case typeProducerID, typeConsumerID:
		in.skipString()
		in.take(8 + 8)
	case typeBrokerID:
		in.skipString()
	case typeLocalTx:
		in.int64()
		in.expect(typeConnectionID)
		in.skipString()
	case typeXATx:
		in.int32()
		in.bytes()
		in.bytes()
	default:
		in.failf("it holds a value of type %d", kind)
	}
}

func (in *openWire) skipIDs() {
	if in.bool() {
		for range in.uint16() {
			in.skipID()
		}
	}
}

func (in *openWire) skipString() {
	if in.bool() {
		in.take(in.uint16())
	}
}
