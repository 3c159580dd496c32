//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// sendNumbered sends persistent messages that start with their numbers, and waits until all are safe.
func sendNumbered(t *testing.T, client *harness.Stomp, destination string, from, to, size int) {
	t.Helper()
	const perTransaction = 500
	// RabbitMQ waits for its disk before the receipt of a SEND, and not of a COMMIT.
	last := to - 1
	headers := []string{"persistent:true", fmt.Sprint("content-length:", size)}
	inTransaction := slices.Concat(headers, []string{"destination:" + destination, "transaction:fill"})
	for n := from; n < last; {
		frames := harness.AppendFrame(nil, "BEGIN", "", "transaction:fill")
		for end := min(n+perTransaction, last); n < end; n++ {
			frames = harness.AppendFrame(frames, "SEND", fmt.Sprintf("%-*d", size, n), inTransaction...)
		}
		harness.Must(t, client.Conn.SetWriteDeadline(time.Now().Add(harness.Patience)))
		_, err := client.Conn.Write(frames)
		harness.Must(t, err)
		client.Call("COMMIT", "transaction:fill")
	}
	client.Send(destination, fmt.Sprintf("%-*d", size, last), headers...)
}

func numberOf(t *testing.T, m harness.Frame) int {
	n, err := strconv.Atoi(strings.TrimSpace(m.Body))
	harness.Must(t, err)
	return n
}
