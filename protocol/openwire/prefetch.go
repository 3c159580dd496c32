package openwire

import (
	"errors"
	"time"

	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
)

// The Java client restores its consumers with no prefetch when it reconnects, and gives that back once it has cleared their
// buffers. A busy listener delays this, and then any delivery has the client go on. If a second socket fails before the
// buffers are clear, it never does, and only another reconnection helps. Even that does not if the buffers happen to be
// cleared before the client has noted that they need it, so it may take several.

// prefetchPatience is how long the broker waits before each of those two remedies.
const prefetchPatience = 3 * time.Second

var errPrefetchForgotten = errors.New("the client has not given its consumers their prefetch back since it reconnected, and will do so only by reconnecting")

// awaitPrefetch looks at the consumer that watches temporary destinations. Any other may have no prefetch by its program's choice.
func (c *conn) awaitPrefetch(watcher *wire.ConsumerInfo) {
	if c.reconnected && watcher.Prefetch == 0 && !c.prefetchReview.isSet() {
		c.reviewPrefetchLater(false)
	}
}

func (c *conn) reviewPrefetchLater(reminded bool) {
	c.reminded = reminded
	c.prefetchReview.set(prefetchPatience, c.Socket)
}

func (c *conn) reviewPrefetch() {
	switch {
	case !c.prefetchReview.isDue():
	case !c.hasPullingConsumer():
		c.prefetchReview.clear()
	case c.IsPaused(): // The client's word may be unread.
		c.reviewPrefetchLater(false)
	case !c.reminded:
		nobody := wire.ID{Kind: wire.TypeConsumerID, Connection: c.login.id, Session: connectionSession, Number: -1}
		c.reply(frontend.ForNothing, &wire.MessageDispatch{Consumer: nobody})
		c.reviewPrefetchLater(true)
	default:
		c.Socket.Evict(errPrefetchForgotten)
	}
}

func (c *conn) hasPullingConsumer() bool {
	for _, s := range c.consumers {
		if s.pulls {
			return true
		}
	}
	return false
}
