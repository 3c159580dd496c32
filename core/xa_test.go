package core

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/xa"
	"github.com/ferrymq/ferry/storage"
	memorystore "github.com/ferrymq/ferry/storage/memory"
	"github.com/ferrymq/ferry/storage/transfer"
)

var xid1, xid2 = XID{Format: -7, Global: "g\x00\xff&=", Branch: "1"}, XID{Format: 1, Global: "g"}

func (p *peer) join(xid XID) *Tx {
	p.r.Helper()
	tx, err := p.XA.Begin(xid)
	p.r.must(err)
	return tx
}

func (p *peer) prepare(xid XID) {
	p.r.Helper()
	readOnly, err := p.XA.Prepare(xid)
	p.r.must(err)
	p.r.wantEqual("read-only", readOnly, false)
	p.sync()
}

func (p *peer) decide(xid XID, commit bool) {
	p.r.Helper()
	if commit {
		p.r.must(p.XA.Commit(xid, false))
	} else {
		p.r.must(p.XA.Rollback(xid))
	}
	p.sync()
}

func (r *rig) wantCode(err error, code int) {
	r.Helper()
	if refused, ok := errors.AsType[*XAError](err); !ok || refused.Code != code {
		r.Fatalf("got the error %v, want the XA code %d", err, code)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// branchWork returns the consumer that has acknowledged a job in xid1, which has also sent the results 1 to 3.
func branchWork(r *rig, traits ...trait) *taker {
	r.connect().send("jobs", "job", traits...)
	c := r.listen("jobs")
	tx := c.p.join(xid1)
	r.must(c.Settle(Settlement{Tag: c.take()[0].Tag, Tx: tx}))
	c.p.offerOnce("results", "p", "1 2 3", tx, traits...)
	return c
}

// moveStore restarts the broker on a backup, in a store whose numbers are all different.
func (r *rig) moveStore() {
	var backup bytes.Buffer
	r.must(errorOf(r.Backup(r.Context(), &backup)))
	r.stopBroker()
	r.must(r.disk.Close())
	r.disk = &diskStore{Store: memorystore.New()}
	r.must(storage.ApplyAndWait(r.disk, &storage.Batch{Queues: []storage.Queue{{ID: 1 << 30, Name: "old"}}}))
	verified, err := transfer.OpenBackup(r.Context(), bytes.NewReader(backup.Bytes()))
	r.must(err)
	r.must(errorOf(verified.Restore(r.Context(), r.disk, nil)))
	r.start()
}

// wantOutcome checks all that branchWork has done, or that none of it has been.
func (r *rig) wantOutcome(committed bool) {
	r.Helper()
	results, jobs := "", "job"
	if committed {
		results, jobs = "1 2 3", ""
	}
	r.listen("results").expectToConsume(results)
	got := bodiesOf(r.listen("jobs").consume())
	r.wantEqual("the jobs", strings.TrimRight(got, "'"), jobs)
	r.wantEqual("marked as redelivered", strings.HasSuffix(got, "'"), !committed)
}

func TestAPreparedBranchStaysHiddenThroughAnythingUntilItIsDecided(t *testing.T) {
	events := map[string]func(*rig){
		"nothing": func(*rig) {}, "restarts": func(r *rig) { r.restart(); r.restart() },
		"crashes": func(r *rig) { r.crash(); r.crash() }, "a backup": (*rig).moveStore,
	}
	for name, event := range events {
		for _, pad := range []int{0, 100 << 10} { // The larger are staged before they are prepared.
			for _, commit := range []bool{true, false} {
				t.Run(name, func(t *testing.T) {
					bubble(t, func(r *rig) {
						c := branchWork(r, padded(pad))
						c.p.prepare(xid1)
						r.must(c.p.Close())
						event(r)
						r.listen("jobs,results").expect("")
						r.listenWith("jobs", Subscription{Browse: true}).expect("")
						purged, err := r.Purge(r.Context(), "queue://jobs", Selection{})
						r.wantEqual("the purge", []any{purged.Affected, err}, []any{int64(0), nil})
						r.wantEqual("who holds the job", r.inspect("jobs").Branches[0].XID, xid1.String())
						r.wantEqual("the disk has room for the commit", r.disk.reserved >= 3*int64(pad+1), true)
						for _, p := range r.peers {
							r.must(p.Close())
						}
						p := r.connect()
						r.wantEqual("the recovered", p.XA.Recover(), []XID{xid1})
						r.disk.fill()
						p.decide(xid1, commit)
						r.disk.setRoom(0)
						r.wantEqual("the depth", r.inspect("results").Depth+r.inspect("jobs").Depth == 3, commit)
						r.crash()
						r.wantEqual("the recovered", len(r.connect().XA.Recover()), 0)
						r.wantOutcome(commit)
						r.wantEqual("the stages", r.stages(), 0)
					}, brokerMemory(1<<20))
				})
			}
		}
	}
}

func TestABranchThatIsNotPreparedRollsBackWithItsConnection(t *testing.T) {
	for _, crash := range []bool{false, true} {
		bubble(t, func(r *rig) {
			if c := branchWork(r); crash {
				r.crash()
			} else {
				r.must(c.p.Close())
			}
			r.wantCode(errorOf(r.connect().XA.Prepare(xid1)), xa.Unknown)
			r.wantOutcome(false)
		})
	}
}

func TestSeveralSessionsWorkInABranchAndAnyDecidesIt(t *testing.T) {
	for _, onePhase := range []bool{false, true} {
		bubble(t, func(r *rig) {
			branchWork(r, padded(100<<10))
			joiner, manager := r.connect(), r.connect()
			joiner.offerOnce("results", "other", "4", joiner.join(xid1))
			if !onePhase {
				manager.prepare(xid1)
			}
			r.must(manager.XA.Commit(xid1, onePhase))
			manager.sync()
			r.crash()
			r.listen("results").expectToConsume("1 2 3 4")
			r.listen("jobs").expect("")
		}, brokerMemory(1<<20))
	}
}

func TestABranchThatLostAConnectionCannotCommitThePartOfAnother(t *testing.T) {
	bubble(t, func(r *rig) {
		c, joiner := branchWork(r), r.connect()
		joiner.join(xid1)
		r.must(c.p.Close())
		r.wantCode(joiner.producer("results").Send(build("4"), joiner.join(xid1)), xa.RolledBack)
		r.wantCode(errorOf(joiner.XA.Prepare(xid1)), xa.RolledBack)
		r.wantCode(joiner.XA.Rollback(xid1), xa.Unknown)
		r.wantOutcome(false)
	})
}

func TestWorkersAndTheirManagersRunAtOnce(t *testing.T) {
	const workers, jobs = 4, 25
	bubble(t, func(r *rig) {
		var running sync.WaitGroup
		for w := range workers {
			name := "jobs" + strconv.Itoa(w)
			r.connect().send(name, numbers(0, jobs))
			c, manager, prepared := r.listen(name), r.connect(), make(chan XID)
			producer, deliveries := c.p.producer("results"), c.take()
			running.Go(func() {
				defer close(prepared)
				for i, d := range deliveries {
					xid := XID{Global: name, Branch: strconv.Itoa(i)}
					tx, err := c.p.XA.Begin(xid)
					// Every worker sends the same results.
					err = errors.Join(err, c.Settle(Settlement{Tag: d.Tag, Tx: tx}), producer.SendOnce(build("result"), tx, Sender{ID: "p", Sequence: uint64(i)}))
					if err = errors.Join(err, errorOf(c.p.XA.Prepare(xid))); err != nil {
						r.Error(err)
					}
					prepared <- xid
				}
				_ = c.p.Close() // The rig checks the outcome.
			})
			running.Go(func() {
				for xid := range prepared {
					decide := manager.XA.Rollback
					if len(xid.Branch) > 1 {
						decide = func(xid XID) error { return manager.XA.Commit(xid, false) }
					}
					if err := decide(xid); err != nil {
						r.Error(err)
					}
					r.Stats()
				}
			})
		}
		running.Wait()
		r.pass(time.Second)
		r.wantEqual("the results", r.inspect("results").Depth, int64(jobs-10))
		r.wantEqual("what is left", r.Stats().Waiting(), int64(workers*10+jobs-10))
	})
}

func TestXARefusals(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		for _, err := range []error{errorOf(p.XA.Prepare(xid1)), p.XA.Commit(xid1, true), p.XA.Rollback(xid1), p.XA.Forget(xid1)} {
			r.wantCode(err, xa.Unknown)
		}
		r.wantCode(errorOf(p.XA.Begin(XID{Global: strings.Repeat("x", 65)})), xa.Invalid)
		tx := p.join(xid1)
		r.wantCode(p.XA.Commit(xid1, false), xa.OutOfOrder)
		readOnly, err := p.XA.Prepare(xid1)
		r.wantEqual("an empty branch", []any{readOnly, err}, []any{true, nil})
		r.wantCode(p.producer("q").Send(build("m"), tx), xa.Unknown)

		tx = p.join(xid1)
		r.wantError(p.producer(management).Send(build("m", with("AMQ_SCHEDULER_ACTION", "REMOVEALL")), tx), ErrInvalid)
		p.offerOnce("q", "p", "1", tx)
		tx.Fail(ErrTooLarge)
		r.wantCode(errorOf(p.XA.Prepare(xid1)), xa.RolledBack)

		p.offerOnce("q", "p", "2", p.join(xid1))
		r.disk.fill()
		r.wantCode(errorOf(p.XA.Prepare(xid1)), xa.RolledBack)
		r.disk.setRoom(0)

		p.offerOnce("q", "p", "3", p.join(xid1))
		p.prepare(xid1)
		r.wantCode(p.XA.Forget(xid1), xa.OutOfOrder)
		p.decide(xid1, true)
		r.listen("q").expect("3")
	})
}

