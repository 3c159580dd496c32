package journal_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/ferrymq/ferry/storage"
	"github.com/ferrymq/ferry/storage/journal"
)

const (
	benchBytes = 1 << 10
	// A pipelining producer has benchWindow batches of benchBatch messages in flight.
	benchBatch, benchWindow = 64, 32
)

func forEachKind(b *testing.B, run func(b *testing.B, r *rig, q storage.QueueID)) {
	for _, kind := range allKinds() {
		b.Run(kind.Name, func(b *testing.B) {
			r := newRig(b, kind, journal.Options{})
			q := r.queue("bench")
			b.ReportAllocs()
			b.ResetTimer()
			run(b, r, q)
		})
	}
}

// pipeline sends n messages with syncs. With consume, each batch also removes the
// messages of the one that was confirmed last.
func (r *rig) pipeline(q storage.QueueID, n int, consume bool) {
	data, refs := make([]byte, benchBytes), []storage.Ref{{Queue: q}}
	free := make(chan *storage.Batch, benchWindow)
	for range benchWindow {
		b := &storage.Batch{Sync: true}
		b.Done = func(error) { free <- b }
		free <- b
	}
	for ; n > 0; n -= benchBatch {
		b := <-free
		b.Removes = b.Removes[:0]
		for i := 0; consume && i < len(b.Adds); i++ {
			b.Removes = append(b.Removes, storage.Remove{Key: storage.Key{Queue: q, Seq: b.Adds[i].Seq}, Size: benchBytes})
		}
		b.Adds = b.Adds[:0]
		for range min(n, benchBatch) {
			r.seq++
			b.Adds = append(b.Adds, storage.Add{Seq: r.seq, Data: data, Refs: refs})
		}
		r.store.Apply(b)
	}
	must(r, storage.ApplyAndWait(r.store, &storage.Batch{}))
}

func reportHeap(b *testing.B) {
	b.StopTimer()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "heap-MiB")
}

func BenchmarkOneSyncEach(b *testing.B) {
	forEachKind(b, func(b *testing.B, r *rig, q storage.QueueID) {
		batch, _ := r.adds(q, 1, benchBytes)
		for range b.N {
			batch.Adds[0].Seq++
			must(b, storage.ApplyAndWait(r.store, batch))
		}
	})
}

func BenchmarkPipelined(b *testing.B) {
	forEachKind(b, func(b *testing.B, r *rig, q storage.QueueID) { r.pipeline(q, b.N, true) })
}

func BenchmarkBacklogFill(b *testing.B) {
	forEachKind(b, func(b *testing.B, r *rig, q storage.QueueID) {
		r.pipeline(q, b.N, false)
		reportHeap(b)
	})
}

func BenchmarkBacklogDrain(b *testing.B) {
	forEachKind(b, func(b *testing.B, r *rig, q storage.QueueID) {
		r.pipeline(q, b.N, false)
		b.ResetTimer()
		page := everything(q)
		page.MaxCount = 256
		for left := b.N; left > 0; {
			records, err := r.store.Read(page)
			must(b, err)
			removes := make([]storage.Remove, len(records))
			for i, record := range records {
				removes[i], page.After = storage.Remove{Key: record.Key, Size: benchBytes}, record.Seq
			}
			r.store.Apply(&storage.Batch{Removes: removes})
			left -= len(records)
		}
		must(b, storage.ApplyAndWait(r.store, &storage.Batch{}))
	})
}

func BenchmarkRestartWithIdleQueues(b *testing.B) {
	forEachKind(b, func(b *testing.B, r *rig, _ storage.QueueID) {
		var batch storage.Batch
		for i := range 100_000 {
			batch.Queues = append(batch.Queues, storage.Queue{ID: storage.QueueID(i + 2), Name: fmt.Sprint("idle.", i)})
		}
		must(b, storage.ApplyAndWait(r.store, &batch))
		r.checkpoint()
		b.ResetTimer()
		for range b.N {
			r.close()
			must(b, r.open())
		}
		reportHeap(b)
	})
}
