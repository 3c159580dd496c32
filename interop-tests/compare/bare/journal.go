//go:build linux

package main

import (
	"errors"
	"log"
	"os"
	"sync"
	"syscall"
)

const journalBytes = 32 << 20

// A journal is a file that is written round and round, so that no sync has metadata to commit.
// Whatever arrives during one sync shares the next.
type journal struct {
	// These belong to whoever has set busy.
	file    *os.File
	offset  int64
	syncing output

	mu      sync.Mutex
	waiting output
	busy    bool
}

func createJournal(name string) (*journal, error) {
	file, err := os.Create(name)
	page := make([]byte, os.Getpagesize()) // Larger writes would leave large folios, which are slower to sync.
	for size := 0; size < journalBytes && err == nil; size += len(page) {
		_, err = file.Write(page)
	}
	if err == nil {
		err = file.Sync()
	}
	return &journal{file: file}, err
}

// commit empties out. If the journal is idle, the caller does the work, which saves waking a thread.
func (j *journal) commit(out *output) {
	j.mu.Lock()
	j.waiting.take(out)
	idle := !j.busy
	j.busy = true
	j.mu.Unlock()
	if idle && j.syncWaiting() {
		go func() {
			for more := true; more; {
				more = j.syncWaiting()
			}
		}()
	}
}

// syncWaiting reports whether more has arrived meanwhile, in which case the journal stays busy.
func (j *journal) syncWaiting() (more bool) {
	j.mu.Lock()
	j.syncing, j.waiting = j.waiting, j.syncing
	j.mu.Unlock()

	if j.offset+int64(len(j.syncing.stored)) > journalBytes {
		j.offset = 0
	}
	n, err := j.file.WriteAt(j.syncing.stored, j.offset)
	if err = errors.Join(err, syscall.Fdatasync(int(j.file.Fd()))); err != nil {
		log.Fatal(err)
	}
	j.offset += int64(n)
	j.syncing.flush()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.busy = len(j.waiting.stored) > 0
	return j.busy
}
