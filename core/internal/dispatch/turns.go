package dispatch

const (
	// leastCrowd is the fewest consumers whose turns may be longer than one message.
	leastCrowd = 16
	// maxTurn is the most messages in one turn.
	maxTurn = 64
	// paceMillis is the time over which a set's pace is taken.
	paceMillis = 128
)

// turns says when a consumer set's next member is served. That is after every message,
// unless the set is a crowd and busy: then each of its sockets would get one
// message a system call. A turn is at most half of what a member has just been
// getting in paceMillis, so work that comes slowly or in one burst is dealt evenly.
type turns struct {
	since int64 // when counting began
	count int64 // the messages since
	// length is that of a turn, if above 1, and used is how much of the present one has gone.
	length, used int64
}

// advance counts a message, and reports whether it ends a turn.
func (t *turns) advance(now int64, members int) (ended bool) {
	if members < leastCrowd {
		return true
	}
	if elapsed := now - t.since; elapsed >= paceMillis || elapsed < 0 {
		t.length = min(t.count*paceMillis/elapsed/int64(2*members), maxTurn)
		t.since, t.count = now, 0
	}
	t.count++
	if t.used++; t.used < t.length {
		return false
	}
	t.used = 0
	return true
}
