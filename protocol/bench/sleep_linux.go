package bench

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// sharpenSleep takes away the 50 µs by which Linux may prolong this goroutine's
// sleeps. If that is refused they are only less exact.
func sharpenSleep() (undo func()) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // 0 restores the default
		runtime.UnlockOSThread()
	}
}

// sleep may return early. time.Sleep is too coarse below a millisecond.
func sleep(d time.Duration) {
	nap := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&nap, nil)
}
