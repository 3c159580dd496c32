package vfs

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

// SyncDir implements FS. Windows refuses to sync a folder that os.Open opened,
// and NTFS journals its entries.
func (OS) SyncDir(string) error { return nil }

// Space implements FS.
func (OS) Space(dir string) (Space, error) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	if err != nil {
		return Space{}, &fs.PathError{Op: "GetDiskFreeSpaceEx", Path: dir, Err: err}
	}
	return Space{Total: int64(total), Free: int64(free)}, nil
}
