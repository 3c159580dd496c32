package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ferrymq/ferry/protocol/internal/stompwire"
)

// Crowd is many idle STOMP connections, each subscribed to one topic.
type Crowd struct{ members []*stompConn }

// Gather connects a Crowd, which lasts until ctx ends. With a heartBeat other
// than 0, each member beats at that interval and asks the broker to.
func Gather(ctx context.Context, e Endpoint, topic string, count int, heartBeat time.Duration) (*Crowd, error) {
	crowd := new(Crowd)
	beats := fmt.Sprintf("%d,%[1]d", heartBeat.Milliseconds())
	for i := range count {
		c, err := dialStomp(ctx, e, "heart-beat", beats)
		if err == nil {
			err = c.call(stompwire.Subscribe, subscribeHeaders("0", topic, false)...)
		}
		if err != nil {
			return nil, fmt.Errorf("connection %d: %w", i+1, err)
		}
		crowd.members = append(crowd.members, c)
		if heartBeat > 0 {
			go c.keepAlive(ctx, "\n", heartBeat*time.Duration(i+1)/time.Duration(count), heartBeat)
		}
	}
	return crowd, nil
}

// Hear waits until a message has reached every member.
func (c *Crowd) Hear() error {
	for i, member := range c.members {
		if _, _, err := member.expect(stompwire.Message); err != nil {
			return fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	return nil
}
