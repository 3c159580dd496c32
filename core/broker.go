package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

const (
	// maxJobs bounds the jobs under way on the store, and on the scratch area, and so the memory that they hold.
	maxJobs = 8
	// shutdownPatience is how long a shutdown waits for a store that is failing.
	shutdownPatience = 10 * time.Second
)

// Options configure a Broker.
type Options struct {
	Name string
	// Store is open and recovered. The caller closes it after the broker.
	Store storage.Store
	// ScratchDir takes spilled messages. Without one, every cursor is vm.
	ScratchDir string
	Settings   policy.Settings
	// Auth is nil if everyone may do everything.
	Auth *auth.Authority
	Log  zerolog.Logger
}

// Broker is a running core. It is safe for concurrent use.
type Broker struct {
	name    string
	started time.Time
	store   storage.Store
	scratch *cursors.Scratch // nil if nothing may be spilled
	log     zerolog.Logger
	rules   atomic.Pointer[rules]

	// sequence numbers messages and queues, and producers numbers sessions. The
	// second starts at random, so that message ids differ between runs and brokers.
	sequence, producers atomic.Uint64

	commits sync.Mutex
	// committing lists the queues that the holder of commits has locked.
	committing []*queue

	registry  registry
	sessions  sessions
	memory    memory
	stalls    stalls
	agenda    agenda
	scheduler scheduler
	announcer announcer
	logins    logins
	syncs     histogram
	retired   retiredLedger
	recovered struct{ queues, messages int64 }

	// diskClaims is the room kept for changes that are yet to land.
	diskClaims atomic.Int64
	// lastDiskRoom is what was unclaimed when a copy last looked, for those who hold a lock and so cannot.
	lastDiskRoom atomic.Int64
	// copyWaitedAt is the last epoch millisecond at which a copy found no room, or 0.
	copyWaitedAt atomic.Int64

	changes  sync.Pool
	items    fifoPool[item]
	arrivals fifoPool[gated]
	// Jobs that need only the scratch area have slots of their own, so that they go on through a store outage.
	storeSlots, scratchSlots chan struct{}

	stopping  atomic.Bool
	failed    chan error
	abandon   func()
	abandoned chan struct{} // closed when the store will confirm nothing more

	workersMu sync.Mutex
	workers   sync.WaitGroup
	stop      chan struct{}
	closeOnce func() error
}

// Open starts a broker on what the store holds.
func Open(o Options) (*Broker, error) {
	b := &Broker{
		name: o.Name, started: time.Now(), store: o.Store, log: o.Log,
		storeSlots: make(chan struct{}, maxJobs), scratchSlots: make(chan struct{}, maxJobs), failed: make(chan error, 1),
		abandoned: make(chan struct{}), stop: make(chan struct{}),
	}
	b.abandon = sync.OnceFunc(func() { close(b.abandoned) })
	b.closeOnce = sync.OnceValue(b.close)
	b.changes.New = func() any { return newChange(b) }
	b.producers.Store(rand.Uint64() >> 2)
	b.sequence.Store(uint64(o.Store.LastSeq()))
	b.rules.Store(newRules(o.Settings, o.Auth))
	b.registry.init()
	b.sessions.init()
	b.memory.init(o.Settings.Limits.MemoryBytes)
	b.stalls.init()
	b.agenda.init()
	b.announcer.producer, b.announcer.pending = b.producers.Add(1), make(chan func(*change), maxAnnouncements)
	b.scheduler.init(b)

	if o.ScratchDir != "" {
		var err error
		if b.scratch, err = cursors.OpenScratch(o.ScratchDir); err != nil {
			return nil, err
		}
	}
	if err := b.recover(); err != nil {
		return nil, fmt.Errorf("recover: %w", err)
	}
	b.makeConfiguredDestinations()
	b.spawn(func() { b.agenda.run(b.stop) })
	b.spawn(b.scheduler.run)
	b.spawn(b.runAnnouncer)
	b.spawn(b.watchStalls)
	b.spawn(b.watchMemory)
	b.spawn(b.watchFence)
	return b, nil
}

// Recovered returns how many queues and subscriptions the store held at the
// start, and how many messages.
func (b *Broker) Recovered() (queues int, messages int64) {
	return int(b.recovered.queues), b.recovered.messages
}

// Limits returns the limits in force.
func (b *Broker) Limits() policy.Limits { return b.rules.Load().Limits }

// Ready returns nil, or why persistent sends are not being confirmed.
func (b *Broker) Ready() error {
	status := b.store.Status()
	switch {
	case b.stopping.Load():
		return ErrClosed
	case status.Err != nil:
		return status.Err
	case isLeaseOver(status):
		return errors.New("the lease on the store has run out")
	}
	return nil
}

func isLeaseOver(status storage.Status) bool {
	return !status.LeaseEnds.IsZero() && time.Now().After(status.LeaseEnds)
}

// watchFence notices a takeover even while nothing is being written.
func (b *Broker) watchFence() {
	for sleepUntil(nowMillis()+time.Second.Milliseconds(), nil, b.stop) {
		if err := b.store.Status().Err; errors.Is(err, storage.ErrFenced) {
			b.fail(err)
			return
		}
	}
}

// Failed delivers the error after which the broker can confirm nothing more.
func (b *Broker) Failed() <-chan error { return b.failed }

func (b *Broker) fail(err error) {
	select {
	case b.failed <- err:
	default:
	}
	b.abandon()
}

// BeginShutdown says that the disconnects which follow are not the clients'
// doing, so that they count toward no retry limit. From then on, nothing waits
// long for a store that is failing.
func (b *Broker) BeginShutdown() {
	if b.stopping.Swap(true) {
		return
	}
	go func() { // It ends with Close, which it must be able to outwait.
		for {
			select {
			case <-b.abandoned:
				return
			case <-time.After(shutdownPatience):
				if status := b.store.Status(); status.Err != nil || status.Degraded != nil {
					b.abandon()
				}
			}
		}
	}()
}

// Close stops the broker's own work and syncs the store. Sessions are closed first.
func (b *Broker) Close() error { return b.closeOnce() }

func (b *Broker) close() error {
	b.BeginShutdown()
	defer b.abandon()
	b.workersMu.Lock()
	close(b.stop)
	b.workersMu.Unlock()

	done := make(chan error, 1)
	go func() { // If it is abandoned, closing the store ends it.
		b.workers.Wait()
		b.returnDeferred()
		err := storage.ApplyAndWait(b.store, new(storage.Batch))
		if b.scratch != nil {
			err = errors.Join(err, b.scratch.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-b.abandoned:
		return errStoreAbandoned
	}
}

var errStoreAbandoned = refuse(ErrClosed, "the store did not confirm the last changes")

// spawn runs work that Close waits for, unless the broker is closed.
func (b *Broker) spawn(work func()) {
	b.workersMu.Lock()
	defer b.workersMu.Unlock()
	select {
	case <-b.stop:
	default:
		b.workers.Go(work)
	}
}

func (b *Broker) nextQueueID() storage.QueueID { return storage.QueueID(b.sequence.Add(1)) }

func nowMillis() int64 { return time.Now().UnixMilli() }

// signal wakes whoever waits on a channel of capacity 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
