package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	// One read covers bodies that lie within maxGapBytes of each other, up to
	// readBytes in all. Copying a gap that small is cheaper than another call.
	maxGapBytes = 4 << 10
	readBytes   = 256 << 10
)

// readBodies reads and checks the body of each entry. visit may keep the data,
// which is a slice of its own so that one message does not pin its neighbours,
// but not the topic.
func (d *disk) readBodies(entries []Entry, visit func(i int, m body)) error {
	r := bodyReader{disk: d, buf: d.buffers.Get().(*[readBytes]byte)}
	defer r.close()
	for i := 0; i < len(entries); {
		if held := entries[i].held; held != nil {
			visit(i, body{producer: held.Producer, producerSeq: held.ProducerSeq, data: held.Data})
			i++
			continue
		}
		start := entries[i].At
		n, length := neighbours(entries[i:])
		span, err := r.read(start, length)
		if err != nil {
			return err
		}
		for end := i + n; i < end; i++ {
			e := &entries[i]
			m, ok := decodeBody(span[e.At.Offset-start.Offset:][:e.Length], e)
			if !ok {
				return d.damage(e.At, fmt.Sprintf("message %d fails its checksum", e.Seq))
			}
			if length <= readBytes {
				m.data = bytes.Clone(m.data)
			}
			visit(i, m)
		}
	}
	return nil
}

// neighbours returns how many of the first entries one read of length serves.
func neighbours(entries []Entry) (n int, length int64) {
	start := entries[0].At
	length = int64(entries[0].Length)
	for n = 1; n < len(entries); n++ {
		e := &entries[n]
		from := e.At.Offset - start.Offset
		if e.At.Segment != start.Segment || from < length || from > length+maxGapBytes || from+int64(e.Length) > readBytes {
			break
		}
		length = from + int64(e.Length)
	}
	return n, length
}

// bodyReader opens segments as it needs them. Keeping none open between reads
// costs a few microseconds a page, and no descriptors however deep the backlog.
type bodyReader struct {
	disk    *disk
	buf     *[readBytes]byte
	file    vfs.File
	segment int64
}

func (r *bodyReader) read(at Position, length int64) ([]byte, error) {
	if r.file == nil || r.segment != at.Segment {
		r.closeFile()
		file, err := r.disk.fs.Open(r.disk.path(at.Segment))
		if err != nil {
			return nil, fmt.Errorf("read the journal: %w", err)
		}
		r.file, r.segment = file, at.Segment
	}
	var span []byte
	if length <= readBytes {
		span = r.buf[:length]
	} else {
		span = make([]byte, length)
	}
	switch _, err := r.file.ReadAt(span, at.Offset); {
	case errors.Is(err, io.EOF):
		return nil, r.disk.damage(at, "the file is cut short")
	case err != nil:
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return span, nil
}

func (r *bodyReader) closeFile() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
		r.file = nil
	}
}

func (r *bodyReader) close() {
	r.closeFile()
	r.disk.buffers.Put(r.buf)
}
