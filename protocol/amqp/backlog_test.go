package amqp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/core/policy"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
)

// smallQueues hold two messages of 40,000 bytes, and not a third.
func smallQueues(s *setup) {
	s.policy.QueueCursor, s.policy.MemoryLimitBytes = policy.VMCursor, 100_000
}

func bulky(labels string) (messages [][]byte) {
	for _, label := range strings.Fields(labels) {
		messages = append(messages, padded(label, 40_000))
	}
	return messages
}

// consume accepts messages one at a time, and returns their bodies.
func (r *rig) consume(address string) string {
	p := r.connect().attach(receiverFrom(0, address))
	var bodies []string
	for id := uint32(0); len(p.grant(0, 1).heard()) > 0; id++ {
		bodies = append(bodies, strings.TrimSpace(p.last().Body.Data()))
		p.settle(id, id, accepted)
	}
	p.close()
	return strings.Join(bodies, " ")
}

func TestProducerFeelsALimitAsCredit(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"))
		var sent []string
		for p.credit(0) > 0 && len(sent) < 1000 {
			sent = append(sent, fmt.Sprint(len(sent)))
			p.send(0, padded(sent[len(sent)-1], 1000))
		}
		if len(sent) < 50 || len(sent) > 100+firstCredit {
			r.t.Errorf("the credit ran out after %d messages", len(sent))
		}
		equal(r.t, "consumed", r.consume("q"), strings.Join(sent, " "))
		if p.credit(0) == 0 {
			r.t.Error("the credit did not come back")
		}
	})
}

func TestBlockedLinkHoldsUpNeitherOtherLinksNorAcks(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "full"), senderTo(1, "other"), receiverFrom(2, "full"))
		p.send(0, bulky("a b c d")...)
		p.heard()
		p.send(1, text("free"))
		p.want("accepted 4")
		for id := range uint32(2) {
			p.grant(2, 1).want(fmt.Sprintf("transfer 2 #%d *", id))
			p.settle(id, id, accepted)
			p.want(fmt.Sprint("accepted ", id+2))
		}
		equal(r.t, "left", r.consume("full"), "c d")
	})
}

func TestTransferBeyondWithheldCreditDetachesTheLink(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"))
		p.send(0, bulky("a b c")...)
		for p.credit(0) > 0 {
			p.send(0, text("parked"))
		}
		p.heard()
		p.send(0, text("one too many"))
		p.want("detach 0 closed amqp:link:transfer-limit-exceeded: *")
		equal(r.t, "those that were accepted", r.consume("q"), "a b")
	})
}

func TestReadingPausesAtTheBoundOnParkedBytes(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"))
		sent := make(chan struct{}, 100)
		go func() {
			for i := range 12 {
				p.send(0, padded(fmt.Sprint(i), 1<<20))
				sent <- struct{}{}
			}
		}()
		synctest.Wait()
		equal(r.t, "messages read", len(sent), 1+maxParkedBytes>>20)
		equal(r.t, "consumed", r.consume("q"), "0 1 2 3 4 5 6 7 8 9 10 11")
	})
}

func TestAbortedDeliveryBehindAParkedOneCountsNoLonger(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "full"), senderTo(1, "full"), senderTo(2, "other"))
		p.send(0, bulky("a b c")...)
		p.heard()
		p.sendAs(wire.Transfer{More: true}, padded("aborted", maxParkedBytes-1<<20))
		p.write(p.frame(nil, wire.Transfer{Aborted: true}, nil))
		go func() {
			p.send(1, padded("d", 2<<20))
			p.send(2, text("free"))
		}()
		synctest.Wait()
		p.want("accepted 5")
		equal(r.t, "consumed", r.consume("full"), "a b c d")
	})
}

func TestManyBlockedConnectionsShareOneBoundOnParkedBytes(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		const connections, each = 16, 7
		var senders []*peer
		for range connections {
			senders = append(senders, r.connect().attach(senderTo(0, "q")))
		}
		sent := make(chan struct{}, connections*each)
		for _, p := range senders {
			go func() {
				for range each {
					p.send(0, padded("m", 1<<20))
					sent <- struct{}{}
				}
			}()
			synctest.Wait()
		}
		if most := 4*maxParkedBytes>>20 + 2*connections; len(sent) > most {
			r.t.Errorf("%d MiB were read, want at most %d", len(sent), most)
		}
		equal(r.t, "consumed", strings.Count(r.consume("q"), "m"), connections*each)
	})
}

func TestBlockedLargeMessagesAreBoundedTogether(t *testing.T) {
	const connections, size, memory = 12, 9 << 20, 32 << 20
	for name, ahead := range map[string][][]byte{"first in line": nil, "behind a small one": bulky("m")} {
		scenario(t, func(s *setup) {
			smallQueues(s)
			s.settings.Limits.MemoryBytes, s.settings.Limits.MessageBytes = memory, 10<<20
		}, func(r *rig) {
			var senders []*peer
			for range connections {
				senders = append(senders, r.connect().attach(senderTo(0, "q")))
			}
			r.put("q", bulky("a b")...)
			messages, read := append(ahead, padded("m", size)), make(chan struct{}, connections)
			for _, p := range senders {
				go func() {
					p.send(0, messages...)
					read <- struct{}{}
				}()
				synctest.Wait()
			}
			if most := memory/2/size + 2; len(read) > most {
				r.t.Errorf("%s: %d were read whole, want at most %d", name, len(read), most)
			}
			equal(r.t, name+": consumed", strings.Count(r.consume("q"), "m"), connections*len(messages))
		})
	}
}

