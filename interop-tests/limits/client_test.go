//go:build interop

package limits

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// memoryCap bounds the memory of each ferry process.
const memoryCap = 512 << 20

// capped runs a program that the kernel refuses more than memoryCap. That counts address
// space which is no longer in use, so it is stricter than a container's limit.
// A build with cgo, which a release is not, takes a stack of the given size for each thread.
var capped = []string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && ulimit -s 256 && exec "$@"`, memoryCap>>10), "sh"}

// client is a test, or one attempt of it, and its broker.
type client struct {
	*testing.T
	broker *harness.Broker
	// past says that the attempt is past the limit.
	past bool
	// offered is when the last byte so far was written, in Unix nanoseconds.
	offered atomic.Int64
	// untimed says that what happens past the limit has no time to keep.
	untimed bool
	// spent and output are those of the last command that was run.
	spent  cost
	output string
}

func start(t *testing.T, config string) *client { return startWith(t, harness.Options{Config: config}) }

func startWith(t *testing.T, options harness.Options) *client {
	options.Wrap = slices.Concat(options.Wrap, capped)
	b := harness.Start(t, options)
	t.Cleanup(func() { // The harness shows only the end of a log, and a crash gives its cause first.
		if _, cause, crashed := strings.Cut(b.Log(), "fatal error: "); crashed {
			t.Errorf("the broker crashed: %.1500s", cause)
		}
	})
	return &client{T: t, broker: b}
}

func (c *client) stop() {
	c.Logf("peak resident memory: %d MiB", c.broker.PeakRSS()>>20)
	c.broker.Stop()
}

func (c *client) dialTCP(addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	harness.Must(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	harness.Must(c, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return conn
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

// backlog describes the queue q.
func (c *client) backlog() (b struct{ Depth, InFlight int }) {
	c.broker.GetJSON("/api/v1/destinations/q", &b)
	return b
}

func text(n int) string { return strings.Repeat("x", n) }

func verdict(within bool, otherwise string) string {
	if within {
		return ""
	}
	return otherwise
}
