//go:build interop

package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// eachBridge bridges the queue q of one broker to that of another, over each protocol.
func eachBridge(t *testing.T, direction, targetConfig string, test func(t *testing.T, source, target *client)) {
	t.Parallel()
	for _, scheme := range []string{"stomp", "amqp"} {
		t.Run(scheme, func(t *testing.T) {
			farConfig, nearConfig := targetConfig, ""
			if direction == "pull" {
				farConfig, nearConfig = "", targetConfig
			}
			far := start(t, farConfig)
			remote := map[string]string{"stomp": "/queue/q", "amqp": "q"}[scheme]
			near := start(t, fmt.Sprintf("%s\nbridges: [{name: b, direction: %s, url: '%s://%s', local: q, remote: %s}]",
				nearConfig, direction, scheme, far.broker.Addr(scheme), remote))
			if direction == "pull" {
				test(t, far, near)
			} else {
				test(t, near, far)
			}
		})
	}
}

func TestABlockedBridgeHasOneWindowOnItsWay(t *testing.T) {
	const window, count = 500, 2000
	eachBridge(t, "pull", smallQueues, func(t *testing.T, source, target *client) {
		target.connect().Send("/queue/q", text(1<<20))
		s := source.connect()
		for range count {
			s.Send("/queue/q", "m")
		}
		harness.Eventually(t, "the window to fill", func() bool { return source.backlog().InFlight >= window })
		if target.awaitQuiet(); source.backlog().InFlight != window {
			t.Errorf("the source has %+v", source.backlog())
		}
		target.consume(1 + count)
	})
}

func TestABlockedPullReadsLittleAhead(t *testing.T) {
	const ahead, size, count = 4 << 20, 1 << 20, 40
	eachBridge(t, "pull", smallQueues, func(t *testing.T, source, target *client) {
		target.connect().Send("/queue/q", text(size))
		from, s := target.bytesRead(), source.connect()
		for range count {
			s.Send("/queue/q", text(size))
		}
		if read := target.awaitQuiet() - from; read > 3*ahead { // it is not paced until it has the first in hand
			t.Errorf("the pull has read %d bytes", read)
		}
		target.consume(1 + count)
	})
}

func TestAMessageCrossesNoMoreBridgesThanItMay(t *testing.T) {
	const most = 8
	eachBridge(t, "push", "", func(t *testing.T, source, target *client) {
		s := source.connect()
		for _, crossed := range []int{most, most - 1} {
			s.Send("/queue/q", fmt.Sprint(crossed), "ferryTrail:"+strings.Join(harness.Numbered("mark", crossed), ","))
		}
		target.expect(target.connect(), fmt.Sprint(most-1))
		s.Subscribe("/queue/ActiveMQ.DLQ")
		if m := s.Receive(); m.Body != fmt.Sprint(most) || !strings.Contains(m.Headers["dlqDeliveryFailureCause"], "8 bridges") {
			t.Errorf("the dead letter is %+v", m)
		}
	})
}
