package core

import (
	"sync"
	"sync/atomic"
	"time"
)

// fate is how a message's stay in a queue ends. Each has exactly one.
type fate uint8

const (
	returned fate = iota // it does not end: the message goes back to its place
	acknowledged
	deadLettered
	expiredAway // whether or not a dead letter is kept
	retried     // it will be enqueued again
	moved
	droppedRejected
	droppedEvicted
	droppedPurged
	droppedDeleted      // with its queue
	droppedUnsubscribed // with its subscription
	fates
)

// ledger accounts for the messages of a queue: what was recovered or enqueued has
// met a fate or is still there.
type ledger struct {
	recovered, enqueued, redelivered int64
	fates                            [fates]int64
}

func (l *ledger) add(other *ledger) {
	l.recovered += other.recovered
	l.enqueued += other.enqueued
	l.redelivered += other.redelivered
	for fate, n := range other.fates {
		l.fates[fate] += n
	}
}

// retiredLedger keeps the accounts of the destinations that are gone.
type retiredLedger struct {
	// unheard counts sends that reached no queue and no topic that still exists.
	unheard atomic.Int64

	mu     sync.Mutex
	ledger ledger
}

func (r *retiredLedger) add(l *ledger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.add(l)
}

// addStray counts a message that arrived for a queue that was gone.
func (r *retiredLedger) addStray() {
	stray := ledger{enqueued: 1}
	stray.fates[droppedDeleted] = 1
	r.add(&stray)
}

func (r *retiredLedger) addUnheard(n int64) { r.unheard.Add(n) }

const (
	histogramBuckets = 16
	// firstBucket is the bound of the first bucket. Each of the others has twice the one before.
	firstBucket = 125 * time.Microsecond
)

// histogram counts durations. The last count is of those beyond every bucket.
type histogram struct {
	counts [histogramBuckets + 1]atomic.Uint64
	sum    atomic.Int64
}

func (h *histogram) observe(d time.Duration) {
	i := 0
	for i < histogramBuckets && d > firstBucket<<i {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(int64(d))
}
