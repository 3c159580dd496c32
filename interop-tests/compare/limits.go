//go:build compare && linux

package compare

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/ferrymq/ferry/interop-tests/compare/report"
)

var syncRate = higher("fdatasync/s, 1 KiB appends, preallocated file")

// limits measures what the machine allows any broker, with probes of the given length.
func limits(ctx context.Context, length time.Duration) ([]report.Figure, error) {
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
	note(higher("TCP relay msgs/s, 64 messages a write"))(probeRelay(ctx, 64, length))
	note(higher("TCP relay msgs/s, 1 message a write"))(probeRelay(ctx, 1, length))
	note(lower("TCP relay CPU µs/msg, at 5,000 a second"))(probePacedRelay(ctx, length))
	note(higher("bare synced and confirmed msgs/s, 1 producer"))(probeConfirms(ctx, 1, length))
	note(higher("bare synced and confirmed msgs/s, 16 producers"))(probeConfirms(ctx, 16, length))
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

// probeRelay sends messages through a loop that reads one connection and writes another.
func probeRelay(ctx context.Context, perWrite int, length time.Duration) (float64, error) {
	probe := newSocketProbe(ctx, length)
	defer probe.end()
	source, relayIn := probe.pair()
	relayOut, sink := probe.pair()
	if probe.err != nil {
		return 0, probe.err
	}
	began := time.Now()
	probe.Go(func() {
		defer func() { _ = source.Close() }()
		chunk := noise(perWrite)
		for time.Since(began) < length {
			if _, err := source.Write(chunk); err != nil {
				return
			}
		}
	})
	probe.Go(func() {
		defer func() { _ = relayOut.Close() }()
		_, _ = plainCopy(relayOut, relayIn, perWrite*kibibyte) // only what reaches the sink counts
	})
	received, err := plainCopy(io.Discard, sink, 128*kibibyte)
	return float64(received/kibibyte) / time.Since(began).Seconds(), err
}
