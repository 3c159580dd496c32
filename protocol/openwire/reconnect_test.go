package openwire

import (
	"strings"
	"testing"
	"time"

	"github.com/ferrymq/ferry/core"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
)

// comeBack has a consumer receive some messages, and then the same on a new socket.
func (r *rig) comeBack(bodies, again string) (p *peer, before, after []*wire.MessageDispatch) {
	r.Helper()
	old := r.connect()
	old.send("q", bodies)
	info := old.consumerInfo("q", int32(len(bodies)+1)/2)
	old.call(info)
	before = old.wantMessages(bodies)
	p = old.reconnect()
	p.call(info)
	return p, before, p.wantMessages(again)
}

func poisonOf(cause string, deliveries ...*wire.MessageDispatch) *wire.MessageAck {
	a := ackOf(wire.AckPoison, deliveries...)
	a.PoisonCause = wire.Exception{Class: "java.lang.Throwable", Message: cause}
	return a
}

func asDuplicate(d *wire.MessageDispatch) *wire.MessageAck {
	return poisonOf("Suppressing duplicate delivery on connection, consumer ID:c1:1:1", d)
}

// asExpected is what the client says of a delivery that it drops because its transaction has the message.
func asExpected(d *wire.MessageDispatch) *wire.MessageAck {
	return &wire.MessageAck{Kind: wire.AckDelivered, Consumer: d.Consumer, Last: d.Message.ID, Count: 1}
}

func asSpent(deliveries ...*wire.MessageDispatch) *wire.MessageAck {
	return poisonOf("Delivery[7] exceeds redelivery policy limit:RedeliveryPolicy {}, cause:null", deliveries...)
}

// commitOf acknowledges deliveries in a new transaction, and returns its commit.
func (p *peer) commitOf(deliveries ...*wire.MessageDispatch) *wire.TransactionInfo {
	tx := p.begin()
	p.write(within(tx, ackOf(wire.AckStandard, deliveries...)))
	return stepOf(tx, wire.CommitOnePhase)
}

// wantLeft ends the connection, and looks at what its queue and the dead-letter queue then have.
func (p *peer) wantLeft(queued, dead string) {
	p.r.Helper()
	p.call(&wire.RemoveInfo{Object: p.connectionID(), LastDelivered: wire.NoneDelivered})
	p.r.wantHeld("q", queued)
	p.r.wantHeld("ActiveMQ.DLQ", dead)
}

func TestADuplicateIsConsumedByTheTransactionThatHasItsOldCopy(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, before, after := r.comeBack("a b c", "a' b' c'")
		tx := p.begin()
		p.write(asDuplicate(after[0]))
		time.Sleep(time.Hour)
		p.write(within(tx, ackOf(wire.AckStandard, before[0], after[1], after[2])))
		p.call(stepOf(tx, wire.CommitOnePhase))
		p.wantLeft("", "")
	})
}

func TestADuplicateThatNoTransactionConsumesComesAgain(t *testing.T) {
	for _, drop := range []func(*wire.MessageDispatch) *wire.MessageAck{asDuplicate, asExpected} {
		inBubble(t, setup{}, func(r *rig) {
			p, _, after := r.comeBack("a b c", "a' b' c'")
			p.write(drop(after[1]))
			commit := p.commitOf(after[0], after[2])
			again := p.wantMessages("b'")
			p.call(commit)
			p.call(p.commitOf(again...))
			p.wantLeft("", "")
		})
	}
}

func TestADuplicateThatItsProgramHasFinishedWithIsADeadLetter(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, _, after := r.comeBack("a b c", "a' b' c'")
		p.write(asDuplicate(after[0]))
		p.call(ackOf(wire.AckStandard, after[1]))
		r.wantHeld("ActiveMQ.DLQ", "a")
		p.write(asDuplicate(after[2]))
		r.wantHeld("ActiveMQ.DLQ", "a")
		time.Sleep(oldCopyPatience)
		p.wantLeft("", "a c")
	})
}

func TestLongAfterAReconnectionADuplicateIsADeadLetterAtOnce(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, _, after := r.comeBack("a", "a'")
		time.Sleep(oldCopyLife)
		p.write(asDuplicate(after[0]))
		p.wantLeft("", "a")
	})
}

func TestADuplicateTakesNoPlaceInThePrefetch(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, _, after := r.comeBack("a", "a'")
		p.send("q", "b c d")
		p.write(asDuplicate(after[0]))
		p.write(ackOf(wire.AckStandard, p.wantMessages("b")...))
		p.wantMessages("c")
	})
}

