package harness

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Frame is a STOMP frame. Of a repeated header it has the first.
type Frame struct {
	Command string
	Headers map[string]string
	Body    string
}

// Stomp is a STOMP 1.2 client. Its methods take headers as "name:value", and it
// neither escapes nor unescapes them.
type Stomp struct {
	// Conn is the socket.
	Conn net.Conn

	t        testing.TB
	reader   *bufio.Reader
	early    []Frame // messages that arrived while a receipt was awaited
	receipts int
}

// ConnectStomp dials addr and logs in, with further headers for CONNECT.
func ConnectStomp(t testing.TB, addr string, headers ...string) *Stomp {
	t.Helper()
	s := DialStomp(t, addr)
	if answer := s.Connect(headers...); answer.Command != "CONNECTED" {
		t.Fatalf("CONNECT was answered with %+v", answer)
	}
	return s
}

// DialStomp dials addr and sends nothing.
func DialStomp(t testing.TB, addr string) *Stomp {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, Patience)
	Must(t, err)
	return NewStomp(t, conn)
}

// NewStomp speaks over conn, which it closes when the test ends.
func NewStomp(t testing.TB, conn net.Conn) *Stomp {
	s := &Stomp{Conn: conn, t: t, reader: bufio.NewReader(conn)}
	t.Cleanup(s.Close)
	return s
}

// StompFrames reads frames from conn, for a client that outlives errors and
// belongs to no test.
func StompFrames(conn net.Conn) (next func(wait time.Duration) (Frame, error)) {
	return (&Stomp{Conn: conn, reader: bufio.NewReader(conn)}).Next
}

// Close drops the connection without a DISCONNECT.
func (s *Stomp) Close() { _ = s.Conn.Close() }

// Connect sends CONNECT and returns the answer.
func (s *Stomp) Connect(headers ...string) Frame {
	s.t.Helper()
	s.Write("CONNECT", "", append([]string{"accept-version:1.2", "host:/"}, headers...)...)
	return s.Read()
}

// AppendFrame appends a frame's bytes, for a test that pipelines.
func AppendFrame(dst []byte, command, body string, headers ...string) []byte {
	dst = append(append(dst, command...), '\n')
	for _, header := range headers {
		dst = append(append(dst, header...), '\n')
	}
	return append(append(append(dst, '\n'), body...), 0)
}

// Write sends a frame.
func (s *Stomp) Write(command, body string, headers ...string) {
	s.t.Helper()
	Must(s.t, s.Conn.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := s.Conn.Write(AppendFrame(nil, command, body, headers...))
	Must(s.t, err)
}

// Try sends a frame with a receipt, and returns the RECEIPT or the ERROR.
// Messages that come first are kept for Read.
func (s *Stomp) Try(command, body string, headers ...string) Frame {
	s.t.Helper()
	s.receipts++
	id := "r" + strconv.Itoa(s.receipts)
	s.Write(command, body, append([]string{"receipt:" + id}, headers...)...)
	for {
		frame, err := s.readFrame(Patience)
		if err != nil {
			s.t.Fatalf("no answer to %s %v: %v", command, headers, err)
		}
		if frame.Command == "ERROR" || frame.Headers["receipt-id"] == id {
			return frame
		}
		s.early = append(s.early, frame)
	}
}

// Call sends a frame with no body, and waits for its RECEIPT.
func (s *Stomp) Call(command string, headers ...string) {
	s.t.Helper()
	if answer := s.Try(command, "", headers...); answer.Command != "RECEIPT" {
		s.t.Fatalf("%s %v was answered with %+v", command, headers, answer)
	}
}

// Send sends a message, and waits for its RECEIPT.
func (s *Stomp) Send(destination, body string, headers ...string) {
	s.t.Helper()
	if answer := s.Try("SEND", body, append([]string{"destination:" + destination}, headers...)...); answer.Command != "RECEIPT" {
		s.t.Fatalf("SEND to %s was answered with %+v", destination, answer)
	}
}

// Subscribe subscribes with the destination as the id, and waits for the RECEIPT.
func (s *Stomp) Subscribe(destination string, headers ...string) {
	s.t.Helper()
	s.Call("SUBSCRIBE", append([]string{"destination:" + destination, "id:" + destination}, headers...)...)
}

// Ack acknowledges a message, and waits for the RECEIPT.
func (s *Stomp) Ack(m Frame) {
	s.t.Helper()
	s.Call("ACK", "id:"+m.Headers["ack"])
}

// Receive returns the next frame, which must be a MESSAGE.
func (s *Stomp) Receive() Frame {
	s.t.Helper()
	frame := s.Read()
	if frame.Command != "MESSAGE" {
		s.t.Fatalf("expected a MESSAGE, got %+v", frame)
	}
	return frame
}

// Expect receives messages with these bodies, in this order.
func (s *Stomp) Expect(bodies ...string) {
	s.t.Helper()
	for i, want := range bodies {
		if got := s.Receive().Body; got != want {
			s.t.Fatalf("message %d is %.80q, want %.80q", i, got, want)
		}
	}
}

// Read returns the next frame.
func (s *Stomp) Read() Frame {
	s.t.Helper()
	frame, err := s.Next(Patience)
	Must(s.t, err)
	return frame
}

// Next is Read for a test that expects a time-out or a close, or that reads on
// another goroutine: it does not fail the test.
func (s *Stomp) Next(wait time.Duration) (Frame, error) {
	if len(s.early) == 0 {
		return s.readFrame(wait)
	}
	frame := s.early[0]
	s.early = s.early[1:]
	return frame, nil
}

func (s *Stomp) readFrame(wait time.Duration) (Frame, error) {
	if err := s.Conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return Frame{}, err
	}
	frame := Frame{Headers: make(map[string]string)}
	for {
		line, err := s.reader.ReadString('\n')
		if err != nil {
			return frame, err
		}
		line = strings.TrimSuffix(line, "\n")
		name, value, _ := strings.Cut(line, ":")
		switch _, repeated := frame.Headers[name]; {
		case frame.Command == "":
			frame.Command = line // still empty after a heart-beat
		case line == "":
			frame.Body, err = s.readBody(frame.Headers["content-length"])
			return frame, err
		case !repeated:
			frame.Headers[name] = value
		}
	}
}

func (s *Stomp) readBody(length string) (string, error) {
	if length == "" {
		body, err := s.reader.ReadString(0)
		return strings.TrimSuffix(body, "\x00"), err
	}
	size, err := strconv.ParseUint(length, 10, 31)
	if err != nil {
		return "", err
	}
	body := make([]byte, size+1)
	if _, err := io.ReadFull(s.reader, body); err != nil {
		return "", err
	}
	body, ended := bytes.CutSuffix(body, []byte{0})
	if !ended {
		return "", fmt.Errorf("no NUL after a body of %d bytes", size)
	}
	return string(body), nil
}
