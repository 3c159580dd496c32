// Package storage is the contract between the broker and whatever keeps its
// messages. It knows records, not messages, and shows no journal position, so
// that plain SQL can keep it. storetest holds the suite that every store passes.
//
// A store's methods are safe for concurrent use.
package storage

import (
	"errors"
	"math"
	"time"
)

// Seq orders messages across the whole broker. No number is used twice.
type Seq uint64

// MaxSeq is above every sequence number, and fits a signed SQL integer.
const MaxSeq Seq = math.MaxInt64

// QueueID is drawn from the same counter as Seq, so a queue that is deleted and
// made again has another id.
type QueueID uint64

// Lanes is the number of priorities. Each queue has a lane for each.
const Lanes = 10

// QueueKind says what a stored queue is for. The numbers are stored.
type QueueKind uint8

const (
	// KindQueue is a queue that clients name.
	KindQueue QueueKind = iota
	// KindSubscription is a durable subscription.
	KindSubscription
	// KindDelayed holds persistent messages until they are due.
	KindDelayed
	// KindDelayedTransient holds non-persistent ones, and is dropped at start.
	KindDelayedTransient
	// KindImported is the ledger of what was imported from another broker. The broker leaves it alone.
	KindImported
	// KindUnfinished is an empty queue that stands in a store while it is being
	// filled from a backup or another store. No broker starts on such a store.
	KindUnfinished
	// KindStaged is a hidden queue with the sends of a transaction, which the
	// broker finishes or drops at start.
	KindStaged
	// KindSenders is a hidden queue with the records of the duplicate check, which are not messages.
	KindSenders
	// KindExchange and KindBinding hold nothing. Each is the record of one, under the name of the exchange or the binding's source.
	KindExchange
	KindBinding
)

// IsRoute reports whether the record is that of an exchange or a binding, and so of no queue.
func (k QueueKind) IsRoute() bool { return k == KindExchange || k == KindBinding }

// Queue is the record of a stored queue. Only Paused and Attrs change once it is stored.
type Queue struct {
	ID   QueueID
	Kind QueueKind
	// Name is a queue's name, or a subscription's topic: a name, a pattern, or
	// several of them joined by commas.
	Name string
	// ClientID and Subscription identify a subscription. ClientID is empty for a
	// global shared one.
	ClientID, Subscription string
	Selector               string
	NoLocal, Shared        bool
	Paused                 bool
	// Attrs is any bytes, and means nothing to the store.
	Attrs string
}

// Key locates a message in a queue.
type Key struct {
	Queue    QueueID
	Priority uint8
	Seq      Seq
}

// Record is a message in one queue. Its slices never change and may be kept.
type Record struct {
	Key
	// Due is an epoch millisecond at which the broker must look at the record:
	// its expiry, or the end of its delay. 0 is never; it is not negative.
	Due                   int64
	Producer, ProducerSeq uint64
	Data                  []byte
	// Size is the length of the data, also if a strict read has left Data out.
	Size int
	// Note is nil if there is none. It may have up to 64 KiB.
	Note []byte
}

// AnyPriority in a Range merges a queue's lanes by sequence number.
const AnyPriority = -1

// Range selects a queue's records with After < Seq <= Through.
type Range struct {
	Queue QueueID
	// Priority is a lane, or AnyPriority.
	Priority       int
	After, Through Seq
	// MaxCount is at least 1. Reading also stops after the record that brings
	// the Data read to MaxBytes, so a range with records always yields one.
	MaxCount, MaxBytes int
	// Strict keeps the Data read within MaxBytes. The first record that does not
	// fit ends the result, with nil Data and no producer, and its body is not read.
	// A result is short of the range's end only if it has MaxCount records or ends so.
	Strict bool
}

// DueRange selects a queue's records with 0 < Due <= Until that come after
// (AfterDue, AfterSeq) in the order of due time, then sequence number.
type DueRange struct {
	Queue    QueueID
	AfterDue int64
	AfterSeq Seq
	Until    int64
	// These are as in a Range.
	MaxCount, MaxBytes int
	Strict             bool
}

// Usage is a number of records and the size of their Data.
type Usage struct{ Count, Bytes int64 }

// QueueState is a stored queue and what it holds.
type QueueState struct {
	Queue
	Lanes [Lanes]Usage
	// Delivered is the latest Mark.
	Delivered Seq
	// NextDue is no later than the earliest Due above 0, and 0 only if there is none.
	NextDue int64
}

// Total sums the lanes.
func (q *QueueState) Total() Usage {
	var total Usage
	for _, lane := range q.Lanes {
		total.Count += lane.Count
		total.Bytes += lane.Bytes
	}
	return total
}

