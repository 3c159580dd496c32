package settle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// deadLetterRest is how long a dead letter that is rejected again stays away
// from its queue. It has nowhere further to go, and is not to be lost.
const deadLetterRest = time.Minute

// decideOutcome says what the policies make of a message that has left its queue unconsumed, without looking at
// its body. It counts the failure in note. If a copy may be wanted it names that in note.Hold, and returns Returned.
// unwanted says that every consumer has declined the message.
func (s *Settler) decideOutcome(q *queue.Queue, d *dispatch.Departure, note *message.Note, unwanted bool) dispatch.EndReason {
	switch d.Outcome {
	case dispatch.Expired:
		note.Hold, note.HoldCause = message.HoldExpired, "expired at "+time.UnixMilli(d.Entry.Due).UTC().Format(time.RFC3339)
		return dispatch.Returned
	case dispatch.Evicted:
		if note.Hold, _ = q.DeadLetterRules().Eviction(); note.Hold == message.HoldEvicted {
			note.HoldCause = "evicted from a slow subscriber's backlog by the pending-message limit"
		} else {
			note.HoldCause = "pushed out of a queue at its maximum length or size"
		}
		return dispatch.Returned
	}
	r := s.Rules.Load()
	retry, isDead := r.Retries.Lookup(q.Destination), q.DeadLetterRules().IsFinal(note)
	fleeting := q.Subscription != nil && !q.Subscription.Durable // A retry would have nowhere to return to.
	vanished := d.Outcome == dispatch.Suspected || d.Outcome == dispatch.Abandoned
	limited := retry != nil && !isDead && !fleeting
	blameless := d.Outcome == dispatch.Lost || d.Outcome == dispatch.Suspected || d.Outcome == dispatch.Abandoned && !limited
	if note.Deliveries++; !blameless {
		note.Failures++
	}
	if vanished && limited {
		note.Losses++
	} else if !blameless { // Its consumer has lived to tell.
		note.Losses = 0
	}
	exhausted := retry != nil && !isDead && retry.Limit >= 0 && int(note.Failures) > retry.Limit
	stays := blameless || unwanted && isDead || d.Outcome == dispatch.Fail && !exhausted && !unwanted
	retried := isDead || retry != nil && !exhausted && !unwanted // A retry could only reach those who declined it.
	switch limit := q.Policy().DeliveryLimit; {
	case (stays || retried) && limit.Given && int64(note.Deliveries) > limit.Value && !isDead && !s.Life.Stopping.Load():
		note.Hold, note.HoldCause = message.HoldExhausted, fmt.Sprintf("came back from its consumers %d times, past the delivery limit of %d", note.Deliveries, limit.Value)
	case stays:
	case fleeting, exhausted && retry.Discard, retry == nil && !isDead && r.DiscardWithoutRetry:
		return dispatch.DroppedRejected
	case retried:
		note.Hold = message.HoldForRetry
	default:
		note.Hold, note.HoldCause = message.HoldRejected, causeOf(d, retry, unwanted)
	}
	return dispatch.Returned
}

func causeOf(d *dispatch.Departure, retry *policy.Retry, unwanted bool) string {
	cause := "rejected by its consumer"
	switch {
	case unwanted:
		return "every consumer declared it undeliverable"
	case d.Outcome == dispatch.Fail:
		cause = "failed at its consumer"
	case d.Outcome == dispatch.Abandoned:
		cause = "its consumer disconnected without acknowledging it"
	}
	if retry != nil {
		cause += fmt.Sprintf(", past the limit of %d redeliveries", retry.Limit)
	}
	if d.Cause != "" {
		cause += ": " + d.Cause
	}
	return cause
}

// retryDelay returns the wait before a message is retried. r is nil if the policy has gone since the message was held.
func retryDelay(r *policy.Retry, note *message.Note, isDead bool) time.Duration {
	const longest = 100 * 365 * 24 * time.Hour
	if isDead {
		return deadLetterRest
	}
	if r == nil {
		return 0
	}
	delay := float64(r.FirstDelay)
	switch failures := note.Failures; {
	case failures <= 1:
	case r.Multiplier <= 1:
		delay = float64(r.Delay)
	case r.FirstDelay > 0:
		delay *= math.Pow(r.Multiplier, float64(failures-1))
	case r.Delay > 0:
		delay = float64(r.Delay) * math.Pow(r.Multiplier, float64(failures-2))
	}
	if r.MaxDelay > 0 {
		delay = min(delay, float64(r.MaxDelay))
	}
	return time.Duration(min(delay, float64(longest)) * (1 + r.Jitter*(2*rand.Float64()-1)))
}
