// Package route turns destinations into lists of queues. Its [Registry] knows the queues, topics, subscriptions
// and exchanges that exist. Messages do not pass through that: a producer keeps its [Route], and a topic its subscribers, until
// something that they rest on changes. A topic holds nothing, and only routes.
//
// The Registry makes and deletes things, and tells each of its parts, which keep their own state under its one lock:
//
//	destinations     finds a queue or a topic by name or pattern, and keeps idle queues dormant
//	[Declarations]   what clients declare a queue to be, and whose exclusive queue it is
//	[Subscriptions]  which subscriptions there are, and which topics they hear
//	[Consumers]      which queues a consumer reads, by name or by pattern
//	[Exchanges]      what may be declared, bound and deleted in the exchange.Table
//	[Router]         works out routes, and says when they are stale
//	[Advisor]        sends the broker's own messages
package route

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/commit"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/lifecycle"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/internal/rules"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
)

// Registry is safe for concurrent use, and so are the exported methods of its parts.
type Registry struct {
	*commit.Pipeline
	Advisor Advisor
	Router  Router
	// size counts the queues, topics and subscriptions. It changes under mu.
	size atomic.Int64

	mu            sync.RWMutex
	destinations  destinations
	Declarations  Declarations
	Subscriptions Subscriptions
	Consumers     Consumers
	Exchanges     Exchanges
	// watchers are by session.
	watchers map[uint64]TemporaryWatcher
}

// NewRegistry is for a broker of that name, whose own messages are stamped with producer.
func NewRegistry(p *commit.Pipeline, name string, producer uint64) *Registry {
	r := &Registry{Pipeline: p, destinations: newDestinations(p.Shared), watchers: map[uint64]TemporaryWatcher{}}
	r.Advisor = Advisor{registry: r, name: name, producer: producer, pending: make(chan func(*commit.Change), maxAnnouncements)}
	r.Router = Router{registry: r}
	r.Declarations = Declarations{registry: r, owned: map[uint64]collect.Set[*queue.Queue]{}}
	r.Subscriptions = Subscriptions{registry: r, byID: map[storage.QueueID]*queue.Queue{}, byKey: map[queue.SubscriptionKey]*queue.Queue{}}
	r.Consumers = Consumers{registry: r, soles: map[*queue.Queue]*dispatch.Consumer{}}
	r.Exchanges = Exchanges{registry: r, table: exchange.NewTable(p.Store, &p.Sequence)}
	return r
}

// Commit commits a change. A message for a queue that was deleted meanwhile counts as sent afterwards, and makes it anew,
// unless the queue had been declared.
func (r *Registry) Commit(ch *commit.Change) commit.Result {
	for {
		result, deleted := ch.Commit()
		if deleted == nil {
			return result
		}
		if next, _ := r.findExisting(deleted.Destination); next != nil {
			ch.Redirect(deleted, next)
		} else if !deleted.EndIfDeclared() {
			ch.Redirect(deleted, r.Queue(deleted.Destination))
		}
	}
}