func TestPausedConnectionLeavesOthersTheirTurnToFinishALargeMessage(t *testing.T) {
	const memory = 32 << 20
	scenario(t, func(s *setup) {
		smallQueues(s)
		s.settings.Limits.MemoryBytes, s.settings.Limits.MessageBytes = memory, 10<<20
	}, func(r *rig) {
		var senders []*peer
		for range 3 {
			senders = append(senders, r.connect().attach(senderTo(0, "full")))
		}
		r.put("full", bulky("a b")...)
		// Three of these take all the memory for messages that are being read.
		large := padded("m", memory/2/3+1)
		senders[0].send(0, large)
		senders[1].send(0, large)
		go senders[2].send(0, large, large)
		synctest.Wait()

		p := r.connect().attach(senderTo(0, "other"))
		go p.send(0, padded("free", 1<<20))
		synctest.Wait()
		p.want("accepted 0")
		equal(r.t, "consumed", r.consume("full"), "a b m m m m")
	})
}

// blockOwnQueue has a client send twice what a queue holds, and then accept the first message.
func (r *rig) blockOwnQueue() *peer {
	p := r.connect().attach(senderTo(0, "own"), receiverFrom(1, "own"))
	p.grant(1, 1).send(0, bulky("a b c d")...)
	p.heard()
	go p.settle(0, 0, accepted)
	synctest.Wait()
	return p
}

func TestAcksAreReadAgainOnceOthersHaveLeftTheSharedBound(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		var senders []*peer
		for range 5 {
			senders = append(senders, r.connect().attach(senderTo(0, "q")))
		}
		for _, p := range senders {
			go p.send(0, slices.Repeat([][]byte{padded("m", 1<<20)}, 8)...)
			synctest.Wait()
		}
		p := r.blockOwnQueue()
		p.want()
		r.consume("q")
		p.want("accepted 2")
	})
}

func TestOneConnectionCannotFillTheSharedBound(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		r.connect().attach(senderTo(0, "q")).send(0, padded("a", 40_000), padded("b", 5*maxParkedBytes))
		r.blockOwnQueue().want("accepted 2")
	})
}

func TestSendFailIfNoSpaceRejects(t *testing.T) {
	scenario(t, func(s *setup) {
		smallQueues(s)
		s.settings.Limits.WhenFull = policy.WhenFull{Fail: true, After: 5 * time.Second}
	}, func(r *rig) {
		r.put("q", bulky("a b")...)
		p := r.connect().attach(senderTo(0, "q"))
		if p.credit(0) == 0 {
			r.t.Fatal("a producer that is to be refused has no credit to try")
		}
		p.send(0, bulky("c")...)
		time.Sleep(4 * time.Second)
		p.want()
		time.Sleep(2 * time.Second)
		p.want("rejected 0 amqp:resource-limit-exceeded: *")
	})
}

func TestParkedPresettledMessagesOutliveTheirLinkAndBrieflyTheirConnection(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(senderTo(0, "q"), senderTo(1, "q"), senderTo(2, "q"))
		p.sendAs(wire.Transfer{Settled: true}, bulky("a b c d")...)
		p.detach(0, true)
		time.Sleep(2 * parkedGrace)
		equal(r.t, "after a detach", r.consume("q"), "a b c d")

		p.sendAs(wire.Transfer{Handle: 1, Settled: true}, bulky("e f g")...)
		p.write(new(wire.Close).Append(nil))
		p.want()
		equal(r.t, "after a close", r.consume("q"), "e f g")
		p.want("close", "hang-up")

		p = r.connect().attach(senderTo(0, "q"))
		p.sendAs(wire.Transfer{Settled: true}, bulky("h i j")...)
		p.write(new(wire.Close).Append(nil))
		time.Sleep(parkedGrace + time.Second)
		p.want("close amqp:resource-limit-exceeded: 1 pre-settled *", "hang-up")
		if log := r.log.String(); !strings.Contains(log, "pre-settled AMQP messages were dropped") {
			r.t.Errorf("the log does not say so:\n%s", log)
		}
	})
}

func TestBlockedRelayLinkLeavesNoBlockedProducerBehind(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		r.put("q", bulky("a b")...)
		p := r.connect()
		stalls := func() int { return strings.Count(r.log.String(), "producer blocked") }
		for range 2 {
			before := stalls()
			p.attach(senderTo(0, "")).send(0, join((&wire.Properties{To: "q"}).Append(nil), bulky("c")[0]))
			p.detach(0, true)
			equal(r.t, "stalls that have begun", stalls()-before, 1)
		}
		equal(r.t, "consumed", r.consume("q"), "a b")
	})
}

func TestCommitWaitsForItsParkedSends(t *testing.T) {
	scenario(t, smallQueues, func(r *rig) {
		p := r.connect().attach(coordinatorOn(0), senderTo(1, "q"))
		p.declare(0, "1")
		p.sendAs(wire.Transfer{Handle: 1, Settled: true}, bulky("a b c")...)
		p.sendIn("1", 1, text("d"))
		p.discharge(0, "1", false)
		p.want()
		equal(r.t, "consumed", r.consume("q"), "a b c d")
		p.want("accepted 4 txn 1", "accepted 5")
	})
}
