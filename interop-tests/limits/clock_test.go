//go:build interop

package limits

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// Each of these tests starts its clock before it calls t.Parallel, so that the
// time passes while the others run.

func TestAClientThatDoesNotLogInIsClosed(t *testing.T) {
	const timeOut = 10 * time.Second
	c, began := start(t, ""), time.Now()
	conn, closed := c.dialTCP(c.broker.STOMP), make(chan time.Duration, 1)
	go func() {
		_, _ = io.Copy(io.Discard, conn) // however it ends, the time tells
		closed <- time.Since(began)
	}()
	t.Parallel()
	if took := <-closed; took < timeOut || took > 2*timeOut {
		t.Errorf("it was closed after %v", took)
	}
	c.stop()
}

func TestStalledHTTPClientsAreClosedAndLargeRequestsTakeTurns(t *testing.T) {
	const timeOut = 30 * time.Second
	c, body := start(t, "destinations: q"), text(24<<20)
	c.connect().Send("/queue/q", body)
	listing := fmt.Sprint("/api/v1/destinations/q/messages?bodyBytes=", len(body))
	const purge = "POST /api/v1/destinations/none/purge HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"
	const closing = " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"

	began, deaf := time.Now(), c.dialTCP(c.broker.HTTP)
	c.offer(deaf, []byte("GET "+listing+closing))
	_, err := io.ReadFull(deaf, make([]byte, 1)) // it has the turn
	harness.Must(t, err)
	exchanges := map[string]struct {
		first, later string
		answer       string
		waits        bool
	}{
		"headers that stop":         {"GET /healthz HTTP/1.1\r\n", "", "", true},
		"a body that stops":         {purge + "{", "", "timeout", true},
		"headers that are slow":     {"GET /healthz", closing, "ok", false},
		"another large listing":     {"GET " + listing + closing, "", body, true},
		"a large send":              {sendRequest(text(200 << 10)), "", `"id"`, true},
		"a send that is just small": {sendRequest(text(127 << 10)), "", `"id"`, false},
	}
	faults := make(chan error, len(exchanges))
	for name, e := range exchanges {
		conn := c.dialTCP(c.broker.HTTP)
		c.offer(conn, []byte(e.first))
		if e.later != "" {
			time.AfterFunc(timeOut-10*time.Second, func() { _, _ = io.WriteString(conn, e.later) })
		}
		go func() {
			answer, err := readResponse(conn)
			took := time.Since(began)
			if waited := took > timeOut-time.Second; !strings.Contains(answer, e.answer) || waited != e.waits || took > timeOut+20*time.Second {
				faults <- fmt.Errorf("%s: got %.200q after %v: %w", name, answer, took, err)
			} else {
				faults <- nil
			}
		}()
	}
	t.Parallel()
	for range exchanges {
		if err := <-faults; err != nil {
			t.Error(err)
		}
	}
	harness.Must(t, deaf.SetDeadline(time.Now().Add(harness.Patience)))
	if n, err := io.Copy(io.Discard, deaf); n >= int64(len(body)) || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client that stopped reading got %d bytes: %v", n, err)
	}
	c.stop()
}

func sendRequest(body string) string {
	body = `{"body":"` + body + `"}`
	return fmt.Sprintf("POST /api/v1/destinations/other/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func TestLoginsStopWaitingToBeHashed(t *testing.T) {
	const longestWait, cost, flood = 20 * time.Second, 12, 1000 // minutes of hashing
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), cost)
	harness.Must(t, err)
	c := start(t, fmt.Sprintf("users: [{name: ann, password: %q}]", hash))
	wrong := harness.AppendFrame(nil, "CONNECT", "", "login:ann", "passcode:wrong")
	queueUp := func(count int) (clients []*harness.Stomp) {
		for range count {
			s := harness.DialStomp(t, c.broker.STOMP)
			_, err := s.Conn.Write(wrong)
			harness.Must(t, err)
			clients = append(clients, s)
		}
		return clients
	}
	queueUp(3)
	c.connect("login:ann", "passcode:right")

	from := c.bytesRead()
	waiting := queueUp(flood)
	c.awaitRead(from + flood*len(wrong))
	c.awaitQuiet()
	c.broker.Freeze() // which spares the CPU, and stops no clock
	thaw := time.Now().Add(longestWait)
	t.Parallel()
	time.Sleep(time.Until(thaw))
	c.broker.Thaw()
	deadline := time.Now().Add(15 * time.Second) // a refusal is itself delayed
	for _, s := range waiting {
		if answer, err := s.Next(time.Until(deadline)); answer.Command != "ERROR" {
			t.Fatalf("got %+v, %v", answer, err)
		}
	}
	c.stop()
}
