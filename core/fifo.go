package core

import "sync"

// fifo is a queue of values that gives its array back to a pool when it is
// empty, so that a burst costs an idle consumer or queue nothing afterwards.
type fifo[T any] struct {
	array *[]T
	head  int
}

type fifoPool[T any] struct{ sync.Pool }

// values is valid until the next push or drop.
func (f *fifo[T]) values() []T {
	if f.array == nil {
		return nil
	}
	return (*f.array)[f.head:]
}

func (f *fifo[T]) len() int { return len(f.values()) }

func (f *fifo[T]) push(pool *fifoPool[T], values ...T) {
	if f.array == nil {
		if f.array, _ = pool.Get().(*[]T); f.array == nil {
			f.array = new([]T)
		}
	}
	array := *f.array
	if len(array)+len(values) > cap(array) && f.head >= len(array)/2 {
		n := copy(array, array[f.head:])
		clear(array[n:])
		array, f.head = array[:n], 0
	}
	*f.array = append(array, values...)
}

// drop removes the first n values.
func (f *fifo[T]) drop(pool *fifoPool[T], n int) {
	clear(f.values()[:n])
	f.head += n
	f.truncate(pool, f.len())
}

// truncate keeps the first n values.
func (f *fifo[T]) truncate(pool *fifoPool[T], n int) {
	if f.array == nil {
		return
	}
	clear(f.values()[n:])
	*f.array = (*f.array)[:f.head+n]
	if n == 0 {
		*f.array = (*f.array)[:0]
		pool.Put(f.array)
		*f = fifo[T]{}
	}
}
