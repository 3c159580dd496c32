package core

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/lifecycle"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/storage"
)

// windowBytes bounds what one session may have on its way to the disk.
const windowBytes = 4 << 20

// Ticket stands for a session's work up to some point. Tickets ascend, and equal ones are common.
type Ticket uint64

// confirmLevel is what the current ticket is to cover.
type confirmLevel uint8

const (
	confirmNothing confirmLevel = iota
	confirmAsyncSends
	confirmSends
	confirmAll
)

// changes gathers a session's work, commits it, and follows its batches on their way to the disk.
type changes struct {
	broker *Broker
	client Client

	// Intake.
	change   *commit.Change
	sequence uint64
	// status is the store's, read at most once between commits.
	status      storage.Status
	statusKnown bool
	// busy, unless nil, is closed when the work in the background is done.
	busy    chan struct{}
	current Ticket
	level   confirmLevel
	started uint64

	// unsynced says that the store has work of the session that no sync has been asked for.
	unsynced  atomic.Bool
	confirmed atomic.Uint64
	// sent follows sequence, for operators.
	sent atomic.Int64

	mu            sync.Mutex
	completed     uint64
	bytesInFlight int64
	tickets       []pendingConfirm
	// background counts the pieces of work that every ticket waits for.
	background int
	err        error
	// changed is made by the first wait, and signalled at each completion.
	changed chan struct{}
}

// pendingConfirm is a ticket that is done once so many batches have completed.
type pendingConfirm struct {
	ticket Ticket
	after  uint64
}

// pending returns the change that the next Flush commits.
func (cs *changes) pending() *commit.Change {
	if cs.change == nil {
		cs.change = cs.broker.settler.NewChange()
	}
	return cs.change
}

func (cs *changes) storeStatus() *storage.Status {
	if !cs.statusKnown {
		cs.status, cs.statusKnown = cs.broker.shared.Store.Status(), true
	}
	return &cs.status
}

// nextSequence numbers a message that the session sends.
func (cs *changes) nextSequence() uint64 {
	cs.sequence++
	return cs.sequence
}

func (cs *changes) countSent() int64 { return cs.sent.Load() }

// noteUnsynced has the next confirmation wait for the store, which has been given work outside the pending change.
func (cs *changes) noteUnsynced() { cs.unsynced.Store(true) }

// noteIfStored has the next confirmation wait for the store if that may have a part in the answer. It may also
// when nothing has changed, since another client may have asked for the same a moment ago.
func (cs *changes) noteIfStored(stored bool, err error) error {
	if stored && err == nil {
		cs.noteUnsynced()
	}
	return err
}

// awaitOthers has the next ticket cover what other sessions have committed, since an answer may rest on that.
func (cs *changes) awaitOthers() { cs.pending().Batch.Sync = true }

func (cs *changes) ask(level confirmLevel) Ticket {
	cs.level = max(cs.level, level)
	return cs.current
}

func (cs *changes) lastConfirmed() Ticket { return Ticket(cs.confirmed.Load()) }

func (cs *changes) flush() {
	if ch := cs.change; ch != nil && cs.level == confirmNothing { // A client that waits is answered first.
		ch.Light = ch.IsLight()
	}
	if lagging := cs.commit(); lagging != nil {
		cs.broker.settler.WaitUnlessOutage(lagging)
	}
	cs.waitUnlessOutage(func() bool { return cs.bytesInFlight <= windowBytes })
}

func (cs *changes) awaitSends() {
	cs.commit()
	cs.waitUnlessOutage(func() bool { return cs.err != nil || cs.completed >= cs.started && cs.background == 0 })
}

func (cs *changes) waitUnlessOutage(isDoneLocked func() bool) {
	for {
		cs.mu.Lock()
		if isDoneLocked() {
			cs.mu.Unlock()
			return
		}
		changed := cs.changedLocked()
		cs.mu.Unlock()
		if !cs.broker.settler.WaitUnlessOutage(changed) {
			return
		}
	}
}

func (cs *changes) changedLocked() chan struct{} {
	if cs.changed == nil {
		cs.changed = make(chan struct{}, 1)
	}
	return cs.changed
}

