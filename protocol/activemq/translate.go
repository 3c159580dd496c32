package activemq

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/amqpmsg"
	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// unfitError says why a sound message cannot be imported.
type unfitError string

func (e unfitError) Error() string { return string(e) }

const javaObjectType = "application/x-java-serialized-object"

// translator turns OpenWire messages into the broker's, reusing its buffers.
type translator struct {
	maxBytes int

	// id is the ForeignID of the message in hand.
	id       string
	builder  message.Builder
	encoder  amqpmsg.Encoder
	decoder  amqpmsg.Decoder
	inflater io.ReadCloser
	expanded bytes.Buffer
}

// translation is a message, and what ActiveMQ kept in it that ferry keeps beside it.
type translation struct {
	message message.Message
	note    message.Note
	// native says that the body is a whole AMQP message.
	native bool
}

func (t *translation) envelope() *message.Envelope {
	return &message.Envelope{Message: t.message, Note: &t.note, Deliveries: t.note.Deliveries}
}

// key tells it from the other messages of its queue. Copies of one message that
// died in different places share an id.
func (t *translation) key() string {
	id := t.message.Field(message.ForeignID)
	if t.note.Origin.IsZero() {
		return id
	}
	return id + " from " + t.note.Origin.String()
}

// translate takes the job that holds the message, or nil.
func (t *translator) translate(w *wireMessage, j *job) (*translation, error) {
	if w.kind == typeBlobMessage {
		return nil, unfitError("a blob message, whose body is outside the store")
	}
	out := &translation{note: message.Note{Origin: w.origin, Deliveries: uint32(max(w.redeliveries, 0))}}
	t.builder.Reset()
	t.builder.Timestamp, t.builder.Expires = w.timestamp, max(w.expires, 0)
	t.builder.Priority = uint8(max(w.priority, 0))
	// Each delivery of a job that recurs gets an id of its own, as it did from ActiveMQ.
	if t.id = ""; j == nil || !j.recurs() {
		t.id = w.id()
	}
	t.setFields(w)
	if err := t.addProperties(w, j, out); err != nil {
		return nil, fmt.Errorf("the properties of message %s are malformed: %w", w.id(), err)
	}
	content, err := t.expand(w)
	if err == nil {
		out.message, err = t.build(w, content, out)
	}
	if _, unfit := errors.AsType[unfitError](err); unfit {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("the body of message %s is malformed: %w", w.id(), err)
	}
	if len(out.message) > t.maxBytes {
		return nil, t.tooLarge()
	}
	// It was on disk, as a delayed message is whatever its sender chose.
	out.message.SetPersistent(true)
	producer := digestOf([]byte(w.producer))
	out.message.SetOrigin(binary.BigEndian.Uint64(producer[:])&math.MaxInt64, uint64(w.sequence)&math.MaxInt64)
	return out, nil
}

func (t *translator) tooLarge() error {
	return unfitError(fmt.Sprintf("larger than the limit of %d bytes for a message", t.maxBytes))
}

func (t *translator) setFields(w *wireMessage) {
	b := &t.builder
	b.SetField(message.ForeignID, t.id)
	b.SetField(message.CorrelationID, w.correlationID)
	b.SetField(message.Type, w.jmsType)
	b.SetField(message.GroupID, w.group)
	if w.groupSequence != 0 {
		b.SetField(message.GroupSeq, strconv.Itoa(w.groupSequence))
	}
	if !w.replyTo.IsZero() {
		b.SetField(message.ReplyTo, w.replyTo.String())
	}
	if w.kind == typeObjectMessage {
		b.SetField(message.ContentType, javaObjectType)
	}
	if w.user != "" {
		b.AddProperty("JMSXUserID", message.StringValue(w.user))
	}
}

func (t *translator) addProperties(w *wireMessage, j *job, out *translation) error {
	b, in := &t.builder, input{data: w.properties}
	if j != nil {
		t.addSchedule(j)
		out.note.JobID, out.note.Runs = j.id, uint32(max(j.runs, 0))
	}
	if len(in.data) == 0 {
		return nil
	}
	var originalExpiry message.Value
	for n := in.int32(); n > 0 && in.err == nil; n-- {
		switch name, value := in.utf(), in.property(); {
		case name == "content-type", name == "JMS_AMQP_ContentType":
			b.SetField(message.ContentType, value.String())
		case name == "reply-to": // a STOMP sender's, which named no destination
			b.SetField(message.ReplyTo, value.String())
		case name == "dlqDeliveryFailureCause" && !w.origin.IsZero():
			out.note.Cause, out.note.DiedAt = value.String(), cmp.Or(w.arrived, w.timestamp)
		case name == "originalExpiration" && value.Type == message.Long:
			originalExpiry = value
		case name == "JMS_AMQP_NATIVE":
			out.native = value.Bool() && w.kind == typeBytesMessage
		case isAMQPBookkeeping(name), j != nil && strings.HasPrefix(name, message.ScheduledPrefix):
		default:
			b.AddProperty(name, value)
		}
	}
	if out.note.Cause != "" { // a dead letter keeps its own expiry, for when it is sent back
		out.note.Expires, out.note.ReplacesExpires, b.Expires = b.Expires, true, max(originalExpiry.Int(), 0)
	} else if originalExpiry.Type != message.Null {
		b.AddProperty("originalExpiration", originalExpiry)
	}
	return in.err
}

