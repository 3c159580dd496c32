// Package pieces gathers a large message while it arrives, for the front-ends.
//
// Its size is often unknown, and never to be believed, until it is whole. One
// buffer that grew would leave as much again in garbage, and then have to be
// copied into a message. Pieces are joined once, into memory that becomes the message.
package pieces

import (
	"runtime"
	"runtime/metrics"
	"sync"
)

const pieceBytes = 32 << 10

// spare has the pieces of earlier messages. New ones would be scattered through
// the gaps that those messages leave in the heap, and spoil them for the next.
var spare = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// List is the bytes so far. The zero List is empty.
type List struct {
	// first grows up to pieceBytes, so that a few bytes never take a whole piece.
	first []byte
	rest  []*[pieceBytes]byte
	bytes int
}

// Len counts the bytes.
func (l *List) Len() int { return l.bytes }

// Add appends a copy of data.
func (l *List) Add(data []byte) {
	n := min(len(data), pieceBytes-len(l.first))
	l.first, l.bytes = append(l.first, data[:n]...), l.bytes+n
	for data = data[n:]; len(data) > 0; data = data[n:] {
		at := l.bytes % pieceBytes
		if at == 0 {
			l.rest = append(l.rest, spare.Get().(*[pieceBytes]byte))
		}
		n = copy(l.rest[len(l.rest)-1][at:], data)
		l.bytes += n
	}
}

// Join empties the list, and returns its bytes and then last, as buffer[at:]. What
// comes before is room for the head of a message: see message.Builder.BuildIn.
func (l *List) Join(last []byte) (buffer []byte, at int) {
	at = 4<<10 + l.bytes/256
	end := at + l.bytes
	makeRoom(end + len(last))
	buffer = append(make([]byte, at, end+len(last)), l.first...)
	for _, piece := range l.rest {
		buffer = append(buffer, piece[:min(pieceBytes, end-len(buffer))]...)
		spare.Put(piece)
	}
	*l = List{}
	return append(buffer, last...), at
}

// makeRoom collects the garbage ahead of a huge allocation. Go would grow the heap
// first and collect afterwards, and never gives address space back. A collection
// costs as much as is live, so there is none for what is small beside that.
func makeRoom(bytes int) {
	const hugeBytes, mostLivePerByte = 16 << 20, 8
	if bytes < hugeBytes {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if metrics.Read(live); live[0].Value.Uint64()/mostLivePerByte < uint64(bytes) {
		runtime.GC()
	}
}
