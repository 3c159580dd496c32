package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

// A body is a stamp, and then noise that is the same in every message:
//
//	| magic 2 | tag 2 | producer 2 | sequence 5 | due 5 | noise ... |
//
// The time due is in ticks since the load began, and wraps after 30 hours.
const (
	stampBytes    = 16
	stampMagic    = 0xFEB7
	sequenceLimit = 1 << 40
	tick          = 100 * time.Nanosecond
	tickMask      = 1<<40 - 1
)

type stamp struct {
	tag, producer uint16
	sequence      int64
	due           time.Duration
}

// newBody returns printable noise, which a store cannot compress away. A shorter
// body is a prefix of a longer one.
func newBody(size int) []byte {
	body, noise := make([]byte, size), rand.New(rand.NewPCG(1, 2))
	for i := range body {
		body[i] = '!' + byte(noise.IntN(94))
	}
	return body
}

func (s stamp) put(body []byte) {
	sequence := uint64(s.sequence)
	binary.BigEndian.PutUint64(body, stampMagic<<48|uint64(s.tag)<<32|uint64(s.producer)<<16|sequence>>24)
	binary.BigEndian.PutUint64(body[8:], sequence<<40|uint64(s.due/tick)&tickMask)
}

// readStamp fails for a message that no load sent.
func readStamp(body []byte) (stamp, error) {
	if len(body) < stampBytes || binary.BigEndian.Uint16(body) != stampMagic {
		return stamp{}, fmt.Errorf("received a message of %d bytes that is not the benchmark's: the destination must be used by nothing else", len(body))
	}
	high, low := binary.BigEndian.Uint64(body), binary.BigEndian.Uint64(body[8:])
	return stamp{
		tag: uint16(high >> 32), producer: uint16(high >> 16),
		sequence: int64(high&0xFFFF<<24 | low>>40), due: time.Duration(low&tickMask) * tick,
	}, nil
}

// age is how long after it was due a message arrived.
func (s stamp) age(arrived time.Duration) time.Duration {
	return ((arrived - s.due) / tick & tickMask) * tick
}

func isIntact(body, template []byte) bool {
	return bytes.Equal(body[stampBytes:], template[stampBytes:])
}