func TestTheReplayOfAPreparedBranchAddsNothing(t *testing.T) {
	for _, crash := range []bool{false, true} {
		bubble(t, func(r *rig) {
			if branchWork(r).p.prepare(xid1); crash {
				r.crash()
			}
			p := r.connect()
			tx := p.join(xid1)
			p.offerOnce("results", "p", "1 2 3", tx)
			r.wantCode(p.producer("results").SendOnce(build("4"), tx, Sender{ID: "p", Sequence: 4}), xa.OutOfOrder)
			tx.Fail(ErrTooLate)
			tx.Rollback()
			p.prepare(xid1)
			p.decide(xid1, true)
			p.sendOnce("results", "p", "3")
			r.wantOutcome(true)
		})
	}
}

func TestAMessageStaysWithTheFirstBranchThatTookIt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a b")
		c := r.listen("q")
		c.expect("a b")
		c.settle(Settlement{Tag: 1, Through: true, Tx: c.p.join(xid1)})
		c.p.prepare(xid1)
		c.settle(Settlement{Tag: 2, Through: true, Tx: c.p.join(xid2)})
		c.p.prepare(xid2)
		c.p.decide(xid2, false)
		other := r.listen("q")
		other.expect("") // The consumer is open, and its client delivers b again.
		c.leave()
		other.expect("b'")
	})
}

