package vfs

import (
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
)

// Alarm logs when a store's disk gets low, gets full, and has room again. It is
// safe for concurrent use.
type Alarm struct{ low, full atomic.Bool }

// Update takes a measurement, and whether the store now holds messages back.
func (a *Alarm) Update(log zerolog.Logger, free, reserve int64, full bool) {
	low := free < 2*reserve
	wasLow, wasFull := a.low.Swap(low), a.full.Swap(full)
	left := humanize.IBytes(uint64(max(free, 0)))
	switch {
	case full && !wasFull:
		log.Error().Str("free", left).Msg("the disk is down to its reserve; new messages are held back until there is room")
	case !full && wasFull:
		log.Info().Str("free", left).Msg("the disk has room again")
	case low && !wasLow:
		log.Warn().Str("free", left).Str("reserve", humanize.IBytes(uint64(reserve))).Msg("the disk is nearly full")
	}
}
