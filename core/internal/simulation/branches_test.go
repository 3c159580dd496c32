package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/xa"
)

// branch is an XA transaction that has been prepared. It is at home until it is decided.
type branch struct {
	*transaction
	history   history
	recovered bool
}

// begin opens a local transaction or a branch.
func (l *life) begin(c *client) {
	var err error
	if c.tx = new(transaction); l.random.IntN(2) == 0 {
		c.tx.Tx, err = c.Begin()
	} else {
		c.tx.xid = core.XID{Format: 1, Global: strconv.Itoa(l.steps)}
		c.tx.Tx, err = c.XA.Begin(c.tx.xid)
	}
	must(l.T, err)
}

// prepare has any client prepare the branch that c has open.
func (l *life) prepare(c *client) {
	tx, manager := c.tx, pick(l.random, l.process.clients[:]...)
	change := l.change(manager, "prepares branch "+tx.xid.Global)
	readOnly, err := manager.XA.Prepare(tx.xid)
	if refused, ok := errors.AsType[*core.XAError](err); ok && refused.Code == xa.RolledBack && (l.watched.full.Load() || l.weather.faulty) {
		l.logf("  which rolls back: %v", err)
		tx.undo()
	} else if must(l.T, err); readOnly != (len(tx.sends)+len(tx.settled) == 0) {
		l.Fatalf("read-only is %v", readOnly)
	} else if !readOnly {
		l.model.branches, manager.stored = append(l.model.branches, &branch{transaction: tx, history: history{{change, home}}}), change
	}
	c.tx = nil
	l.flush(manager)
}

// decide has a client commit a prepared branch, or roll it back.
func (l *life) decide(c *client) {
	prepared := slices.DeleteFunc(slices.Clone(l.model.branches), func(b *branch) bool { return b.history.now() != home })
	if got := c.XA.Recover(); len(got) != len(prepared) {
		l.Fatalf("the broker has the branches %v, and should have %d", got, len(prepared))
	}
	if len(prepared) == 0 {
		c.Flush()
		return
	}
	b, stages := pick(l.random, prepared...), l.watched.stages.Load()
	change := l.change(c, "decides branch "+b.xid.Global)
	if b.history = append(b.history, event{change, gone}); l.random.IntN(3) == 0 {
		l.logf("  by rolling back")
		must(l.T, c.XA.Rollback(b.xid))
		b.undo()
	} else {
		l.apply(c, change, b.transaction)
		must(l.T, c.XA.Commit(b.xid, false))
	}
	if c.stored = change; b.recovered {
		l.seen["branches decided after a restart"]++
	}
	l.endTransaction(c, stages)
}

// restart follows that of the items.
func (b *branch) restart(survived int64) {
	if b.history, b.recovered = b.history.through(survived), true; b.history.now() != home {
		return
	}
	b.settled = slices.DeleteFunc(b.settled, func(s settlement) bool { return !s.persistent })
	for _, s := range b.settled {
		s.held, s.consumer.closed = true, true
	}
}

// rollBackBranches notes how many messages each prepared branch holds, and frees them for the audit to find.
func (a *audit) rollBackBranches(p *process) {
	c := p.clients[0]
	a.prepared = map[string]int{}
	for _, q := range allQueues() {
		detail, _ := p.Inspect(q.address()) // One that does not exist holds nothing.
		for _, hold := range detail.Branches {
			a.prepared[hold.XID] += int(hold.Messages)
		}
	}
	for _, xid := range c.XA.Recover() {
		a.prepared[xid.String()] += 0
		must(a.T, c.XA.Rollback(xid))
	}
}

func (a *audit) misfitOfBranches(change int64) string {
	for _, b := range a.model.branches {
		held, prepared := a.prepared[b.xid.String()]
		if want := b.history.after(change) == home; prepared != want {
			return fmt.Sprintf("that branch %s is prepared should be %v", b.xid.Global, want)
		}
		if want := len(slices.DeleteFunc(slices.Clone(b.settled), func(s settlement) bool { return !s.persistent })); prepared && held != want {
			return fmt.Sprintf("branch %s should hold %d messages, and holds %d", b.xid.Global, want, held)
		}
	}
	return ""
}
