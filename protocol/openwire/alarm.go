package openwire

import (
	"time"

	"github.com/ferrymq/ferry/protocol/transport"
)

// alarm is a time at which a connection's reader is woken, to act in BeforeFlush. The zero alarm is not set.
type alarm struct {
	due   time.Time
	timer *time.Timer
}

func (a *alarm) set(after time.Duration, socket *transport.Conn) {
	if a.due = time.Now().Add(after); a.isSet() {
		a.timer.Reset(after)
	} else {
		a.timer = time.AfterFunc(after, socket.Resume)
	}
}

func (a *alarm) clear() {
	if a.isSet() {
		a.timer.Stop()
		*a = alarm{}
	}
}

func (a *alarm) isSet() bool { return a.timer != nil }
func (a *alarm) isDue() bool { return a.isSet() && !time.Now().Before(a.due) }
