package bridge

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
	"github.com/ferrymq/ferry/protocol/internal/stompwire"
)

// firstIDProperty keeps the id that a message had before its first STOMP bridge,
// since a SEND cannot name one. A consumer can tell a repeat by it.
const firstIDProperty = "original-message-id"

// fieldHeaders are the STOMP headers that are standard fields of a message, as they stand.
var fieldHeaders = [...]struct {
	name  string
	field message.Field
}{
	{"correlation-id", message.CorrelationID}, {"type", message.Type}, {"content-type", message.ContentType},
	{"JMSXGroupID", message.GroupID}, {"JMSXGroupSeq", message.GroupSeq}, {"amqp-message-id", message.SenderID},
}

// isFrameHeader knows the headers that concern one frame or one delivery, and so are never properties.
func isFrameHeader(name string) bool {
	switch name {
	case "destination", "message-id", "subscription", "ack", "receipt", "transaction", "content-length", "redelivered", "JMSXDeliveryCount",
		"persistent", "priority", "expires", "timestamp", "reply-to":
		return true
	}
	return strings.HasPrefix(name, message.ScheduledPrefix) // the source has delivered it, so its schedule is spent
}

// destinationPrefixes is how STOMP spells each message.Kind to a client that does not own it.
var destinationPrefixes = [...]string{"/queue/", "/topic/", "/remote-temp-queue/", "/remote-temp-topic/"}

// messageOfFrame translates a MESSAGE, giving it these properties in place of any of their names.
func messageOfFrame(b *message.Builder, f *stompwire.Frame, properties map[string]string) message.Message {
	b.Reset()
	number := func(name string, otherwise int64) int64 {
		if n, err := strconv.ParseInt(f.Get(name), 10, 64); err == nil && n >= 0 {
			return n
		}
		return otherwise
	}
	b.Priority = uint8(min(number("priority", message.DefaultPriority), message.MaxPriority))
	b.Timestamp, b.Expires = number("timestamp", 0), number("expires", 0)
	if persistent, stated := f.Lookup("persistent"); stated {
		b.SetPersistent(persistent == "true")
	}
	if _, isBytes := f.Lookup("content-length"); !isBytes {
		b.BodyKind = message.TextBody
	}
	replyTo := f.Get("reply-to")
	for kind, prefix := range destinationPrefixes {
		if name, found := strings.CutPrefix(replyTo, prefix); found {
			replyTo = message.Destination{Kind: message.Kind(kind), Name: name}.String()
		}
	}
	b.SetField(message.ReplyTo, replyTo)

	seen := map[string]bool{}
	for _, h := range fieldHeaders {
		b.SetField(h.field, f.Get(h.name))
		seen[h.name] = true
	}
	add := func(name, value string) {
		if !seen[name] && !isFrameHeader(name) {
			seen[name] = true
			b.AddProperty(name, message.StringValue(value))
		}
	}
	for name, value := range properties {
		add(name, value)
	}
	for _, h := range f.Headers {
		add(h.Name, h.Value)
	}
	add(firstIDProperty, f.Get("message-id"))
	return b.Build(f.Body)
}

// appendMessageHeaders appends the headers of a SEND that come from the message, and returns how to write its body.
func appendMessageHeaders(dst []byte, v stompwire.Version, e *message.Envelope, trail string) (head []byte, body func(io.Writer) error, err error) {
	m := e.Message
	size, isJSON := len(m.Body()), false
	body = func(w io.Writer) error { _, err := w.Write(m.Body()); return err }
	if m.BodyKind() == message.StructuredBody {
		flat, err := amqpwire.Flatten(m.Payload())
		if err != nil {
			return nil, nil, err
		}
		body, size, isJSON = flat.Render, flat.Size(), flat.IsJSON
	}
	// ActiveMQ makes a text message of a frame with no content-length.
	if m.BodyKind() != message.TextBody || bytes.IndexByte(m.Body(), 0) >= 0 {
		dst = stompwire.AppendInt(dst, "content-length", int64(size))
	}
	dst = v.AppendHeader(dst, "persistent", strconv.FormatBool(e.Persistent()))
	dst = stompwire.AppendInt(dst, "priority", int64(m.Priority()))
	dst = stompwire.AppendInt(dst, "timestamp", m.Timestamp())
	if expires := e.Expires(); expires > 0 {
		dst = stompwire.AppendInt(dst, "expires", expires)
	}
	if replyTo := m.Field(message.ReplyTo); replyTo != "" {
		if d, named := message.ParseDestination(replyTo); named {
			replyTo = destinationPrefixes[d.Kind] + d.Name
		}
		dst = v.AppendHeader(dst, "reply-to", replyTo)
	}
	seen := map[string]bool{}
	for _, h := range headersOf(e, trail, isJSON) {
		name, value := h.Name, h.Value
		if seen[name] || isFrameHeader(strings.TrimSpace(name)) { // A broker may trim it.
			continue
		}
		if name == "" || strings.ContainsRune(name+value, 0) {
			return nil, nil, fmt.Errorf("STOMP cannot spell its property %.40q", name)
		}
		seen[name], dst = true, v.AppendHeader(dst, name, value)
	}
	return dst, body, nil
}

// headersOf lists a message's fields and properties. Of those with one name, the first counts.
func headersOf(e *message.Envelope, trail string, isJSON bool) []stompwire.Header {
	m := e.Message
	headers := []stompwire.Header{{Name: trailProperty, Value: trail}}
	add := func(name, value string) { headers = append(headers, stompwire.Header{Name: name, Value: value}) }
	if isJSON {
		add("content-type", "application/json")
	}
	for _, h := range fieldHeaders {
		if value := m.Field(h.field); value != "" {
			add(h.name, value)
		}
	}
	for name, value := range e.Added() {
		add(name, value.String())
	}
	for name, value := range m.Properties() {
		add(name, value.String())
	}
	add(firstIDProperty, m.ID())
	return headers
}
