package route

import (
	"cmp"
	"errors"
	"strings"

	"github.com/ferrymq/ferry/core/internal/collect"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// Declarations serves the clients that declare their queues, and name them literally. The registry's lock guards it.
type Declarations struct {
	registry *Registry
	// owned has each session's exclusive queues.
	owned map[uint64]collect.Set[*queue.Queue]
}

// CheckOwner refuses a session the exclusive queue of another.
func CheckOwner(q *queue.Queue, session uint64) error {
	if q.Owner == 0 || q.Owner == session || session == Operator {
		return nil
	}
	return refusal.New(refusal.ErrLocked, "queue '%s' is exclusive to another connection", q.Destination.Name)
}

// QueueFor returns the queue of a literal name, if a session may use it. It stays that Queue until it is deleted.
func (ds *Declarations) QueueFor(name string, session uint64) (*queue.Queue, error) {
	ds.registry.mu.Lock()
	defer ds.registry.mu.Unlock()
	q, err := ds.queueForLocked(name, session)
	if err == nil {
		q.Pin()
	}
	return q, err
}

// queueForLocked makes none but a configured queue, which counts as existing.
func (ds *Declarations) queueForLocked(name string, session uint64) (*queue.Queue, error) {
	r := ds.registry
	d := message.Destination{Name: name}
	q, _ := r.destinations.find(d)
	if q == nil && r.Rules.Load().NamesQueue(name) {
		q, _ = r.findOrMakeLocked(d)
	}
	if q == nil {
		return nil, refusal.New(refusal.ErrNotFound, "no queue '%s'", name)
	}
	return q, CheckOwner(q, session)
}

// AskAbout counts what a queue has, for a session that may use it.
func (ds *Declarations) AskAbout(name string, session uint64) (queue.Use, error) {
	ds.registry.mu.Lock()
	defer ds.registry.mu.Unlock()
	q, err := ds.queueForLocked(name, session)
	if err != nil {
		return queue.Use{}, err
	}
	return q.Ask(), nil
}

// Declaration is a session's wish for a queue.
type Declaration struct {
	policy.Queue
	Session uint64
	// MayMake and MayAdopt, unless nil, say why it may not make the queue, or change one that has not been declared.
	MayMake, MayAdopt error
}

// Declare makes a queue, adopts one that has not been declared, or checks that the one of its name is the same.
func (ds *Declarations) Declare(want *Declaration) (*queue.Queue, queue.Use, error) {
	r := ds.registry
	r.mu.Lock()
	q, err := ds.queueForLocked(want.Name, want.Session)
	if q == nil {
		q, err = ds.makeLocked(want)
	} else if err == nil {
		if configured := r.Rules.Load().ConfiguredQueue(want.Name); configured != nil && configured.Arguments.IsQuorum() {
			want.Arguments = want.Arguments.AsQuorum() // RabbitMQ's clients leave out the type where it is their virtual host's default.
		}
		err = agree(q, want)
	}
	if err != nil {
		r.mu.Unlock()
		return nil, queue.Use{}, err
	}
	use := q.Renew()
	r.mu.Unlock()
	q.Dispatch()
	return q, use, nil
}

func (ds *Declarations) makeLocked(want *Declaration) (*queue.Queue, error) {
	r := ds.registry
	if err := cmp.Or(want.MayMake, r.CheckRoom()); err != nil {
		return nil, err
	}
	if limit := r.Rules.Load().Limits.ConsumersPerSession; want.Exclusive && len(ds.owned[want.Session].Members) >= limit {
		return nil, refusal.New(refusal.ErrLimit, "the connection has %d exclusive queues, which is its limit (limits.consumersPerConnection)", limit)
	}
	want.Name = strings.Clone(want.Name)
	q := queue.NewDeclared(want.Queue, want.Session)
	q.Open(r.Shared)
	r.addLocked(q)
	return q, nil
}

func agree(q *queue.Queue, want *Declaration) error {
	current := q.Declaration()
	switch {
	case want.Exclusive != (q.Owner != 0):
		return refusal.New(refusal.ErrLocked, "%v, for queue '%s'", differs("exclusive", want.Exclusive, q.Owner != 0), want.Name)
	case current == nil && want.AutoDelete:
		return refusal.New(refusal.ErrInvalid, "queue '%s' exists already, and cannot be made auto-delete: that would delete others' messages", want.Name)
	case current == nil && want.MayAdopt == nil:
		q.Declare(want.Queue)
		return nil
	case current == nil && want.Arguments == policy.Arguments{}: // It asks for no change, so it needs no right to make one.
		return nil
	case current == nil:
		return want.MayAdopt
	}
	err := cmp.Or(differs("durable", want.Durable, current.Durable), differs("auto_delete", want.AutoDelete, current.AutoDelete))
	if difference := current.Arguments.Difference(want.Arguments); err == nil && difference != "" {
		err = errors.New(difference)
	}
	if err != nil {
		return refusal.New(refusal.ErrInvalid, "%v, for queue '%s'", err, want.Name)
	}
	return nil
}

// declareConfigured has the settings beat what a client has declared, as far as a queue can change.
func (ds *Declarations) declareConfigured(spec policy.Queue) {
	r := ds.registry
	r.mu.Lock()
	q, _ := r.findOrMakeLocked(message.Destination{Name: spec.Name})
	if q == nil || !q.Stored {
		r.mu.Unlock()
		r.Log.Warn().Str("queue", spec.Name).Msg("the configured queue will not be as configured until the client's queue of that name, which is not durable, has gone")
		return
	}
	if current := q.Declaration(); current == nil || *current != spec {
		q.Declare(spec)
	}
	r.mu.Unlock()
	q.Dispatch()
}

// OwnedBy returns a session's exclusive queues.
func (ds *Declarations) OwnedBy(session uint64) []*queue.Queue {
	ds.registry.mu.RLock()
	defer ds.registry.mu.RUnlock()
	return append([]*queue.Queue(nil), ds.owned[session].Members...)
}

// ownLocked adds an exclusive queue to those of its session, or removes it.
func (ds *Declarations) ownLocked(q *queue.Queue, owns bool) {
	set := ds.owned[q.Owner]
	if owns {
		set.Add(q)
	} else {
		set.Remove(q)
	}
	if ds.owned[q.Owner] = set; len(set.Members) == 0 {
		delete(ds.owned, q.Owner)
	}
}
