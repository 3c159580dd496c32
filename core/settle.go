package core

import (
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/core/message"
)

// maxCauseBytes bounds the reason that a client gives for rejecting a message.
const maxCauseBytes = 1024

// Settlement is a consumer's word on a delivery.
type Settlement struct {
	Tag Tag
	// Through covers every earlier delivery too.
	Through bool
	Outcome Outcome
	// Cause is the client's reason for a Reject, if it gave one.
	Cause string
	// Tx, unless nil, applies the outcome at its commit. The prefetch is freed at once.
	Tx *Tx
	// Forget makes a rollback a Fail. Otherwise it leaves the delivery with the consumer.
	Forget bool
}

// Settle is an intake method. Repeating a settlement is harmless.
func (c *Consumer) Settle(s Settlement) error {
	if s.Cause != "" {
		s.Cause = strings.Clone(strings.ToValidUTF8(s.Cause[:min(len(s.Cause), maxCauseBytes)], ""))
	}
	ch := c.session.pending()
	c.mu.Lock()
	if s.Tag == 0 || s.Tag > c.lastTag {
		c.mu.Unlock()
		return refuse(ErrNotFound, "there has been no such delivery")
	}
	c.settleLocked(ch, s)
	c.mu.Unlock()
	if s.Tx != nil || c.spec.Browse { // No departure will do it.
		c.refill()
	}
	return nil
}

func (c *Consumer) settleLocked(ch *change, s Settlement) {
	from, to := c.indexLocked(s.Tag), c.indexLocked(s.Tag+1)
	if s.Through {
		from = c.indexLocked(c.answered + 1)
	}
	sent := c.sent.values()
	for i := from; i < to; i++ {
		it := &sent[i]
		if it.state != itemUnsettled {
			continue
		}
		c.unsettled--
		c.settled++
		if s.Tx == nil {
			c.finishLocked(ch, it, s.Outcome, s.Cause)
		} else {
			it.state, it.excused = itemInTransaction, false
			s.Tx.settled = append(s.Tx.settled, transactedSettlement{c, it.tag, s.Outcome, s.Forget, s.Cause})
		}
	}
	for i := c.indexLocked(c.answered + 1); i < len(sent) && sent[i].state != itemUnsettled; i++ {
		c.answered = sent[i].tag
	}
	c.lastSettled = ch.time()
	c.buryLocked()
}

// indexLocked returns the index of the first sent item with this tag or a later one.
func (c *Consumer) indexLocked(tag Tag) int {
	sent := c.sent.values()
	if len(sent) == 0 || tag <= sent[0].tag {
		return 0
	}
	if guess := tag - sent[0].tag; guess < Tag(len(sent)) && sent[guess].tag == tag {
		return int(guess)
	}
	return sort.Search(len(sent), func(i int) bool { return sent[i].tag >= tag })
}

func (c *Consumer) departLocked(ch *change, it *item, outcome Outcome, cause string) {
	if !c.spec.Browse {
		ch.departures = append(ch.departures, departure{
			queue: it.attachment.queue, attachment: it.attachment, entry: it.entry, outcome: outcome, cause: cause,
		})
	}
}

func (c *Consumer) finishLocked(ch *change, it *item, outcome Outcome, cause string) {
	if it.excused && (outcome == Fail || outcome == abandoned) {
		outcome = lost
	}
	c.departLocked(ch, it, outcome, cause)
	*it = item{tag: it.tag, state: itemGone}
	c.tombstones++
}

// buryLocked drops the finished items at the front, and all of them once they are most.
func (c *Consumer) buryLocked() {
	pool := &c.session.broker.items
	sent, n := c.sent.values(), 0
	for n < len(sent) && sent[n].state == itemGone {
		n++
	}
	c.sent.drop(pool, n)
	if c.tombstones -= n; c.tombstones > 16+c.sent.len()/2 {
		c.sent.truncate(pool, len(slices.DeleteFunc(c.sent.values(), func(it item) bool { return it.state == itemGone })))
		c.tombstones = 0
	}
}

