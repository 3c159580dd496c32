package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/xa"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage"
)

// branch is a transaction that belongs to the broker. A session that holds its lock works in it as in one of its own.
//
// Preparing it writes its sends to a stage. Those that were in memory stay there too, so that unless
// there is a restart the commit is one batch, as for any transaction.
type branch struct {
	xid XID
	// user, clientID and beginner are those of the session that began it. born orders it among the branches.
	user, clientID string
	beginner, born uint64
	// record is what the store has of it, or nil.
	record atomic.Pointer[xa.Record]
	// ended says that it is no longer among the broker's branches.
	ended atomic.Bool

	mu    sync.Mutex
	state branchState
	// members counts the sessions that joined it while it was open, and have not closed.
	members int
	work    *Tx
	// sends counts those of work, and to has their destinations.
	sends int64
	to    map[message.Destination]struct{}
	// stage has its record, and is also that of work if that has one.
	stage *settle.Stage
	// held are the messages that it had settled when it was prepared. If it was recovered, it has taken them
	// itself. Otherwise their consumers have, and these only name them.
	held      []dispatch.Departure
	recovered bool
}

type branchState uint8

const (
	branchOpen branchState = iota
	// branchRolledBack has lost its work, and stays so that no member begins it anew and commits only a part.
	branchRolledBack
	branchPrepared
	branchDecidedByHand
)

func (b *branch) lock(s *Session) {
	b.mu.Lock()
	b.work.session = s
}

// unlock commits whatever the session's change may have for the branch, so that the store sees its batches in order.
func (b *branch) unlock(s *Session) {
	s.changes.commitIfOrdered()
	b.work.session = nil
	b.mu.Unlock()
}

// join returns nothing at all if the branch has ended.
func (b *branch) join(s *Session) (*Tx, error) {
	b.lock(s)
	defer b.unlock(s)
	if tx := s.XA.txIn(b); b.ended.Load() {
		return nil, nil
	} else if tx != nil {
		return tx, nil
	}
	if err := b.authorize(s); err != nil {
		return nil, err
	}
	tx := &Tx{session: s, branch: b}
	if b.state != branchOpen {
		return tx, nil
	}
	if b.beginner != s.id { // The beginner has been checked.
		if err := s.checkTransactionLimit(); err != nil {
			return nil, err
		}
	}
	s.XA.enter(tx)
	b.members++
	return tx, nil
}

func (b *branch) authorize(s *Session) error {
	if b.user == s.info.Identity.Name && !b.recovered {
		return nil
	}
	r := b.record.Load()
	if r == nil {
		r = b.describe(b.work.settled.Settled())
	}
	if !s.rights.mayDecide(r) {
		return refuse(ErrDenied, "the XA branch %s is another user's, and user %q lacks the rights on its destinations", b.xid, s.info.Identity.Name)
	}
	return nil
}

// refusal says why the branch takes no more work.
func (b *branch) refusal() error {
	switch {
	case b.state == branchRolledBack:
		return refuseXA(xa.RolledBack, b.xid, "has been rolled back, because one of its connections failed or closed")
	case b.ended.Load():
		return refuseXA(xa.Unknown, b.xid, "has ended")
	case b.state == branchPrepared:
		return refuseXA(xa.OutOfOrder, b.xid, "has been prepared, and takes no more work")
	case b.record.Load().State == xa.CommittedByHand:
		return refuseXA(xa.HeuristicCommit, b.xid, "has been committed by an operator")
	default:
		return refuseXA(xa.HeuristicRollback, b.xid, "has been rolled back by an operator")
	}
}

func (b *branch) isOpen() bool { return b.state == branchOpen && !b.ended.Load() }

// send is Producer.send within the branch.
func (b *branch) send(p *Producer, m message.Message, once sendName) error {
	s := p.session
	b.lock(s)
	defer b.unlock(s)
	if !b.isOpen() {
		if p.endWait(); s.dropsDuplicate(once.Send, b.work) {
			s.changes.awaitOthers()
			return nil
		}
		return b.refusal()
	}
	before := b.work.sent
	err := p.send(m, b.work, once)
	if b.work.sent > before {
		if b.sends++; b.to == nil {
			b.to = map[message.Destination]struct{}{}
		}
		for _, d := range p.route.To {
			b.to[d] = struct{}{}
		}
	}
	return err
}

// settle is Consumer.Settle within the branch.
func (b *branch) settle(c *Consumer, s Settlement) error {
	b.lock(c.session)
	defer b.unlock(c.session)
	if !b.isOpen() {
		return b.refusal()
	}
	s.Tx = b.work
	return c.Settle(s)
}

