package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core/xa"
)

// XA is a session's side of distributed transactions. Session.Confirm tells when what a method has
// done is safe, and a front-end waits for that before it passes on a refusal too: a transaction manager takes
// "no such branch" to mean that an earlier commit has happened.
//
// A branch is open to the user who began it, and to any other who may send to and consume from all that it has.
// A refusal is an *XAError, except that one for want of rights matches ErrDenied, and one at a limit ErrLimit.
type XA struct {
	session *Session
	// joined are the branches that the session joined while they were open.
	joined map[*branch]*Tx
}

type (
	// XID names a branch of a distributed transaction.
	XID = xa.XID
	// XAError is a refusal with one of XA's codes, which package xa names.
	XAError = xa.Error
)

func refuseXA(code int, xid XID, format string, args ...any) error {
	return &XAError{Code: code, Reason: "the XA branch " + xid.String() + " " + fmt.Sprintf(format, args...)}
}

// Begin begins, joins or resumes a branch, and returns the Tx for this session's work in it. Unless the
// branch has been prepared, it rolls back when the session that began it closes, or one that joined it is lost.
//
// A client that reconnects may replay a branch that has been prepared. Its Tx then drops
// the sends that the duplicate check finds in it, and refuses all else.
func (x *XA) Begin(xid XID) (*Tx, error) {
	if len(xid.Global) > xa.MaxIDBytes || len(xid.Branch) > xa.MaxIDBytes {
		return nil, &XAError{Code: xa.Invalid, Reason: fmt.Sprintf("an XID's global id and branch may have %d bytes each", xa.MaxIDBytes)}
	}
	xid.Global, xid.Branch = strings.Clone(xid.Global), strings.Clone(xid.Branch)
	for {
		b := x.session.broker.branches.find(xid)
		if b == nil {
			var err error
			if b, err = x.newBranch(xid); err != nil {
				return nil, err
			}
		}
		if tx, err := b.join(x.session); tx != nil || err != nil { // Otherwise it has just ended.
			return tx, err
		}
	}
}

func (x *XA) newBranch(xid XID) (*branch, error) {
	s := x.session
	if err := s.checkTransactionLimit(); err != nil {
		return nil, err
	}
	return s.broker.branches.add(&branch{xid: xid, user: s.info.Identity.Name, clientID: s.info.ClientID, beginner: s.id, work: &Tx{mayBePrepared: true}})
}

// Prepare puts a branch's work on the disk, where it stays until it is decided.
// A branch with no work is read-only, and gone.
func (x *XA) Prepare(xid XID) (readOnly bool, err error) {
	err = x.withBranch(xid, func(b *branch) error {
		if b.state == branchPrepared {
			return nil
		}
		if err := b.checkCanCommit(x.session); err != nil {
			return err
		}
		readOnly, err = b.prepare(x.session)
		return err
	})
	return readOnly, err
}

// Commit commits a branch that has been prepared or, in one phase, any other.
func (x *XA) Commit(xid XID, onePhase bool) error {
	s := x.session
	s.changes.awaitBackground() // As in Tx.Commit, but with no lock held.
	return x.withBranch(xid, func(b *branch) error {
		if b.state == branchOpen && !onePhase {
			return refuseXA(xa.OutOfOrder, xid, "has not been prepared")
		}
		if err := b.checkCanCommit(s); err != nil {
			return err
		}
		b.commit(s)
		b.end(s)
		return nil
	})
}

// Rollback rolls a branch back, prepared or not. Its settlements are undone as by Tx.Rollback.
func (x *XA) Rollback(xid XID) error {
	return x.withBranch(xid, func(b *branch) error {
		if b.state == branchDecidedByHand {
			return b.refusal()
		}
		b.rollback(x.session, false)
		b.end(x.session)
		return nil
	})
}

// Forget forgets an operator's decision of a branch.
func (x *XA) Forget(xid XID) error {
	return x.withBranch(xid, func(b *branch) error {
		if b.state != branchDecidedByHand {
			return refuseXA(xa.OutOfOrder, xid, "has no outcome to forget: commit it or roll it back")
		}
		b.dropStage(x.session)
		b.end(x.session)
		return nil
	})
}

// Recover lists the branches that are prepared or were decided by hand, oldest first, as far as the session may decide them.
func (x *XA) Recover() []XID {
	s := x.session
	var xids []XID
	for _, r := range s.broker.branches.records() {
		if s.rights.mayDecide(r) {
			xids = append(xids, r.XID)
		}
	}
	s.changes.awaitOthers()
	return xids
}

// withBranch calls act with a branch locked, and commits what that has done before anyone else can see it.
func (x *XA) withBranch(xid XID, act func(*branch) error) error {
	s := x.session
	if b := s.broker.branches.find(xid); b != nil {
		if b.lock(s); !b.ended.Load() {
			defer b.unlock(s)
			s.changes.awaitOthers()
			if err := b.authorize(s); err != nil {
				return err
			}
			return act(b)
		}
		b.unlock(s)
	}
	s.changes.awaitOthers()
	return refuseXA(xa.Unknown, xid, "is not known")
}

func (x *XA) txIn(b *branch) *Tx { return x.joined[b] }
func (x *XA) leave(b *branch)    { delete(x.joined, b) }

func (x *XA) enter(tx *Tx) {
	if x.joined == nil {
		x.joined = map[*branch]*Tx{}
	}
	x.joined[tx.branch] = tx
}

// hasJoined reports whether at least so many of its branches are still open.
func (x *XA) hasJoined(count int) bool {
	if len(x.joined) >= count { // Other sessions may have finished some.
		maps.DeleteFunc(x.joined, func(b *branch, _ *Tx) bool { return b.ended.Load() || b.record.Load() != nil })
	}
	return len(x.joined) >= count
}

// close rolls back the branches that cannot go on without the session.
func (x *XA) close() {
	s := x.session
	for _, b := range slices.SortedFunc(maps.Keys(x.joined), byBirth) {
		b.lock(s)
		if s.lost || b.beginner == s.id {
			b.abandon(s)
		}
		if b.members--; b.members == 0 && b.state == branchRolledBack {
			b.end(s)
		}
		b.unlock(s)
	}
	x.joined = nil
}
