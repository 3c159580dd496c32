// Package folder gives a store the sole use of its folder. It refuses a folder
// that belongs to something else, without changing a byte of it, waits for the
// file lock, and marks the folder with the store's kind and format version.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

const (
	lockName = "lock"
	// pollInterval bounds how long a standby takes to notice that the lock is free.
	pollInterval   = 50 * time.Millisecond
	maxHolderBytes = 512
)

// Lock is a held file lock. The operating system releases it if the process dies.
//
// The folder itself is locked too, so that deleting the file makes no second
// master. Only the file's lock reaches other machines.
type Lock struct{ folder, file *flock.Flock }

// Close releases the lock. It is idempotent.
func (l *Lock) Close() error { return errors.Join(l.file.Unlock(), l.folder.Unlock()) }

// Claim takes opts.Dir for a store of a kind that writes a format version. It
// blocks while another process has the lock, touching nothing meanwhile.
func Claim(ctx context.Context, opts storage.Options, kind string, version int) (*Lock, error) {
	want := Marker{Kind: kind, Version: version}
	if _, err := admit(opts.Dir, want); err != nil {
		return nil, err
	}
	if err := makeDir(opts.Dir); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	lock, err := acquire(ctx, opts)
	if err != nil {
		return nil, err
	}
	// The holder that was waited for may have been of another kind or version.
	marked, err := admit(opts.Dir, want)
	if err == nil && !marked {
		err = writeMarker(opts.Dir, want)
	}
	if err != nil {
		_ = lock.Close() // err is the one to report
		return nil, err
	}
	return lock, nil
}

// admit checks that a store may use dir, and reports whether dir is marked for it.
func admit(dir string, want Marker) (marked bool, err error) {
	found, err := ReadMarker(dir)
	if err != nil {
		return false, err
	}
	// Once a folder is ferry's, what is put in its sub-folders is no concern.
	if path := FindActiveMQ(dir, found == Marker{}); path != "" {
		return false, &storage.ActiveMQDataError{Path: path}
	}
	switch {
	case found == Marker{}:
		return false, nil
	case found.Kind != want.Kind:
		return false, &storage.KindError{Dir: dir, Found: found.Kind, Want: want.Kind}
	case found.Version > want.Version:
		return false, fmt.Errorf("%s is in format %d, written by a newer ferry; this one reads up to format %d",
			dir, found.Version, want.Version)
	}
	return found == want, nil
}

// acquire waits for the lock of a folder that exists, whatever it holds.
func acquire(ctx context.Context, opts storage.Options) (*Lock, error) {
	path := filepath.Join(opts.Dir, lockName)
	lock := &Lock{
		folder: flock.New(opts.Dir, flock.SetFlag(os.O_RDONLY)),
		// NFS grants an exclusive lock only on a file that is open for writing.
		file: flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o640)),
	}
	standby := opts.Standby
	for _, part := range []*flock.Flock{lock.folder, lock.file} {
		held, err := part.TryLock()
		if err == nil && !held {
			if standby != nil {
				standby(readHolder(path))
				standby = nil
			}
			_, err = part.TryLockContext(ctx, pollInterval)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), lock.Close())
		}
	}
	// The text is a courtesy to standbys: a full disk must not stop the broker
	// from starting, so that it can be drained.
	if err := os.WriteFile(path, []byte(describeSelf(opts.BrokerName)+"\n"), 0o640); err != nil {
		opts.Log.Warn().Err(err).Msg("cannot record who holds the store's lock")
	}
	return lock, nil
}

func describeSelf(brokerName string) string {
	self := fmt.Sprintf("pid %d", os.Getpid())
	if host, err := os.Hostname(); err == nil {
		self += " on " + host
	}
	if brokerName != "" {
		self = fmt.Sprintf("broker %s (%s)", brokerName, self)
	}
	return self
}

func readHolder(path string) string {
	holder := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, string(readPrefix(path, maxHolderBytes)))
	if holder == "" {
		return "another process"
	}
	return holder
}

// readPrefix returns up to n bytes from the start of a file, and nothing if it
// cannot be read.
func readPrefix(path string, n int64) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	prefix, _ := io.ReadAll(io.LimitReader(f, n))
	return prefix
}

// makeDir makes a folder and its parents so that they survive a power loss.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(dir))
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o750); err != nil && !os.IsExist(err) {
		return err
	}
	return vfs.OS{}.SyncDir(parent)
}

func syncFile(path string) error {
	f, err := vfs.OS{}.Edit(path) // Windows syncs only what is open for writing
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return f.Sync()
}
