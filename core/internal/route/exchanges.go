package route

import (
	"cmp"
	"fmt"

	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/refusal"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/storage"
)

// Operator stands for a session where an operator asks, from whom no queue is locked.
const Operator = 0

func ErrNoExchange(name string) error {
	return refusal.New(refusal.ErrNotFound, "no exchange '%s'", name)
}

var errDefaultExchange = refusal.New(refusal.ErrDenied, "operation not permitted on the default exchange")

// Exchanges checks and makes the changes to exchanges and bindings. The registry's lock guards it.
type Exchanges struct {
	registry *Registry
	table    *exchange.Table
}

// Look lends the table to a function that changes nothing.
func (xs *Exchanges) Look(look func(*exchange.Table)) {
	xs.registry.mu.RLock()
	defer xs.registry.mu.RUnlock()
	look(xs.table)
}

// Check says why a client cannot name an exchange.
func (xs *Exchanges) Check(name string) error {
	xs.registry.mu.RLock()
	defer xs.registry.mu.RUnlock()
	return xs.checkLocked(name)
}

func (xs *Exchanges) checkLocked(name string) error {
	switch {
	case name == "":
		return errDefaultExchange
	case xs.table.Find(name) == nil:
		return ErrNoExchange(name)
	}
	return nil
}

// CheckRoom refuses one more exchange or binding at the limit.
func (xs *Exchanges) CheckRoom() error {
	xs.registry.mu.RLock()
	defer xs.registry.mu.RUnlock()
	return xs.checkRoomLocked()
}

func (xs *Exchanges) checkRoomLocked() error {
	if limit := xs.registry.Rules.Load().Limits.Destinations; xs.table.Size() >= limit {
		return refusal.New(refusal.ErrLimit, "the broker is at its limit of %d exchanges and bindings (limits.destinations)", limit)
	}
	return nil
}

// Declare makes an exchange, unless mayMake is an error, or checks that the one of its name is the same.
func (xs *Exchanges) Declare(spec policy.Exchange, mayMake error) (err error) {
	xs.registry.mu.Lock()
	defer xs.registry.mu.Unlock()
	switch x := xs.table.Find(spec.Name); {
	case spec.Name == "":
		return errDefaultExchange
	case x != nil:
		if x.Configured { // The settings decide how long it lasts, and may give it an alternate as RabbitMQ's policies do.
			spec.Durable, spec.AutoDelete, spec.Alternate = x.Durable, x.AutoDelete, cmp.Or(spec.Alternate, x.Alternate)
		}
		err = cmp.Or(
			differs("type", spec.Type, x.Type), differs("durable", spec.Durable, x.Durable),
			differs("auto_delete", spec.AutoDelete, x.AutoDelete), differs("internal", spec.Internal, x.Internal),
			differs("alternate-exchange", spec.Alternate, x.Alternate))
		if err != nil {
			return refusal.New(refusal.ErrInvalid, "%v, for exchange '%s'", err, x.Name)
		}
	case spec.IsBuiltIn():
		return refusal.New(refusal.ErrDenied, "%v", spec.Check())
	default:
		err = cmp.Or(invalid(spec.Check()), mayMake, xs.checkRoomLocked())
	}
	if err == nil {
		xs.table.Declare(spec)
	}
	return err
}

// differs uses RabbitMQ's words, which some clients look for.
func differs[T comparable](what string, asked, current T) error {
	if asked == current {
		return nil
	}
	return fmt.Errorf("inequivalent arg '%s': received '%v' but current is '%v'", what, asked, current)
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refusal.New(refusal.ErrInvalid, "%v", err)
}

// Delete deletes one with the bindings from it and to it.
func (xs *Exchanges) Delete(name string, ifUnused bool) error {
	xs.registry.mu.Lock()
	defer xs.registry.mu.Unlock()
	switch x := xs.table.Find(name); {
	case (&policy.Exchange{Name: name}).IsBuiltIn():
		return refusal.New(refusal.ErrDenied, "the exchange '%s' is the broker's own, and cannot be deleted", name)
	case x == nil:
		return ErrNoExchange(name)
	case x.Configured:
		return refusal.New(refusal.ErrDenied, "the exchange '%s' is in the broker's configuration, and can only be removed there", name)
	case ifUnused && x.CountBindings() > 0:
		return refusal.New(refusal.ErrInUse, "exchange '%s' is in use: it has %d bindings", name, x.CountBindings())
	default:
		xs.table.Delete(x)
		return nil
	}
}

