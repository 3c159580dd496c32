package core

import (
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/duplicate"
	"github.com/ferrymq/ferry/core/internal/quota"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/internal/settle"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// Tx gathers sends and settlements that take effect together or not at all. Its
// methods are intake methods, and it is finished by the first Commit or Rollback.
//
// Its sends wait in memory while all open transactions fit in their share of that, counting what
// their commits will cost. Otherwise they wait in the store: see settle.Stage.
type Tx struct {
	session *Session
	// branch, unless nil, is an XA branch, which has the work. Nothing below is then used.
	branch  *branch
	sends   []settle.Send
	stage   *settle.Stage
	settled dispatch.Transaction
	// checked are those of its sends that the duplicate check is to know.
	checked duplicate.Set
	// requests are to the broker's own services, and follow the commit.
	requests []func()
	// sent is the size of its sends. charged is the memory that they hold, and weight their part of quota.Memory.Transactions.
	sent, charged, weight int64
	// reserved is the disk's room for them, so that the commit needs none.
	reserved storage.Reservation
	kept     keptPlaces
	// unstageable says that one of its routes is too long for a stage.
	unstageable bool
	// mayBePrepared says that it is the work of an XA branch, all of which must fit in a stage.
	mayBePrepared bool
	// promised says that its client has been told that some of its messages lead somewhere.
	promised bool
	// refused is why a part of it was, if any was. It then cannot commit.
	refused error
}

// Begin starts a transaction. It is an intake method.
func (s *Session) Begin() (*Tx, error) {
	if err := s.checkTransactionLimit(); err != nil {
		return nil, err
	}
	if s.transactions == nil {
		s.transactions = map[*Tx]struct{}{}
	}
	tx := &Tx{session: s}
	s.transactions[tx] = struct{}{}
	return tx, nil
}

// checkTransactionLimit refuses one more open transaction or branch at the limit.
func (s *Session) checkTransactionLimit() error {
	if limit := s.broker.Limits().TransactionsPerSession; s.XA.hasJoined(limit - len(s.transactions)) {
		return refuse(ErrLimit, "the connection has %d open transactions, which is its limit (limits.transactionsPerConnection)", limit)
	}
	return nil
}

// prepare refuses a message that is too much for the transaction, and stages that if the message makes it due.
func (tx *Tx) prepare(r *route.Route, m message.Message) error {
	if limit, sent := r.Rules.TransactionBytes(), tx.sent+commit.CostOf(m); tx.sent > 0 && sent > limit {
		return refuse(ErrTooLarge, "the transaction would hold %d bytes, and the limit is %d (limits.transaction)", sent, limit)
	}
	memory := tx.session.broker.memory
	switch canStage := settle.CanStage(r); {
	case tx.mayBePrepared && r.Service != rules.NoService:
		return refuse(ErrInvalid, "%s takes requests to the broker, which cannot be part of an XA transaction", r.To[0])
	case !canStage && tx.mayBePrepared:
		return refuse(ErrTooLarge, "the list of destinations is too long for an XA transaction")
	case !canStage && tx.stage != nil:
		return refuse(ErrTooLarge, "the list of destinations is too long for so large a transaction")
	case !canStage:
		tx.unstageable = true
	case tx.stage == nil && !tx.unstageable && memory.Transactions.Load()+tx.weigh(r, m) > memory.Percent(quota.TransactionPercent):
		tx.beginStaging()
	}
	return nil
}

func (tx *Tx) weigh(r *route.Route, m message.Message) int64 {
	if tx.session.broker.shared.Scratch == nil { // Nothing is staged, and only what it holds now can block others.
		return commit.CostOf(m)
	}
	return int64(len(m) + r.Places()*commit.PlaceBytes)
}

// beginStaging moves the sends so far to the store, if that is on a disk and has room for them.
func (tx *Tx) beginStaging() {
	s := tx.session
	if s.broker.shared.Scratch == nil || s.changes.storeStatus().Err != nil || !s.changes.pending().Reserve(storage.Need{Bytes: tx.charged, Queues: 1}) {
		return
	}
	tx.stage = s.broker.settler.NewStage()
	for i := range tx.sends {
		tx.stage.Add(s.changes.pending(), &tx.sends[i])
	}
	tx.forgetSends()
}

// reserve keeps the disk's room for a send, and for its staged copy.
func (tx *Tx) reserve(need storage.Need, m message.Message) bool {
	s := tx.session
	if tx.stage != nil && !s.changes.pending().Reserve(storage.Need{Bytes: int64(len(m)), Queues: 1}) {
		return false
	}
	if need.Queues+need.Subscriptions == 0 {
		return true
	}
	reserved, ok := s.broker.shared.Store.Reserve(need)
	tx.reserved += reserved
	return ok
}

// add takes a send, unless a queue at its maximum refuses it.
func (tx *Tx) add(send *settle.Send) error {
	if send.Timetable == nil {
		if err := tx.kept.keep(send.Route, send.Message); err != nil {
			return err
		}
	}
	s, cost := tx.session, commit.CostOf(send.Message)
	tx.checked.Add(send.Once)
	if tx.sent += cost; tx.stage != nil {
		tx.stage.Add(s.changes.pending(), send)
		return nil
	}
	weight := tx.weigh(send.Route, send.Message)
	tx.sends, tx.charged, tx.weight = append(tx.sends, *send), tx.charged+cost, tx.weight+weight
	s.broker.memory.Transactions.Add(weight)
	s.broker.memory.Charge(cost)
	return nil
}

func (tx *Tx) forgetSends() {
	memory := tx.session.broker.memory
	memory.Transactions.Add(-tx.weight)
	memory.Charge(-tx.charged)
	tx.sends, tx.charged, tx.weight = nil, 0, 0
}

// Fail keeps the transaction from committing, because a part of it was refused and its client has not waited to hear that.
func (tx *Tx) Fail(reason error) {
	if b := tx.branch; b != nil {
		b.lock(tx.session)
		defer b.unlock(tx.session)
		if b.isOpen() {
			b.work.Fail(reason)
		}
		return
	}
	if tx.refused == nil {
		tx.refused = reason
	}
}

// Commit makes the transaction part of the next Flush. Its messages go where
// their destinations lead now. Session.Confirm tells when it is safe. An XA branch commits in one phase.
func (tx *Tx) Commit() error {
	s := tx.session
	if tx.branch != nil {
		return s.XA.Commit(tx.branch.xid, true)
	}
	if _, open := s.transactions[tx]; !open {
		return refuse(ErrNotFound, "the transaction has ended")
	}
	if err := tx.refused; err != nil {
		tx.Rollback()
		return refuse(ErrInvalid, "the transaction was rolled back, because a part of it was refused: %v", err)
	}
	if len(tx.sends) > 0 { // Its messages must follow those of an earlier one.
		s.changes.awaitBackground()
	}
	tx.commit()
	return nil
}

func (tx *Tx) commit() {
	s := tx.session
	ch := s.changes.pending()
	ch.Atomic, ch.Ordered = true, ch.Ordered || len(tx.sends) > 0
	var planned, current *route.Route
	for _, send := range tx.sends {
		if send.Route != planned {
			if planned, current = send.Route, send.Route; planned.IsStale() {
				current = s.broker.registry.Router.To(planned.To...)
			}
		}
		if send.Route = current; tx.promised && current != planned && current.For(send.Message).Places() == 0 {
			send.Route = planned // It is too late to return the message, so it goes where it would have gone.
		}
		if !ch.DropsDuplicate(send.Once) {
			s.broker.settler.Post(ch, &send)
		}
	}
	tx.settled.Commit(&ch.Departures)
	if stage, reserved, kept := tx.stage, tx.reserved, tx.kept; stage == nil {
		ch.Batch.Reserved += reserved
	} else {
		stage.Commit(ch)
		tx.kept = nil
		s.changes.inBackground(func() error {
			defer s.broker.shared.Store.Release(reserved)
			defer kept.free()
			return stage.Finish()
		})
	}
	for _, request := range tx.requests {
		request()
	}
	tx.finish()
}

// Rollback forgets the transaction's sends, and undoes its settlements. An XA branch that has been
// prepared is left as it is. Any other stays known, so that its transaction manager learns that it has failed.
func (tx *Tx) Rollback() {
	if b := tx.branch; b != nil {
		b.lock(tx.session)
		defer b.unlock(tx.session)
		b.abandon(tx.session)
		return
	}
	tx.rollback()
}

func (tx *Tx) rollback() {
	s := tx.session
	tx.settled.Rollback(&s.changes.pending().Departures)
	if tx.stage != nil {
		tx.stage.Drop(s.changes.pending())
	}
	s.broker.shared.Store.Release(tx.reserved)
	tx.finish()
}

func (tx *Tx) finish() {
	tx.forgetSends()
	tx.kept.free()
	delete(tx.session.transactions, tx)
	*tx = Tx{session: tx.session}
}
