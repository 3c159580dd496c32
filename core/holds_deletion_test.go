package core

import (
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// These tests show that a dead letter which waits for the disk does not go with its queue.

// rejectOnAFullDisk has c reject the message "a", whose dead letter then has to wait.
func (r *rig) rejectOnAFullDisk(c *taker) {
	c.expect("a")
	r.disk.fill()
	c.answer(Reject, "a")
}

func (r *rig) wantDeadLetterOnceThereIsRoom() {
	r.Helper()
	r.pass(time.Hour)
	r.disk.setStatus(storage.Status{})
	r.pass(time.Minute)
	r.listen(dlq).expectToConsume("a")
}

func TestAQueueThatEndsByItselfWaitsForItsDeadLetters(t *testing.T) {
	for _, kind := range []string{"auto-delete", "x-expires", "x-expires, and the message expires"} {
		t.Run(kind, func(t *testing.T) {
			bubble(t, func(r *rig) {
				p, spec := r.connect(), QueueSpec{Name: "q", Durable: true, AutoDelete: kind == "auto-delete"}
				if !spec.AutoDelete {
					spec.Arguments = r.queueArguments("x-expires", message.IntValue(message.Int, 60_000))
				}
				if p.declareAs(spec); kind == "x-expires, and the message expires" {
					p.send("q", "a", expiringIn(time.Second))
					r.disk.fill()
				} else {
					p.send("q", "a")
					c := p.read("q", Subscription{})
					r.rejectOnAFullDisk(c)
					c.leave()
				}
				r.wantDeadLetterOnceThereIsRoom()
				r.wantEqual("exists", r.hasQueue("q"), false)
			})
		})
	}
}

func TestAnAutoDeleteQueueWaitsForTheDeadLettersOfExpiredMessages(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.declareAs(QueueSpec{Name: "q", Durable: true, AutoDelete: true})
		p.send("q", "first")
		c := p.read("q", Subscription{Prefetch: 1})
		p.send("q", "a", expiringIn(time.Second))
		r.disk.fill()
		r.pass(time.Minute)
		c.leave()
		r.wantDeadLetterOnceThereIsRoom()
		r.wantEqual("exists", r.hasQueue("q"), false)
	})
}

func TestAQueueThatOnlyItsDeadLettersKeptStaysOnceDeclaredAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		p, spec := r.connect(), QueueSpec{Name: "q", Durable: true, AutoDelete: true}
		p.declareAs(spec)
		p.send("q", "a")
		c := p.read("q", Subscription{})
		r.rejectOnAFullDisk(c)
		c.leave()
		p.declareAs(spec)
		r.wantDeadLetterOnceThereIsRoom()
		r.wantEqual("exists", r.hasQueue("q"), true)
	})
}

func TestAQueueIsNotDeletedWhileAnotherTriesItsDeadLetters(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a")
		r.rejectOnAFullDisk(r.listen("q"))
		q, _ := r.registry.Look(list("q")[0])
		q.TakeHeld(r.Context(), func(inHand []dispatch.Departure) {
			_, err := r.connect().Queues.Delete("q", false, false)
			r.wantError(err, ErrNoSpace)
			ch := r.settler.NewChange()
			ch.Departures = append(ch.Departures, inHand...)
			r.settler.Settle(ch)
		})
		r.wantDeadLetterOnceThereIsRoom()
	})
}

func TestAQueueIsNotDeletedWithItsDeadLetters(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "a b")
		c := p.subscribe("q", Subscription{Prefetch: 1})
		r.rejectOnAFullDisk(c)
		c.leave()
		purged, err := p.Queues.Purge("q")
		r.wantEqual("purged by a client", []any{purged, err}, []any{int64(1), nil})
		_, err = p.Queues.Delete("q", false, false)
		r.wantError(err, ErrNoSpace)
		_, err = r.Delete(r.Context(), addressOf(list("q")[0]), true)
		r.wantError(err, ErrNoSpace)
		r.wantDeadLetterOnceThereIsRoom()
		_, err = p.Queues.Delete("q", false, false)
		r.must(err)
	})
}

func TestAnOperatorGivesUpDeadLettersByAPurge(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a")
		r.rejectOnAFullDisk(r.listen("q"))
		_, err := r.Purge(r.Context(), addressOf(list("q")[0]), Selection{})
		r.must(err)
		_, err = r.Delete(r.Context(), addressOf(list("q")[0]), true)
		r.must(err)
	})
}

func TestADurableSubscriptionDoesNotEndWithItsDeadLetters(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connectAs(ClientInfo{ClientID: "c"})
		c := p.subscribe("/topic/t", Subscription{Name: "s", Durable: true})
		p.send("/topic/t", "a")
		r.rejectOnAFullDisk(c)
		c.leave()
		r.wantError(p.Unsubscribe("s", false), ErrNoSpace)
		_, err := p.trySubscribe("/topic/other", Subscription{Name: "s", Durable: true})
		r.wantError(err, ErrNoSpace)
		r.wantDeadLetterOnceThereIsRoom()
		r.must(p.Unsubscribe("s", false))
	})
}
