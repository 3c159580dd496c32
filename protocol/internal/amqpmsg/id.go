package amqpmsg

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// A message id or correlation id that is not a string (§3.2.11 to §3.2.14) is spelled with one of these prefixes.
const (
	uuidPrefix   = "AMQP_UUID:"
	ulongPrefix  = "AMQP_ULONG:"
	binaryPrefix = "AMQP_BINARY:"
	// stringPrefix shields a string that starts with any of the four.
	stringPrefix = "AMQP_STRING:"
)

// appendID spells an id as text. Null is empty.
func appendID(dst []byte, id amqpwire.Value) []byte {
	if n, ok := id.Uint(); ok {
		return strconv.AppendUint(append(dst, ulongPrefix...), n, 10)
	}
	switch id.Type() {
	case amqpwire.TypeNull:
		return dst
	case amqpwire.TypeUUID:
		dst = append(dst, uuidPrefix...)
		for i, b := range []byte(id.Data()) {
			if i == 4 || i == 6 || i == 8 || i == 10 {
				dst = append(dst, '-')
			}
			dst = hex.AppendEncode(dst, []byte{b})
		}
		return dst
	case amqpwire.TypeBinary:
		const digits = "0123456789ABCDEF"
		dst = append(dst, binaryPrefix...)
		for _, b := range []byte(id.Data()) {
			dst = append(dst, digits[b>>4], digits[b&0xf])
		}
		return dst
	}
	text := id.String()
	if prefix, _ := cutIDPrefix(text); prefix != "" {
		dst = append(dst, stringPrefix...)
	}
	return append(dst, text...)
}

func cutIDPrefix(text string) (prefix, rest string) {
	for _, prefix := range [...]string{uuidPrefix, ulongPrefix, binaryPrefix, stringPrefix} {
		if rest, found := strings.CutPrefix(text, prefix); found {
			return prefix, rest
		}
	}
	return "", text
}

// ParseID reads an id as message.CorrelationID spells it. Text that only looks like a spelling stays a string.
func ParseID(text string) amqpwire.Value {
	switch prefix, rest := cutIDPrefix(text); prefix {
	case uuidPrefix:
		if id, err := uuid.Parse(rest); err == nil {
			return amqpwire.UUID(id)
		}
	case ulongPrefix:
		if n, err := strconv.ParseUint(rest, 10, 64); err == nil {
			return amqpwire.Uint(amqpwire.TypeUlong, n)
		}
	case binaryPrefix:
		if data, err := hex.DecodeString(rest); err == nil {
			return amqpwire.Text(amqpwire.TypeBinary, view(data))
		}
	case stringPrefix:
		return amqpwire.String(valid(rest))
	}
	if text == "" {
		return amqpwire.Value{}
	}
	return amqpwire.String(valid(text))
}
