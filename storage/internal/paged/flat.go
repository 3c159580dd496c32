package paged

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/internal/codec"
	"github.com/ferrymq/ferry/storage/journal"
)

// The older, flat layout has the same pages, but no row that lists them:
//
//	head   'h'        digest of all other rows, checkpoint
//	queue  'q' id 8   record, mark, count of records
const (
	flatHeadKey       = "h"
	flatQueueKeyBytes = 9
)

// loadFlat reads the whole of a table that is empty or has the flat layout. The
// next commit converts it.
func (x *Index) loadFlat(ctx context.Context) ([]byte, error) {
	l := flatLoader{index: x}
	err := x.table.Each(nil, func(key, value []byte) error { return errors.Join(ctx.Err(), l.row(key, value)) })
	if err == nil && l.unexplained != 0 {
		err = errMissingRows
	}
	return l.checkpoint, err
}

// flatLoader builds the directory from the rows, in order.
type flatLoader struct {
	index      *Index
	checkpoint []byte
	// unexplained is the head's digest, less the rows that have been met.
	unexplained uint64
	queue       *queue
	entries     []journal.Entry
}

func (l *flatLoader) row(key, value []byte) error {
	payload, crc, ok := unseal(key, value)
	x, r := l.index, codec.Reader{Rest: payload}
	switch {
	case !ok:
		return errBadRow
	case string(key) == flatHeadKey:
		l.unexplained, l.checkpoint = r.Uint(), bytes.Clone(r.Bytes())
		x.flat = append(x.flat, Row{Key: bytes.Clone(key)})
		return nil
	case len(key) == flatQueueKeyBytes:
		l.queue = &queue{QueueChange: journal.QueueChange{Queue: r.Queue(), Delivered: storage.Seq(r.Uint())}}
		x.queues[l.queue.ID] = l.queue
		x.flat = append(x.flat, Row{Key: bytes.Clone(key)})
	case len(key) != pageKeyBytes || key[0] != pageTag || l.queue == nil || binary.BigEndian.Uint64(key[1:]) != uint64(l.queue.ID):
		return errBadRow
	case !l.page(int(key[flatQueueKeyBytes]), payload, crc):
		return errBadRow
	}
	l.unexplained -= uint64(crc)
	return nil
}

func (l *flatLoader) page(number int, payload []byte, crc uint32) (ok bool) {
	if l.entries, ok = appendEntries(l.entries[:0], payload); !ok || len(l.entries) == 0 || number > timeList {
		return false
	}
	q := l.queue
	if len(q.lists) == 0 || q.lists[len(q.lists)-1].number != number {
		q.lists = append(q.lists, list{number: number})
	}
	into := &q.lists[len(q.lists)-1]
	first, last := placeOf(number, &l.entries[0]), placeOf(number, &l.entries[len(l.entries)-1])
	into.parts = append(into.parts, part{first: first, last: last, crc: crc})
	for i := range l.entries {
		l.index.account(into, &l.entries[i], 1)
	}
	return true
}
