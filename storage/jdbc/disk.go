package jdbc

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/storage/vfs"
)

// diskWatch measures the embedded database's disk at most a few times a second.
// SQLite needs room in its log even to delete.
type diskWatch struct {
	fs  vfs.FS
	dir string
	log zerolog.Logger

	mu       sync.Mutex
	measured time.Time
	alarm    vfs.Alarm
	full     bool
}

func (d *diskWatch) isFull() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > 200*time.Millisecond {
		space, err := d.fs.Space(d.dir)
		if d.measured = time.Now(); err == nil && space.Total > 0 {
			d.full = space.Free < space.Reserve()
			d.alarm.Update(d.log, space.Free, space.Reserve(), d.full)
		}
	}
	return d.full
}
