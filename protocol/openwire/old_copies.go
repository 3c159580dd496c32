package openwire

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core"
	wire "github.com/ferrymq/ferry/protocol/internal/openwirecodec"
)

// The Java client clears its buffers on another thread when its socket fails, so its program can be left with an old copy:
// a message from that socket, which the broker delivers again on the new one. If the client notices, it drops the new delivery,
// and the old copy stands for it. If not, the program gets both. Either way only one may commit, and neither is to blame.

const (
	// These start the causes of a poison acknowledgement: for a message whose id
	// the client has seen, and for all of a transaction that has rolled back too often.
	duplicateCause, spentCause = "Suppressing duplicate delivery", "Delivery["
	// oldCopyLife is how long after a reconnection a duplicate may be one of an old copy. It bounds the laps of any other.
	oldCopyLife = 10 * time.Minute
	// oldCopyPatience is how long a dropped delivery waits for a consumer that shows no sign of transactions.
	oldCopyPatience = 30 * time.Second
	// maxDropped bounds the dropped deliveries that a consumer keeps.
	maxDropped = topicPrefetch
	// maxMismatches is more transactions in a row than the usual redelivery policies allow.
	maxMismatches = 20
)

var errStuckOnOldCopy = fatalError{errors.New("a consumer keeps acknowledging a message that it no longer holds, and will forget that only by reconnecting")}

// oldCopies is what a consumer knows of them.
type oldCopies struct {
	// dropped are the deliveries that the client has dropped, in order. They take no place in the prefetch.
	dropped   []core.Tag
	dropCause string
	// doubledThrough is the latest delivery of whose message the client may have a second copy.
	doubledThrough core.Tag
	isTransacted   bool
	// lastTx is the latest in which it acknowledged, and mismatches counts those in a row that its acknowledgements failed.
	lastTx     *transaction
	mismatches int
}

// dropsDelivery knows how the client says so. It reports a delivery that its transaction expected as seen, with no first id.
func dropsDelivery(a *wire.MessageAck) bool {
	return a.Kind == wire.AckPoison && strings.HasPrefix(a.PoisonCause.Message, duplicateCause) ||
		a.Kind == wire.AckDelivered && a.Count == 1 && a.First.IsZero() && a.Transaction.Kind == 0
}

// keepDropped leaves such a delivery with the consumer for its old copy to settle, and reports whether it has.
func (s *consumer) keepDropped(a *wire.MessageAck) bool {
	c, isPoison := s.conn, a.Kind == wire.AckPoison
	tag, ours := s.tagOfNumber(a.Last.BrokerSequence)
	if !ours {
		return false
	}
	if s.pulls { // Its program still waits for an answer, and has no timer.
		s.pull(s.pullTimeout)
	}
	if !c.reconnected || len(s.dropped) >= maxDropped || isPoison && time.Since(c.since) >= oldCopyLife {
		return false
	}
	if at, known := slices.BinarySearch(s.dropped, tag); !known && s.inner.Holds(tag) {
		s.setDropped(slices.Insert(s.dropped, at, tag))
	}
	if s.isTransacted = s.isTransacted || !isPoison; isPoison {
		s.dropCause = strings.Clone(a.PoisonCause.Error())
		c.awaitOldCopies()
	}
	return true
}

func (s *consumer) setDropped(tags []core.Tag) {
	if s.dropped = tags; !s.pulls && s.prefetch > 0 {
		s.inner.SetPrefetch(s.prefetch + len(tags))
	}
}

// trimDropped forgets those at the front that have been consumed.
func (s *consumer) trimDropped() {
	for len(s.dropped) > 0 && !s.inner.Holds(s.dropped[0]) {
		s.setDropped(s.dropped[1:])
	}
}

