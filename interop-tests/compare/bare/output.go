//go:build linux

package main

import (
	"net"
	"slices"
)

// An output gathers bytes, so that each socket gets one write.
type output struct {
	writes []write
	// stored must be synced before any of the writes.
	stored []byte
}

// A write is made once for all the consumers of a topic.
type write struct {
	sockets []net.Conn
	data    []byte
}

// to returns the bytes that the sockets are to get, for the caller to append to.
func (o *output) to(sockets []net.Conn) *[]byte {
	for i := range o.writes {
		if slices.Equal(o.writes[i].sockets, sockets) {
			return &o.writes[i].data
		}
	}
	o.writes = slices.Grow(o.writes, 1)[:len(o.writes)+1] // which keeps the buffers of an earlier write
	w := &o.writes[len(o.writes)-1]
	w.sockets, w.data = append(w.sockets[:0], sockets...), w.data[:0]
	return &w.data
}

// take moves all that another output has to this one.
func (o *output) take(other *output) {
	for _, w := range other.writes {
		data := o.to(w.sockets)
		*data = append(*data, w.data...)
	}
	o.stored = append(o.stored, other.stored...)
	other.reset()
}

func (o *output) flush() {
	for _, w := range o.writes {
		for _, socket := range w.sockets {
			_, _ = socket.Write(w.data) // The load fails if a message does not arrive.
		}
	}
	o.reset()
}

func (o *output) reset() { o.writes, o.stored = o.writes[:0], o.stored[:0] }
