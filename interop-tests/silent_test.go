//go:build interop

package interop

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

func TestSocketsThatNeverLogInKeepNobodyOut(t *testing.T) {
	b := harness.Start(t, harness.Options{Config: `
listeners:
  - stomp://{addr:stomp}?connectAttemptTimeout=3000
  - amqp://{addr:amqp}?connectAttemptTimeout=3000
`})
	idle := b.RSS()
	var peaks [2]int64
	for wave := range peaks {
		sockets := openSilentSockets(t, b, 10_000)
		dripped := make(chan struct{})
		go func() {
			defer close(dripped)
			drip(sockets)
		}()
		harness.ConnectStomp(t, b.STOMP).Send("/queue/a", "through the crowd")
		client := harness.ConnectAMQP(t, b.AMQP, nil)
		receiver := client.Receiver("a", nil)
		client.Expect(receiver, "through the crowd")
		harness.Must(t, receiver.Close(harness.Context(t)))

		deadline := time.Now().Add(harness.Patience)
		for i, socket := range sockets {
			harness.Must(t, socket.SetReadDeadline(deadline))
			if _, err := io.Copy(io.Discard, socket); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("socket %d is still open", i)
			}
			_ = socket.Close()
		}
		<-dripped
		peaks[wave] = b.PeakRSS()
	}
	t.Logf("RSS was %d MiB idle, and peaked at %d and %d MiB", idle>>20, peaks[0]>>20, peaks[1]>>20)
	if each := (peaks[1] - idle) / 10_000; each > 32<<10 {
		t.Errorf("a socket that has not logged in costs %d bytes", each)
	}
}

// openSilentSockets alternates between the STOMP and the AMQP port.
func openSilentSockets(t *testing.T, b *harness.Broker, count int) []net.Conn {
	t.Helper()
	sockets := make([]net.Conn, count)
	for i := range sockets {
		socket, err := net.DialTimeout("tcp", []string{b.STOMP, b.AMQP}[i%2], harness.Patience)
		harness.Must(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		sockets[i] = socket
	}
	return sockets
}

// drip sends half of the sockets a byte a second of a login, until all of those are closed.
func drip(sockets []net.Conn) {
	padding := strings.Repeat("x", 100)
	logins := []string{"CONNECT\nlogin:" + padding, "AMQP\x03\x01\x00\x00\x00\x00\x01\x00\x02\x01\x00\x00" + padding}
	for at, open := 0, true; open && at < len(padding); at++ {
		open = false
		for i, socket := range sockets[len(sockets)/2:] {
			_, err := socket.Write([]byte{logins[i%2][at]})
			open = open || err == nil
		}
		time.Sleep(time.Second)
	}
}
