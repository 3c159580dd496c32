//go:build interop

package limits

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/adler32"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// OpenWire's types of message, and its tags for values.
const (
	streamMessage, textMessage = 27, 28
	tagNull, tagList           = 0, 12
)

var importLimits = []limit{
	{"imported message", "", 100<<20 - 1024, 100<<20 + 1, "104857600", func(c *client, n int) string {
		return c.imports(textMessage, sized([]byte(text(n))))
	}},
	{"imported nesting", "", 16, 17, "16 deep", func(c *client, n int) string {
		return c.imports(streamMessage, append(bytes.Repeat(append([]byte{tagList}, int32Of(1)...), n-1), tagNull))
	}},
}

// imports imports one compressed message, and returns the report unless that says it was taken.
func (c *client) imports(kind byte, content []byte) string {
	var compressed bytes.Buffer
	w, err := zlib.NewWriterLevel(&compressed, zlib.BestSpeed)
	harness.Must(c, err)
	_, _ = w.Write(content) // a Buffer cannot fail
	harness.Must(c, w.Close())
	log := c.write("db-1.log", string(kahaDBLog(openWire(kind, compressed.Bytes()))))
	if failure := c.run("", "import", filepath.Dir(log)); failure != "" {
		return failure
	}
	return verdict(strings.Contains(c.output, "Imported 1 message"), c.output)
}

func int32Of(n int) []byte  { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func sized(b []byte) []byte { return append(int32Of(len(b)), b...) }

// openWire encodes the message "p:0:0:0" to the queue q, in version 11. Its fields that are zeros are left out or 0.
func openWire(kind byte, compressed []byte) []byte {
	zeros := func(n int) []byte { return make([]byte, n) }
	queue, producer := []byte("\x01\x64\x01\x00\x01q"), append([]byte("\x01\x7b\x01\x00\x01p"), zeros(16)...)
	id := slices.Concat([]byte("\x01\x6e\x00"), producer, zeros(16))
	return sized(slices.Concat([]byte{kind}, zeros(6), queue, zeros(2), id, zeros(27),
		[]byte{1}, sized(compressed), zeros(3), []byte{1}, zeros(34)))
}

// kahaDBLog returns a log of one batch, whose one record adds the message.
func kahaDBLog(message []byte) []byte {
	field := func(tag byte, value []byte) []byte {
		return append(binary.AppendUvarint([]byte{tag}, uint64(len(value))), value...)
	}
	const addCommand, destination, id, content = 1, 2<<3 | 2, 3<<3 | 2, 4<<3 | 2
	add := slices.Concat(field(destination, []byte("\x08\x00\x12\x01q")), field(id, []byte("p:0:0:0")), field(content, message))
	record := append([]byte{1}, field(addCommand, add)...)
	record = append(int32Of(4+len(record)), record...)
	checksum := binary.BigEndian.AppendUint64(nil, uint64(adler32.Checksum(record)))
	return slices.Concat([]byte("\x00\x00\x00\x1c\x02WRITE BATCH"), int32Of(len(record)), checksum, record, []byte("-qMa4"))
}