// endsLocked checks both ends of a binding, and returns its queue if it has one.
func (xs *Exchanges) endsLocked(spec *policy.Binding, session uint64) (q *queue.Queue, err error) {
	if spec.Source == "" {
		return nil, errDefaultExchange
	}
	if spec.ToExchange {
		err = xs.checkLocked(spec.Target)
	} else {
		q, err = xs.registry.Declarations.queueForLocked(spec.Target, session)
	}
	return q, cmp.Or(err, xs.checkLocked(spec.Source))
}

// Bind makes a binding unless it exists, and reports whether the store has it.
func (xs *Exchanges) Bind(spec *policy.Binding, session uint64) (stored bool, err error) {
	xs.registry.mu.Lock()
	defer xs.registry.mu.Unlock()
	q, err := xs.endsLocked(spec, session)
	if err = cmp.Or(err, invalid(spec.Check())); err != nil {
		return false, err
	}
	if err := xs.checkRoomLocked(); err != nil && xs.table.FindBinding(spec) == nil {
		return false, err
	}
	return xs.table.Bind(spec, q != nil && q.Stored).IsStored(), nil
}

// Unbind removes a binding.
func (xs *Exchanges) Unbind(spec *policy.Binding, session uint64) error {
	xs.registry.mu.Lock()
	defer xs.registry.mu.Unlock()
	if _, err := xs.endsLocked(spec, session); err != nil {
		return err
	}
	switch b := xs.table.FindBinding(spec); {
	case b == nil:
		return refusal.New(refusal.ErrNotFound, "no binding from exchange '%s' to '%s' has the key '%s' and those arguments", spec.Source, spec.Target, spec.Key)
	case b.Configured:
		return refusal.New(refusal.ErrDenied, "the binding from exchange '%s' to '%s' is in the broker's configuration, and can only be removed there", b.Source, b.Target)
	default:
		xs.table.Unbind(b)
		return nil
	}
}

// Recover takes up the stored exchanges and bindings, and the configured ones. The queues come first.
func (xs *Exchanges) Recover(records []storage.Queue) error {
	r := xs.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	err := xs.table.Recover(records, func(name string) bool {
		return r.destinations.has(message.Destination{Name: name})
	})
	if err == nil {
		xs.configureLocked()
	}
	return err
}

func (xs *Exchanges) configureLocked() {
	rules := xs.registry.Rules.Load()
	for _, b := range xs.table.Configure(rules.Exchanges, rules.Bindings) {
		xs.registry.Log.Warn().Str("source", b.Source).Str("target", b.Target).Msg("a configured binding is ignored, because one of its exchanges does not exist")
	}
}

// walk is exchange.Table.Walk, with the queue of each binding that it finds, or nil for one that is not awake.
func (xs *Exchanges) walk(from *exchange.Exchange, keys []string, m message.Message, g *exchange.Grounds) (exchange.Walk, []*queue.Queue) {
	r := xs.registry
	r.mu.RLock()
	defer r.mu.RUnlock()
	walk := xs.table.Walk(from, keys, m, g)
	queues := make([]*queue.Queue, len(walk.Queues))
	for i, b := range walk.Queues {
		queues[i], _ = r.destinations.findAwake(message.Destination{Name: b.Target})
	}
	return walk, queues
}

func (xs *Exchanges) isBoundLocked(q *queue.Queue) bool {
	return len(xs.table.BindingsTo(q.Destination.Name, false)) > 0
}

func (xs *Exchanges) forgetQueueLocked(q *queue.Queue) { xs.table.ForgetQueue(q.Destination.Name) }

// hearAdvisories reports whether some binding asks for them. Like builtIn, it needs no lock.
func (xs *Exchanges) hearAdvisories() bool { return xs.table.Advised.Load() > 0 }

// builtIn returns the two exchanges whose keys name destinations.
func (xs *Exchanges) builtIn() (byDefault, topics *exchange.Exchange) {
	return xs.table.Default, xs.table.Topics
}