// CommitAndWait returns once the change is on disk.
func (r *Registry) CommitAndWait(ctx context.Context, ch *commit.Change) error {
	done := make(chan error, 1)
	ch.Batch.Sync, ch.OnComplete = true, func(err error) { done <- err }
	r.Commit(ch)
	select {
	case err := <-done:
		return err
	case <-r.Life.Abandoned:
		return lifecycle.ErrAbandoned
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Size counts the destinations and subscriptions. It takes no lock.
func (r *Registry) Size() int64 { return r.size.Load() }

// CheckRoom refuses a client's wish for one more destination or subscription at the limit.
func (r *Registry) CheckRoom() error {
	if limit := r.Rules.Load().Limits.Destinations; r.size.Load() >= int64(limit) {
		return refusal.New(refusal.ErrLimit, "the broker is at its limit of %d destinations and subscriptions (limits.destinations)", limit)
	}
	return nil
}

// IsMadeByUse is false of the destinations that only their owners make.
func IsMadeByUse(d message.Destination) bool {
	return d.Kind == message.Topic || d.Kind == message.Queue && !queue.IsServerNamed(d.Name)
}

// ErrGone refuses one of those that does not exist.
func ErrGone(d message.Destination) error {
	if d.Kind == message.Exchange {
		return ErrNoExchange(d.Routing().Exchange)
	}
	return refusal.New(refusal.ErrNotFound, "the temporary destination %s does not exist; it goes when its owner disconnects", d)
}

// Find returns the queue or else the topic of that name, if it exists. It stays that Queue until it is deleted.
func (r *Registry) Find(d message.Destination) (*queue.Queue, *Topic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, t := r.destinations.find(d)
	if q != nil {
		q.Pin()
	}
	return q, t
}

// Look is Find for a caller that changes nothing. It returns a copy of a dormant queue.
func (r *Registry) Look(d message.Destination) (*queue.Queue, *Topic) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.destinations.look(d)
}

// findExisting takes the write lock only to wake a dormant queue.
func (r *Registry) findExisting(d message.Destination) (*queue.Queue, *Topic) {
	r.mu.RLock()
	q, t := r.destinations.findAwake(d)
	isDormant := q == nil && t == nil && r.destinations.has(d)
	if r.mu.RUnlock(); !isDormant {
		return q, t
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.destinations.find(d)
}

// Matching returns the queues that a consumer of d would read or, for a topic, its subscriptions.
func (r *Registry) Matching(d message.Destination) []*queue.Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.Kind.IsTopic() {
		return r.Subscriptions.ofLocked(d)
	}
	if q, _ := r.destinations.find(d); q != nil {
		return []*queue.Queue{q}
	}
	return r.destinations.queuesMatching(d.Name)
}

// OwnerOf reports whether d exists and, if it is temporary or exclusive, whose session it is.
func (r *Registry) OwnerOf(d message.Destination) (owner uint64, exists bool) {
	switch q, t := r.Look(d); {
	case q != nil:
		return q.Owner, true
	case t != nil:
		return t.owner, true
	default:
		return 0, false
	}
}

// Queue returns a queue, which it makes if need be. It returns nil for one that does not exist and is not IsMadeByUse.
func (r *Registry) Queue(d message.Destination) *queue.Queue {
	q, _ := r.FindOrMake(d)
	return q
}

// FindOrMake makes anything that IsMadeByUse. It takes the write lock only for what does not exist or is dormant.
func (r *Registry) FindOrMake(d message.Destination) (*queue.Queue, *Topic) {
	if q, t := r.findExisting(d); q != nil || t != nil {
		return q, t
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.findOrMakeLocked(d)
}

func (r *Registry) findOrMakeLocked(d message.Destination) (*queue.Queue, *Topic) {
	if q, t := r.destinations.find(d); q != nil || t != nil || !IsMadeByUse(d) {
		return q, t
	}
	d.Name = strings.Clone(d.Name) // It may have been cut from a frame or a message.
	return r.makeLocked(d, 0)
}

// MakeTemporary makes a destination that belongs to a session.
func (r *Registry) MakeTemporary(d message.Destination, owner uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if q, t := r.destinations.find(d); q != nil || t != nil {
		return refusal.New(refusal.ErrInUse, "the temporary destination %s belongs to another connection", d)
	}
	err := r.CheckRoom()
	if err == nil {
		r.makeLocked(d, owner)
	}
	return err
}

func (r *Registry) makeLocked(d message.Destination, owner uint64) (*queue.Queue, *Topic) {
	if !d.Kind.IsTopic() {
		q := &queue.Queue{Destination: d, Owner: owner, Stored: owner == 0}
		if spec := r.Rules.Load().ConfiguredQueue(d.Name); spec != nil && owner == 0 {
			q = queue.NewDeclared(*spec, 0)
		}
		q.Open(r.Shared)
		r.addLocked(q)
		return q, nil
	}
	t := newTopic(r, d, owner)
	r.Router.expireMisses()
	r.size.Add(1)
	r.destinations.addTopic(t)
	r.announceLocked(d, true)
	return nil, t
}

// Recover adds a queue or a durable subscription that the store holds.
func (r *Registry) Recover(state *storage.QueueState) error {
	q, err := queue.Recover(r.Shared, state)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.addLocked(q)
	r.mu.Unlock()
	q.Dispatch()
	return nil
}

func (r *Registry) addLocked(q *queue.Queue) {
	r.Router.expireMisses()
	if r.size.Add(1); q.Subscription != nil {
		r.Subscriptions.addLocked(q)
		return
	}
	r.announceLocked(q.Destination, true)
	if r.destinations.addQueue(q); q.Destination.Kind.IsTemporary() {
		return
	}
	if q.Owner != 0 {
		r.Declarations.ownLocked(q, true)
	}
	r.Consumers.attachWildcardsLocked(q)
	if slices.ContainsFunc(r.Rules.Load().VirtualTopics, func(v policy.VirtualTopic) bool {
		_, _, isConsumerQueue := rules.SplitConsumerQueue(v, q.Destination.Name)
		return isConsumerQueue
	}) {
		r.Router.expireAll()
	}
}

// Delete deletes q with all that it holds, which it counts under reason, if a condition is met.
// It reports false if it is not, and true if q is gone either way.
func (r *Registry) Delete(q *queue.Queue, reason dispatch.EndReason, condition func(queue.Use) bool) bool {
	r.mu.Lock()
	attachments := r.deleteLocked(q, reason, condition)
	r.mu.Unlock()
	for _, a := range attachments {
		a.Forget()
	}
	return q.IsDeleted()
}

// DeleteIfIdle spares a bound queue that only its policy calls idle, since no publish would bring its bindings back.
func (r *Registry) DeleteIfIdle(q *queue.Queue) {
	if !q.Use().Idle {
		return
	}
	isDeclared := q.Declaration() != nil
	if !r.Delete(q, dispatch.DroppedDeleted, func(use queue.Use) bool {
		return use.Idle && (isDeclared || !r.Exchanges.isBoundLocked(q))
	}) && !isDeclared {
		q.Touch()
	}
}

// CheckNoneHeld refuses to delete a queue with messages that their consumers believe to be dead letters or retries by now.
func CheckNoneHeld(q *queue.Queue, use queue.Use) error {
	if use.Held == 0 {
		return nil
	}
	return refusal.New(refusal.ErrNoSpace, "%s has dead letters or retries that wait for room on the disk (%d): free some, or give them up with `ferry purge`",
		q.Destination, use.Held)
}

// Conditions for Delete.
func Always(queue.Use) bool     { return true }
func Unused(use queue.Use) bool { return use.Consumers == 0 }

func (r *Registry) deleteLocked(q *queue.Queue, reason dispatch.EndReason, condition func(queue.Use) bool) []*dispatch.Attachment {
	counters, attachments := q.DeleteIf(reason, condition)
	if counters == nil {
		return nil
	}
	if r.size.Add(-1); q.Subscription != nil {
		r.Subscriptions.removeLocked(q, counters)
		r.Router.expireMisses()
		return attachments
	}
	r.announceLocked(q.Destination, false)
	if r.destinations.removeQueue(q); !q.Destination.Kind.IsTemporary() {
		r.Declarations.ownLocked(q, false)
		r.Exchanges.forgetQueueLocked(q)
	}
	r.Consumers.forgetQueueLocked(q)
	return attachments
}

// DeleteTopic forgets t and what it retains. Its subscriptions stay, unless it is temporary.
func (r *Registry) DeleteTopic(t *Topic) {
	var subscriptions []*queue.Queue
	r.mu.Lock()
	if r.deleteTopicLocked(t); t.owner != 0 {
		subscriptions = r.Subscriptions.ofLocked(t.Destination)
	}
	r.mu.Unlock()
	for _, q := range subscriptions {
		r.Delete(q, dispatch.DroppedDeleted, Always)
	}
}

func (r *Registry) deleteTopicLocked(t *Topic) {
	if t.deleted.Swap(true) {
		return
	}
	r.size.Add(-1)
	r.destinations.removeTopic(t)
	r.announceLocked(t.Destination, false)
	t.close()
}

// Configure puts new rules in force, and makes the destinations that they name.
func (r *Registry) Configure(next *rules.Rules) {
	r.mu.Lock()
	r.Rules.Store(next)
	r.Memory.SetLimit(next.Limits.MemoryBytes)
	r.Exchanges.configureLocked()
	r.destinations.wakeIf("", func(name string) bool { return next.PolicyOf(message.Destination{Name: name}).IdleTimeout != 0 })
	all := r.contentsLocked(false)
	for _, q := range all.Queues {
		q.Configure()
	}
	for _, t := range all.Topics {
		t.configure()
	}
	r.Router.expireAll()
	r.mu.Unlock()
	for _, q := range all.Queues {
		q.Dispatch()
	}
	r.MakeConfigured()
}

func (r *Registry) MakeConfigured() {
	rules := r.Rules.Load()
	for _, d := range rules.Destinations {
		r.FindOrMake(d)
	}
	for _, q := range rules.Queues {
		r.Declarations.declareConfigured(*rules.ConfiguredQueue(q.Name))
	}
	for _, b := range rules.Bindings {
		if !b.ToExchange {
			r.FindOrMake(message.Destination{Name: b.Target})
		}
	}
}

// Distinct returns each of queues once, oldest first.
func Distinct(queues []*queue.Queue) []*queue.Queue {
	slices.SortFunc(queues, func(a, b *queue.Queue) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(queues)
}