// Reader reads a store or a snapshot of one.
type Reader interface {
	// Queues lists the queues by id, at a cost that does not follow the backlog
	// unless the store is a SQL database.
	Queues() ([]QueueState, error)
	// Read returns the first records of a range in order of sequence number. It
	// stops short of the limits only at the range's end. A queue that does not
	// exist is empty.
	Read(Range) ([]Record, error)
	// LastSeq is no lower than any Seq, QueueID or Mark in a batch that was synced
	// or that survived, even if what it named is long gone.
	LastSeq() Seq
	// Applied is the highest Index of a batch that has taken effect, or 0.
	Applied() uint64
}

// EachQueue visits what r.Queues lists, and where the store allows does so without
// holding the list in memory. The state is valid during the call, and its strings for
// ever. visit must not wait for the store.
func EachQueue(r Reader, visit func(*QueueState) error) error {
	if lister, ok := r.(interface {
		EachQueue(func(*QueueState) error) error
	}); ok {
		return lister.EachQueue(visit)
	}
	states, err := r.Queues()
	for i := 0; i < len(states) && err == nil; i++ {
		err = visit(&states[i])
	}
	return err
}

// Snapshot is the store as it stood between two batches. It includes every
// batch that was done when it was taken, and does not hold up later ones.
type Snapshot interface {
	Reader
	Close() error
}

// Store keeps queues and their records.
type Store interface {
	Reader

	// Apply enqueues a batch and returns at once, without I/O. The store owns the
	// batch until it calls Done. Batches take effect whole and in the order
	// applied; reads show a batch by the time that it is done.
	//
	// After a failed write or sync, or a lost connection, the store recovers by
	// itself and carries on, holding batches meanwhile and saying why in Status.
	Apply(*Batch)

	// Reserve sets disk room aside for a message, or refuses and starts reclaiming
	// space. It is cheap, and answers for the disk alone, not for what Status says.
	// Nothing tells of room that returns: ask again.
	Reserve(Need) (Reservation, bool)
	// Release gives back a reservation that no batch will carry.
	Release(Reservation)

	// Due returns the first records of a range in order of due time. If it
	// reached the range's end, next is the earliest Due above Until, or 0.
	Due(DueRange) (records []Record, next int64, err error)

	Snapshot() (Snapshot, error)

	// Status is cheap enough to call for every batch of deliveries.
	Status() Status

	// Close finishes and syncs what was applied, then releases the store's lock.
	// If the store is failing, it gives up on those batches instead. It is idempotent.
	Close() error
}

// Need is one message that is about to be stored.
type Need struct {
	Bytes int64
	// Queues counts named and hidden queues, and Subscriptions durable subscriptions.
	Queues, Subscriptions int
	// Copy marks the broker's own copy: a dead letter, a retry, a move or a message
	// that has come due. It may use half of the safety margin at which sends stop.
	Copy bool
}

// Copies is how many a SQL table keeps of the message: one for each queue, and one that all subscriptions share.
func (n Need) Copies() int64 { return int64(n.Queues + min(n.Subscriptions, 1)) }

// Reservation is an amount of disk room. Amounts add up and may be split, and 0 is none.
type Reservation int64

// Status is a store's present condition.
type Status struct {
	// Err says why batches are being held, and is nil while the store works.
	Err error
	// Degraded says what is wrong with a store that still confirms batches, as a
	// journal does while its database is away. Reads may be waiting.
	Degraded error
	// Full reports that the disk is down to its reserve, or that checkpoints are far
	// behind. The store still takes every batch, but the broker must hold new
	// messages back.
	Full bool
	// Behind reports that only the checkpoints make the store Full: the disk has
	// room. Degraded says whether they fail or are just slow.
	Behind bool
	// UsedBytes is the space that the store occupies, roughly.
	UsedBytes int64
	// LargestBytes, unless 0, is the largest Need.Bytes for which emptying the store is sure
	// to make room, on a disk that holds nothing else. A larger one gets room only if there is some at once.
	LargestBytes int64
	// KeepsCopies says that LargestBytes is for all of a message's Need.Copies together.
	KeepsCopies bool
	// LeaseEnds, unless zero, is when another broker may take over, on the
	// monotonic clock. Nothing may be delivered after it.
	LeaseEnds time.Time
}

// LargestFor is LargestBytes for a message that goes to as many places as need says.
func (s *Status) LargestFor(need Need) int64 {
	if s.KeepsCopies && s.LargestBytes > 0 {
		return max(s.LargestBytes/max(need.Copies(), 1), 1)
	}
	return s.LargestBytes
}

// ErrBehind is Status.Degraded while a store is Full for a reason that passes by itself.
var ErrBehind = errors.New("the store's checkpoints are far behind its journal")

// ErrUnfinished refuses to serve a store that has a queue of KindUnfinished.
var ErrUnfinished = errors.New("the restore or copy that was filling this store did not finish; run it again")

// The errors that a Batch's Done may get. After either, no batch succeeds.
var (
	ErrClosed = errors.New("the store is closed")
	ErrFenced = errors.New("another broker has taken over the store")
)
