package stomp

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/ferrymq/ferry/protocol/internal/stompwire"
)

// FuzzConnection holds that whatever a client says, it gets whole frames in
// return, its connection ends, and the broker still serves others.
func FuzzConnection(f *testing.F) {
	const mostWrites = 24 // each waits for the broker to come to rest, which is most of a run's cost
	for _, heads := range [][]string{
		{"SUBSCRIBE|id:s|destination:q|ack:client|receipt:1", "SEND|destination:q|persistent:true", "ACK|message-id:0", "UNSUBSCRIBE|id:s"},
		{"BEGIN|transaction:t", "SEND|destination:/temp-queue/a,/topic/b|transaction:t", "COMMIT|transaction:t", "DISCONNECT|receipt:2"},
		{"SUBSCRIBE|id:b|destination:/queue/>|browser:true|selector:a = 1", "NACK|id:ack-1-1-1|requeue:true", "ABORT"},
		{"SUBSCRIBE|id:d|destination:/topic/t|activemq.subscriptionName:d", `SEND|destination:/topic/t|a\c:\n|expires:1|content-length:4`},
	} {
		for _, version := range []string{"1.0", "1.1", "1.2"} {
			session := wire("CONNECT|heart-beat:0,0|accept-version:"+version, "")
			for _, head := range heads {
				session += wire(head, "body")
			}
			f.Add([]byte(session), uint8(len(session)))
		}
	}
	f.Fuzz(func(t *testing.T, session []byte, step uint8) {
		inBubble(t, setup{}, func(t *testing.T, r *rig) {
			if !bytes.HasPrefix(session, []byte("CONNECT")) {
				session = append([]byte("CONNECT\n"), session...) // other protocols get other answers
			}
			c := r.dial()
			answers := make(chan []byte)
			go func() {
				all, _ := io.ReadAll(c)
				answers <- all
			}()
			for piece := range slices.Chunk(session, max(int(step)+1, len(session)/mostWrites)) {
				if c.tryWrite(string(piece)) != nil {
					break
				}
				synctest.Wait()
			}
			r.must(c.Close())
			frames := stompwire.NewReader(bytes.NewReader(<-answers))
			var err error
			for err == nil {
				_, err = frames.Read()
			}
			synctest.Wait()
			if !errors.Is(err, io.EOF) || r.listener.Connections() != 0 {
				t.Fatalf("the answers ended with %v, and %d connections are left", err, r.listener.Connections())
			}
			r.send("destination:/topic/still.serving", "")
		})
	})
}
