//go:build unix

package activemq

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockShared uses fcntl as Java does. flock would not see a broker's lock.
func lockShared(file *os.File) (heldByAnother bool, err error) {
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return true, nil
	}
	return false, err
}
