//go:build compare && linux

package compare

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// A socketProbe owns the loopback connections and the goroutines of one probe.
type socketProbe struct {
	sync.WaitGroup
	// The connections close when ctx ends, which is a minute past the probe's length at the latest.
	ctx    context.Context
	hangUp context.CancelFunc
	// err is the first failure of pair.
	err error
}

func newSocketProbe(ctx context.Context, length time.Duration) *socketProbe {
	p := new(socketProbe)
	p.ctx, p.hangUp = context.WithTimeout(ctx, length+time.Minute)
	return p
}

// pair returns the two ends of a new connection, unless err is set afterwards.
func (p *socketProbe) pair() (near, far net.Conn) {
	if p.err == nil {
		near, far, p.err = connectedPair(p.ctx)
	}
	return near, far
}

func (p *socketProbe) end() {
	p.hangUp()
	p.Wait()
}

// plainCopy hides the types from io.CopyBuffer, which would otherwise splice; a broker has to read the bytes.
func plainCopy(to io.Writer, from io.Reader, bufferSize int) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bufferSize))
}

func connectedPair(ctx context.Context) (near, far net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	if near, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = near.Close() })
	if far, err = listener.Accept(); err == nil {
		context.AfterFunc(ctx, func() { _ = far.Close() })
	}
	return near, far, err
}
