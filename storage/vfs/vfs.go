// Package vfs is the little of a file system that the journal stores use. OS is
// the real one; Mem stands in for it where tests cut the power or fail a call.
//
// Nothing is durable until it is synced: a file's content by File.Sync, and its
// name by FS.SyncDir.
package vfs

import (
	"cmp"
	"errors"
	"io"
	"math"
	"syscall"
)

// FS is a file system. Its methods, and its files', are safe for concurrent use.
type FS interface {
	// Create makes an empty file for reading and writing, replacing any other.
	Create(path string) (File, error)
	// Open opens a file for reading.
	Open(path string) (File, error)
	// Edit opens a file that exists for reading and writing.
	Edit(path string) (File, error)
	Remove(path string) error
	// Rename replaces newPath atomically. Both paths are in one folder.
	Rename(oldPath, newPath string) error
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	MkdirAll(dir string) error
	SyncDir(dir string) error
	// Space measures the disk that holds dir.
	Space(dir string) (Space, error)
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync makes the content and the size durable. If it fails, what was written
	// since the last one may never reach the disk, even if a later one succeeds.
	Sync() error
	Size() (int64, error)
	// Allocate grows the file with zeros to at least size, and sets the disk space
	// aside where the system can.
	Allocate(size int64) error
	// Truncate cuts the file to a size that is no larger than its own.
	Truncate(size int64) error
}

// Space is a disk's size and what this process may still use of it, in bytes.
type Space struct{ Total, Free int64 }

// Reserve is the free space at which a store takes no more messages, since even
// removing them needs room: 256 MiB, or an eighth of a small disk.
func (s Space) Reserve() int64 { return min(256<<20, cmp.Or(s.Total, math.MaxInt64)/8) }

// Usable is how much of the free space a message may take: all above the margin,
// and for the broker's own copy half of the margin too.
func Usable(freeBytes, marginBytes int64, isCopy bool) int64 {
	if isCopy {
		marginBytes /= 2
	}
	return freeBytes - marginBytes
}

// IsFull reports whether an error is for lack of space, of quota, or of room
// under the limit on a file's size.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// IsShortage reports whether an error is for lack of file descriptors or of memory. That passes, and says nothing of the file.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EAGAIN)
}

// ReadFile returns a file's content.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(f, 0, size), data)
	return data, err
}

// WriteFile makes a file and syncs its content, but not its name.
func WriteFile(fs FS, path string, data []byte) error {
	f, err := fs.Create(path)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
