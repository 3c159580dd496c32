package core

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/quota"
)

// Client is the front-end's side of a session. The core calls it from any
// goroutine, possibly from within a call that this or another front-end is
// making. So no method may block, or wait for a mutex that the front-end holds
// while it calls the core.
type Client interface {
	// Wake says that Session.Ready or Session.Confirmed has news. If inline, the
	// front-end should write now, on this goroutine, if that cannot block.
	Wake(inline bool)
	// Resume says that a Send or a Reserve that found no room is worth trying
	// again, and that Producer.Room may have grown.
	Resume()
	// Evict asks the front-end to tell the peer why, and to close the connection.
	Evict(reason error)
	// Idle returns the time since the peer was last heard.
	Idle() time.Duration
}

// ClientInfo says who opens a session.
type ClientInfo struct {
	Protocol, Listener, Remote string
	// Name is what the client calls its connection, for operators.
	Name string
	// ClientID owns durable subscriptions. If it is empty, one is made up.
	ClientID string
	// Sole refuses to share ClientID with another session, and Steal evicts the holder instead.
	Sole, Steal bool
	Identity    auth.Identity
	// Trusted is for clients inside the broker, whose rights are not checked.
	Trusted bool
	// AsyncSend confirms sends before they are synced.
	AsyncSend bool
	// Bridge says that the client is a bridge of another ferry: see bridged.go.
	Bridge bool
}

// Session is one client's connection to the core.
//
// Its intake methods, and those of its parts, producers, consumers and transactions, are
// for one goroutine at a time. They gather work, which need not reach the store or
// a consumer before Flush. The other methods are safe from any goroutine.
type Session struct {
	// These parts have only intake methods. What they change is on disk once a ticket from Confirm is done.
	Destinations Destinations
	Queues       Queues
	Exchanges    Exchanges
	XA           XA

	rights    rights
	changes   changes
	consumers consumers

	broker *Broker
	id     uint64
	info   ClientInfo
	client Client
	since  time.Time
	// connection is what its consumers share.
	connection dispatch.Connection
	// idFreed is closed when the client id is free again.
	idFreed chan struct{}
	// born is the number with which it was announced, or 0.
	born atomic.Uint64
	// timedOut is for TakeTimeOuts.
	timedOut atomic.Bool

	// Intake.
	producers    map[*Producer]struct{}
	transactions map[*Tx]struct{}
	// announced counts the destinations of its Announcements.
	announced int
	routes    routeCache
	reserved  int64
	readWait  quota.Wait[blockReason]
	lost      bool
	closeErr  error
}

func newSession(b *Broker, id uint64, info ClientInfo, client Client) *Session {
	s := &Session{broker: b, id: id, info: info, client: client, since: time.Now(), idFreed: make(chan struct{}), producers: map[*Producer]struct{}{}}
	s.Destinations, s.Queues, s.Exchanges, s.XA = Destinations{session: s}, Queues{session: s}, Exchanges{session: s}, XA{session: s}
	s.rights, s.changes = rights{broker: b, session: id, info: &s.info}, changes{broker: b, client: client, current: 1}
	s.connection.Shared, s.connection.ID, s.connection.Client = &b.shared.Shared, id, client
	return s
}

// sessions is all that are open.
type sessions struct {
	size atomic.Int64 // of byID

	mu       sync.Mutex
	byID     map[uint64]*Session
	byClient map[string]collect.Set[*Session]
	// formerSent counts the messages of the sessions that have closed.
	formerSent int64
}

func (ss *sessions) init() {
	ss.byID, ss.byClient = map[uint64]*Session{}, map[string]collect.Set[*Session]{}
}

func (ss *sessions) all() []*Session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byID))
}

// add adds s, or returns a session that cannot share its client id.
func (ss *sessions) add(s *Session) (holder *Session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	id := s.info.ClientID
	sharing := ss.byClient[id]
	if others := sharing.Members; len(others) > 0 && (s.info.Sole || others[0].info.Sole) {
		return others[0]
	}
	sharing.Add(s)
	ss.byID[s.id], ss.byClient[id] = s, sharing
	ss.size.Store(int64(len(ss.byID)))
	return nil
}

func (ss *sessions) remove(s *Session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.byID, s.id)
	ss.size.Store(int64(len(ss.byID)))
	ss.formerSent += s.changes.countSent()
}

// sent counts the messages that all sessions have sent, past and present.
func (ss *sessions) sent() int64 {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sum := ss.formerSent
	for _, s := range ss.byID {
		sum += s.changes.countSent()
	}
	return sum
}

// FreeClientID lets another session have the client id, while this one finishes
// the sends of a client that has gone. It is an intake method.
func (s *Session) FreeClientID() {
	ss, id := &s.broker.sessions, s.info.ClientID
	ss.mu.Lock()
	defer ss.mu.Unlock()
	sharing := ss.byClient[id]
	if sharing.Index(s) < 0 {
		return
	}
	close(s.idFreed)
	sharing.Remove(s)
	if ss.byClient[id] = sharing; len(sharing.Members) == 0 {
		delete(ss.byClient, id)
	}
}

// stealPatience is how long a session waits for the one that it evicts to close.
const stealPatience = 10 * time.Second

