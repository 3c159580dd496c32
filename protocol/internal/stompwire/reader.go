package stompwire

import (
	"errors"
	"io"
)

const (
	// A buffer starts small, and doubles up to readerBytes while reads fill it.
	firstReaderBytes     = 1 << 10
	readerBytes          = 64 << 10
	defaultMaxFrameBytes = 128 << 20
)

// Reader reads a server's frames from a stream. Since servers differ, it bounds
// only the size of a frame, and lets undefined escapes stand.
type Reader struct {
	// Parser's Version is to be set once CONNECTED has named it.
	Parser

	source io.Reader
	buffer []byte
	from   int // buffer[from:] is unconsumed
}

// NewReader returns a Reader of frames up to 128 MiB.
func NewReader(source io.Reader) *Reader {
	return &Reader{Parser: Parser{MaxFrameBytes: defaultMaxFrameBytes, lenient: true}, source: source}
}

// Read waits for the next frame, which is valid until the next call. After an
// error of the stream, such as a time-out, it may be called again.
func (r *Reader) Read() (*Frame, error) {
	for {
		if frame, err := r.ReadBuffered(); frame != nil || err != nil {
			return frame, err
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// ReadBuffered is Read without the waiting: it returns nil if no frame is at hand.
func (r *Reader) ReadBuffered() (*Frame, error) {
	frame, n, err := r.Next(r.buffer[r.from:])
	if err != nil {
		return nil, err
	}
	r.from += n
	return frame, nil
}

func (r *Reader) fill() error {
	held, filled := r.buffer[r.from:], len(r.buffer) == cap(r.buffer)
	if r.from > 0 {
		if cap(r.buffer) > 16*readerBytes && len(held) < readerBytes {
			r.buffer = nil // a large frame has passed
		}
		r.buffer, r.from = append(r.buffer[:0], held...), 0
	}
	if size := cap(r.buffer); len(r.buffer) == size || filled && size < readerBytes {
		size = max(2*size, firstReaderBytes)
		// A stated size is believed once an eighth of it has come, which spares the largest steps.
		if frame := r.FrameBytes(); frame > max(readerBytes, len(r.buffer)) && frame <= 4*size {
			size = frame + readerBytes
		}
		r.buffer = append(make([]byte, 0, size), r.buffer...)
	}
	n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF) && len(r.buffer) > 0:
		return io.ErrUnexpectedEOF
	}
	return err
}