// commit makes the pending change without waiting, and sees to the current ticket.
func (cs *changes) commit() (lagging <-chan struct{}) {
	cs.statusKnown = false
	if cs.change != nil || cs.level == confirmAll && cs.unsynced.Load() {
		lagging = cs.start(cs.pending())
	}
	if cs.level == confirmNothing {
		return lagging
	}
	p := pendingConfirm{ticket: cs.current, after: cs.started}
	if cs.level == confirmAsyncSends {
		p.after = 0
	}
	cs.current, cs.level = cs.current+1, confirmNothing
	cs.mu.Lock()
	cs.tickets = append(cs.tickets, p)
	cs.confirmAndUnlock(nil)
	return lagging
}

func (cs *changes) start(ch *commit.Change) (lagging <-chan struct{}) {
	cs.change = nil
	cs.sent.Store(int64(cs.sequence))
	cs.broker.settler.Decide(ch)
	if cs.level == confirmAll {
		ch.Batch.Sync = cs.unsynced.Swap(false) || ch.Batch.Sync || !ch.Batch.IsEmpty()
	}
	bytes := ch.Charged
	if ch.Ordered || ch.Batch.Sync {
		ch.OnComplete = func(err error) {
			cs.mu.Lock()
			cs.completed, cs.bytesInFlight = cs.completed+1, cs.bytesInFlight-bytes
			cs.confirmAndUnlock(err)
		}
	}
	result := cs.broker.registry.Commit(ch)
	if result.Unsynced {
		cs.unsynced.Store(true)
	}
	if result.InFlight {
		cs.started++
		cs.mu.Lock()
		cs.bytesInFlight += bytes
		cs.mu.Unlock()
	}
	return result.Lagging
}

// confirmAndUnlock confirms the tickets that are done, unless this or some earlier work has failed.
func (cs *changes) confirmAndUnlock(err error) {
	n := 0
	cs.err = cmp.Or(cs.err, err)
	for cs.err == nil && cs.background == 0 && n < len(cs.tickets) && cs.tickets[n].after <= cs.completed {
		n++
	}
	if n > 0 {
		cs.confirmed.Store(uint64(cs.tickets[n-1].ticket))
		cs.tickets = cs.tickets[:copy(cs.tickets, cs.tickets[n:])]
	}
	if cs.changed != nil {
		timer.Signal(cs.changed)
	}
	if cs.mu.Unlock(); n > 0 {
		cs.client.Wake(false)
	}
}

// inBackground commits, and then does work that is too long for an intake method, after any such that came before.
// Until it is done, no ticket is, and sends get ErrFull. So to the client it happens in its turn.
func (cs *changes) inBackground(work func() error) {
	earlier, done := cs.busy, make(chan struct{})
	cs.commit()
	cs.mu.Lock()
	cs.background++
	cs.mu.Unlock()
	cs.busy = done
	cs.broker.shared.Life.Go(func() {
		if earlier != nil {
			<-earlier
		}
		err := work()
		close(done)
		cs.mu.Lock()
		cs.background--
		if cs.confirmAndUnlock(err); err != nil {
			cs.client.Evict(err)
		}
		cs.client.Resume()
	})
}

func (cs *changes) isBusy() bool {
	if cs.busy != nil {
		select {
		case <-cs.busy:
			cs.busy = nil
		default:
		}
	}
	return cs.busy != nil
}

func (cs *changes) awaitBackground() {
	if cs.isBusy() {
		<-cs.busy
	}
}

// commitIfOrdered commits the pending change if the store has a part in it.
func (cs *changes) commitIfOrdered() {
	if ch := cs.change; ch != nil && (ch.Ordered || ch.Batch.Sync || !ch.Batch.IsEmpty()) {
		cs.commit()
	}
}

// await commits, and waits until a ticket is done or never will be.
func (cs *changes) await(ticket Ticket) error {
	cs.commit()
	for {
		cs.mu.Lock()
		if err := cs.err; err != nil || cs.lastConfirmed() >= ticket {
			cs.mu.Unlock()
			return err
		}
		changed := cs.changedLocked()
		cs.mu.Unlock()
		select {
		case <-changed:
		case <-cs.broker.shared.Life.Abandoned:
			return lifecycle.ErrAbandoned
		}
	}
}
