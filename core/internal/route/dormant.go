package route

import (
	"iter"
	"slices"
	"strings"

	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/memdb"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/timer"
)

// dormant has the queues that were idle when there were many, packed and sorted by name. It holds no pointers, so the
// garbage collector does not visit them, and they cost other clients nothing. The registry's lock guards it.
type dormant struct {
	shared *queue.Shared
	// packed never fails, other than to find a name.
	packed *memdb.DB
	// counters is the sum of theirs.
	counters queue.Counters
}

func newDormant(s *queue.Shared) dormant {
	return dormant{shared: s, packed: memdb.New(comparer.DefaultComparer, 0)}
}

func (d *dormant) count() int           { return d.packed.Len() }
func (d *dormant) has(name string) bool { return d.packed.Contains([]byte(name)) }

// add packs q, and reports false if that is not idle.
func (d *dormant) add(q *queue.Queue) bool {
	packed, counters := q.Pack()
	if packed != nil {
		_ = d.packed.Put([]byte(q.Destination.Name), packed)
		d.counters.Add(&counters)
	}
	return packed != nil
}

// copyOf returns a queue to look at, which is in no use, or nil.
func (d *dormant) copyOf(name string) (*queue.Queue, queue.Counters) {
	packed, err := d.packed.Get([]byte(name))
	if err != nil {
		return nil, queue.Counters{}
	}
	return queue.Unpack(d.shared, strings.Clone(name), packed)
}

// take reverses add. It returns nil if there is no queue of that name.
func (d *dormant) take(name string) *queue.Queue {
	q, counters := d.copyOf(name)
	if q != nil {
		_ = d.packed.Delete([]byte(name))
		d.counters.Subtract(&counters)
	}
	return q
}

// addTo accounts for them all, with copies or else only in sum.
func (d *dormant) addTo(all *Contents, copies bool) {
	if !copies {
		all.Dormant = d.count()
		all.Retired.Add(&d.counters)
		return
	}
	all.Queues = slices.Grow(all.Queues, d.count())
	for name, packed := range d.within("") {
		q, _ := queue.Unpack(d.shared, name, packed)
		all.Queues = append(all.Queues, q)
	}
}

// within yields the packed queues whose names start with prefix. They may be woken meanwhile.
func (d *dormant) within(prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		it := d.packed.NewIterator(util.BytesPrefix([]byte(prefix)))
		defer it.Release()
		for it.Next() && yield(string(it.Key()), it.Value()) {
		}
	}
}

// compact gives back the room of the queues that have woken, once that is most of it.
func (d *dormant) compact() {
	const leastBytes = 1 << 20
	if d.packed.Capacity()-d.packed.Free() > 2*d.packed.Size()+leastBytes {
		next := memdb.New(comparer.DefaultComparer, d.packed.Size())
		for name, packed := range d.within("") {
			_ = next.Put([]byte(name), packed)
		}
		d.packed = next
	}
}

// PackIdleQueues is the worker that makes queues dormant. It looks at them all only
// when a fair part may have fallen idle, so the work for each is constant.
func (r *Registry) PackIdleQueues() {
	for seen := int64(0); timer.SleepUntil(0, r.FellIdle, r.Life.Stopped); {
		r.mu.RLock()
		awake := r.size.Load() - int64(r.destinations.countDormant())
		r.mu.RUnlock()
		if times := r.TimesIdle.Load(); awake >= queue.IdleBatch && times-seen >= awake/4 {
			seen = times
			r.PackIdle()
		}
	}
}

// PackIdle makes every idle queue dormant.
func (r *Registry) PackIdle() {
	const perLock = 256
	r.mu.RLock()
	awake := r.destinations.appendAwake(nil)
	r.mu.RUnlock()
	for some := range slices.Chunk(awake, perLock) {
		r.mu.Lock()
		r.destinations.pack(some)
		r.mu.Unlock()
	}
}
