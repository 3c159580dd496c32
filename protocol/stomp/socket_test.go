package stomp

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ferrymq/ferry/protocol/internal/stompwire"
	"github.com/ferrymq/ferry/protocol/transport"
)

// listen returns a way to dial the rig over TCP.
func (r *rig) listen() func() *client {
	port, err := transport.Bind("127.0.0.1:0")
	r.must(err)
	r.listener.Serve(port)
	return func() *client {
		socket, err := net.Dial("tcp", port.Addr().String())
		r.must(err)
		return r.over(socket)
	}
}

func TestClientThatSendsAndClosesLosesNothing(t *testing.T) {
	r := newRig(t, setup{})
	dial := r.listen()
	reader := dial().login("1.2")
	reader.call("SUBSCRIBE|id:s|destination:q", "")
	for range 20 {
		session := wire("CONNECT", "")
		for n := range 50 {
			session += wire("SEND|destination:q|persistent:true|receipt:unread", strconv.Itoa(n))
		}
		sender := dial()
		r.must(sender.tryWrite(session))
		r.must(sender.Close())
		for n := range 50 {
			if got := string(reader.want(stompwire.Message).Body); got != strconv.Itoa(n) {
				t.Fatalf("got message %s, want %d", got, n)
			}
		}
	}
}

func TestClientsFeedingEachOtherKeepTheirOrder(t *testing.T) {
	const count = 2000
	for _, async := range []string{"true", "false"} {
		r := newRig(t, setup{})
		dial := r.listen()
		var running sync.WaitGroup
		for _, queues := range [][2]string{{"a", "b"}, {"b", "a"}} {
			c := dial().login("1.2")
			c.call("SUBSCRIBE|id:s|activemq.dispatchAsync:"+async+"|destination:"+queues[0], "")
			running.Go(func() {
				for n := range count {
					_ = c.tryWrite(wire("SEND|destination:"+queues[1]+"|n:"+strconv.Itoa(n), strings.Repeat("x", n*n%20000)))
				}
			})
			running.Go(func() {
				for n := range count {
					if got, err := c.read(patience); err != nil || got.Get("n") != strconv.Itoa(n) || len(got.Body) != n*n%20000 {
						t.Errorf("dispatchAsync:%s: message %d is wrong: %v", async, n, err)
						return
					}
				}
			})
		}
		running.Wait()
	}
}
