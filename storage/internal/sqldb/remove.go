package sqldb

import (
	"context"
	"maps"
	"slices"

	"github.com/ferrymq/ferry/storage"
)

// minPartBytes is the size up to which a message never has rows in ferry_parts.
const minPartBytes = 128 << 10

// removeMessages first looks up which of the records exist, so that only those
// count toward the space freed.
func (w *writer) removeMessages(ctx context.Context) error {
	for at, all := range w.removes {
		for ids := range slices.Chunk(all, maxRows) {
			query, args := withIDs("SELECT msg_id, msg_bytes FROM {ferry_pending} WHERE "+w.server.dialect.pendingByID,
				ids, int64(at.queue), int64(at.priority))
			var id int64
			var size int
			sizes := make(map[int64]int, len(ids))
			if err := w.each(ctx, query, args, []any{&id, &size}, func() { sizes[id] = size }); err != nil {
				return err
			}
			if err := w.remove(ctx, w.queue(at.queue), at.priority, sizes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) dropQueues(ctx context.Context) error {
	for id, q := range w.dropped {
		if q == nil {
			continue
		}
		for priority := range uint8(storage.Lanes) {
			if err := w.emptyLane(ctx, q, priority); err != nil {
				return err
			}
		}
		if err := w.send(ctx, "DELETE FROM {ferry_queues} WHERE id = ?", int64(id)); err != nil {
			return err
		}
		if who := q.identity(); q.isSubscription() {
			err := w.send(ctx, "DELETE FROM {activemq_acks} WHERE container = ? AND client_id = ? AND sub_name = ?",
				who.container, who.clientID, who.subscription)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// emptyLane goes by the lane's own rows, so that its cost does not follow the
// backlog of other queues.
func (w *writer) emptyLane(ctx context.Context, q *queue, priority uint8) error {
	rest := storage.Range{Queue: q.ID, Priority: int(priority), Through: storage.MaxSeq}
	for {
		entries, err := w.selectEntries(ctx, rest, maxRows)
		if err != nil || len(entries) == 0 {
			return err
		}
		sizes := make(map[int64]int, len(entries))
		for _, e := range entries {
			sizes[int64(e.Seq)], rest.After = e.Size, e.Seq
		}
		if err := w.remove(ctx, q, priority, sizes); err != nil {
			return err
		}
	}
}

// remove deletes up to maxRows records of one lane, given their sizes by id,
// and the bodies that nothing else refers to.
func (w *writer) remove(ctx context.Context, q *queue, priority uint8, sizes map[int64]int) error {
	ids := slices.Sorted(maps.Keys(sizes))
	err := w.execIn(ctx, "DELETE FROM {ferry_pending} WHERE "+w.server.dialect.pendingByID, ids, int64(q.ID), int64(priority))
	if err == nil && q.isSubscription() {
		w.acking[q.ID] = true
		ids, err = w.without(ctx, "SELECT DISTINCT topic_msg_id FROM {ferry_pending} WHERE topic_msg_id IN ({ids})", ids)
	}
	if err != nil {
		return err
	}
	unused := make(map[int64]int, len(ids))
	for _, id := range ids {
		unused[id] = sizes[id]
		w.state.usedBytes -= int64(sizes[id])
	}
	if w.defers {
		return w.deferBodies(ctx, q.container(), unused)
	}
	return w.deleteBodies(ctx, q.container(), unused)
}

// deleteBodies deletes up to maxRows messages of a container, given their sizes by id.
func (s *session) deleteBodies(ctx context.Context, container string, sizes map[int64]int) error {
	ids := slices.Sorted(maps.Keys(sizes))
	err := s.execIn(ctx, "DELETE FROM {activemq_msgs} WHERE "+inContainer(container)+" AND id IN ({ids})", ids, container)
	if err != nil {
		return err
	}
	large := slices.DeleteFunc(ids, func(id int64) bool { return sizes[id] <= minPartBytes })
	if large, err = s.without(ctx, "SELECT DISTINCT id FROM {activemq_msgs} WHERE id IN ({ids})", large); err != nil {
		return err
	}
	return s.execIn(ctx, "DELETE FROM {ferry_parts} WHERE msg_id IN ({ids})", large)
}

// without returns the ids that a query with {ids} does not select.
func (s *session) without(ctx context.Context, query string, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	query, args := withIDs(query, ids)
	var id int64
	selected := map[int64]bool{}
	err := s.each(ctx, query, args, []any{&id}, func() { selected[id] = true })
	return slices.DeleteFunc(ids, func(id int64) bool { return selected[id] }), err
}
