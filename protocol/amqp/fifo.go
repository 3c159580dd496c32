package amqp

import "slices"

// fifo is a queue that reuses its memory. The zero fifo is empty.
type fifo[T any] struct {
	items []T
	head  int
}

func (q *fifo[T]) len() int  { return len(q.items) - q.head }
func (q *fifo[T]) front() *T { return &q.items[q.head] }

func (q *fifo[T]) push(items ...T) {
	if q.head > len(q.items)/2 {
		kept := copy(q.items, q.items[q.head:])
		clear(q.items[kept:])
		q.items, q.head = q.items[:kept], 0
	}
	q.items = append(q.items, items...)
}

func (q *fifo[T]) pop() T {
	var item T
	item, q.items[q.head] = q.items[q.head], item
	if q.head++; q.head == len(q.items) {
		q.items, q.head = emptied(q.items), 0
	}
	return item
}

// remove takes an item out of the middle of a queue.
func remove[T comparable](q *fifo[T], item T) {
	if i := slices.Index(q.items[q.head:], item); i >= 0 {
		q.items = slices.Delete(q.items, q.head+i, q.head+i+1)
	}
}

// maxSpareItems is the most room that an empty list keeps after a burst.
const maxSpareItems = 2048

// emptied returns items with no elements, and no hold on what they pointed to.
func emptied[T any](items []T) []T {
	if cap(items) > maxSpareItems {
		return nil
	}
	clear(items)
	return items[:0]
}
