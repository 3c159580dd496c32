package transport

import "time"

const (
	// coalesceTime is how long input is left to gather. Go's timers are no finer on an idle process.
	coalesceTime = time.Millisecond
	// A delay is tried after streamReads of frames that can wait, so that a frame which cannot seldom meets one.
	streamReads = 256
	// It is repeated while it gathers a number between these. A client that sends
	// more might use up its prefetch meanwhile, and writes many at a time in any case.
	leastGathered, mostGathered = 3, AmplePrefetch / 2
)

// AmplePrefetch is more than a consumer that acknowledges each message by itself gets through while its input gathers.
const AmplePrefetch = 500

// coalescer decides when to read by the clock. A client that writes each
// small frame by itself otherwise costs both sides a thread's wake-up for each.
type coalescer struct {
	// streak counts the reads in a row whose frames could wait, and gathered the frames of the last.
	streak, gathered int
	delayed          bool
}

// NoteFrame says whether a frame that was read could have waited a millisecond at no cost to anyone.
// While a plain socket brings a fast stream of these and of nothing else, Read lets them gather for so long.
func (c *Conn) NoteFrame(canWait bool) { c.coalescer.note(canWait) }

func (co *coalescer) note(canWait bool) {
	if canWait {
		co.gathered++
	} else {
		*co = coalescer{}
	}
}

// takeDelay reports whether the next read is to be delayed.
func (co *coalescer) takeDelay() bool {
	if co.gathered > mostGathered || co.delayed && co.gathered < leastGathered {
		co.streak = 0
	} else if co.gathered > 0 {
		co.streak = min(co.streak+1, streamReads)
	}
	co.delayed, co.gathered = co.streak == streamReads, 0
	return co.delayed
}

// letInputGather does not delay the rest of what a full buffer has left in the socket.
func (c *Conn) letInputGather() {
	if !c.input.wasFull && c.coalescer.takeDelay() {
		c.direct.mute()
		time.Sleep(coalesceTime)
	}
}
