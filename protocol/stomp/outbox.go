package stomp

import (
	"bytes"
	"math"
	"slices"
	"sync"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/protocol/internal/stompwire"
	"github.com/ferrymq/ferry/protocol/transport"
)

// outbox is the writer's half of a connection, and its transport.Source.
type outbox struct {
	link       *transport.Conn
	session    *core.Session // nil if CONNECT was refused
	replies    replies
	deliveries deliveries
}

// attach comes before the writer's first call.
func (o *outbox) attach(session *core.Session, version stompwire.Version) {
	o.session, o.deliveries.version = session, version
}

func (o *outbox) Fill(out *transport.Output) (more bool) {
	if o.session == nil {
		_, more = o.replies.fill(out, 0, o.link)
		return more
	}
	started, more := o.replies.fill(out, o.session.Confirmed(), o.link)
	return o.deliveries.fill(out, o.session, started, o.link) || more
}

func (o *outbox) Written(n int) { o.deliveries.written(n) }

const (
	// maxReplyBytes is how much may wait to be confirmed or read before reading pauses.
	maxReplyBytes = 1 << 20
	// keptReplyBytes is the most room that an empty queue keeps.
	keptReplyBytes = 64 << 10
)

// replies are the answers to a client's frames. They leave in order.
type replies struct {
	mu      sync.Mutex
	frames  bytes.Buffer // encoded, one after another
	queue   []reply
	next    int         // queue[next:] is waiting
	floor   core.Ticket // confirmed, whatever the session says
	awaited bool        // the reader has paused for room
}

// reply is a frame, or the moment from which a subscription may deliver.
type reply struct {
	after core.Ticket
	bytes int
	start *subscription
}

func (r *replies) add(version stompwire.Version, frame *stompwire.Frame, after core.Ticket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.frames.Grow(128)
	encoded := version.AppendFrame(r.frames.AvailableBuffer(), frame)
	r.frames.Write(encoded)
	r.queue = append(r.queue, reply{after: after, bytes: len(encoded)})
}

// addStart holds a subscription's messages back until the replies so far, its
// own receipt among them, have left.
func (r *replies) addStart(sub *subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = append(r.queue, reply{start: sub})
}

// fill moves the replies that are due to out, and returns the subscriptions
// that start with them.
func (r *replies) fill(out *transport.Output, confirmed core.Ticket, link *transport.Conn) (started []*subscription, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; r.next < len(r.queue) && r.queue[r.next].after <= max(confirmed, r.floor); r.next++ {
		if more = out.Room() <= 0; more {
			break
		}
		if first := r.queue[r.next]; first.start != nil {
			started = append(started, first.start)
		} else {
			out.Buf = append(out.Buf, r.frames.Next(first.bytes)...)
			out.EndFrame()
		}
	}
	if r.next > len(r.queue)/2 {
		r.queue, r.next = slices.Delete(r.queue, 0, r.next), 0
	}
	if len(r.queue) == 0 && r.frames.Cap()+cap(r.queue)*replyOverhead > keptReplyBytes {
		r.frames, r.queue = bytes.Buffer{}, nil
	}
	if r.awaited && r.bytesLocked() < maxReplyBytes/2 {
		r.awaited = false
		link.Resume()
	}
	return started, more
}

const replyOverhead = 24

func (r *replies) bytesLocked() int { return r.frames.Len() + (len(r.queue)-r.next)*replyOverhead }

// full reports whether the reader must pause. If nobody can read the replies
// any more, they are dropped instead: the client's last frames still count.
func (r *replies) full(link *transport.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytesLocked() < maxReplyBytes {
		return false
	}
	if link.Broken() {
		r.frames, r.queue, r.next = bytes.Buffer{}, nil, 0
		return false
	}
	r.awaited = true
	return true
}

// release lets every reply go: the session has closed with all its work safe.
func (r *replies) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.floor = math.MaxUint64
}

// dropAfter drops the first reply that will never be confirmed, and all behind it.
func (r *replies) dropAfter(confirmed core.Ticket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	end, kept := r.next, 0
	for ; end < len(r.queue) && r.queue[end].after <= confirmed; end++ {
		kept += r.queue[end].bytes
	}
	r.queue = r.queue[:end]
	r.frames.Truncate(kept)
}