func TestAPreparedMessageDoesNotExpireAndKeepsItsOutcome(t *testing.T) {
	bubble(t, func(r *rig) {
		durable := func() *taker {
			return r.connectAs(ClientInfo{ClientID: "c"}).subscribe("/topic/t", Subscription{Durable: true, Name: "s"})
		}
		c := durable()
		c.p.send("/topic/t", "waits")
		c.p.send("/topic/t", "done poison", expiringIn(time.Minute))
		c.take()
		c.settle(Settlement{Tag: 2, Tx: c.p.join(xid1)})
		c.settle(Settlement{Tag: 3, Outcome: Reject, Cause: "bad input", Tx: c.p.join(xid1)})
		c.p.prepare(xid1)
		r.pass(time.Hour)
		r.restart()
		r.pass(time.Hour)
		dead := r.listen(dlq)
		dead.expect("")
		r.wantEqual("where it has acknowledged", r.Branches()[0].From, []Address{r.inspect("/topic/t").Subscriptions[0].Address})
		durable().expect("waits'")
		dead.p.decide(xid1, true)
		r.wantProperty(dead.expect("poison")[0], "dlqDeliveryFailureCause", "bad input")
		r.wantEqual("the depth", r.inspect("/topic/t").Depth, int64(1))
	})
}

