package openwire

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/xa"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
)

const (
	xaException = "javax.transaction.xa.XAException"
	// readOnlyVote is XA_RDONLY, and managerError is XAER_RMERR.
	readOnlyVote, managerError = 3, -3
	// spareBranches is how many branches that were refused, or have been decided elsewhere, a client may leave unended.
	spareBranches = 1024
)

// takeInBranch answers a step of an XA branch, which belongs to the broker. The
// connection only keeps its part in that, from each Begin until the End that matches it.
func (s *step) takeInBranch() error {
	c, xid := s.conn, core.XID{Format: s.key.Format, Global: s.key.Global, Branch: s.key.Branch}
	response := wire.Response{CorrelationID: s.header.CommandID}
	answer, t := wire.Structure(&response), c.transactions[s.key]
	var err error
	switch {
	case s.kind == wire.Recover:
		answer = &wire.DataArrayResponse{Response: response, Data: idsOf(c.Session.XA.Recover())}
	case s.key.Kind != wire.TypeXATransactionID:
		return errors.New("the step names no transaction")
	case s.kind == wire.Begin:
		return s.join(xid, t)
	case s.kind == wire.End:
		return s.leave(t)
	case s.kind == wire.Prepare:
		vote := &wire.IntegerResponse{Response: response}
		var readOnly bool
		if readOnly, err = c.Session.XA.Prepare(xid); readOnly {
			vote.Result = readOnlyVote
		}
		answer = vote
	case s.kind == wire.CommitOnePhase, s.kind == wire.CommitTwoPhase:
		err = c.Session.XA.Commit(xid, s.kind == wire.CommitOnePhase)
	case s.kind == wire.Rollback:
		err = c.Session.XA.Rollback(xid)
	case s.kind == wire.Forget:
		err = c.Session.XA.Forget(xid)
	default:
		return fmt.Errorf("an XA branch has no step %d", s.kind)
	}
	if err == nil && t != nil {
		c.end(s.key, t)
	}
	switch {
	case isPassing(err), !s.header.ResponseRequired:
		return err
	case err != nil: // This waits too, since a manager takes "no such branch" to mean that an earlier commit is safe.
		c.logRefusal(err)
		answer = &wire.ExceptionResponse{Response: response, Exception: c.exceptionOf(forManager(err))}
	}
	c.reply(frontend.ForEverything, answer)
	return nil
}

// join keeps a refusal for the End, since the Java client does not wait for the answer to a Begin.
func (s *step) join(xid core.XID, t *transaction) error {
	c := s.conn
	if limit := c.Broker.Limits().TransactionsPerSession; len(c.transactions) >= limit+spareBranches {
		return fatalError{fmt.Errorf("the connection has begun %d transactions and not ended them", len(c.transactions))}
	}
	tx, err := c.Session.XA.Begin(xid)
	if err != nil && s.header.ResponseRequired {
		return forManager(err)
	}
	if t == nil {
		t = s.begin(tx)
	}
	if t.joins++; err != nil {
		t.refusal, t.ended = err, true
	} else if t.refusal == nil {
		t.tx = tx
	}
	c.confirm(&s.header, frontend.ForNothing)
	return nil
}

func (s *step) leave(t *transaction) error {
	if t != nil {
		if t.joins--; t.joins == 0 {
			s.conn.checkReplay(t, s.header.CommandID)
			s.conn.end(s.key, t)
		}
		if t.refusal != nil {
			return forManager(t.refusal)
		}
	}
	s.conn.confirm(&s.header, frontend.ForNothing)
	return nil
}

// forManager spells an error so that the client gives its transaction manager the code.
func forManager(err error) error {
	reason, code := err.Error(), managerError
	if refusal, ok := errors.AsType[*xa.Error](err); ok {
		reason, code = refusal.Reason, refusal.Code
	}
	return withClass(xaException, errors.New(reason+"; xaErrorCode:"+strconv.Itoa(code)))
}

func idsOf(xids []core.XID) []wire.Structure {
	ids := []wire.Structure{} // The Java client fails on null.
	for _, xid := range xids {
		ids = append(ids, &wire.TransactionID{Kind: wire.TypeXATransactionID, Format: xid.Format, Global: xid.Global, Branch: xid.Branch})
	}
	return ids
}