// conclude applies a settlement whose transaction commits.
func (c *Consumer) conclude(ch *change, tag Tag, outcome Outcome, cause string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finishLocked(ch, &c.sent.values()[c.indexLocked(tag)], outcome, cause)
	c.buryLocked()
}

// undo takes back a settlement whose transaction rolls back.
func (c *Consumer) undo(s *Session, tag Tag, forget, excused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := &c.sent.values()[c.indexLocked(tag)]
	switch it.excused = excused; {
	case forget && !s.closing:
		c.finishLocked(s.pending(), it, Fail, "")
	case c.gaveBack:
		c.finishLocked(s.pending(), it, lost, "")
	default:
		it.state, c.answered = itemUnsettled, min(c.answered, tag-1)
		c.unsettled++
	}
	c.buryLocked()
}

// TagOf finds an unsettled delivery by its message's id.
func (c *Consumer) TagOf(messageID string) (Tag, bool) {
	// Comparing the number that ends the broker's own ids saves printing most of them.
	sequence, err := strconv.ParseUint(messageID[strings.LastIndexByte(messageID, '-')+1:], 10, 64)
	isOwn := err == nil && strings.HasPrefix(messageID, "ID-")
	var room [64]byte
	c.mu.Lock()
	defer c.mu.Unlock()
	sent := c.sent.values()[c.indexLocked(c.answered+1):]
	for i := range sent {
		var id []byte
		switch m := message.Message(sent[i].entry.Data); {
		case sent[i].state != itemUnsettled:
		case c.spec.Browse:
			id = m
		case !isOwn || m.Sequence() == sequence || m.Field(message.ForeignID) != "":
			id = m.AppendID(room[:0])
		}
		if id != nil && string(id) == messageID {
			return sent[i].tag, true
		}
	}
	return 0, false
}

// Close is an intake method. Unsettled deliveries go back, counted as delivered,
// and those not yet taken go back as they were. A plain subscription ends with it.
func (c *Consumer) Close() {
	s := c.session
	if !c.shut() {
		return
	}
	c.giveBack()
	s.commit()
	c.detach()
	s.lingering = slices.DeleteFunc(append(s.lingering, c), (*Consumer).isSettled)
}

// shut stops deliveries, and reports whether they had not been stopped.
func (c *Consumer) shut() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasOpen := !c.closed
	c.closed = true
	return wasOpen
}

func (c *Consumer) isSettled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unsettled == 0
}

// giveBack adds the return of all that the consumer holds to its session's change.
func (c *Consumer) giveBack() {
	s := c.session
	ch := s.pending()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gaveBack = true
	// While the session lives, the writer goes on to send what it has taken for AutoAck.
	if s.closing || !c.spec.AutoAck {
		outcome := lost
		if s.closing && !c.spec.AutoAck && !s.broker.stopping.Load() {
			outcome = abandoned
		}
		sent := c.sent.values()
		for i := range sent {
			if sent[i].state == itemUnsettled {
				c.unsettled--
				c.finishLocked(ch, &sent[i], outcome, "")
				outcome = lost
			}
		}
		c.buryLocked()
	}
	c.recallLocked(ch, 0)
}

// detach takes a consumer that has given everything back out of the broker.
func (c *Consumer) detach() {
	s := c.session
	b := s.broker
	s.mu.Lock()
	_, attached := s.consumers[c]
	delete(s.consumers, c)
	s.mu.Unlock()
	if !attached {
		return
	}
	b.agenda.cancel(&c.visit)
	c.eachPattern(func(pattern string, c *Consumer) {
		b.registry.mu.Lock()
		defer b.registry.mu.Unlock()
		b.registry.wildcards.remove(pattern, c)
	})
	for _, a := range c.allAttachments() {
		a.queue.detach(a)
	}
	if q := c.own; q != nil && !q.stored {
		b.deleteQueueIf(q, droppedUnsubscribed, q.isUnusedLocked)
	}
	c.advise(false)
}