// checkCanCommit ends a branch that can only roll back.
func (b *branch) checkCanCommit(s *Session) error {
	switch refused := b.work.refused; {
	case b.state == branchDecidedByHand:
		return b.refusal()
	case b.state == branchRolledBack:
		b.end(s)
		return b.refusal()
	case refused != nil:
		return b.giveUp(s, "a part of it was refused: "+refused.Error())
	}
	return nil
}

func (b *branch) giveUp(s *Session, why string) error {
	b.rollback(s, false)
	b.end(s)
	return refuseXA(xa.RolledBack, b.xid, "has been rolled back, because %s", why)
}

func (b *branch) describe(settled []dispatch.Departure) *xa.Record {
	r := &xa.Record{XID: b.xid, State: xa.Prepared, User: b.user, ClientID: b.clientID, Sends: b.sends}
	r.To = slices.SortedFunc(maps.Keys(b.to), func(a, b message.Destination) int { return cmp.Compare(a.String(), b.String()) })
	for i := range settled {
		q := queue.Of(settled[i].From)
		clientID, name := q.DurableName()
		r.AddSettled(xa.Source{Destination: q.Destination, ClientID: clientID, Subscription: name}, settled[i].Entry.Stored)
	}
	return r
}

func (b *branch) prepare(s *Session) (readOnly bool, err error) {
	work, settled := b.work, b.work.settled.Settled()
	if b.sends == 0 && len(settled) == 0 {
		b.commit(s) // A browser's settlements may be left.
		b.end(s)
		return true, nil
	}
	ch := s.changes.pending()
	if b.stage = work.stage; b.stage == nil {
		if len(work.sends) > 0 && !s.broker.settler.ReserveCopy(ch, storage.Need{Bytes: work.charged, Queues: 1}) {
			return false, b.giveUp(s, "the store cannot take its messages now")
		}
		b.stage = s.broker.settler.NewBranchStage()
		for i := range work.sends {
			b.stage.Add(ch, &work.sends[i])
		}
	}
	r := b.describe(settled)
	r.PreparedAt = ch.Now()
	b.stage.SaveBranch(ch, r)
	settle.NoteBranch(ch, settled, b.xid.String())
	queue.SetBranch(settled, b.xid.String())
	for i := range settled { // Their bodies and their consumers must be free to leave memory.
		d := &settled[i]
		*d = dispatch.Departure{From: d.From, Outcome: d.Outcome, Entry: cursors.Entry{Seq: d.Entry.Seq, Priority: d.Entry.Priority, Stored: d.Entry.Stored, Note: d.Entry.Note}}
	}
	s.changes.commit()
	b.state, b.held, b.to = branchPrepared, settled, nil
	b.record.Store(r)
	s.XA.leave(b)
	return false, nil
}

func (b *branch) commit(s *Session) {
	ch := s.changes.pending()
	settle.UnnoteBranch(ch, b.held, true)
	if queue.SetBranch(b.held, ""); b.recovered {
		ch.Departures = append(ch.Departures, b.held...)
	}
	if b.work.stage == nil {
		b.dropStage(s)
	}
	b.stage, b.held = nil, nil
	b.work.commit()
}

// rollback leaves deliveries with the consumers that are still open, whose clients deliver them again, unless it is to recall them.
func (b *branch) rollback(s *Session, recall bool) {
	if b.stage != nil { // This comes first, since a consumer that has a delivery back may at once have its note replaced.
		settle.UnnoteBranch(s.changes.pending(), b.held, false)
		b.dropStage(s)
		b.work.stage = nil
		s.changes.commit()
	}
	b.release(&s.changes.pending().Departures, recall)
	b.work.rollback()
}

// release gives back the messages that the branch has settled.
func (b *branch) release(into *[]dispatch.Departure, recall bool) {
	queue.SetBranch(b.held, "")
	for i := 0; b.recovered && i < len(b.held); i++ {
		*into = append(*into, dispatch.Departure{From: b.held[i].From, Entry: b.held[i].Entry, Outcome: dispatch.Lost})
	}
	b.held = nil
	b.work.settled.RollbackBranch(into, recall)
}

// abandon rolls back a branch that is open, and keeps it for its members to learn of that.
func (b *branch) abandon(s *Session) {
	if b.isOpen() {
		b.rollback(s, false)
		b.state = branchRolledBack
	}
}

func (b *branch) dropStage(s *Session) {
	if b.stage != nil {
		b.stage.Drop(s.changes.pending())
		b.stage = nil
	}
}

// end commits first, so that whoever no longer finds the branch has only to wait for a sync.
func (b *branch) end(s *Session) {
	if b.ended.Load() {
		return
	}
	s.changes.commit()
	s.broker.branches.remove(b)
	s.XA.leave(b)
}
