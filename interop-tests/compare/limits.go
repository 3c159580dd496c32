//go:build compare && linux

package compare

import (
	"crypto/rand"
	"errors"
	shuffle "math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
)

var syncRate = higher("fdatasync/s, 1 KiB appends, preallocated file")

// limits measures what the machine allows any broker, with probes of the given length.
func limits(length time.Duration) ([]report.Figure, error) {
	var figures []report.Figure
	var errs []error
	note := func(metric report.Metric) func(float64, error) {
		return func(value float64, err error) {
			figures, errs = append(figures, figure(metric, value)), append(errs, err)
		}
	}
	note(syncRate)(probeSyncs(1, true, length))
	note(higher("fdatasync/s, 1 KiB appends, growing file"))(probeSyncs(1, false, length))
	note(higher("fdatasync/s, 256 KiB appends, preallocated file"))(probeSyncs(256, true, length))
	note(higher("fdatasync/s, 256 KiB appends, growing file"))(probeSyncs(256, false, length))
	note(lower("ns a read, scattered over 300 KiB"))(probeMemory(300, length), nil)
	note(lower("ns a read, scattered over 3,000 KiB"))(probeMemory(3000, length), nil)
	note(lower("ns a read, scattered over 30,000 KiB"))(probeMemory(30_000, length), nil)
	return figures, errors.Join(errs...)
}

func noise(kib int) []byte {
	data := make([]byte, kib*kibibyte)
	_, _ = rand.Read(data) // it never fails
	return data
}

const probeFileBytes = 128 << 20

// probeFile makes a file to append to. Preallocated means written with zeros: after a
// mere fallocate, each sync would still have metadata to commit.
func probeFile(preallocated bool) (file *os.File, remove func(), err error) {
	if file, err = os.CreateTemp("", "compare-"); err != nil {
		return nil, nil, err
	}
	remove = func() { _, _ = file.Close(), os.Remove(file.Name()) }
	if preallocated {
		page := make([]byte, os.Getpagesize()) // larger writes would leave large folios, which are slower to sync
		for size := 0; size < probeFileBytes && err == nil; size += len(page) {
			_, err = file.Write(page)
		}
	}
	if syscall.Sync(); err != nil {
		remove()
	}
	return file, remove, err
}

// probeSyncs appends and syncs until length has passed or the file is full.
func probeSyncs(kib int, preallocated bool, length time.Duration) (float64, error) {
	file, remove, err := probeFile(preallocated)
	if err != nil {
		return 0, err
	}
	defer remove()
	chunk, syncs, began := noise(kib), 0, time.Now()
	for ; err == nil && syncs*len(chunk) < probeFileBytes && time.Since(began) < length; syncs++ {
		if _, err = file.WriteAt(chunk, int64(syncs*len(chunk))); err == nil {
			err = syscall.Fdatasync(int(file.Fd()))
		}
	}
	return float64(syncs) / time.Since(began).Seconds(), err
}

// probeMemory follows a chain through the cache lines of so much memory, in random order, as a broker
// does through the state of many queues. ferry has about 3 KiB for each.
func probeMemory(kib int, length time.Duration) (nanoseconds float64) {
	type cacheLine struct {
		next *cacheLine
		_    [56]byte
	}
	lines := make([]cacheLine, kib*kibibyte/64)
	order := shuffle.Perm(len(lines))
	for i, from := range order {
		lines[from].next = &lines[order[(i+1)%len(order)]]
	}
	reads, began := 0, time.Now()
	for ; time.Since(began) < length; reads += len(lines) {
		for at := lines[0].next; at != &lines[0]; {
			at = at.next
		}
	}
	return float64(time.Since(began)) / float64(reads)
}
