package core

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/storage"
)

func TestNothingIsConfirmedOrDeliveredBeforeItsSync(t *testing.T) {
	bubble(t, func(r *rig) {
		c, p, other := r.listen("q"), r.connect(), r.connect()
		producer, bystander := p.producer("q"), r.listen("elsewhere")
		r.disk.hold(true)
		r.must(producer.Send(build("stored"), nil))
		ticket := p.ConfirmSend()
		p.Flush()
		for _, to := range []string{"q", "elsewhere"} {
			r.must(other.producer(to).Send(build("behind", transient), nil))
		}
		other.Flush()
		c.expect("")
		bystander.expect("behind")
		if p.Confirmed() >= ticket {
			r.Fatal("confirmed before the sync")
		}
		r.disk.hold(false)
		c.expect("stored behind")
		if p.Confirmed() < ticket {
			r.Fatal("not confirmed after the sync")
		}
	})
}

func TestAsyncSendIsConfirmedAtOnceButACommitIsNot(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connectAs(ClientInfo{AsyncSend: true})
		producer := p.producer("q")
		r.disk.hold(true)
		r.must(producer.Send(build("a"), nil))
		send := p.ConfirmSend()
		p.Flush()
		all := p.Confirm()
		p.Flush()
		if synctest.Wait(); p.Confirmed() < send || p.Confirmed() >= all {
			r.Fatalf("confirmed %d, with the tickets %d and %d", p.Confirmed(), send, all)
		}
	})
}

func TestAConsumerThatKeepsUpNeedsNoSyncOfItsOwn(t *testing.T) {
	bubble(t, func(r *rig) {
		c, p := r.listen("q"), r.connect()
		before := r.disk.syncs
		for range 10 {
			p.send("q", "m")
			r.must(c.Settle(Settlement{Tag: c.expect("m")[0].Tag}))
			c.p.Flush()
		}
		if syncs := r.disk.syncs - before; syncs != 10 {
			r.Errorf("10 messages took %d syncs", syncs)
		}
	})
}

func TestACrashKeepsWhatWasConfirmedAndMarksWhatMayHaveBeenSeen(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "acked seen")
		p.send("q", "lost", transient)
		p.send("untouched", "fresh")
		c := r.listen("q")
		c.expect("acked seen lost")
		c.answer(Accept, "acked")
		r.crash()
		r.connect().send("q", "new")
		r.listen("q").expect("seen' new")
		r.listen("untouched").expect("fresh")
	})
}

func TestACleanStopMarksExactlyWhatWasDelivered(t *testing.T) {
	bubble(t, func(r *rig) {
		r.connect().send("q", "a released b c")
		c := r.listenWith("q", Subscription{Credit: true})
		c.Grant(2)
		c.expect("a released")
		c.answer(Release, "released")
		r.restart()
		r.listen("q").expect("a' released b c")
		r.restart()
		r.listen("q").expect("a'' released' b' c'")
	})
}

func TestAutoAckConsumesWhatWasWrittenAndNoMore(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		p.send("q", "a b c")
		c := r.listenWith("q", Subscription{AutoAck: true, Prefetch: 1})
		c.expect("a b c")
		p.send("q", "untaken")
		c.written(1)
		c.leave()
		c.written(2) // It was in the writer's buffer when the subscription ended.
		r.must(c.p.Close())
		r.crash()
		r.listen("q").expect("c' untaken")
	})
}

func TestDurableSubscriptions(t *testing.T) {
	me, durable := ClientInfo{ClientID: "me", Sole: true}, Subscription{Durable: true, Name: "d", Selector: "k = 'v'"}
	bubble(t, func(r *rig) {
		r.connectAs(me).subscribe("/topic/t.>", durable).leave()
		r.crash()
		r.connect().send("/topic/t.a", "wanted", with("k", "v"))
		r.connect().send("/topic/t.a", "unwanted")
		r.crash()

		p := r.connectAs(me)
		if found, ok := p.FindSubscription("d", false); !ok || found.Selector != durable.Selector {
			r.Fatalf("found %+v", found)
		}
		c := p.subscribe("/topic/t.>", durable)
		if d := c.expect("wanted")[0]; d.Destination.String() != "topic://t.a" {
			r.Errorf("it came from %s", d.Destination)
		}
		_, err := p.trySubscribe("/topic/t.>", durable)
		r.wantError(err, ErrInUse)
		r.wantError(p.Unsubscribe("d", false), ErrInUse)
		c.leave()

		c = p.subscribe("/topic/t.>", Subscription{Durable: true, Name: "d"})
		c.expect("") // Another selector starts afresh.
		c.leave()
		r.must(p.Unsubscribe("d", false))
		p.sync()
		r.crash()
		r.wantError(r.connectAs(me).Unsubscribe("d", false), ErrNotFound)
	})
}

func TestNothingIsDeliveredPastTheLease(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.listen("q")
		r.connect().send("q", "a")
		r.disk.setStatus(storage.Status{LeaseEnds: time.Now().Add(-time.Second)})
		c.p.Ready(nil)
		c.expect("")
		if r.Ready() == nil {
			r.Error("the broker says that it is ready")
		}
		r.disk.setStatus(storage.Status{LeaseEnds: time.Now().Add(time.Hour)})
		if r.pass(time.Second); len(c.p.Ready(nil)) != 1 {
			r.Error("the consumer was not listed when the lease came back")
		}
		c.expect("a")
	})
}

func TestWhatAFencedStoreLeavesInDoubtIsNoRefusal(t *testing.T) {
	bubble(t, func(r *rig) {
		session := r.innerSession()
		r.disk.hold(true)
		session.changes.awaitOthers()
		ticket := session.Confirm()
		session.Flush()
		r.disk.held[0].Done(storage.ErrFenced)
		r.disk.held = nil
		r.disk.hold(false)
		err, cause := session.changes.await(ticket), <-r.Failed()
		_ = r.Close() // it may or may not hear from the store first
		r.start()
		r.wantError(err, ErrClosed)
		r.wantError(cause, storage.ErrFenced)
	})
}

func TestAnIdleBrokerFailsOnceItsStoreIsFenced(t *testing.T) {
	bubble(t, func(r *rig) {
		r.disk.setStatus(storage.Status{Err: storage.ErrFenced})
		r.wantError(<-r.Failed(), storage.ErrFenced)
		_ = r.Close() // it may or may not hear from the store first
		r.disk.setStatus(storage.Status{})
		r.start()
	})
}

func TestShutdownGivesUpOnAStoreThatIsFailing(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.connect()
		producer := p.producer("q")
		r.disk.hold(true)
		r.must(producer.Send(build("in doubt"), nil))
		r.disk.setStatus(storage.Status{Err: errors.New("the database is down")})
		r.BeginShutdown()
		r.wantError(p.Close(), ErrClosed)
		r.wantError(r.Close(), ErrClosed)
		r.disk.hold(false)
		r.peers = nil
		r.start()
	})
}
