// Package pieces gathers a large message while it arrives, for the front-ends.
//
// Its size is often unknown, and never to be believed, until it is whole. One
// buffer that grew would leave as much again in garbage, and then have to be
// copied into a message. Pieces are joined once, into memory that becomes the message.
//
// Past its first megabytes a message is gathered outside Go's heap, in slabs that go back
// to the system as they are joined. In the heap they would leave holes too small for
// any message, and the process would grow by half again.
package pieces

import (
	"io"
	"runtime"
	"runtime/metrics"
	"sync"
)

const (
	pieceBytes = 32 << 10
	// Slabs follow the first pooledBytes, which spare most messages the cost of fresh memory.
	pooledBytes, slabBytes = 4 << 20, 1 << 20
)

// spare has the pieces of earlier messages. New ones would be scattered through
// the gaps that those messages leave in the heap, and spoil them for the next.
var spare = sync.Pool{New: func() any { return &piece{bytes: make([]byte, 0, pieceBytes)} }}

// piece has room for pieceBytes, or is a slab.
type piece struct {
	bytes []byte
	// unmap frees a slab that was never released.
	unmap runtime.Cleanup
}

func newSlab() *piece {
	memory := mapSlab()
	p := &piece{bytes: memory[:0]}
	p.unmap = runtime.AddCleanup(p, unmapSlab, memory)
	return p
}

func (p *piece) release() {
	if p.bytes = p.bytes[:0]; cap(p.bytes) == pieceBytes {
		spare.Put(p)
		return
	}
	p.unmap.Stop()
	unmapSlab(p.bytes[:slabBytes])
}

// List is the bytes so far. The zero List is empty. Slabs bring no collection
// nearer, so a List that is given up before its Join must be dropped.
type List struct {
	// first grows up to pieceBytes, so that a few bytes never take a whole piece.
	first []byte
	// rest are full, but for the last.
	rest  []*piece
	bytes int
}

// Len counts the bytes.
func (l *List) Len() int { return l.bytes }

// Add appends a copy of data.
func (l *List) Add(data []byte) {
	n := min(len(data), pieceBytes-len(l.first))
	l.first, l.bytes = append(l.first, data[:n]...), l.bytes+n
	for data = data[n:]; len(data) > 0; data = data[n:] {
		if l.bytes < pooledBytes && l.bytes%pieceBytes == 0 {
			l.rest = append(l.rest, spare.Get().(*piece))
		} else if l.bytes >= pooledBytes && l.bytes%slabBytes == 0 {
			l.rest = append(l.rest, newSlab())
		}
		last := l.rest[len(l.rest)-1]
		n = min(len(data), cap(last.bytes)-len(last.bytes))
		last.bytes, l.bytes = append(last.bytes, data[:n]...), l.bytes+n
	}
}

// Join empties the list, and returns as buffer[at:] a gap for the caller to fill, the list's bytes, and last.
// What comes before is room for the head of a message, of headBytes and some more: see message.Builder.BuildIn.
func (l *List) Join(headBytes, gap int, last []byte) (buffer []byte, at int) {
	at = headBytes + 4<<10 + (gap+l.bytes)/256
	buffer = append(allocate(at + gap + l.bytes + len(last))[:at+gap], l.first...)
	for _, p := range l.rest {
		buffer = append(buffer, p.bytes...)
		p.release()
	}
	*l = List{}
	return append(buffer, last...), at
}

// MoveTo writes the bytes to w, and empties the list. After an error it
// has what was not written, provided that w writes all or nothing.
func (l *List) MoveTo(w io.Writer) (err error) {
	var left List
	if _, err := w.Write(l.first); err != nil {
		return err
	}
	for _, p := range l.rest {
		if err == nil {
			_, err = w.Write(p.bytes)
		}
		if err != nil {
			left.Add(p.bytes)
		}
		p.release()
	}
	*l = left
	return err
}

// Drop empties the list.
func (l *List) Drop() {
	for _, p := range l.rest {
		p.release()
	}
	*l = List{}
}

// allocating is held from a collection until the huge allocation that it makes room for.
// Several that shared one collection could each need new address space, while garbage that was made meanwhile lay unused.
var allocating sync.Mutex

// allocate collects the garbage ahead of a huge allocation. Go would grow the heap
// first and collect afterwards, and never gives address space back. A collection
// costs as much as is live, so there is none for what is small beside that.
func allocate(bytes int) []byte {
	const hugeBytes, mostLivePerByte = 16 << 20, 8
	if bytes < hugeBytes {
		return make([]byte, bytes)
	}
	allocating.Lock()
	defer allocating.Unlock()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if metrics.Read(live); live[0].Value.Uint64()/mostLivePerByte < uint64(bytes) {
		runtime.GC()
	}
	return make([]byte, bytes)
}
