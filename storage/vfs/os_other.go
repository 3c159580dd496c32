//go:build !linux

package vfs

import "os"

func (f osFile) Allocate(size int64) error { return f.extend(size) }

// Discard does nothing outside Linux, where it gives the disk back a range of a file.
func Discard(*os.File, int64, int64) error { return nil }
