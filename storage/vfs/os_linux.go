package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which spares the file system a commit of its own journal
// when only the file's times have changed.
func (f osFile) Sync() error {
	return f.call("fdatasync", unix.Fdatasync)
}

func (f osFile) Allocate(size int64) error {
	err := f.call("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.extend(size)
	}
	return err
}

func (f osFile) call(op string, call func(fd int) error) error {
	for {
		err := call(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}

// Discard gives the disk back a range of f whose content is no longer needed.
// It does nothing where the file system cannot.
func Discard(f *os.File, offset, size int64) error {
	err := osFile{f}.call("fallocate", func(fd int) error {
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
