package core

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// windowBytes bounds what one session may have on its way to the disk.
	windowBytes = 4 << 20
	// outagePoll is how often a session that waits for its window asks whether the store still works.
	outagePoll = 100 * time.Millisecond
)

// Ticket stands for a session's work up to some point. Tickets ascend, and equal ones are common.
type Ticket uint64

// wish is what the current ticket is to cover.
type wish uint8

const (
	wishNothing wish = iota
	wishAsyncSends
	wishSends
	wishAll
)

// tickets follows a session's batches on their way to the disk.
type tickets struct {
	// Intake.
	current  Ticket
	wish     wish
	launched uint64

	// unsynced says that the store has work of the session that no sync has been asked for.
	unsynced  atomic.Bool
	confirmed atomic.Uint64

	mu          sync.Mutex
	landed      uint64
	bytesFlying int64
	promises    []promise
	err         error
	// changed is made by the first wait, and signalled at each landing.
	changed chan struct{}
}

// promise is a ticket that is done once so many batches have landed.
type promise struct {
	ticket Ticket
	after  uint64
}

// Confirm returns a ticket for all that the session has done so far to be safe
// on disk. It is an intake method.
func (s *Session) Confirm() Ticket { return s.tickets.ask(wishAll) }

// ConfirmSend is as Confirm for the session's sends alone. Under AsyncSend it
// does not wait for their sync.
func (s *Session) ConfirmSend() Ticket {
	if s.info.AsyncSend {
		return s.tickets.ask(wishAsyncSends)
	}
	return s.tickets.ask(wishSends)
}

func (t *tickets) ask(w wish) Ticket {
	t.wish = max(t.wish, w)
	return t.current
}

// Confirmed returns the highest ticket that is done. Client.Wake follows each advance.
func (s *Session) Confirmed() Ticket { return Ticket(s.tickets.confirmed.Load()) }

// Flush commits what the intake methods have gathered. A front-end calls it
// after each read's worth of frames. It waits while the disk is behind, so the
// caller must hold no lock that its writer needs.
func (s *Session) Flush() {
	if ch := s.change; ch != nil && s.tickets.wish == wishNothing { // A client that waits is answered first.
		ch.light = ch.isLight()
	}
	if lagging := s.commit(); lagging != nil {
		s.waitUnlessOutage(lagging)
	}
	for t := &s.tickets; ; {
		t.mu.Lock()
		if t.bytesFlying <= windowBytes {
			t.mu.Unlock()
			return
		}
		changed := t.changedLocked()
		t.mu.Unlock()
		if !s.waitUnlessOutage(changed) {
			return
		}
	}
}

// waitUnlessOutage waits for c, and reports false if the store has stopped
// working instead. Sends are then held back, and the client must still be read.
func (s *Session) waitUnlessOutage(c <-chan struct{}) bool {
	for s.broker.store.Status().Err == nil {
		select {
		case <-c:
			return true
		case <-s.broker.abandoned:
			return false
		case <-time.After(outagePoll):
		}
	}
	return false
}

func (t *tickets) changedLocked() chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{}, 1)
	}
	return t.changed
}

// commit makes the pending change without waiting, and sees to the current ticket.
func (s *Session) commit() (lagging <-chan struct{}) {
	t := &s.tickets
	s.statusKnown = false
	if s.change != nil || t.wish == wishAll && t.unsynced.Load() {
		lagging = s.launch(s.pending())
	}
	if t.wish == wishNothing {
		return lagging
	}
	p := promise{ticket: t.current, after: t.launched}
	if t.wish == wishAsyncSends {
		p.after = 0
	}
	t.current, t.wish = t.current+1, wishNothing
	t.mu.Lock()
	t.promises = append(t.promises, p)
	advanced := t.keepPromisesLocked()
	t.mu.Unlock()
	if advanced {
		s.client.Wake(false)
	}
	return lagging
}

func (s *Session) launch(ch *change) (lagging <-chan struct{}) {
	t := &s.tickets
	s.change = nil
	s.sent.Store(int64(s.sequence))
	ch.decideFates()
	if t.wish == wishAll {
		ch.batch.Sync = t.unsynced.Swap(false) || !ch.batch.IsEmpty()
	}
	bytes := ch.charged
	if ch.ordered || ch.batch.Sync {
		ch.landed = func(err error) { s.land(bytes, err) }
	}
	result := ch.commitDecided()
	if result.unsynced {
		t.unsynced.Store(true)
	}
	if result.inFlight {
		t.launched++
		t.mu.Lock()
		t.bytesFlying += bytes
		t.mu.Unlock()
	}
	return result.lagging
}

func (s *Session) land(bytes int64, err error) {
	t := &s.tickets
	t.mu.Lock()
	t.landed++
	t.bytesFlying -= bytes
	if t.err == nil {
		t.err = err
	}
	advanced := t.keepPromisesLocked()
	if t.changed != nil {
		signal(t.changed)
	}
	t.mu.Unlock()
	if advanced {
		s.client.Wake(false)
	}
}

func (t *tickets) keepPromisesLocked() (advanced bool) {
	n := 0
	for t.err == nil && n < len(t.promises) && t.promises[n].after <= t.landed {
		n++
	}
	if n > 0 {
		t.confirmed.Store(uint64(t.promises[n-1].ticket))
		t.promises = t.promises[:copy(t.promises, t.promises[n:])]
	}
	return n > 0
}

// await commits, and waits until a ticket is done or never will be.
func (s *Session) await(ticket Ticket) error {
	t := &s.tickets
	s.commit()
	for {
		t.mu.Lock()
		if s.Confirmed() >= ticket {
			t.mu.Unlock()
			return nil
		}
		changed := t.changedLocked()
		t.mu.Unlock()
		select {
		case <-changed:
		case <-s.broker.abandoned:
			return errStoreAbandoned
		}
	}
}
