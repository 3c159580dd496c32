package sqldb

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ferrymq/ferry/storage"
)

// Commit writes batches in one durable transaction, exactly once, together with
// a journal position unless that is nil. It does not call their Done. Only one
// Commit runs at a time.
func (db *DB) Commit(batches []*storage.Batch, position []byte) error {
	p := newPlan(&db.ledger, batches)
	before := db.lastCommitted()
	after := state{commit: before.commit + 1, lastSeq: max(before.lastSeq, p.lastSeq), position: before.position}
	if position != nil {
		after.position = position
	}
	inDoubt := false
	err := db.retry(writing, db.writers, func(ctx context.Context, s *session) error {
		if inDoubt {
			if last, err := db.renew(ctx, s); err != nil || last == after.commit {
				return err
			}
		}
		inDoubt = true
		return s.write(ctx, func() error {
			w := writer{plan: p, session: s}
			if err := w.run(ctx); err != nil {
				return err
			}
			after.usedBytes = max(0, before.usedBytes+w.grownBytes)
			return db.seal(ctx, s, after)
		})
	})
	if err != nil {
		return err
	}
	p.settle()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.committed = after
	return nil
}

// seal comes last in a transaction, so that the row is locked only briefly.
func (db *DB) seal(ctx context.Context, s *session, next state) error {
	sealed, err := s.exec(ctx, `UPDATE {ferry_state} SET commit_number = ?, last_seq = ?, used_bytes = ?, journal_position = ?
		WHERE id = 1 AND epoch = ? AND commit_number = ?`,
		next.commit, int64(next.lastSeq), next.usedBytes, blob(next.position), db.epoch, next.commit-1)
	if err == nil && sealed == 0 {
		// The renewal that precedes the next attempt finds out why.
		return errors.New("the store's state has changed under this broker")
	}
	return err
}

// writer is one attempt to carry out a plan.
type writer struct {
	*plan
	*session
	grownBytes int64
}

func (w *writer) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		w.dropQueues, w.saveQueues, w.addMessages, w.changeNotes, w.removeMessages, w.advanceAcks,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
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
		if w.ledger.queues[id] != nil {
			_, err := w.exec(ctx, "UPDATE {ferry_queues} SET paused = ?, delivered_id = ? WHERE id = ?", q.Paused, int64(q.delivered), int64(id))
			if err != nil {
				return err
			}
			continue
		}
		size := len(q.Name) + len(q.ClientID) + len(q.Subscription) + len(q.Selector)
		queues.add(size, int64(id), int64(q.Kind), q.label, blob([]byte(q.Name)), blob([]byte(q.ClientID)),
			blob([]byte(q.Subscription)), blob([]byte(q.Selector)), q.NoLocal, q.Shared, q.Paused, int64(q.delivered))
		if q.isSubscription() {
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
			w.grownBytes += int64(size)
		}
		published := false
		for _, ref := range add.Refs {
			q, topicID := w.queue(ref.Queue), int64(0)
			if !q.isSubscription() {
				addRow(q.label, ref.Due)
			} else if topicID = id; !published {
				published = true
				addRow(label(topicScheme+cmp.Or(add.Topic, q.Name)), ref.Due)
			}
			pending.add(len(ref.Note), int64(q.ID), priority, id, int64(size), nullable(ref.Due), nullable(topicID), blob(ref.Note))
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
		_, err := w.exec(ctx, "UPDATE {ferry_pending} SET note = ? WHERE queue_id = ? AND priority = ? AND msg_id = ?",
			blob(note), int64(key.Queue), int64(key.Priority), int64(key.Seq))
		if err != nil {
			return err
		}
	}
	return nil
}

// advanceAcks sets last_acked_id just below a subscription's oldest pending message.
func (w *writer) advanceAcks(ctx context.Context) error {
	touched := map[storage.QueueID]bool{}
	for at := range w.removes {
		touched[at.queue] = true
	}
	for id := range w.changed {
		touched[id] = touched[id] || w.ledger.queues[id] == nil
	}
	for id, isTouched := range touched {
		if q := w.queue(id); isTouched && q.isSubscription() {
			if err := w.advanceAck(ctx, q); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) advanceAck(ctx context.Context, q *queue) error {
	const mine = " WHERE container = ? AND client_id = ? AND sub_name = ?"
	who := q.identity()
	// Starting from the last mark passes over the index entries of deleted rows.
	var mark storage.Seq
	err := w.row(ctx, "SELECT COALESCE(MAX(last_acked_id), 0) FROM {activemq_acks}"+mine, []any{who.container, who.clientID, who.subscription}, &mark)
	if err != nil {
		return err
	}
	oldest, err := w.selectEntries(ctx, storage.Range{Queue: q.ID, Priority: storage.AnyPriority, After: mark, Through: storage.MaxSeq}, 1)
	if err != nil {
		return err
	}
	if mark = max(mark, w.highest); len(oldest) > 0 {
		mark = oldest[0].Seq - 1
	}
	_, err = w.exec(ctx, "UPDATE {activemq_acks} SET last_acked_id = ?"+mine, int64(mark), who.container, who.clientID, who.subscription)
	return err
}