func TestADuplicateDoesNotAnswerAPull(t *testing.T) {
	for _, p := range []func(*rig) *peer{(*rig).connect, func(r *rig) *peer { return r.connect().reconnect() }} {
		inBubble(t, setup{}, func(r *rig) {
			p := p(r)
			p.send("q", "a b")
			p.write(&wire.MessagePull{Consumer: p.consume("q", 0)})
			p.write(asDuplicate(p.wantMessages("a")[0]))
			p.wantMessages("b")
		})
	}
}

func TestOfTwoCopiesOnlyOneCommits(t *testing.T) {
	for count, left := range map[int]string{1: "b'", 2: "b''"} {
		inBubble(t, setup{}, func(r *rig) {
			p, before, after := r.comeBack("a b", "a' b'")
			p.call(p.commitOf(before[0]))
			p.wantRefused(p.commitOf(after[:count]...), rolledBack, "acknowledgement")
			p.wantLeft(left, "")
		})
	}
}

func TestOldCopiesConsumeNothingBetweenThemThatTheClientDoesNotHave(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, before, after := r.comeBack("a b c", "a' b' c'")
		p.write(asExpected(after[0]))
		p.write(asExpected(after[2]))
		p.wantRefused(p.commitOf(before...), rolledBack, "range")
		p.write(asExpected(after[1]))
		p.call(p.commitOf(before...))
		p.wantLeft("", "")
	})
}

func TestMessagesThatTheClientGivesUpBecauseOfAnOldCopyComeAgain(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, before, after := r.comeBack("a b c", "a' b' c'")
		batch := []*wire.MessageDispatch{before[0], after[0], after[1]}
		p.wantRefused(p.commitOf(batch...), rolledBack, "range")
		p.write(asSpent(batch...))
		again := p.wantMessages("a'' b''")

		tx := p.begin()
		p.write(within(tx, ackOf(wire.AckStandard, after[2], again[0], again[1])))
		p.call(stepOf(tx, wire.Rollback))
		p.write(asSpent(after[2], again[0], again[1]))
		p.wantLeft("", "c a b")
	})
}

func TestAClientThatNeverGivesUpAnOldCopyIsMadeToReconnect(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, before, after := r.comeBack("a", "a'")
		p.call(p.commitOf(before...))
		for range maxMismatches {
			p.wantRefused(p.commitOf(after...), rolledBack, "acknowledgement")
		}
		p.commitOf(after...)
		p.wantClosed()
	})
}

func TestAClientThatNeverGivesUpTwoCopiesInOneTransactionCommitsInTheEnd(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, before, after := r.comeBack("a b c", "a' b' c'")
		batch := []*wire.MessageDispatch{before[0], after[0], after[1]}
		for range maxMismatches {
			p.wantRefused(p.commitOf(batch...), rolledBack, "range")
		}
		p.call(p.commitOf(batch...))
		r.wantLogged("received twice")
		p.wantLeft("c'", "")
	})
}

func TestRedeliveriesComeAfterTheRollbackThatWaitedForTheReconnection(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		old := r.connect()
		old.send("q", "a")
		p := old.reconnect()
		p.consume("q", 1)
		closed := p.consume("q", 1)
		tx := p.begin()
		time.Sleep(restTime / 2)
		p.call(&wire.RemoveInfo{Object: closed, LastDelivered: wire.NoneDelivered})
		p.call(stepOf(tx, wire.Rollback))
		p.wantMessages("a")
	})
}

// restoreWatcher comes back as the Java client does, with a prefetch for the consumer that watches temporary destinations.
func (r *rig) restoreWatcher(prefetch int32) *peer {
	p := r.connect().reconnect()
	watcher := p.consumerInfo("topic://"+tempQueueTopic+","+tempTopicTopic, prefetch)
	watcher.Consumer.Session = connectionSession
	p.call(watcher)
	return p
}

func TestAClientThatKeepsItsPrefetchBackIsRemindedAndThenMadeToReconnect(t *testing.T) {
	for _, heeds := range []bool{true, false} {
		inBubble(t, setup{}, func(r *rig) {
			p := r.restoreWatcher(0)
			consumer := p.consume("q", 0)
			time.Sleep(prefetchPatience)
			if reminder := want[*wire.MessageDispatch](p); reminder.Consumer == consumer {
				r.Fatal("the reminder would end the consumer's receive")
			}
			if heeds {
				p.write(&wire.ConsumerControl{Consumer: consumer, Prefetch: 10})
				time.Sleep(time.Hour)
				p.wantNothing()
				return
			}
			time.Sleep(prefetchPatience)
			p.wantClosed()
			r.wantLogged("has not given its consumers their prefetch back")
		})
	}
}

