package message

import (
	"strconv"
	"strings"
)

// A SenderID or CorrelationID that AMQP does not carry as a string starts with its type.
const (
	UUIDPrefix   = "AMQP_UUID:"
	UlongPrefix  = "AMQP_ULONG:"
	BinaryPrefix = "AMQP_BINARY:"
	// StringPrefix shields a string that would pass for the spelling of another id.
	StringPrefix = "AMQP_STRING:"
)

const (
	// jmsPrefix starts every JMSMessageID.
	jmsPrefix = "ID:"
	// barePrefix stands before a sender's string that lacks jmsPrefix.
	barePrefix = jmsPrefix + "AMQP_NO_PREFIX:"
	// maxBrokerIDBytes holds a prefix, a producer, a hyphen and a sequence.
	maxBrokerIDBytes = len(jmsPrefix) + 13 + 1 + 20
)

// AppendID appends the id that every protocol shows: the sender's, spelled as Qpid
// JMS spells a JMSMessageID, or else the ForeignID, or else the BrokerID. It may
// hold any text, and senders may repeat it.
//
// A message that was stored without flagJMSID keeps the id by which its consumers
// and operators already know it: its sender's plays no part.
func (m Message) AppendID(dst []byte) []byte {
	if prefix, rest := m.givenID(); rest != "" {
		return append(append(dst, prefix...), rest...)
	}
	return m.AppendBrokerID(dst)
}

// ID returns what AppendID appends.
func (m Message) ID() string { return string(m.AppendID(nil)) }

// HasID reports whether id is the message's. It does not allocate.
func (m Message) HasID(id string) bool {
	if prefix, rest := m.givenID(); rest != "" {
		return len(id) == len(prefix)+len(rest) && id[len(prefix):] == rest && id[:len(prefix)] == prefix
	}
	// The last digit tells most of a producer's messages apart without spelling their ids.
	var room [maxBrokerIDBytes]byte
	return id != "" && id[len(id)-1] == '0'+byte(m.Sequence()%10) && string(m.AppendBrokerID(room[:0])) == id
}

// HasGivenID reports whether the message's id came with it, so that others may have the same.
func (m Message) HasGivenID() bool {
	_, rest := m.givenID()
	return rest != ""
}

// IsRepeat reports whether the message is one delivery of a job that repeats. Its
// id is then not the one in its AMQP payload.
func (m Message) IsRepeat() bool { return m[atFlags]&flagRepeat != 0 }

// givenID returns, in two parts, the id that the message came with. rest is empty if there is none.
func (m Message) givenID() (prefix, rest string) {
	if m.IsRepeat() {
		return "", ""
	}
	for field, value := range m.Fields() {
		switch {
		case field == SenderID && m[atFlags]&flagJMSID != 0:
			return jmsIDOf(value)
		case field == ForeignID && rest == "":
			rest = value
		}
	}
	return "", rest
}

// AppendBrokerID appends the id that the broker gave, which only copies of this message share.
func (m Message) AppendBrokerID(dst []byte) []byte {
	prefix := jmsPrefix
	if m[atFlags]&flagJMSID == 0 {
		prefix = "ID-"
	}
	dst = appendBase36(append(dst, prefix...), m.Producer())
	return strconv.AppendUint(append(dst, '-'), m.Sequence(), 10)
}

// BrokerID returns what AppendBrokerID appends.
func (m Message) BrokerID() string { return string(m.AppendBrokerID(nil)) }

// appendBase36 is strconv.AppendUint with a constant base, which needs no division.
// Every delivery of a message spells its id.
func appendBase36(dst []byte, n uint64) []byte {
	const digits = "0123456789abcdefghijklmnopqrstuvwxyz"
	var text [13]byte
	at := len(text) - 1
	for ; n >= 36*36; n, at = n/(36*36), at-2 { // Each step waits for the one before, so it takes two digits.
		pair := uint32(n % (36 * 36))
		text[at-1], text[at] = digits[pair/36], digits[pair%36]
	}
	if text[at] = digits[n%36]; n >= 36 {
		at--
		text[at] = digits[n/36]
	}
	return append(dst, text[at:]...)
}

// CutIDType splits a SenderID or CorrelationID after its type. A plain string has none.
func CutIDType(id string) (prefix, rest string) {
	for _, prefix := range [...]string{UUIDPrefix, UlongPrefix, BinaryPrefix, StringPrefix} {
		if rest, found := strings.CutPrefix(id, prefix); found {
			return prefix, rest
		}
	}
	return "", id
}

// jmsIDOf spells a SenderID as a JMSMessageID, in two parts.
func jmsIDOf(id string) (prefix, rest string) {
	switch idType, text := CutIDType(id); {
	case idType != "" && idType != StringPrefix:
		return jmsPrefix, id
	case !strings.HasPrefix(text, jmsPrefix):
		return barePrefix, text
	case isEncodedJMSID(text):
		return jmsPrefix + StringPrefix, text
	default:
		return "", text
	}
}

// isEncodedJMSID reports whether id is a JMSMessageID that stands for another AMQP id than its own text.
func isEncodedJMSID(id string) bool {
	rest, found := strings.CutPrefix(id, jmsPrefix)
	if !found || !strings.HasPrefix(rest, "AMQP_") {
		return false
	}
	idType, _ := CutIDType(rest)
	return idType != "" || strings.HasPrefix(id, barePrefix)
}

// CorrelationIDOf returns the CorrelationID of an AMQP reply to the message whose
// id this is. That is the text itself, unless the id had to be encoded for JMS.
func CorrelationIDOf(id string) string {
	if !isEncodedJMSID(id) {
		return id
	}
	text, isBare := strings.CutPrefix(id, barePrefix)
	if !isBare {
		return id[len(jmsPrefix):]
	}
	if idType, _ := CutIDType(text); idType != "" {
		return StringPrefix + text
	}
	return text
}
