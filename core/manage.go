package core

import (
	"context"
	"io"
	"slices"

	"github.com/ferrymq/ferry/core/selector"
	"github.com/ferrymq/ferry/cursors"
	"github.com/ferrymq/ferry/storage/transfer"
)

// An operator's changes are made a lot at a time, each lot one atomic change that
// is on disk before the next is read. So any number of messages take the memory
// of one lot, and a change that is stopped has done a whole number of them.

// Selection chooses among the messages that are waiting when a change begins.
type Selection struct {
	// Selector is nil for every message.
	Selector *selector.Selector
	// Limit is the most messages to affect; 0 is all.
	Limit int64
	// DryRun counts them, and changes nothing.
	DryRun bool
	// Report, unless nil, is called after each lot. It must not keep Targets.
	Report func(Progress)
}

func (s *Selection) isMet(p *Progress) bool { return s.Limit > 0 && p.Affected >= s.Limit }

func (s *Selection) report(p *Progress) {
	if p.Total = max(p.Total, p.Scanned); s.Report != nil {
		s.Report(*p)
	}
}

// errand is what is to become of the messages that a Selection chooses.
type errand struct {
	fate fate
	// accepts, unless nil, may leave a message. It is called under the queue's lock.
	accepts func(*cursors.Entry, *Progress) bool
	// carry, unless nil, adds a message's arrivals to a change. If it adds none, the message stays.
	carry func(*change, *cursors.Entry, *Progress)
	// diskBytes goes with carry, and is how much the store writes for those arrivals.
	diskBytes func(*change, *cursors.Entry) int64
}

// runErrand takes the selected messages out of the queue.
func (q *queue) runErrand(ctx context.Context, s Selection, task errand) (Progress, error) {
	b, held := q.broker, q.totals()
	p := Progress{Total: held.Count}
	if s.Selector == nil && task.accepts == nil {
		if s.DryRun { // There is no need to read them.
			p.Scanned, p.InFlight, p.Affected = held.Count, held.Taken, held.Count-held.Taken
			if s.isMet(&p) {
				p.Affected = s.Limit
			}
			return p, nil
		}
		if s.Limit > 0 {
			p.Total = min(p.Total, s.Limit+held.Taken)
		}
	}
	matches := q.filterFor(s.Selector, 0)
	claim := func(e *cursors.Entry) bool {
		if s.isMet(&p) {
			return false
		}
		switch p.Scanned++; {
		case matches != nil && !matches(e):
		case e.IsTaken():
			p.InFlight++
		case task.accepts != nil && !task.accepts(e, &p):
			p.Skipped++
		default:
			p.Affected++
			return !s.DryRun
		}
		return false
	}
	err := q.scan(ctx, scan{claim: claim}, func(lot []cursors.Entry) (bool, error) {
		more := !s.isMet(&p) // Once it is met claim passes messages by, so the scan must end.
		targets, err := q.carryAway(ctx, lot, task, &p)
		s.report(&p)
		if err == nil && more && p.Scanned < p.Total {
			err = b.awaitRoom(ctx, q, targets)
		}
		return more, err
	})
	return p, err
}

// carryAway commits the departure of a lot, and returns the queues that it went to.
// On a disk that is short of room it does so in parts, and may give the rest back.
func (q *queue) carryAway(ctx context.Context, lot []cursors.Entry, task errand, p *Progress) (targets []*queue, err error) {
	for len(lot) > 0 && err == nil {
		ch, n := q.broker.newChange(), 0
		ch.atomic, ch.spares = true, true
		fits := func(e *cursors.Entry) bool { return task.carry == nil || ch.claimCopy(task.diskBytes(ch, e)) }
		err = q.broker.await(ctx, func() obstacle {
			if fits(&lot[0]) {
				return obstacle{}
			}
			return obstacle{limit: LimitDisk, bytes: task.diskBytes(ch, &lot[0])}
		})
		if err != nil {
			break
		}
		for ; n == 0 || n < len(lot) && fits(&lot[n]); n++ {
			ch.remove(q, lot[n], task.perform(ch, &lot[n], p))
		}
		for i := range ch.arrivals {
			targets = append(targets, ch.arrivals[i].queue)
		}
		lot, err = lot[n:], ch.commitAndWait(ctx)
	}
	if len(lot) > 0 {
		p.Affected -= int64(len(lot))
		rest := q.broker.newChange()
		for _, e := range lot {
			rest.remove(q, e, returned)
		}
		rest.commit()
	}
	return distinct(slices.Compact(targets)), err
}