func TestAClientIsNotBlamedForAPrefetchThatIsUnread(t *testing.T) {
	large := strings.Repeat(".", 2*maxParkedBytes)
	for name, block := range map[string]func(*rig, *peer) (unblock func()){
		"behind sends that wait": func(r *rig, p *peer) func() {
			p.send("full", big("a"))
			p.write(p.message(1, "full", big("b")))
			return func() { r.drain("full", "a b") }
		},
		"behind a message that there is no memory to read": func(r *rig, _ *peer) func() {
			other, err := r.broker.Connect(core.ClientInfo{}, idleClient{})
			r.must(err)
			other.Reserve(int(r.broker.Limits().MemoryBytes))
			return func() { r.must(other.Close()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, roomForOne(nil), func(r *rig) {
				p := r.restoreWatcher(0)
				p.consume("q", 0)
				unblock := block(r, p)
				sent := p.upload(p.message(1, "other", large))
				time.Sleep(10 * prefetchPatience)
				p.wantNothing()

				unblock()
				p.wantResponse(sent)
				time.Sleep(prefetchPatience)
				want[*wire.MessageDispatch](p) // The reminder comes once it is deserved.
			})
		})
	}
}

type idleClient struct{ core.Client }

func (idleClient) Wake(bool)   {}
func (idleClient) Evict(error) {}

func TestAClientWhoseConsumersLackNothingIsLeftAlone(t *testing.T) {
	for _, prefetch := range []struct{ watcher, consumer int32 }{{1000, 0}, {0, 10}} {
		inBubble(t, setup{}, func(r *rig) {
			p := r.restoreWatcher(prefetch.watcher)
			p.consume("q", prefetch.consumer)
			time.Sleep(time.Hour)
			p.wantNothing()
		})
	}
}

func TestAReplayedTransactionWhoseAcknowledgementsWereLostDoesNotCommit(t *testing.T) {
	for name, c := range map[string]struct {
		sendsIn, lostCommands int64
		commits               bool
	}{
		"that only consumed":                    {0, 1, false},
		"that consumed and sent":                {1, 1, false},
		"of which nothing is missing":           {1, 0, true},
		"of a session that has no consumer too": {2, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, setup{}, func(r *rig) {
				p, _, _ := r.comeBack("a", "a'")
				tx := wire.TransactionID{Kind: wire.TypeLocalTransactionID, Connection: p.connectionID(), Number: 1}
				p.call(stepOf(tx, wire.Begin))
				if c.sendsIn != 0 {
					p.write(within(tx, p.message(c.sendsIn, "results", "r")))
				}
				if p.numbers += c.lostCommands; c.commits {
					p.call(stepOf(tx, wire.CommitOnePhase))
					r.wantHeld("results", "r")
				} else {
					p.wantRefused(stepOf(tx, wire.CommitOnePhase), rolledBack, "lost")
					r.wantHeld("results", "")
				}
				tx = p.begin()
				p.call(stepOf(tx, wire.CommitOnePhase))
			})
		})
	}
}

func TestAReplayedRollbackDoesNotEndTheReplay(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		p, _, _ := r.comeBack("a", "a'")
		p.call(stepOf(p.begin(), wire.Rollback))
		p.wantRefused(stepOf(p.begin(), wire.CommitOnePhase), rolledBack, "lost")
	})
}

func TestAReplayedBranchWhoseAcknowledgementsWereLostIsNotPrepared(t *testing.T) {
	inBubble(t, setup{}, func(r *rig) {
		old, prepared, lost := r.connect(), branch("prepared"), branch("lost")
		old.send("q", "a b")
		info := old.consumerInfo("q", 2)
		old.call(info)
		got := old.wantMessages("a b")
		old.workIn(prepared, ackOf(wire.AckStandard, got[0]))
		old.wantVote(prepared, 0)
		old.workIn(lost, ackOf(wire.AckStandard, got[1]))

		p := old.reconnect()
		p.call(info)
		p.workIn(prepared)
		p.wantVote(prepared, 0)
		p.workIn(lost)
		p.wantRefused(stepOf(lost, wire.Prepare), xaException, "were lost with the connection's earlier socket; xaErrorCode:100")
		p.wantMessages("b'")
	})
}