// isAMQPBookkeeping knows the properties in which ActiveMQ notes which sections an AMQP message had.
func isAMQPBookkeeping(name string) bool {
	rest, found := strings.CutPrefix(name, "JMS_AMQP_")
	return found && (strings.HasPrefix(rest, "HEADER") || rest == "PROPERTIES" || rest == "ORIGINAL_ENCODING" || rest == "FirstAcquirer")
}

func (t *translator) addSchedule(j *job) {
	if j.cron != "" {
		t.builder.AddProperty(message.ScheduledCron, message.StringValue(j.cron))
	}
	if j.repeat != 0 {
		t.builder.AddProperty(message.ScheduledPeriod, message.IntValue(message.Long, j.period))
		t.builder.AddProperty(message.ScheduledRepeat, message.IntValue(message.Int, int64(j.repeat)))
	}
}

// expand returns the content, which is valid until the next call.
func (t *translator) expand(w *wireMessage) (content []byte, err error) {
	if !w.compressed || len(w.content) == 0 {
		return w.content, nil
	}
	in, most := input{data: w.content}, t.maxBytes+1
	if w.kind == typeBytesMessage {
		// The stream may hold more: ActiveMQ compresses the whole of a buffer that is part full.
		most = min(most, in.int32())
	}
	if resetter, ok := t.inflater.(zlib.Resetter); ok {
		err = resetter.Reset(bytes.NewReader(in.data), nil)
	} else {
		t.inflater, err = zlib.NewReader(bytes.NewReader(in.data))
	}
	if err != nil {
		return nil, err
	}
	t.expanded.Reset()
	if _, err := t.expanded.ReadFrom(io.LimitReader(t.inflater, int64(most))); err != nil {
		return nil, err
	}
	if t.expanded.Len() > t.maxBytes {
		return nil, t.tooLarge()
	}
	return t.expanded.Bytes(), nil
}

func (t *translator) build(w *wireMessage, content []byte, out *translation) (message.Message, error) {
	if out.native {
		return t.fromAMQP(content)
	}
	in := input{data: content}
	var section []byte
	switch value := amqpwire.AppendDescriptor(nil, amqpwire.CodeValue); {
	case w.kind == typeMapMessage && len(content) == 0:
		section = amqpwire.Map().Append(value)
	case w.kind == typeMapMessage:
		section = in.appendAMQP(value, tagMap, 0)
	case w.kind == typeStreamMessage:
		section = in.appendStream(value)
	case w.kind == typeTextMessage && len(content) > 0:
		t.builder.BodyKind, content = message.TextBody, fromJavaUTF8(in.take(max(in.int32(), 0)))
	case w.kind == typeTextMessage, w.kind == typePlainMessage:
		t.builder.BodyKind = message.TextBody
	}
	if in.err != nil {
		return nil, in.err
	}
	if section != nil {
		content = nil
	}
	plain := t.builder.Build(content)
	if section == nil && w.senderID == "" {
		return plain, nil
	}
	encoded, err := t.toAMQP(w, plain, &out.note, section)
	if err != nil {
		return nil, err
	}
	return t.fromAMQP(encoded)
}

// toAMQP encodes a message that only AMQP can hold whole: one with a map or
// stream for a body, which is given as a section, or with an AMQP sender's id.
func (t *translator) toAMQP(w *wireMessage, plain message.Message, note *message.Note, body []byte) ([]byte, error) {
	// The other parts of the note are added on each delivery.
	expiry := &message.Note{Expires: note.Expires, ReplacesExpires: note.ReplacesExpires}
	head, tail := t.encoder.Append(nil, &message.Envelope{Message: plain, Note: expiry, Destination: w.destination})
	whole := append(head, tail...)
	var s amqpwire.Sections
	if err := s.Parse(whole); err != nil {
		return nil, err
	}
	if w.senderID != "" {
		s.Properties.MessageID = amqpmsg.ParseID(w.senderID)
	}
	if body == nil {
		body = whole[s.BodyFrom:]
	}
	encoded := s.Properties.Append(annotations(w).Append(nil))
	if !s.ApplicationProperties.IsNull() {
		encoded = s.ApplicationProperties.Append(encoded)
	}
	return append(encoded, body...), nil
}

// annotations returns the section from which a JMS client over AMQP learns the types.
func annotations(w *wireMessage) amqpwire.Value {
	jmsType := [...]int64{typePlainMessage: 0, typeObjectMessage: 1, typeMapMessage: 2, typeBytesMessage: 3, typeStreamMessage: 4, typeTextMessage: 5}
	entries := []amqpwire.Value{
		amqpwire.Symbol("x-opt-jms-msg-type"), amqpwire.Int(amqpwire.TypeByte, jmsType[w.kind]),
		amqpwire.Symbol("x-opt-jms-dest"), amqpwire.Int(amqpwire.TypeByte, int64(w.destination.Kind)),
	}
	if !w.replyTo.IsZero() {
		entries = append(entries, amqpwire.Symbol("x-opt-jms-reply-to"), amqpwire.Int(amqpwire.TypeByte, int64(w.replyTo.Kind)))
	}
	return amqpwire.CodeMessageAnnotations.Describe(amqpwire.Map(entries...))
}

// fromAMQP keeps the id, priority and times that t has.
func (t *translator) fromAMQP(encoded []byte) (message.Message, error) {
	payload, _, err := t.decoder.Prepare(encoded)
	if err != nil {
		return nil, err
	}
	b := &t.decoder.Builder
	b.SetField(message.ForeignID, t.id)
	b.Priority, b.Timestamp, b.Expires = t.builder.Priority, t.builder.Timestamp, t.builder.Expires
	return b.Build(payload), nil
}
