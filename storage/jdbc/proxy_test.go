//go:build interop

package jdbc

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
)

// fault is what a proxy does to the next commit of messages.
type fault int32

const (
	noFault fault = iota
	// loseCommit closes the connection in place of passing the COMMIT on.
	loseCommit
	// loseAnswer passes it on, and closes the connection in place of the answer.
	loseAnswer
	// fallSilent holds the COMMIT and passes nothing more on any connection, as
	// when a machine freezes or its network goes.
	fallSilent
)

// proxy stands between a store and a server that has no TLS.
type proxy struct {
	addr   string
	next   atomic.Int32
	silent atomic.Bool
}

func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	p := &proxy{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target); err == nil {
				p.join(t.Context(), client, server)
			}
		}
	}()
	return p
}

func (p *proxy) join(ctx context.Context, client, server net.Conn) {
	hangUp := func() { _, _ = client.Close(), server.Close() }
	context.AfterFunc(ctx, hangUp)
	var answerLost atomic.Bool
	pass := func(from, to net.Conn, allows func([]byte) bool) {
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			allowed := err == nil && allows(buffer[:n])
			if p.silent.Load() {
				return
			}
			if !allowed {
				hangUp()
				return
			}
			_, _ = to.Write(buffer[:n]) // the read in the other direction notices a failure
		}
	}
	go pass(server, client, func([]byte) bool { return !answerLost.Load() })
	hasMessages := false
	go pass(client, server, func(data []byte) bool {
		hasMessages = hasMessages || bytes.Contains(data, []byte("body"))
		if !hasMessages || !bytes.Contains(data, []byte("COMMIT")) {
			return true
		}
		hasMessages = false
		f := fault(p.next.Swap(int32(noFault)))
		answerLost.Store(f == loseAnswer)
		if f == fallSilent {
			p.silent.Store(true)
		}
		return f != loseCommit
	})
}
