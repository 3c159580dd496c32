//go:build compare && linux

package compare

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The probes here do only what every broker must: they parse nothing, and keep no queue.

// probePacedRelay returns the CPU, in microseconds a message, of a thread that does
// just one blocking read and one write for each of 5,000 messages a second.
func probePacedRelay(ctx context.Context, length time.Duration) (float64, error) {
	const interval = time.Second / 5000
	probe := newSocketProbe(ctx, length)
	defer probe.end()
	source, relayIn := probe.pair()
	relayOut, sink := probe.pair()
	if probe.err != nil {
		return 0, probe.err
	}
	in, err := relayIn.(*net.TCPConn).File()
	if err != nil {
		return 0, err
	}
	defer func() { _ = in.Close() }()
	if err := syscall.SetNonblock(int(in.Fd()), false); err != nil {
		return 0, err
	}
	probe.Go(func() {
		defer func() { _ = source.Close() }()
		body, began := noise(1), time.Now()
		for due := interval; due <= length; due += interval {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(max(due-time.Since(began), 0)))), nil) // Go's timers are too coarse.
			if _, err := source.Write(body); err != nil {
				return
			}
		}
	})
	probe.Go(func() { _, _ = plainCopy(io.Discard, sink, kibibyte) }) // until the hang-up

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadCPU()
	relayed, err := plainCopy(relayOut, in, kibibyte)
	return micros(threadCPU()-before) / float64(relayed/kibibyte), err
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // Linux always has this clock.
	return time.Duration(now.Nano())
}

// probeConfirms returns the rate of producers that each wait for a byte, which says that
// their message is synced. One consumer gets the messages, and answers each read.
func probeConfirms(ctx context.Context, producers int, length time.Duration) (float64, error) {
	file, remove, err := probeFile(true)
	if err != nil {
		return 0, err
	}
	defer remove()
	probe := newSocketProbe(ctx, length)
	defer probe.end()

	toConsumer, consumer := probe.pair()
	if probe.err != nil {
		return 0, probe.err
	}
	probe.Go(func() { answerReads(consumer, func() { _, _ = consumer.Write([]byte{0}) }) })
	probe.Go(func() { answerReads(toConsumer, func() {}) })
	waiting, body := make(chan net.Conn, producers), noise(1)
	for range producers {
		producer, toProducer := probe.pair()
		if probe.err != nil {
			return 0, probe.err
		}
		send := func() { _, _ = producer.Write(body) } // A failure shows as a stall.
		probe.Go(func() { send(); answerReads(producer, send) })
		probe.Go(func() { answerReads(toProducer, func() { waiting <- toProducer }) })
	}
	return commitGroups(probe.ctx, file, waiting, toConsumer, length)
}

// answerReads calls answer after each read, until the connection closes.
func answerReads(conn net.Conn, answer func()) {
	for buffer := make([]byte, 64*kibibyte); ; answer() {
		if _, err := conn.Read(buffer); err != nil {
			return
		}
	}
}

// commitGroups has all the producers that wait share one write, one sync and one delivery.
func commitGroups(ctx context.Context, file *os.File, waiting chan net.Conn, consumer net.Conn, length time.Duration) (float64, error) {
	bodies, confirmed, began := noise(cap(waiting)), 0, time.Now()
	for group := []net.Conn(nil); time.Since(began) < length && confirmed*kibibyte < probeFileBytes; confirmed += len(group) {
		select {
		case first := <-waiting:
			for group = append(group[:0], first); len(waiting) > 0; {
				group = append(group, <-waiting)
			}
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		data := bodies[:len(group)*kibibyte]
		_, err := file.WriteAt(data, int64(confirmed*kibibyte))
		err = errors.Join(err, syscall.Fdatasync(int(file.Fd())))
		for _, producer := range group {
			_, writeErr := producer.Write([]byte{0})
			err = errors.Join(err, writeErr)
		}
		if _, writeErr := consumer.Write(data); errors.Join(err, writeErr) != nil {
			return 0, errors.Join(err, writeErr)
		}
	}
	return float64(confirmed) / time.Since(began).Seconds(), nil
}
