package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/storage"
)

// Groups yields what one transaction writes, a few batches at a time. It may be
// ranged over more than once.
type Groups = iter.Seq2[[]*storage.Batch, error]

// Commit writes batches in one durable transaction, exactly once, waiting
// through any outage. It does not call their Done. One commit runs at a time.
func (db *DB) Commit(ctx context.Context, batches []*storage.Batch) error {
	groups := func(yield func([]*storage.Batch, error) bool) { yield(batches, nil) }
	return db.retry(ctx, writing, forever, func(ctx context.Context, s *session) error {
		return db.commit(ctx, s, groups, nil)
	})
}

// Checkpoint is Commit for a journal, whose position it stores too. It fails in
// an outage, and the next call must then be for the same groups.
func (db *DB) Checkpoint(ctx context.Context, groups Groups, position []byte) error {
	return db.retry(ctx, writing, 2, func(ctx context.Context, s *session) error {
		return db.commit(ctx, s, groups, position)
	})
}

// Settle finds out whether a Checkpoint that failed has taken effect, which Position then shows.
func (db *DB) Settle(ctx context.Context) error {
	return db.retry(ctx, writing, 2, func(ctx context.Context, s *session) error {
		_, err := db.settle(ctx, s)
		return err
	})
}

// settle reports whether there was a commit in doubt that has taken effect.
func (db *DB) settle(ctx context.Context, s *session) (took bool, err error) {
	if db.inDoubt == nil {
		return false, nil
	}
	last, err := db.renew(ctx, s)
	if err == nil {
		err = db.queueCache.load(ctx, s)
	}
	if took = err == nil && last == db.inDoubt.commit; took {
		db.confirm()
	}
	return took, err
}

func (db *DB) commit(ctx context.Context, s *session, groups Groups, position []byte) error {
	if took, err := db.settle(ctx, s); took || err != nil {
		return err
	}
	next := db.lastCommitted()
	next.commit, next.position = next.commit+1, position
	db.inDoubt = &next
	err := s.writePipelined(ctx, func() error {
		w := writer{session: s, state: &next, acking: map[storage.QueueID]bool{}, defers: db.file.short.Load()}
		if w.defers {
			if err := db.unpad(ctx, s); err != nil {
				return err
			}
		}
		for batches, err := range groups {
			if err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			if err := w.run(ctx, newPlan(&db.queueCache, next.dropRepeats(batches))); err != nil {
				return err
			}
		}
		if err := w.advanceAcks(ctx); err != nil {
			return err
		}
		return db.updateState(ctx, s, next)
	})
	if err != nil {
		return err
	}
	db.confirm()
	if db.IsEmbedded() && db.file.isMeasureDue(next) {
		_, _ = db.measure(ctx, s) // The commit stands either way, and a later one measures again.
	}
	return nil
}

// dropRepeats returns the batches that are to take effect, and counts them as applied.
func (st *state) dropRepeats(batches []*storage.Batch) []*storage.Batch {
	fresh := make([]*storage.Batch, 0, len(batches))
	for _, b := range batches {
		if !b.IsRepeat(st.applied) {
			fresh, st.applied = append(fresh, b), max(st.applied, b.Index)
		}
	}
	return fresh
}

func (db *DB) confirm() {
	db.mu.Lock()
	defer db.publishAndUnlock()
	db.committed, db.inDoubt = *db.inDoubt, nil
}

// updateState comes last in a transaction, so that the row is locked only briefly.
func (db *DB) updateState(ctx context.Context, s *session, next state) error {
	sealed, err := s.exec(ctx, `UPDATE {ferry_state} SET commit_number = ?, last_seq = ?, applied_index = ?, used_bytes = ?, journal_position = ?
		WHERE id = 1 AND epoch = ? AND commit_number = ?`,
		next.commit, int64(next.lastSeq), int64(next.applied), next.usedBytes, blob(next.position), db.epoch, next.commit-1)
	if err == nil && sealed == 0 {
		// The renewal that precedes the next attempt finds out why.
		return errors.New("the store's state has changed under this broker")
	}
	return err
}

// writer is one attempt at a transaction.
type writer struct {
	*session
	*plan
	state *state
	// acking has the subscriptions whose last_acked_id may have to move.
	acking map[storage.QueueID]bool
	// defers leaves the rows of removed messages for later.
	defers bool
}

func (w *writer) run(ctx context.Context, p *plan) error {
	w.plan = p
	for _, step := range []func(context.Context) error{w.dropQueues, w.saveQueues, w.addMessages, w.changeNotes, w.removeMessages} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	w.state.lastSeq = max(w.state.lastSeq, p.lastSeq)
	p.settle()
	return nil
}

// blob is NULL for no bytes, which the drivers would not agree on.
func blob(b []byte) any {
	if len(b) == 0 {
		return nil
	}
	return b
}