// Connect opens a session.
func (b *Broker) Connect(info ClientInfo, client Client) (*Session, error) {
	if err := checkName("client id", info.ClientID); err != nil {
		return nil, err
	}
	if b.shared.Life.Stopping.Load() {
		return nil, ErrClosed
	}
	s := newSession(b, b.producers.Add(1), info, client)
	if s.info.ClientID = strings.Clone(info.ClientID); info.ClientID == "" {
		s.info.ClientID = s.uniqueName()
	}
	for holder := b.sessions.add(s); holder != nil; holder = b.sessions.add(s) {
		if !s.displaces(holder) {
			return nil, refuse(ErrInUse, "the client id %q is in use by a connection from %s that was last heard %s ago (allowLinkStealing would let this one in)",
				info.ClientID, holder.info.Remote, holder.client.Idle().Round(time.Millisecond))
		}
	}
	s.advise(true)
	return s, nil
}

// displaces evicts holder if it may, and reports whether that has gone.
func (s *Session) displaces(holder *Session) bool {
	if !s.info.Steal || s.info.Identity.Name != holder.info.Identity.Name && s.broker.rules().Auth.ChecksLogins() {
		return false
	}
	holder.client.Evict(refuse(ErrInUse, "a new connection has taken over the client id %q", s.info.ClientID))
	select {
	case <-holder.idFreed:
		return true
	case <-time.After(stealPatience):
		return false
	}
}

// uniquePrefix starts the names that the broker makes up.
const uniquePrefix = "ID-"

func (s *Session) uniqueName() string { return uniquePrefix + strconv.FormatUint(s.id, 36) }

// ClientID returns the one given, or the one made up.
func (s *Session) ClientID() string { return s.info.ClientID }

// Confirm returns a ticket for all that the session has done so far to be safe
// on disk. It is an intake method.
func (s *Session) Confirm() Ticket { return s.changes.ask(confirmAll) }

// ConfirmSend is as Confirm for the session's sends alone. Under AsyncSend it
// does not wait for their sync.
func (s *Session) ConfirmSend() Ticket {
	if s.info.AsyncSend {
		return s.changes.ask(confirmAsyncSends)
	}
	return s.changes.ask(confirmSends)
}

// Confirmed returns the highest ticket that is done. Client.Wake follows each advance.
func (s *Session) Confirmed() Ticket { return s.changes.lastConfirmed() }

// Flush commits what the intake methods have gathered. A front-end calls it
// after each read's worth of frames. It waits while the disk is behind, so the
// caller must hold no lock that its writer needs. In an outage it does not wait,
// since sends are then held back, and the client must still be read.
func (s *Session) Flush() { s.changes.flush() }

// AwaitSends is Flush for a client whose next step must find its own sends in their queues. It waits for the disk, unless in an outage.
func (s *Session) AwaitSends() { s.changes.awaitSends() }

// Ready appends the consumers that have something to Take. Each is listed once,
// and not again until its Take has returned other than More.
func (s *Session) Ready(into []*Consumer) []*Consumer {
	s.connection.Ready(func(c *dispatch.Consumer) { into = append(into, c.Owner.(*Consumer)) })
	return into
}

// HasConsumers reports whether any consumer of the session is open, or cancelled and not yet closed.
func (s *Session) HasConsumers() bool {
	open, cancelled := s.consumers.count()
	return open+cancelled > 0
}

// Lost says that the client vanished without a word, so that a message may be to blame.
// It is an intake method, and comes before Close.
func (s *Session) Lost() { s.lost = true }

// Close is an intake method, to be called once Take no longer is. It flushes,
// rolls back open transactions, closes producers and consumers, deletes temporary
// destinations and frees the client id. It returns nil once all that is on disk.
func (s *Session) Close() error {
	if s.connection.Closing {
		return s.closeErr
	}
	s.connection.Closing = true
	s.changes.commit()
	// No consumer gets what another gives back, and all goes back before a group or a queue changes hands.
	consumers := s.consumers.holders()
	inner := make([]*dispatch.Consumer, len(consumers))
	for i, c := range consumers {
		inner[i] = &c.inner
		queue.Shut(&c.inner)
	}
	for tx := range s.transactions {
		tx.Rollback()
	}
	s.XA.close()
	outcomeOf := func(*dispatch.Consumer) Outcome { return dispatch.Lost }
	if s.lost && !s.broker.excusesLosses() {
		outcomeOf = dispatch.OutcomesOfLoss(inner)
	}
	for _, c := range inner {
		c.GiveBack(&s.changes.pending().Departures, outcomeOf(c))
	}
	s.changes.commit()
	for _, c := range consumers {
		c.detach()
	}
	for p := range s.producers {
		p.Close()
	}
	for _, a := range s.broker.announcements.of(s) {
		a.End()
	}
	s.Destinations.close()
	s.Queues.close()
	s.Release(int(s.reserved))
	s.broker.waits.Leave(&s.readWait)
	s.broker.sessions.remove(s)
	s.advise(false)
	s.FreeClientID()
	s.closeErr = s.changes.await(s.Confirm())
	return s.closeErr
}
