package vfs

import (
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
)

// alarmHold is how long a condition must be absent to count as over. A disk that
// is filled as fast as it is freed crosses the same line many times a second.
const alarmHold = 10 * time.Second

// Alarm logs when a store's disk gets low, gets full, and has room again. It is
// safe for concurrent use.
type Alarm struct {
	mu        sync.Mutex
	low, full condition
}

type condition struct {
	holds bool
	seen  time.Time
}

func (c *condition) update(present bool) (began, ended bool) {
	if present {
		c.seen = time.Now()
	}
	was := c.holds
	c.holds = present || was && time.Since(c.seen) < alarmHold
	return c.holds && !was, was && !c.holds
}

// Update takes a measurement, and whether the store now holds messages back.
func (a *Alarm) Update(log zerolog.Logger, free, reserve int64, full bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	gotLow, _ := a.low.update(free < 2*reserve)
	gotFull, gotRoom := a.full.update(full)
	left := humanize.IBytes(uint64(max(free, 0)))
	switch {
	case gotFull:
		log.Error().Str("free", left).Msg("the disk is down to its reserve; new messages are held back until there is room")
	case gotRoom:
		log.Info().Str("free", left).Msg("the disk has room again")
	case gotLow:
		log.Warn().Str("free", left).Str("reserve", humanize.IBytes(uint64(reserve))).Msg("the disk is nearly full")
	}
}
