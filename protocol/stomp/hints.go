package stomp

import (
	"strings"

	"github.com/rs/zerolog"
)

// hint is a kind of thing that a client does which is legal, but probably not
// what it means. Each is logged once for a connection.
type hint uint8

const (
	hintDurable hint = 1 << iota
	hintExpires
	hintPrefix
	hintTransformation
	hintClientID
	hintAsyncSend
)

func (c *conn) hint(kind hint, text string) {
	if c.hinted&kind == 0 {
		c.hinted |= kind
		c.link.Log(zerolog.WarnLevel).Msg(text)
	}
}

const (
	durableHint        = "durable:true on SEND is an ordinary header and does not store the message; persistent:true was probably meant"
	expiresHint        = "expires is a time in epoch milliseconds, so this message expired decades ago; now plus that many milliseconds was probably meant"
	transformationHint = "ferry does not offer transformation: bodies pass as they are, and AMQP maps and lists always reach STOMP as JSON"
	clientIDHint       = "a durable subscription without a client-id on CONNECT cannot be resumed by a later connection; a client-id was probably meant"
)

// foreignPrefixes are other brokers' spellings and common slips, with ours for each.
var foreignPrefixes = [...]struct{ given, meant string }{
	{"/queues/", "/queue/"}, {"/amq/queue/", "/queue/"}, {"queue://", "/queue/"}, {"queue/", "/queue/"},
	{"/topics/", "/topic/"}, {"/exchange/", "/topic/"}, {"/exchanges/", "/topic/"}, {"topic://", "/topic/"}, {"topic/", "/topic/"},
}

// hintAtPrefix looks at a destination that has none of the known prefixes.
func (c *conn) hintAtPrefix(text string) {
	for _, prefix := range foreignPrefixes {
		if name, found := strings.CutPrefix(text, prefix.given); found && c.hinted&hintPrefix == 0 {
			c.hinted |= hintPrefix
			c.link.Log(zerolog.WarnLevel).Str("destination", text).Str("meant", prefix.meant+name).
				Msgf("a destination that starts with %s names a queue, whole; %s was probably meant", prefix.given, prefix.meant)
		}
	}
}