func TestAPreparedBranchGivesUpItsBodiesWhenMemoryIsShort(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", numbers(0, 20), padded(100<<10))
		c := r.listen("q")
		c.settle(Settlement{Tag: Tag(len(c.take())), Through: true, Tx: c.p.join(xid1)})
		c.p.prepare(xid1)
		r.must(c.p.Close())
		r.pass(time.Minute)
		r.memory.Charge(r.memory.Limit())
		r.pass(time.Second)
		r.memory.Charge(-r.memory.Limit())
		r.wantMemoryUnder(50 << 10)
		r.crash()
		r.wantMemoryUnder(50 << 10)
		r.wantEqual("the messages held", r.inspect("q").Branches[0].Messages, int64(20))
	})
}

func TestAnOperatorsDecisionIsKeptUntilItIsForgotten(t *testing.T) {
	for commit, code := range map[bool]int{true: xa.HeuristicCommit, false: xa.HeuristicRollback} {
		for _, pad := range []int{0, 100 << 10} {
			bubble(t, func(r *rig) {
				c := branchWork(r, padded(pad))
				r.wantError(r.DecideBranch(r.Context(), xid1, commit), ErrInvalid)
				r.wantError(r.DecideBranch(r.Context(), xid2, commit), ErrNotFound)
				c.p.prepare(xid1)
				r.must(r.DecideBranch(r.Context(), xid1, commit))
				r.must(r.DecideBranch(r.Context(), xid1, commit))
				r.wantError(r.DecideBranch(r.Context(), xid1, !commit), ErrInvalid)
				r.wantEqual("delivered again", len(c.take()) == 1, !commit)
				r.crash()
				p := r.connect()
				r.wantEqual("the recovered", p.XA.Recover(), []XID{xid1})
				r.wantEqual("the totals", r.Stats().Branches, BranchTotals{DecidedByHand: 1})
				r.wantCode(p.XA.Commit(xid1, false), code)
				r.wantCode(p.XA.Rollback(xid1), code)
				r.wantOutcome(commit)
				r.must(p.XA.Forget(xid1))
				p.sync()
				r.crash()
				r.wantEqual("the stages", r.stages(), 0)
			}, brokerMemory(1<<20))
		}
	}
}

func TestThatABranchIsUnknownIsConfirmedOnlyOnceItsCommitIsOnDisk(t *testing.T) {
	bubble(t, func(r *rig) {
		first, second := branchWork(r).p, r.connect()
		first.prepare(xid1)
		r.disk.hold(true)
		r.must(first.XA.Commit(xid1, false))
		r.wantCode(second.XA.Commit(xid1, false), xa.Unknown)
		ticket := second.Confirm()
		second.Flush()
		synctest.Wait()
		r.wantEqual("confirmed before the sync", second.Confirmed() >= ticket, false)
		r.disk.hold(false)
		r.wantEqual("confirmed after it", second.Confirmed() >= ticket, true)
	})
}

func TestAnotherUserNeedsTheRightsOnAllThatABranchHas(t *testing.T) {
	bubble(t, func(r *rig) {
		staff, everyone := []string{"staff"}, []string{"*"}
		var err error
		r.auth, err = auth.New(auth.Config{
			Users: []auth.User{{Name: "app", Password: "p", Groups: staff}, {Name: "manager", Password: "p", Groups: staff}, {Name: "guest", Password: "p"}},
			Rules: []auth.Rule{{Destination: list("q")[0], Read: everyone, Write: staff, Admin: staff}},
		})
		r.must(err)
		r.reload()
		as := func(user string) *peer {
			identity, err := r.Login(r.Context(), "127.0.0.1:1", auth.Credentials{User: user, Password: "p"})
			r.must(err)
			return r.connectAs(ClientInfo{Identity: identity})
		}
		app := as("app")
		app.offerOnce("q", "p", "1", app.join(xid1))
		r.wantError(errorOf(as("guest").XA.Begin(xid1)), ErrDenied)
		app.prepare(xid1)
		r.restart()
		guest, manager := as("guest"), as("manager")
		r.wantEqual("what a guest recovers", len(guest.XA.Recover()), 0)
		r.wantError(guest.XA.Rollback(xid1), ErrDenied)
		r.wantEqual("what the manager recovers", manager.XA.Recover(), []XID{xid1})
		manager.decide(xid1, true)
		guest.subscribe("q", Subscription{}).expect("1")
	})
}
