//go:build linux

package main

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// readBytes is room for the largest frame. Most of it is never touched.
const readBytes = 256 << 10

// A protocol acts on the first frame in data, and returns its size, or 0 if it is not yet whole.
type protocol func(data []byte) int

// A relay is what all clients share.
type relay struct {
	journal *journal
	// mu is held to replace consumers, which are by destination. A map that has been stored never changes.
	mu        sync.Mutex
	consumers atomic.Pointer[map[string][]net.Conn]
}

func newRelay(file string) (r *relay, err error) {
	r = new(relay)
	r.consumers.Store(&map[string][]net.Conn{})
	r.journal, err = createJournal(file)
	return r, err
}

func (r *relay) accept(listener net.Listener, speak func(*client) protocol) error {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		c := &client{relay: r, socket: socket}
		go c.serve(speak(c))
	}
}

func (r *relay) changeConsumers(change func(map[string][]net.Conn)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	consumers := maps.Clone(*r.consumers.Load())
	change(consumers)
	r.consumers.Store(&consumers)
}

// A client is one connection, and belongs to the goroutine that reads it.
type client struct {
	*relay
	socket       net.Conn
	destinations []string
	// output is what the present read leads to, and reads counts those before it.
	output output
	reads  int
}

func (c *client) serve(take protocol) {
	defer func() { _ = c.socket.Close() }()
	defer c.unsubscribe()
	for buffer, kept := make([]byte, readBytes), 0; ; c.reads++ {
		n, err := c.socket.Read(buffer[kept:])
		if err != nil || n == 0 { // A frame that is too large leaves no room to read into.
			return
		}
		data := buffer[:kept+n]
		for size := take(data); size > 0; size = take(data) {
			data = data[size:]
		}
		kept = copy(buffer, data)
		if len(c.output.stored) > 0 {
			c.journal.commit(&c.output)
		} else {
			c.output.flush()
		}
	}
}

func (c *client) subscribe(destination string) {
	c.destinations = append(c.destinations, destination)
	c.changeConsumers(func(all map[string][]net.Conn) { all[destination] = append(slices.Clip(all[destination]), c.socket) })
}

func (c *client) unsubscribe() {
	c.changeConsumers(func(all map[string][]net.Conn) {
		for _, destination := range c.destinations {
			all[destination] = slices.DeleteFunc(slices.Clone(all[destination]), func(s net.Conn) bool { return s == c.socket })
		}
	})
}

// receivers returns all of a topic's consumers, or the one of a queue's whose turn it is. A turn is one read.
func (c *client) receivers(destination []byte, topic bool) []net.Conn {
	consumers := (*c.consumers.Load())[string(destination)]
	if topic || len(consumers) == 0 {
		return consumers
	}
	return consumers[c.reads%len(consumers):][:1]
}

func (c *client) reply(frame string) {
	out := c.output.to([]net.Conn{c.socket})
	*out = append(*out, frame...)
}
