package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/xa"
)

// BranchStats describes an XA branch that is prepared, or that an operator has decided.
type BranchStats struct {
	XID   string   `json:"xid"`
	State xa.State `json:"state"`
	// User and ClientID are those of the connection that began it.
	User     string    `json:"user"`
	ClientID string    `json:"clientId"`
	Prepared time.Time `json:"prepared"`
	// Sends counts the messages that it has sent, and Acknowledged those that it has consumed.
	Sends        int64     `json:"sends"`
	To           []Address `json:"to"`
	Acknowledged int64     `json:"acknowledged"`
	From         []Address `json:"from"`
}

// BranchTotals sums up the BranchStats.
type BranchTotals struct {
	Prepared      int `json:"prepared"`
	DecidedByHand int `json:"decidedByHand"`
	// Oldest is when the first of those that are still prepared was, or zero.
	Oldest time.Time `json:"oldest,omitzero"`
}

// BranchHold is a prepared branch that has acknowledged messages of some queue or subscription.
type BranchHold struct {
	XID      string    `json:"xid"`
	Messages int64     `json:"messages"`
	Prepared time.Time `json:"prepared"`
}

// Branches describes the XA branches that the store has, oldest first.
func (a Admin) Branches() []BranchStats {
	all := []BranchStats{}
	for _, r := range a.broker.branches.records() {
		stats := BranchStats{
			XID: r.XID.String(), State: r.State, User: r.User, ClientID: r.ClientID, Prepared: timeOf(r.PreparedAt),
			Sends: r.Sends, To: []Address{}, From: []Address{},
		}
		for _, d := range r.To {
			stats.To = append(stats.To, addressOf(d))
		}
		for _, source := range r.From {
			address := addressOf(source.Destination)
			if q := a.broker.findSource(source); q != nil {
				address = addressOfQueue(q)
			}
			stats.Acknowledged, stats.From = stats.Acknowledged+source.Messages, append(stats.From, address)
		}
		all = append(all, stats)
	}
	return all
}

func (a Admin) branchTotals() (totals BranchTotals) {
	for _, r := range a.broker.branches.records() {
		if r.State != xa.Prepared {
			totals.DecidedByHand++
		} else if totals.Prepared++; totals.Prepared == 1 {
			totals.Oldest = timeOf(r.PreparedAt)
		}
	}
	return totals
}

// branchHolds describes the branches that hold so many of a queue's messages each, oldest first.
func (a Admin) branchHolds(counts map[string]int64) (holds []BranchHold) {
	for name, count := range counts {
		xid, _ := xa.ParseXID(name)
		if b := a.broker.branches.find(xid); b != nil && b.record.Load() != nil {
			holds = append(holds, BranchHold{name, count, timeOf(b.record.Load().PreparedAt)})
		}
	}
	slices.SortFunc(holds, func(a, b BranchHold) int { return cmp.Or(a.Prepared.Compare(b.Prepared), cmp.Compare(a.XID, b.XID)) })
	return holds
}

// DecideBranch commits a prepared branch or rolls it back, in place of its transaction manager, and returns
// once that is on disk. The manager is told of the outcome when it asks, until the branch is forgotten.
func (a Admin) DecideBranch(ctx context.Context, xid XID, commit bool) error {
	outcome := xa.RolledBackByHand
	if commit {
		outcome = xa.CommittedByHand
	}
	return a.asSession(ctx, func(s *Session) error {
		return s.XA.withBranch(xid, func(b *branch) error {
			switch r := b.record.Load(); {
			case r == nil:
				return refuseXA(xa.OutOfOrder, xid, "has not been prepared")
			case r.State == xa.Prepared:
				b.decideByHand(s, outcome)
			case r.State != outcome:
				return b.refusal()
			}
			return nil
		})
	})
}

// decideByHand writes the outcome in the batch that decides the branch.
func (b *branch) decideByHand(s *Session, outcome xa.State) {
	r, stage, checked := *b.record.Load(), s.broker.settler.NewBranchStage(), b.work.checked
	r.State = outcome
	if stage.SaveBranch(s.changes.pending(), &r); outcome == xa.CommittedByHand {
		b.commit(s)
	} else {
		b.rollback(s, true)
	}
	s.changes.commit()
	b.state, b.stage, b.work.checked = branchDecidedByHand, stage, checked
	b.record.Store(&r)
	s.broker.shared.Log.Warn().Stringer("xid", b.xid).Str("outcome", string(outcome)).Msg("an operator has decided an XA branch")
}

// ForgetBranch forgets an operator's decision, for a transaction manager that will never ask.
func (a Admin) ForgetBranch(ctx context.Context, xid XID) error {
	return a.asSession(ctx, func(s *Session) error { return s.XA.Forget(xid) })
}

// asSession does an operator's work through a session, and waits until it is on disk.
func (a Admin) asSession(ctx context.Context, work func(*Session) error) error {
	s, done := a.broker.innerSession(), make(chan error, 1)
	err := work(s)
	go func() { done <- s.changes.await(s.Confirm()) }() // It ends with the broker at the latest.
	select {
	case syncErr := <-done:
		if refused, ok := errors.AsType[*XAError](err); ok && refused.Code == xa.Unknown {
			err = refuse(ErrNotFound, "%s", refused.Reason)
		} else if ok {
			err = refuse(ErrInvalid, "%s", refused.Reason)
		}
		return cmp.Or(syncErr, err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// innerSession returns a session with every right and no client. It is not among the broker's, and needs no Close.
func (b *Broker) innerSession() *Session {
	return newSession(b, 0, ClientInfo{Trusted: true}, noClient{})
}

type noClient struct{}

func (noClient) Wake(bool)           {}
func (noClient) Resume()             {}
func (noClient) Evict(error)         {}
func (noClient) Idle() time.Duration { return 0 }
