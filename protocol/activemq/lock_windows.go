package activemq

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func lockShared(file *os.File) (heldByAnother bool, err error) {
	err = windows.LockFileEx(windows.Handle(file.Fd()), windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return true, nil
	}
	return false, err
}