// perform adds a message's arrivals to a change, and returns its fate.
func (task errand) perform(ch *change, e *cursors.Entry, p *Progress) fate {
	if task.carry != nil {
		if task.carry(ch, e, p); !ch.isPlaced() {
			p.Affected--
			p.Skipped++
			return returned
		}
	}
	return task.fate
}

// Purge removes waiting messages from a queue or subscription.
func (b *Broker) Purge(ctx context.Context, address Address, s Selection) (Progress, error) {
	q, err := b.findQueue(address)
	if err != nil {
		return Progress{}, err
	}
	return q.runErrand(ctx, s, errand{fate: droppedPurged})
}

// Backup writes all that the store holds at this moment, while the broker goes on.
func (b *Broker) Backup(ctx context.Context, w io.Writer) (transfer.Summary, error) {
	// Sends that were confirmed ahead of their sync are in the snapshot only after this.
	if err := b.newChange().commitAndWait(ctx); err != nil {
		return transfer.Summary{}, err
	}
	return transfer.Backup(ctx, b.store, w)
}

// SetPaused stops or resumes the deliveries of a queue or subscription, and returns once that is on disk.
func (b *Broker) SetPaused(ctx context.Context, address Address, paused bool) error {
	q, err := b.findQueue(address)
	if err != nil {
		return err
	}
	q.mu.Lock()
	if q.deleted.Load() { // Saving it would bring it back.
		q.mu.Unlock()
		return &UnknownError{address}
	}
	q.paused = paused
	q.saveLocked()
	q.dispatchAndUnlock()
	return b.newChange().commitAndWait(ctx)
}

// Delete deletes a queue, a subscription, or a topic with the subscriptions to it
// alone, and returns how many messages went with it. Unless forced it refuses one
// that has consumers; if forced, it ends them.
func (b *Broker) Delete(ctx context.Context, address Address, force bool) (messages int64, err error) {
	q, t, err := b.find(address)
	if err != nil {
		return 0, err
	}
	if d, ok := address.Destination(); ok && d.Kind.IsTemporary() {
		return 0, refuse(ErrInvalid, "%s is temporary, and goes when its owner's connection is closed", address)
	}
	doomed := []*queue{q}
	if t != nil {
		doomed = slices.DeleteFunc(slices.Clone(t.currentAudience().all), func(q *queue) bool { return q.subscription.hearsMany })
	}
	inUse := refuse(ErrInUse, "%s has consumers", address)
	if !force && slices.ContainsFunc(doomed, (*queue).hasConsumers) {
		return 0, inUse
	}
	for _, q := range doomed {
		var held int64
		if !b.deleteQueueIf(q, droppedDeleted, func() bool {
			held = q.cursor.Totals().Count
			return force || q.isUnusedLocked()
		}) {
			return messages, inUse
		}
		messages += held
	}
	if t != nil {
		b.registry.mu.Lock()
		b.deleteTopicLocked(t)
		b.registry.mu.Unlock()
	}
	return messages, b.newChange().commitAndWait(ctx)
}

func (q *queue) hasConsumers() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.isUnusedLocked()
}

// Disconnect evicts the client whose ConnectionStats have this ID.
func (b *Broker) Disconnect(id uint64) error {
	b.sessions.mu.Lock()
	s := b.sessions.byID[id+b.scheduler.producer] // It reverses Session.number.
	b.sessions.mu.Unlock()
	if s == nil {
		return refuse(ErrNotFound, "there is no connection %d", id)
	}
	s.client.Evict(refuse(ErrDenied, "an operator has closed the connection"))
	return nil
}
