package jdbc

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage/vfs"
)

// The disk is measured again after so long, or once the store has grown by so
// much, so that fast writes cannot use up the reserve between two measurements.
const (
	measureInterval = 200 * time.Millisecond
	measureBytes    = 64 << 10
)

// diskWatch measures the embedded database's disk.
// SQLite needs room in its log even to delete.
type diskWatch struct {
	fs  vfs.FS
	dir string
	log zerolog.Logger

	mu       sync.Mutex
	measured time.Time
	usedThen int64
	alarm    vfs.Alarm
	full     bool
}

func (d *diskWatch) isFull(usedBytes int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > measureInterval || usedBytes >= d.usedThen+measureBytes {
		d.usedThen = usedBytes
		space, err := d.fs.Space(d.dir)
		if d.measured = time.Now(); err == nil && space.Total > 0 {
			d.full = space.Free < space.Reserve()
			d.alarm.Update(d.log, space.Free, space.Reserve(), d.full)
		}
	}
	return d.full
}