// nullable is NULL for 0, which keeps the row out of the partial indexes.
func nullable(n int64) any {
	if n == 0 {
		return nil
	}
	return n
}

func (w *writer) saveQueues(ctx context.Context) error {
	var queues, acks rowSet
	for id, q := range w.changed {
		if w.queueCache.queues[id] != nil {
			err := w.send(ctx, "UPDATE {ferry_queues} SET paused = ?, attrs = ?, delivered_mark = ? WHERE id = ?",
				q.Paused, blob([]byte(q.Attrs)), int64(q.delivered), int64(id))
			if err != nil {
				return err
			}
			continue
		}
		size := len(q.Name) + len(q.ClientID) + len(q.Subscription) + len(q.Selector) + len(q.Attrs)
		queues.add(size, int64(id), int64(q.Kind), q.label, blob([]byte(q.Name)), blob([]byte(q.ClientID)),
			blob([]byte(q.Subscription)), blob([]byte(q.Selector)), q.NoLocal, q.Shared, q.Paused, int64(q.delivered), blob([]byte(q.Attrs)))
		if q.isSubscription() {
			w.acking[id] = true
			who := q.identity()
			selector := any(text(q.Selector))
			if q.Selector == "" {
				selector = nil
			}
			acks.add(size, who.container, text(topicScheme+q.Name), who.clientID, who.subscription, selector, int64(0))
		}
	}
	if err := w.insert(ctx, queuesTable, queues); err != nil {
		return err
	}
	return w.insert(ctx, acksTable, acks)
}

func (w *writer) addMessages(ctx context.Context) error {
	var messages, pending, parts rowSet
	partBytes := max(w.valueBytes, minPartBytes)
	for _, add := range w.adds {
		id, priority, size := int64(add.Seq), int64(add.Priority), len(add.Data)
		head := add.Data[:min(size, partBytes)]
		for n, part := range slices.Collect(slices.Chunk(add.Data[len(head):], partBytes)) {
			parts.add(len(part), id, int64(n+1), part)
		}
		addRow := func(container string, due int64) {
			messages.add(len(head), id, container, formatProducer(add.Producer), int64(add.ProducerSeq), due, blob(head), priority, nil)
			w.state.usedBytes += int64(size)
		}
		published, sum := false, checksum(add.Data)
		for _, ref := range add.Refs {
			q, topicID := w.queue(ref.Queue), int64(0)
			if !q.isSubscription() {
				addRow(q.label, ref.Due)
			} else if topicID = id; !published {
				published = true
				addRow(label(topicScheme+cmp.Or(add.Topic, q.Name)), ref.Due)
			}
			// A copy from another store brings messages older than the newest queue.
			if add.Seq <= q.acked {
				q.acked, w.acking[q.ID] = add.Seq-1, true
			}
			pending.add(len(ref.Note), int64(q.ID), priority, id, int64(size), nullable(ref.Due), nullable(topicID), blob(ref.Note), sum)
		}
	}
	if err := w.insert(ctx, messagesTable, messages); err != nil {
		return err
	}
	if err := w.insert(ctx, partsTable, parts); err != nil {
		return err
	}
	return w.insert(ctx, pendingTable, pending)
}

// A producer is written as in the message's id, which is msgid_prod-msgid_seq.
func formatProducer(producer uint64) string { return "ID-" + strconv.FormatUint(producer, 36) }

func parseProducer(s string) (uint64, error) {
	return strconv.ParseUint(strings.TrimPrefix(s, "ID-"), 36, 64)
}

func (w *writer) changeNotes(ctx context.Context) error {
	for key, note := range w.notes {
		err := w.send(ctx, "UPDATE {ferry_pending} SET note = ? WHERE queue_id = ? AND priority = ? AND msg_id = ?",
			blob(note), int64(key.Queue), int64(key.Priority), int64(key.Seq))
		if err != nil {
			return err
		}
	}
	return nil
}

// advanceAcks sets last_acked_id just below each subscription's oldest pending message.
func (w *writer) advanceAcks(ctx context.Context) error {
	for id := range w.acking {
		q := w.queue(id)
		if q == nil {
			continue
		}
		// Starting from the last mark passes over the index entries of deleted rows.
		oldest, err := w.selectEntries(ctx, storage.Range{Queue: id, Priority: storage.AnyPriority, After: q.acked, Through: storage.MaxSeq}, 1)
		if err != nil {
			return err
		}
		if q.acked = max(q.acked, w.highest); len(oldest) > 0 {
			q.acked = oldest[0].Seq - 1
		}
		who := q.identity()
		err = w.send(ctx, "UPDATE {activemq_acks} SET last_acked_id = ? WHERE container = ? AND client_id = ? AND sub_name = ?",
			int64(q.acked), who.container, who.clientID, who.subscription)
		if err != nil {
			return err
		}
	}
	return nil
}
