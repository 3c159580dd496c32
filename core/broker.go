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
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/lifecycle"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/vfs"
)

// shutdownPatience is how long a shutdown waits for a store that is failing.
const shutdownPatience = 10 * time.Second

// Options configure a Broker.
type Options struct {
	Name string
	// Store is open and recovered. The caller closes it after the broker.
	Store storage.Store
	// ScratchDir takes spilled messages. Without one, every cursor is vm.
	ScratchDir string
	// ScratchSpace, unless nil, measures that folder's disk in place of the operating system.
	ScratchSpace func(dir string) (vfs.Space, error)
	Settings     policy.Settings
	// Auth is nil if everyone may do everything.
	Auth *auth.Authority
	Log  zerolog.Logger
}

// Broker is a running core. It is safe for concurrent use.
type Broker struct {
	name    string
	started time.Time

	// The parts of core/internal, from the top down.
	settler  *settle.Settler
	registry *route.Registry
	shared   *queue.Shared
	memory   *quota.Memory
	waits    *quota.Waits[blockReason]

	scratchDisk scratchDisk

	// producers numbers the sessions from firstProducer, which is random, so that message ids differ between runs and brokers.
	producers     atomic.Uint64
	firstProducer uint64
	sessions      sessions
	announcements announcements
	branches      branches
	logins        logins
	excusedUntil  atomic.Int64
	// overdrawn is the one session that may finish reading a message beyond the bound on those.
	overdrawn atomic.Pointer[Session]
	recovered struct{ queues, messages int64 }
	closeOnce func() error
}

// Open starts a broker on what the store holds.
func Open(o Options) (b *Broker, err error) {
	var scratch *cursors.Scratch
	if o.ScratchDir != "" {
		if scratch, err = cursors.OpenScratch(o.ScratchDir); err != nil {
			return nil, err
		}
	}
	shared := queue.NewShared(o.Store, scratch, rules.New(o.Settings, o.Auth), o.Log)
	b = &Broker{
		name: o.Name, started: time.Now(), shared: shared, memory: shared.Memory,
		waits: quota.NewWaits[blockReason](shared.Memory), firstProducer: 2 + rand.Uint64()>>2,
		scratchDisk: scratchDisk{o.ScratchDir, o.ScratchSpace},
	}
	b.registry = route.NewRegistry(commit.NewPipeline(shared), o.Name, b.firstProducer-1)
	b.settler = settle.New(b.registry, b.firstProducer)
	b.producers.Store(b.firstProducer)
	b.closeOnce = sync.OnceValue(b.close)
	b.sessions.init()
	shared.TimeOut = b.timeOut

	life := shared.Life
	life.Go(b.registry.PackIdleQueues)
	life.Go(shared.WatchMemory) // Finishing a transaction may need it.
	if err := b.recover(); err != nil {
		life.Stop()
		return nil, fmt.Errorf("recover: %w", err)
	}
	b.registry.MakeConfigured()
	life.Started.Store(true)
	b.settler.Start()
	life.Go(func() { shared.Timers.Run(life.Stopped) })
	life.Go(func() { b.waits.Watch(life.Stopped) })
	life.Go(b.registry.Advisor.Run)
	life.Go(b.registry.ExpireSenders)
	life.Go(b.watchFence)
	return b, nil
}

// recover makes a queue for each that the store holds, takes up the prepared transactions, and finishes those that had committed.
func (b *Broker) recover() error {
	var delayed, staged, holding []*storage.QueueState
	var routes []storage.Queue
	err := storage.EachQueue(b.shared.Store, func(state *storage.QueueState) (err error) {
		switch state.Kind {
		case storage.KindQueue, storage.KindSubscription:
			if !queue.MayHaveHolds(state) {
				err = b.registry.Recover(state)
			} else { // It is read, which the store need not allow while it lists its queues.
				holding = append(holding, new(*state))
			}
			b.recovered.queues++
			b.recovered.messages += state.Total().Count
		case storage.KindDelayed, storage.KindDelayedTransient:
			delayed = append(delayed, new(*state))
		case storage.KindStaged:
			staged = append(staged, new(*state))
		case storage.KindSenders:
			err = b.registry.Duplicates.Recover(b.shared.Store, state.ID, timer.Now())
		case storage.KindExchange, storage.KindBinding:
			routes = append(routes, state.Queue)
		case storage.KindImported:
		case storage.KindUnfinished:
			err = storage.ErrUnfinished
		default:
			err = fmt.Errorf("the stored queue %q is of kind %d, which only a newer ferry knows", state.Name, state.Kind)
		}
		return err
	})
	for i := 0; i < len(holding) && err == nil; i++ {
		err = b.registry.Recover(holding[i])
	}
	if err == nil {
		err = b.registry.Exchanges.Recover(routes)
	}
	if err != nil {
		return err
	}
	if staged, err = b.recoverBranches(staged); err != nil {
		return err
	}
	waiting, err := b.settler.Scheduler.Recover(delayed)
	if b.recovered.messages += waiting; err != nil {
		return err
	}
	return b.settler.RecoverStages(staged)
}