// endDropped is for a program that has got past all its old copies. Outside a transaction it had finished with
// those messages, and only their acknowledgements were lost. Within one, nothing has consumed them.
func (s *consumer) endDropped() {
	if len(s.dropped) == 0 {
		return
	}
	settlement := core.Settlement{Outcome: core.Reject, Cause: s.dropCause}
	if s.isTransacted {
		settlement = core.Settlement{Outcome: core.Release}
	}
	dropped := s.dropped
	s.setDropped(nil)
	for _, settlement.Tag = range dropped {
		if s.inner.CountUnsettled(settlement.Tag, settlement.Tag) > 0 {
			s.doubledThrough = max(s.doubledThrough, settlement.Tag)
			_ = s.inner.Settle(settlement) // Only a settled one is refused.
		}
	}
}

// hasDroppedAllBetween leaves out the ends, and what has been settled.
func (s *consumer) hasDroppedAllBetween(first, last core.Tag) bool {
	count := s.inner.CountUnsettled(first+1, last-1)
	for _, tag := range s.dropped {
		if first < tag && tag < last {
			count -= s.inner.CountUnsettled(tag, tag)
		}
	}
	return count == 0
}

// awaitOldCopies starts the time after which expireDropped acts.
func (c *conn) awaitOldCopies() { c.dropExpiry.set(oldCopyPatience, c.Socket) }

// expireDropped is for consumers that have had nothing since. A program that holds an old copy in a transaction has one open.
func (c *conn) expireDropped() {
	if !c.dropExpiry.isDue() || len(c.transactions) > 0 {
		return
	}
	c.dropExpiry.clear()
	for _, s := range c.consumers {
		if !s.isTransacted {
			s.endDropped()
		}
	}
}

// settledIn follows an acknowledgement in a transaction, which has failed unless err is nil.
// The client repeats such a transaction from its own buffer, perhaps without end.
func (s *consumer) settledIn(t *transaction, err error) error {
	if s.lastTx != t {
		if s.lastTx == nil || !s.lastTx.mismatched {
			s.mismatches = 0
		}
		s.lastTx = t
	}
	if t.acknowledges = true; err == nil {
		return nil
	}
	if t.fail(err); t.mismatched || !s.conn.reconnected {
		return nil
	}
	t.mismatched = true
	if s.mismatches++; s.mismatches > maxMismatches {
		return errStuckOnOldCopy
	}
	return nil
}

// insistsOnBothCopies is true of a transaction that has one message twice, and that the client has repeated too often.
// It would have both after a reconnection too, so only a commit ends that. The program has had all up to last.
func (s *consumer) insistsOnBothCopies(a *wire.MessageAck, first, last core.Tag) bool {
	if s.mismatches < maxMismatches || !s.lastTx.mismatched || !s.isOurs(&a.Last) || !s.inner.Holds(first) || !s.inner.Holds(last) {
		return false
	}
	s.conn.Hint("copies").Msg("a consumer with no limit on redeliveries commits a message that it has received twice since a reconnection")
	s.endDropped()
	return true
}

// forgive takes back the messages of a transaction that the client has given up because
// the broker refused it, and reports whether a is such. The client has then forgotten them.
func (s *consumer) forgive(a *wire.MessageAck) bool {
	if a.Kind != wire.AckPoison || s.lastTx == nil || !s.lastTx.mismatched || !strings.HasPrefix(a.PoisonCause.Message, spentCause) {
		return false
	}
	s.lastTx, s.mismatches = nil, 0
	// Old copies come first, so if the last is one, this socket's deliveries are still in the client's buffer.
	if last, ours := s.tagOfNumber(a.Last.BrokerSequence); ours {
		last = s.lastUnsettled(min(last, s.latest()))
		s.doubledThrough = max(s.doubledThrough, last)
		_ = s.inner.Settle(core.Settlement{Tag: last, Through: true, Outcome: core.Lost}) // It is refused if none is left.
	}
	s.endDropped()
	return true
}

// lastUnsettled returns the latest such delivery up to a tag, or 0.
func (s *consumer) lastUnsettled(through core.Tag) core.Tag {
	all := s.inner.CountUnsettled(0, through)
	return core.Tag(sort.Search(int(through), func(tag int) bool { return s.inner.CountUnsettled(0, core.Tag(tag)) == all }))
}
