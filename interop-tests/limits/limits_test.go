//go:build interop

// Package limits meets each limit of docs/limits.md that a client can reach, on the built binary.
package limits

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// memoryCap bounds a broker's peak resident memory, as a container's limit would.
const memoryCap = 512 << 20

// limit is a kind of input, and how much of it is too much.
type limit struct {
	name string
	// config is empty for the defaults.
	config string
	// accepted is the limit, or a little less where ferry counts overhead too. refused is just past it.
	accepted, refused int
	// reason is part of the refusal.
	reason string
	// try offers input of size n, and returns the refusal or "".
	try func(c *client, n int) string
}

// client is one attempt on a broker.
type client struct {
	*testing.T
	broker *harness.Broker
	// offered is when the last byte so far was written, in Unix nanoseconds.
	offered atomic.Int64
}

func TestLimits(t *testing.T) {
	for _, l := range slices.Concat(brokerLimits, stompLimits, amqpLimits, httpLimits) {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t, harness.Options{Config: l.config})
			// A busy machine can delay one refusal, but hardly three.
			for tries := 1; ; tries++ {
				refusal, took := l.attempt(t, b, l.refused)
				if !strings.Contains(refusal, l.reason) {
					t.Fatalf("%d was answered with %q, want %q", l.refused, refusal, l.reason)
				}
				if took < time.Second {
					break
				}
				if tries == 3 {
					t.Fatalf("the refusal took %v", took)
				}
			}
			if refusal, _ := l.attempt(t, b, l.accepted); refusal != "" {
				t.Errorf("%d was refused: %s", l.accepted, refusal)
			}
			peak := b.PeakRSS()
			if t.Logf("peak memory: %d MiB", peak>>20); peak > memoryCap {
				t.Error("that is over the cap")
			}
			b.Stop()
		})
	}
}

// attempt returns once the broker has seen the attempt's connections end.
func (l limit) attempt(t *testing.T, b *harness.Broker, n int) (refusal string, took time.Duration) {
	t.Run(strconv.Itoa(n), func(t *testing.T) {
		c := &client{T: t, broker: b}
		refusal = l.try(c, n)
		took = time.Since(time.Unix(0, c.offered.Load()))
	})
	harness.Eventually(t, "the connections to end", func() bool { return b.Metrics()["ferry_connections"] == 0 })
	return refusal, took
}

// offer writes beside the caller's reads, since the broker may answer, or hang up, before the end.
func (c *client) offer(conn net.Conn, input []byte) {
	c.offered.Store(time.Now().UnixNano())
	go func() {
		for part := range slices.Chunk(input, 1<<20) {
			if _, err := conn.Write(part); err != nil {
				return
			}
			c.offered.Store(time.Now().UnixNano())
		}
	}()
}

func text(n int) string { return strings.Repeat("x", n) }
