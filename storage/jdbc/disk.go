package jdbc

import (
	"sync"
	"time"

	"github.com/ferrymq/ferry/storage/vfs"
)

// reserveBytes is left free on the embedded database's disk, or an eighth of a
// small one, because SQLite needs room in its log even to delete.
const reserveBytes = 256 << 20

// diskWatch measures a disk at most a few times a second.
type diskWatch struct {
	fs  vfs.FS
	dir string

	mu       sync.Mutex
	measured time.Time
	full     bool
}

func (d *diskWatch) isFull() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > 200*time.Millisecond {
		space, err := d.fs.Space(d.dir)
		d.measured, d.full = time.Now(), err == nil && space.Free < min(reserveBytes, space.Total/8)
	}
	return d.full
}
