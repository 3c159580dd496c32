package bench

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling of a duration is divided into 1<<precisionBits buckets.
const precisionBits = 7

// Histogram counts durations to within 1%, in constant space.
type Histogram struct {
	buckets [(64 - precisionBits) << precisionBits]int64
	count   int64
	longest time.Duration
}

func (h *Histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(d>>shift)]++
	h.count++
	h.longest = max(h.longest, d)
}

// Percentile returns a duration that so many percent did not exceed. 100 gives
// the longest exactly, and an empty Histogram 0.
func (h *Histogram) Percentile(percent float64) time.Duration {
	wanted := int64(math.Ceil(float64(h.count) * percent / 100))
	for i, count := range h.buckets[:] {
		if wanted -= count; wanted <= 0 {
			shift := max(i>>precisionBits-1, 0)
			return min(time.Duration(i-shift<<precisionBits+1)<<shift-1, h.longest)
		}
	}
	return h.longest
}