// Recovered returns how many queues and subscriptions the store held at the
// start, and how many messages.
func (b *Broker) Recovered() (queues int, messages int64) {
	return int(b.recovered.queues), b.recovered.messages
}

func (b *Broker) rules() *rules.Rules { return b.shared.Rules.Load() }

// Name returns the one that the broker was given.
func (b *Broker) Name() string { return b.name }

// Instance is a random number that tells this run of this broker from any other.
func (b *Broker) Instance() uint64 { return b.firstProducer }

// Limits returns the limits in force.
func (b *Broker) Limits() policy.Limits { return b.rules().Limits }

// Reload applies new settings and rights to everything that exists. No session
// ends, but a consumer that has lost its right does.
func (b *Broker) Reload(settings policy.Settings, authority *auth.Authority) {
	b.registry.Configure(rules.New(settings, authority))
	for _, s := range b.sessions.all() {
		s.reauthorize()
	}
	b.waits.ResumeAll()
}

// Population counts the sessions, destinations and subscriptions: what takes
// memory however few messages there are. Unlike Admin.Stats, it takes no lock.
func (b *Broker) Population() int { return int(b.registry.Size() + b.sessions.size.Load()) }

// TransientBytes counts the memory of the non-persistent messages that have ever come, but for those in a batch with stored ones. It takes no lock.
func (b *Broker) TransientBytes() int64 { return b.memory.Transient.Load() }

// Exists reports whether there is such a queue or topic now.
func (b *Broker) Exists(d message.Destination) bool {
	_, exists := b.registry.OwnerOf(d)
	return exists
}

// IsDiskFull reports whether the store's disk is down to its reserve, so that new
// persistent messages are held back. The broker is still Ready: consumers free the space.
func (b *Broker) IsDiskFull() bool { return isDiskFull(b.shared.Store.Status()) }

// Ready returns nil, or why persistent sends are not being confirmed.
func (b *Broker) Ready() error {
	status := b.shared.Store.Status()
	switch {
	case b.shared.Life.Stopping.Load():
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
	for life := b.shared.Life; timer.SleepUntil(timer.Now()+time.Second.Milliseconds(), nil, life.Stopped); {
		if err := b.shared.Store.Status().Err; errors.Is(err, storage.ErrFenced) {
			life.Fail(err)
			return
		}
	}
}

// Failed delivers the error after which the broker can confirm nothing more.
func (b *Broker) Failed() <-chan error { return b.shared.Life.Failed }

// ExcuseLosses says that clients which vanish within this time have been cut off on purpose, so that no message is to blame.
func (b *Broker) ExcuseLosses(within time.Duration) {
	b.excusedUntil.Store(timer.Now() + within.Milliseconds())
}

func (b *Broker) excusesLosses() bool {
	return b.shared.Life.Stopping.Load() || timer.Now() < b.excusedUntil.Load()
}

// BeginShutdown says that the disconnects which follow are not the clients'
// doing, so that they count toward no retry limit. From then on, nothing waits
// long for a store that is failing.
func (b *Broker) BeginShutdown() {
	life := b.shared.Life
	if life.Stopping.Swap(true) {
		return
	}
	go func() { // It ends with Close, which it must be able to outwait.
		for timer.SleepUntil(timer.Now()+shutdownPatience.Milliseconds(), nil, life.Abandoned) {
			if status := b.shared.Store.Status(); status.Err != nil || status.Degraded != nil {
				life.Abandon()
			}
		}
	}()
}

// Close stops the broker's own work and syncs the store. Sessions are closed first.
func (b *Broker) Close() error { return b.closeOnce() }

func (b *Broker) close() error {
	life := b.shared.Life
	b.BeginShutdown()
	defer life.Abandon()
	done := make(chan error, 1)
	go func() { // If it is abandoned, closing the store ends it.
		life.Stop()
		b.closeBranches()
		err := storage.ApplyAndWait(b.shared.Store, new(storage.Batch))
		if scratch := b.shared.Scratch; scratch != nil {
			err = errors.Join(err, scratch.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-life.Abandoned:
		return lifecycle.ErrAbandoned
	}
}
