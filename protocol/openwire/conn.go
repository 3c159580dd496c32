package openwire

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
)

// conn belongs to the reader, apart from its writer.
type conn struct {
	frontend.Conn
	handler *handler
	input
	// encoder is for replies. Its Version is 0 until one is agreed.
	encoder  wire.Encoder
	response wire.Response
	refusals int
	// jakarta is fixed with the version, so the writer may read it too.
	jakarta bool
	// isNetwork says that the client is another broker's network connector.
	isNetwork bool
	// isBridge says that it is a bridge of another ferry.
	isBridge bool

	// client is zero while nobody is logged in.
	client
	temporaries temporaries
	writer
}

// client is what belongs to one login.
type client struct {
	login *login
	// failsOver says that it reconnects by itself, and reconnected that it has done so.
	failsOver, reconnected bool
	// since is when it logged in, and hasReplayed says that it has since done something new.
	since       time.Time
	hasReplayed bool
	// dropExpiry follows the latest delivery that it rejected as a duplicate.
	dropExpiry alarm
	// prefetchReview is set while it has yet to give its consumers their prefetch back, and reminded once it has been told.
	prefetchReview alarm
	reminded       bool
	// base is added to a delivery's tag to give its BrokerSequence. It is random,
	// so that a number from before a reconnection is not taken for one of this socket.
	base int64

	sending
	consumers    map[objectKey]*consumer
	transactions map[wire.TransactionID]*transaction
}

// objectKey names a producer or a consumer within its connection.
type objectKey struct{ session, number int64 }

func keyOf(id *wire.ID) objectKey { return objectKey{id.Session, id.Number} }

// command is how the frames of one type are handled. None waits behind another session's parked sends.
type command struct {
	handle func(*conn, wire.Command) error
	// early says that it may come without a login.
	early bool
	// answers says that handle sees to the response itself, unless it fails. Any other's is sent after wait.
	answers bool
	wait    frontend.Wait
}

func on[C wire.Command](handle func(*conn, C) error) func(*conn, wire.Command) error {
	return func(c *conn, cmd wire.Command) error { return handle(c, cmd.(C)) }
}

func doNothing(*conn, wire.Command) error { return nil }

// commands has no handler for those that only brokers send. Every kind of message has the entry of a plain one.
var commands = [256]command{
	wire.TypeBrokerInfo:             {handle: on((*conn).meetBroker), early: true},
	wire.TypeConnectionInfo:         {handle: on((*conn).logIn), early: true},
	wire.TypeKeepAliveInfo:          {handle: on((*conn).keepAlive), early: true, answers: true},
	wire.TypeShutdownInfo:           {handle: func(*conn, wire.Command) error { return errGoodbye }, early: true},
	wire.TypeRemoveInfo:             {handle: on((*conn).remove), early: true},
	wire.TypeConnectionControl:      {handle: doNothing, early: true},
	wire.TypeControlCommand:         {handle: doNothing},
	wire.TypeFlushCommand:           {handle: doNothing},
	wire.TypeBrokerSubscriptionInfo: {handle: doNothing, early: true},
	wire.TypeSessionInfo:            {handle: doNothing},
	wire.TypeProducerInfo:           {handle: on((*conn).addProducer)},
	wire.TypePlainMessage:           {handle: on((*conn).send), answers: true},
	wire.TypeConsumerInfo:           {handle: on((*conn).addConsumer), answers: true},
	wire.TypeConsumerControl:        {handle: on((*conn).controlConsumer)},
	wire.TypeMessagePull:            {handle: on((*conn).pull)},
	wire.TypeMessageAck:             {handle: on((*conn).acknowledge), wait: frontend.ForEverything},
	wire.TypeTransactionInfo:        {handle: on((*conn).transact), answers: true},
	wire.TypeDestinationInfo:        {handle: on((*conn).changeDestination), answers: true},
	wire.TypeRemoveSubscriptionInfo: {handle: on((*conn).unsubscribe), wait: frontend.ForEverything},
}

// handle acts on one frame and answers it. It returns why the connection is to end, or nil.
func (c *conn) handle(s wire.Structure) error {
	if c.encoder.Version == 0 {
		return c.negotiate(s)
	}
	t := s.Type()
	if t.IsMessage() {
		t = wire.TypePlainMessage
	}
	cmd, _ := s.(wire.Command)
	switch command := &commands[t]; {
	case command.handle == nil:
		return fmt.Errorf("a frame of type %d is not one that a client sends here", t)
	case c.Session == nil && !command.early:
		return c.refuse(cmd.Head(), errNotLoggedIn)
	default:
		if err := command.handle(c, cmd); err != nil {
			return c.refuse(cmd.Head(), err)
		}
		if !command.answers {
			c.confirm(cmd.Head(), command.wait)
		}
		return nil
	}
}

// confirm adds a command's response, if it asks for one.
func (c *conn) confirm(h *wire.Header, wait frontend.Wait) {
	if h.ResponseRequired {
		c.response.CorrelationID = h.CommandID
		c.reply(wait, &c.response)
	}
}

func (c *conn) reply(wait frontend.Wait, s wire.Structure) {
	c.Replies.Add(wait, c.encoder.Append(c.Replies.Room(), s))
}

// BeforeFlush adds what is told once for a round of reading.
func (c *conn) BeforeFlush() {
	c.reopenWindows()
	c.dropIdleLanes()
	c.expireDropped()
	c.reviewPrefetch()
	c.temporaries.schedule()
}

// remove ends a connection, a session, a consumer or a producer. One that is not there is no error.
func (c *conn) remove(info *wire.RemoveInfo) error {
	switch id := &info.Object; {
	case c.Session == nil:
	case id.Kind == wire.TypeConnectionID:
		return c.logOut(info.LastDelivered)
	case id.Kind == wire.TypeSessionID:
		c.removeConsumers(info.LastDelivered, func(key objectKey) bool { return key.session == id.Session })
		for key := range c.announced {
			if key.session == id.Session {
				c.removeProducer(key)
			}
		}
		maps.DeleteFunc(c.windows, func(key objectKey, _ *window) bool { return key.session == id.Session })
	case id.Kind == wire.TypeConsumerID:
		c.removeConsumer(keyOf(id), info.LastDelivered)
	case id.Kind == wire.TypeProducerID:
		c.removeProducer(keyOf(id))
	}
	return nil
}

func (c *conn) close(cause error) {
	c.upload.Drop()
	cause = cmp.Or(c.FinishParked(cause, c.abandonTransactions), cause)
	if dropped := c.parkedSends; dropped > 0 {
		c.Socket.Log(zerolog.WarnLevel).Err(cause).Int("sends", dropped).
			Msg("connection ended while blocked; its waiting sends were never confirmed, and are dropped")
	}
	c.Close(cause, c.stopConsumers, func(failure error) {
		c.handler.logins.remove(c.login)
		c.sayWhy(cause, failure)
	})
	c.dropExpiry.clear()
	c.prefetchReview.clear()
}
