package folder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"github.com/ferrymq/ferry/storage"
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
type Lock struct {
	folder, file *flock.Flock
	// WasMarked says that the folder was a store's before this Claim.
	WasMarked bool
}

// Close releases the lock. It is idempotent.
func (l *Lock) Close() error { return errors.Join(l.file.Unlock(), l.folder.Unlock()) }

func newLock(dir string, fileFlag int) *Lock {
	return &Lock{
		folder: flock.New(dir, flock.SetFlag(os.O_RDONLY)),
		file:   flock.New(filepath.Join(dir, lockName), flock.SetFlag(fileFlag), flock.SetPermissions(0o640)),
	}
}

// take waits until try has succeeded on the folder and then on the file.
func (l *Lock) take(ctx context.Context, opts storage.Options, try func(*flock.Flock) (bool, error)) error {
	standby := opts.Standby
	for _, part := range []*flock.Flock{l.folder, l.file} {
		held, err := try(part)
		for err == nil && !held {
			if standby != nil {
				standby(readHolder(l.file.Path()))
				standby = nil
			}
			select {
			case <-ctx.Done():
				err = ctx.Err()
			case <-time.After(pollInterval):
				held, err = try(part)
			}
		}
		if err != nil {
			return fmt.Errorf("lock %s: %w", l.file.Path(), err)
		}
	}
	return nil
}

// acquire waits for the lock of a folder that exists, whatever it holds.
func acquire(ctx context.Context, opts storage.Options) (*Lock, error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := newLock(opts.Dir, os.O_CREATE|os.O_RDWR)
	if err := lock.take(ctx, opts, (*flock.Flock).TryLock); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	// The text is a courtesy to standbys: a full disk must not stop the broker
	// from starting, so that it can be drained.
	if err := os.WriteFile(lock.file.Path(), []byte(describeSelf(opts.BrokerName)+"\n"), 0o640); err != nil {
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
