package openwire

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
	"github.com/ferrymq/ferry/protocol/internal/openwiremsg"
	"github.com/ferrymq/ferry/protocol/transport"
)

// The topics to which every Java connection first subscribes, in a session of this number.
const (
	tempQueueTopic, tempTopicTopic = "ActiveMQ.Advisory.TempQueue", "ActiveMQ.Advisory.TempTopic"
	connectionSession              = -1
)

func (c *conn) changeDestination(info *wire.DestinationInfo) error {
	wait := frontend.ForNothing
	for _, d := range destinationsOf(info.Destination) {
		change := c.Session.Destinations.Create
		if info.Operation != wire.AddDestination {
			change = c.Session.Destinations.Delete
		}
		if err := change(d); err != nil {
			return err
		}
		if !d.Kind.IsTemporary() {
			wait = frontend.ForEverything
		}
	}
	c.confirm(&info.Header, wait)
	return nil
}

func watchesTemporaries(info *wire.ConsumerInfo) bool {
	return info.Consumer.Session == connectionSession && info.Destination.Kind == message.Topic && info.Selector == "" &&
		slices.Equal(destinationsOf(info.Destination), []message.Destination{{Kind: message.Topic, Name: tempQueueTopic}, {Kind: message.Topic, Name: tempTopicTopic}})
}

// temporaries tells a client which temporary destinations exist. The Java client sends to no other, so this
// is not an ordinary subscription: it needs no right, has no prefetch and drops nothing. Since it keeps only
// what has changed, a client that does not read costs no more than there are destinations.
type temporaries struct {
	// hasNews says that news may not be empty.
	hasNews atomic.Bool

	// mu is taken after Conn.Mu, and after the core's locks.
	mu sync.Mutex
	// conn is nil unless consumer is watching. Only the reader changes these two.
	conn     *conn
	consumer wire.ID
	// news says, of each destination that differs from what the client was last told, whether it exists.
	news map[message.Destination]bool
	// scheduled says that a reply is waiting to write them.
	scheduled bool
	sequence  int64
}

func (t *temporaries) start(c *conn, consumer wire.ID) {
	t.stop()
	t.mu.Lock()
	t.conn, t.consumer = c, consumer
	t.mu.Unlock()
	c.Session.Destinations.WatchTemporaries(t)
	t.schedule()
}

func (t *temporaries) isFor(key objectKey) bool { return t.conn != nil && key == keyOf(&t.consumer) }

func (t *temporaries) stop() {
	if t.conn == nil {
		return
	}
	t.conn.Session.Destinations.WatchTemporaries(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conn, t.news = nil, nil
}

// Temporary implements core.TemporaryWatcher.
func (t *temporaries) Temporary(d message.Destination, exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, undoes := t.news[d]; undoes {
		delete(t.news, d)
		return
	}
	if t.news == nil {
		t.news = make(map[message.Destination]bool)
	}
	if t.news[d] = exists; !t.hasNews.Swap(true) {
		t.conn.Socket.Resume()
	}
}

// schedule is the reader's. It has the news written even if no delivery comes.
func (t *temporaries) schedule() {
	if !t.hasNews.Load() || t.conn == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.scheduled {
		t.scheduled = true
		t.conn.Replies.Then(func(out *transport.Output) {
			t.mu.Lock()
			t.scheduled = false
			t.mu.Unlock()
			t.writeLocked(out)
		})
	}
}

func (t *temporaries) writeLocked(out *transport.Output) {
	if !t.hasNews.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasNews.Store(false)
	for d, exists := range t.news {
		about := &wire.DestinationInfo{Destination: openwiremsg.ForJava(d)}
		if about.Destination.IsZero() {
			continue
		} else if !exists {
			about.Operation = wire.RemoveDestination
		}
		topic := message.Destination{Kind: message.Topic, Name: tempQueueTopic}
		if d.Kind.IsTopic() {
			topic.Name = tempTopicTopic
		}
		t.sequence++
		producer := wire.ID{Kind: wire.TypeProducerID, Connection: t.conn.handler.brokerID}
		t.conn.writeLocked(out, &wire.MessageDispatch{Consumer: t.consumer, Destination: topic, Message: &wire.Message{
			Kind: wire.TypePlainMessage, Producer: producer, Destination: topic, JMSType: "Advisory", About: about,
			ID: wire.MessageID{Producer: producer, Sequence: t.sequence},
		}})
	}
	t.news = nil
}
