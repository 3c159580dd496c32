// Package bridge carries messages between this broker and another, over AMQP
// 1.0 or STOMP.
package bridge

import (
	"time"

	"github.com/ferrymq/ferry/core/message"
)

// State is what a bridge is doing.
type State string

// The states.
const (
	// Connecting lasts until the first attempt succeeds or fails.
	Connecting State = "connecting"
	// Running is connected, whether or not there is anything to carry.
	Running State = "running"
	// Blocked is connected, but this broker has no room for what is pulled.
	Blocked State = "blocked"
	// Retrying follows a failure: the other broker is down or refuses.
	Retrying State = "retrying"
)

// Status is a bridge's condition, for operators. It holds no credentials.
type Status struct {
	Name      string
	Direction Direction
	URL       string
	Remote    string
	Local     message.Destination

	State State
	// Since is when it entered State, and Reason why it is Blocked or Retrying.
	Since  time.Time
	Reason string

	// InFlight counts messages taken from the source and not yet safe at the target.
	InFlight int64
	// Forwarded counts those that became safe, and Looped those that the guard
	// against loops stopped.
	Forwarded, Looped int64
	// Failures counts connections that could not be made or were lost.
	Failures int64
}
