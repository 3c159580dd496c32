package core

import (
	"context"
	"slices"
	"time"

	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/storage"
)

// committed is what a commit leaves to its caller.
type committed struct {
	// inFlight says that the batch has yet to land. If not, landed is never called.
	inFlight bool
	// unsynced says that the store was given something that no sync is asked for.
	unsynced bool
	// lagging, unless nil, is closed when a queue that is behind with its spilling has caught up a little.
	lagging <-chan struct{}
}

// commit makes the change, and waits for nothing. Set batch.Sync first to have it
// synced even if it stores no message.
func (ch *change) commit() committed {
	ch.decideFates()
	return ch.commitDecided()
}

func (ch *change) commitDecided() committed {
	b := ch.broker
	// The store may be done with the change before the departures are, so they
	// go on in a change of their own.
	rest := b.newChange()
	rest.departures, ch.departures, rest.light = ch.departures, rest.departures, ch.light

	var result committed
	if ch.ordered {
		result = ch.commitInOrder(rest)
	} else {
		ch.arrive(rest)
		b.charge(-ch.charged)
		ch.charged = 0
		result = ch.apply()
	}
	rest.depart()
	for _, q := range rest.queues {
		if lagging := q.dispatchTouched(rest); lagging != nil {
			result.lagging = lagging
		}
	}
	rest.refillConsumers()
	rest.recycle()
	return result
}

// commitAndWait commits the change, and returns once it is on disk.
func (ch *change) commitAndWait(ctx context.Context) error {
	b, done := ch.broker, make(chan error, 1)
	ch.batch.Sync, ch.landed = true, func(err error) { done <- err }
	ch.commit()
	select {
	case err := <-done:
		return err
	case <-b.abandoned:
		return errStoreAbandoned
	case <-ctx.Done():
		return ctx.Err()
	}
}

// apply gives the batch to the store, if there is one. The change is not the caller's any more.
func (ch *change) apply() committed {
	batch := &ch.batch
	if batch.IsEmpty() && !batch.Sync {
		ch.broker.charge(-ch.charged)
		ch.endDiskClaim()
		ch.recycle()
		return committed{}
	}
	result := committed{inFlight: batch.Sync || len(batch.Adds) > 0, unsynced: !batch.Sync}
	if !result.inFlight {
		ch.landed = nil
	}
	if batch.Sync {
		ch.appliedAt = time.Now()
	}
	batch.Done = ch.land
	ch.broker.store.Apply(batch)
	return result
}

// arrive adds arrivals of which none is stored, taking only their queues' locks.
func (ch *change) arrive(rest *change) {
	b := ch.broker
	for run := ch.arrivals; len(run) > 0; {
		q, n := run[0].queue, 1
		for n < len(run) && run[n].queue == q {
			n++
		}
		for q.mu.Lock(); q.mustBeRemade(); q.mu.Lock() {
			q.mu.Unlock()
			q = b.remake(q, run[:n])
		}
		seq := storage.Seq(b.sequence.Add(uint64(n))) - storage.Seq(n)
		for i := range run[:n] {
			seq++
			run[i].entry.Seq = seq
			q.receiveLocked(&run[i], 0)
		}
		rest.touchLocked(q)
		q.mu.Unlock()
		run = run[n:]
	}
}

// touchLocked notes that q is to be dispatched once, when the whole change is made.
func (ch *change) touchLocked(q *queue) {
	if !q.touched {
		q.touched = true
		ch.queues = append(ch.queues, q)
	}
}

// mustBeRemade reports whether q is a named queue that was deleted after a
// message was routed to it. The message then counts as sent afterwards.
func (q *queue) mustBeRemade() bool {
	return q.deleted.Load() && q.subscription == nil && q.owner == nil
}

func (b *Broker) remake(old *queue, arrivals []arrival) *queue {
	q := b.queueNamed(old.destination)
	for i := range arrivals {
		if a := &arrivals[i]; a.queue == old {
			a.queue, a.reserved = q, false
		}
	}
	return q
}

