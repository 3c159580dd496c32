package stomp

import (
	"testing"
	"time"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/protocol/internal/stompwire"
	"github.com/ferrymq/ferry/protocol/transport"
)

func TestConnectIsNegotiated(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		for head, want := range map[string][]string{
			"CONNECT":                                 {"version:1.0", "heart-beat:0,0", "server:ferry", "receipt-id"},
			"STOMP|accept-version:1.1,7.0,1.0":        {"version:1.1"},
			"CONNECT|accept-version:1.1, 1.2":         {"version:1.1"},
			"CONNECT|heart-beat:30000, 20000":         {"heart-beat:20000,30000"},
			"CONNECT|heart-beat:0,1":                  {"heart-beat:100,0"},
			"CONNECT|client-id: padded ":              {"session:padded"},
			"CONNECT|request-id:a|receipt:b":          {"response-id:a", "receipt-id:a"},
			`STOMP|accept-version:1.2|client-id:a\cb`: {"session:a:b"},
		} {
			c := r.dial()
			c.write(head, "")
			c.want(stompwire.Connected, want...)
			c.wantNothing()
		}
	})
}

func TestUnusableFirstFrameEndsTheConnection(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		for head, want := range map[string][]string{
			"CONNECT|accept-version:7.0":          {"no shared version", "version:1.0,1.1,1.2"},
			"CONNECT|heart-beat:often":            {"two numbers"},
			"CONNECT|heart-beat:-1,0":             {"two numbers"},
			"CONNECT|useAsyncSend:maybe":          {"true or false"},
			"CONNECT|content-length:20000":        {"before login is over the limit of 16384"},
			"SEND|destination:/queue/q|receipt:r": {"before CONNECT", "receipt-id:r"},
		} {
			c := r.dial()
			c.write(head, "")
			c.wantError(want[0], want[1:]...)
			c.wantClosed()
		}
	})
}

func TestLoginTakesAPasscodeEscapedOrNot(t *testing.T) {
	users := []auth.User{{Name: "ann", Password: `s3:cr\net `}}
	inBubble(t, setup{users: users}, func(_ *testing.T, r *rig) {
		r.connect("login:ann", `passcode:s3:cr\net `)
		r.connect("login:ann", `passcode:s3\ccr\\net `)
		c := r.dial()
		c.write("CONNECT|accept-version:1.1|login:ann|passcode:s3-wrong", "")
		c.wantError(auth.ErrBadLogin.Error())
		c.wantClosed()
		r.wantLogged("s3-wrong", 0)
	})
}

func TestClientIDInUseGivesTheHoldersIdleTime(t *testing.T) {
	inBubble(t, setup{}, func(_ *testing.T, r *rig) {
		holder := r.connect("client-id:me")
		time.Sleep(42 * time.Second)
		second := r.dial()
		second.write("CONNECT|client-id:me", "")
		second.wantError("42s")
		second.wantClosed()
		holder.call("DISCONNECT", "")
		r.connect("client-id:me")
	})
}

func TestLinkStealingHandsOverEvenFromAStalledHolder(t *testing.T) {
	inBubble(t, setup{listener: transport.Settings{LinkStealing: true}}, func(_ *testing.T, r *rig) {
		const durable = "SUBSCRIBE|id:s|destination:/topic/t|activemq.subscriptionName:d"
		stalled := r.connect("client-id:me")
		stalled.call(durable, "")
		r.send("destination:/topic/t|persistent:true", "unread")
		thief := r.connect("client-id:me")
		thief.call(durable, "")
		thief.wantMessages("unread")
		r.connect("client-id:me")
		thief.want(stompwire.Error)
		thief.wantClosed()
	})
}

func TestClientThatBeatsSlightlyLateStays(t *testing.T) {
	for _, grace := range []float64{0, 1} {
		inBubble(t, setup{listener: transport.Settings{HeartBeatGrace: grace}}, func(_ *testing.T, r *rig) {
			c := r.connect("heart-beat:1000,0")
			for range 100 {
				time.Sleep(1200 * time.Millisecond)
				r.must(c.tryWrite("\n"))
			}
			c.call("BEGIN|transaction:t", "")
		})
	}
}

func TestOnlyAClientThatPromisedBeatsIsDroppedForSilence(t *testing.T) {
	settings := transport.Settings{HeartBeatGrace: 3, DefaultHeartBeat: transport.HeartBeat{Send: 5 * time.Second}}
	inBubble(t, setup{listener: settings}, func(t *testing.T, r *rig) {
		idle, patient := r.connect("heart-beat:0,0"), r.connect("heart-beat:4294967295,0")
		for header, want := range map[string]time.Duration{"heart-beat:2000,0": 6 * time.Second, "host:/": 15 * time.Second} {
			c, began := r.connect(header), time.Now()
			c.wantClosed()
			if got := time.Since(began); got != want {
				t.Errorf("%s was dropped after %v, want %v", header, got, want)
			}
		}
		time.Sleep(time.Hour)
		idle.call("BEGIN|transaction:t", "")
		patient.call("BEGIN|transaction:t", "")
	})
}

func TestOwnBeatsAreNeverLate(t *testing.T) {
	inBubble(t, setup{}, func(t *testing.T, r *rig) {
		c := r.connect("heart-beat:0,1000")
		c.call("SEND|destination:/queue/q", "")
		r.store.stall() // a slow disk must not hold them up
		c.write("SEND|destination:/queue/q|persistent:true|receipt:r", "")
		for range 20 {
			r.must(c.SetReadDeadline(time.Now().Add(900 * time.Millisecond)))
			got := make([]byte, 2)
			if n, err := c.Read(got); err != nil || string(got[:n]) != "\n" {
				t.Fatalf("got %q, %v", got[:n], err)
			}
		}
	})
}
