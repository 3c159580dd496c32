package stomp

import (
	"hash/maphash"
	"slices"
)

// historyLength is how many ids a history remembers.
const historyLength = 1024

var historySeed = maphash.MakeSeed()

// history tells a late or repeated ACK, which is harmless, from one that names a
// message or a subscription that the connection never had. Such mistakes show
// soon after connecting, so it remembers only the first ids, and from then on
// gives every id the benefit of the doubt.
type history struct {
	hashes     []uint32
	incomplete bool
}

func (h *history) add(id []byte) {
	switch {
	case h.incomplete:
	case len(h.hashes) == historyLength:
		*h = history{incomplete: true}
	default:
		h.hashes = append(h.hashes, uint32(maphash.Bytes(historySeed, id)))
	}
}

func (h *history) mayHold(id string) bool {
	return h.incomplete || slices.Contains(h.hashes, uint32(maphash.String(historySeed, id)))
}
