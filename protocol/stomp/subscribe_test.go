package stomp

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferrymq/ferry/protocol/internal/stompwire"
)

func TestPrefetchNeverStarves(t *testing.T) {
	for headers, want := range map[string][]string{
		"ack:client|activemq.prefetchSize:0":                   {"a"},
		"ack:client|prefetch-count:2":                          {"a", "b"},
		"ack:client|activemq.prefetchSize:1|prefetch-count:2":  {"a"},
		"ack:client|activemq.prefetchSize:many":                {"a", "b", "c"},
		"ack:auto|activemq.prefetchSize:1":                     {"a", "b", "c"},
		"activemq.prefetchSize:0|activemq.dispatchAsync:false": {"a", "b", "c"},
	} {
		inBubble(t, setup{}, func(_ *testing.T, r *rig) {
			c := r.subscriber("destination:q|" + headers)
			r.send("destination:q", "a", "b", "c")
			c.wantMessages(want...)
		})
	}
}

func TestDurableSubscriptionUnderArtemisHeader(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		const subscribe = "SUBSCRIBE|id:s|destination:/topic/t|durable-subscription-name:d"
		c := r.connect("client-id:me")
		c.call(subscribe, "")
		c.call("UNSUBSCRIBE|id:s", "")
		r.send("destination:/topic/t|persistent:true", "kept")
		c.call(subscribe, "")
		c.wantMessages("kept")
		c.call("UNSUBSCRIBE|id:s|durable-subscription-name:d", "")
		r.send("destination:/topic/t|persistent:true", "unwanted")
		c.call(subscribe, "")
		c.wantNothing()
		c.write("UNSUBSCRIBE|id:s|activemq.subscriptionName:d", "")
		c.want(stompwire.Error)
	})
}

func TestSubscribeReceiptComesFirstEvenBehindASync(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		r.send("destination:q,other", "waiting")
		c := r.connect()
		r.store.stall()
		c.write("SEND|destination:other|persistent:true", "")
		c.write("SUBSCRIBE|id:s|destination:q|receipt:r", "")
		c.wantNothing()
		r.store.resume(nil)
		c.want(stompwire.Receipt)
		c.wantMessages("waiting")
	})
}

func TestAutoAckConsumesExactlyWhatWasWritten(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		a, b := strings.Repeat("a", 1000), strings.Repeat("b", 1000)
		r.send("destination:q", a, b, "c")
		c := r.connect()
		c.write("SUBSCRIBE|id:s|destination:q", "")
		_, err := io.ReadFull(c, make([]byte, 1500))
		r.must(err)
		r.must(c.Close())
		synctest.Wait()
		r.subscriber("destination:q").wantMessages(b, "c")
	})
}

func TestLeavingDuringAWriteRepeatsNothing(t *testing.T) {
	for _, leave := range []string{"UNSUBSCRIBE|id:s", "DISCONNECT"} {
		inBubble(t, setup{}, func(_ *testing.T, r *rig) {
			c := r.subscriber("destination:q")
			r.send("destination:q", "being written")
			synctest.Wait()
			r.send("destination:q", "not yet taken")
			c.write(leave+"|receipt:r", "")
			time.Sleep(time.Second)
			c.want(stompwire.Message)
			c.want(stompwire.Receipt)
			r.subscriber("destination:q").wantMessages("not yet taken")
		})
	}
}

func TestBusySubscriptionDoesNotStarveItsNeighbour(t *testing.T) {
	inBubble(t, setup{}, func(t *testing.T, r *rig) {
		sender := r.connect()
		for range 200 {
			sender.write("SEND|destination:busy", strings.Repeat("x", 10<<10))
		}
		sender.call("SEND|destination:quiet", "")
		c := r.connect()
		r.must(c.tryWrite(wire("SUBSCRIBE|id:busy|destination:busy", "") + wire("SUBSCRIBE|id:quiet|destination:quiet", "")))
		for n := 0; c.want(stompwire.Message).Get("subscription") == "busy"; n++ {
			if n > 50 {
				t.Fatal("the quiet subscription has not had its turn")
			}
		}
	})
}

func TestBrowserEndsWithAMarkThatMayBeAcked(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		r.send("destination:q|browser:end", "a")
		c := r.subscriber("destination:q|browser:true|ack:client")
		c.write("ACK|id:"+c.want(stompwire.Message, "browser").Get("ack"), "")
		c.call("ACK|id:"+c.want(stompwire.Message, "browser:end", "message-id:0", "subscription:s").Get("ack"), "")
		c.call("UNSUBSCRIBE|id:s", "")
		r.subscriber("destination:q").wantMessages("a")
	})
}