// commitInOrder numbers the arrivals and applies the batch with all their queues
// locked, so that the store and every queue see one order.
func (ch *change) commitInOrder(rest *change) committed {
	b := ch.broker
	queues := ch.lockQueues()
	defer b.commits.Unlock()

	records := 0
	for i := range ch.arrivals {
		a := &ch.arrivals[i]
		if a.opens {
			records++
		}
		ch.batch.Sync = ch.batch.Sync || a.entry.Stored
	}
	ch.batch.Sync = ch.batch.Sync || ch.atomic && !ch.batch.IsEmpty()
	last := storage.Seq(b.sequence.Add(uint64(records)))
	if ch.batch.Sync {
		ch.through = last
	}
	ch.number(last - storage.Seq(records))
	for _, q := range queues {
		if ch.batch.Sync {
			q.markArrivalsLocked(ch)
			ch.queues = append(ch.queues, q)
		} else {
			rest.touchLocked(q)
		}
	}
	result := ch.apply()
	unlockQueues(queues)
	return result
}

// lockQueues takes the commit lock and that of each queue with an arrival.
func (ch *change) lockQueues() []*queue {
	b := ch.broker
	for {
		b.commits.Lock()
		queues := b.committing[:0]
		for i := range ch.arrivals {
			if q := ch.arrivals[i].queue; q != nil && !q.committing {
				q.mu.Lock()
				q.committing = true
				queues = append(queues, q)
			}
		}
		b.committing = queues
		i := slices.IndexFunc(queues, (*queue).mustBeRemade)
		if i < 0 {
			return queues
		}
		deleted := queues[i]
		unlockQueues(queues)
		b.commits.Unlock()
		b.remake(deleted, ch.arrivals)
	}
}

func unlockQueues(queues []*queue) {
	for _, q := range queues {
		q.committing = false
		q.mu.Unlock()
	}
	clear(queues)
}

// number gives each record the next number after seq, hands the arrivals to
// their queues, and adds those that are stored to the batch.
func (ch *change) number(seq storage.Seq) {
	ch.refs = slices.Grow(ch.refs, len(ch.arrivals)) // The Adds point into it.
	var topic string
	for i := range ch.arrivals {
		a := &ch.arrivals[i]
		if a.opens {
			seq, topic = seq+1, a.topic
		}
		a.entry.Seq = seq
		if a.queue == nil {
			ch.firstDue = earliest(ch.firstDue, a.entry.Due)
			ch.addRef(a, ch.broker.scheduler.queueFor(a.entry.Stored), "")
			continue
		}
		a.queue.receiveLocked(a, ch.through)
		if a.entry.Stored && !a.queue.deleted.Load() {
			ch.addRef(a, a.queue.id, topic)
		}
	}
}

func (ch *change) addRef(a *arrival, queue storage.QueueID, topic string) {
	e, adds := &a.entry, ch.batch.Adds
	if len(adds) == 0 || adds[len(adds)-1].Seq != e.Seq {
		m := message.Message(e.Data)
		adds = append(adds, storage.Add{
			Seq: e.Seq, Priority: e.Priority, Producer: m.Producer(), ProducerSeq: m.Sequence(), Topic: topic, Data: e.Data,
		})
		ch.batch.Adds = adds
	}
	add := &adds[len(adds)-1]
	ch.refs = append(ch.refs, storage.Ref{Queue: queue, Due: e.Due, Note: e.Note})
	add.Refs = ch.refs[len(ch.refs)-len(add.Refs)-1:]
}

// landBatch is the batch's Done: it lets consumers see what is now on disk.
func (ch *change) landBatch(err error) {
	b := ch.broker
	if err != nil {
		b.fail(err)
	} else {
		if ch.batch.Sync {
			b.syncs.observe(time.Since(ch.appliedAt))
		}
		marks := ch.marks // in the order of their queues
		for _, q := range ch.queues {
			q.mu.Lock()
			if len(marks) > 0 && marks[0].queue == q {
				marks[0].landLocked()
				marks = marks[1:]
			}
			q.revealLocked(ch.through)
			q.dispatchAndUnlock()
		}
		b.scheduler.expect(ch.firstDue)
	}
	b.charge(-ch.charged)
	ch.endDiskClaim()
	if ch.landed != nil {
		ch.landed(err)
	}
	ch.recycle()
}

// earliest returns the earlier of two times, of which 0 is never.
func earliest(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
