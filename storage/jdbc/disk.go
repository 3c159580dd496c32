package jdbc

import (
	"sync"
	"sync/atomic"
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

	last atomic.Pointer[vfs.Space]

	mu       sync.Mutex
	measured time.Time
	usedThen int64
	alarm    vfs.Alarm
}

// measure waits for no other caller, since every send and delivery asks. What the database's
// file has yet to grow by is not free. The zero Space is that of a disk which does not tell.
func (d *diskWatch) measure(usedBytes, owedBytes int64) vfs.Space {
	if d.mu.TryLock() {
		defer d.mu.Unlock()
		if time.Since(d.measured) > measureInterval || usedBytes >= d.usedThen+measureBytes {
			d.usedThen = usedBytes
			space, err := d.fs.Space(d.dir)
			if d.measured = time.Now(); err == nil && space.Total > 0 {
				space.Free = max(0, space.Free-owedBytes)
				d.last.Store(&space)
				d.alarm.Update(d.log, space.Free, space.Reserve(), isFull(space))
			}
		}
	}
	if last := d.last.Load(); last != nil {
		return *last
	}
	return vfs.Space{}
}

func isFull(space vfs.Space) bool { return space.Free < space.Reserve() }
