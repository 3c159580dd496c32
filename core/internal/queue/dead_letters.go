package queue

import (
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/timer"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// DeadLetterRules say which of a queue's messages become dead letters, under its policy at one moment.
type DeadLetterRules struct {
	policy         *policy.Policy
	ofSubscription bool
}

// DeadLetterRules needs no lock.
func (q *Queue) DeadLetterRules() DeadLetterRules {
	return DeadLetterRules{q.Policy(), q.Subscription != nil}
}

// IsFinal reports whether a message with this note is a dead letter that has nowhere further to go.
// One that an exchange has brought to a queue has, and so has any in a queue with a dead-letter exchange.
func (r DeadLetterRules) IsFinal(note *message.Note) bool {
	return note != nil && note.Cause != "" && (r.ofSubscription || note.Deaths == "" && r.policy.DeadLetter.Strategy != policy.ToExchange)
}

// hasOutlivedTTL reports whether it is the queue's time to live, and not its own expiry, that has ended an expired message.
func (r DeadLetterRules) hasOutlivedTTL(e *message.Envelope) bool {
	return r.policy.MessageTTL.Given && (e.Expires() == 0 || e.Expires() > timer.Now())
}

// Keeps reports whether the dead-letter strategy wants a message.
func (r DeadLetterRules) Keeps(e *message.Envelope, why message.Hold) bool {
	strategy := &r.policy.DeadLetter
	switch {
	case strategy.Strategy == policy.Discard, r.IsFinal(e.Note),
		why == message.HoldExpired && (!strategy.KeepExpired || !strategy.KeepSurplus && r.hasOutlivedTTL(e)),
		why == message.HoldOverLength && !strategy.KeepSurplus,
		why == message.HoldExhausted && !strategy.KeepExhausted:
		return false
	case e.Persistent() || strategy.KeepNonPersistent:
		return true
	default:
		return strategy.KeepRejected && (why == message.HoldRejected || why == message.HoldExhausted)
	}
}

// Eviction is what it means for a message of this queue to be dispatch.Evicted.
func (r DeadLetterRules) Eviction() (message.Hold, dispatch.EndReason) {
	if r.ofSubscription {
		return message.HoldEvicted, dispatch.DroppedEvicted
	}
	return message.HoldOverLength, dispatch.DroppedOverLength
}
