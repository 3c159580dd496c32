package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferrymq/ferry/core/internal/exchange"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// ExchangeStats describes an exchange.
type ExchangeStats struct {
	policy.Exchange
	BuiltIn, Configured bool
	// Bindings counts those from it.
	Bindings int
	// Published counts the messages published to it since the start, which are either Routed or Unroutable.
	// One that only passes through it counts where it was published.
	Published, Routed, Unroutable int64
	// LastUnroutable is the time of its LastMiss.
	LastUnroutable time.Time
}

// BindingInfo describes a binding.
type BindingInfo struct {
	policy.Binding
	Durable, Configured bool
}

// Miss is a recent message that was published to an exchange, and led to no queue.
type Miss struct {
	At      time.Time
	Key     string
	Headers []policy.Argument
	// Nearest is the binding that comes closest to matching it, or nil if there is none.
	Nearest *policy.Binding
	// Matches says that Nearest does match it, and RoutedNow that it would reach a queue if it were published again.
	Matches, RoutedNow bool
}

func statsOfExchange(x *exchange.Exchange) ExchangeStats {
	unroutable := x.Unroutable.Load() // It is counted last, so it is read first.
	published := x.Published.Load()
	last := cmp.Or(x.LastMiss.Load(), new(exchange.Miss))
	return ExchangeStats{x.Exchange, x.IsBuiltIn(), x.Configured, x.CountBindings(), published, published - unroutable, unroutable, timeOf(last.At)}
}

// Exchanges describes them all, by name. The first is the default one, which has none.
func (a Admin) Exchanges() (all []ExchangeStats) {
	a.broker.registry.Exchanges.Look(func(t *exchange.Table) {
		for _, x := range t.All() {
			all = append(all, statsOfExchange(x))
		}
	})
	slices.SortFunc(all, func(a, b ExchangeStats) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Exchange describes one.
func (a Admin) Exchange(name string) (stats ExchangeStats, err error) {
	err = route.ErrNoExchange(name)
	a.broker.registry.Exchanges.Look(func(t *exchange.Table) {
		if x := t.Find(name); x != nil {
			stats, err = statsOfExchange(x), nil
		}
	})
	return stats, err
}

// LastMiss returns nil if every message has been routed. It is at most a second older than the very last.
func (a Admin) LastMiss(name string) *Miss {
	var last *exchange.Miss
	var kind policy.ExchangeType
	var bindings []*exchange.Binding
	a.broker.registry.Exchanges.Look(func(t *exchange.Table) {
		if x := t.Find(name); x != nil && x.LastMiss.Load() != nil {
			last, kind, bindings = x.LastMiss.Load(), x.Type, x.Bindings()
		}
	})
	if last == nil {
		return nil
	}
	miss := &Miss{At: timeOf(last.At), Key: last.Key, Headers: last.Headers}
	if b, distance := last.Nearest(kind, bindings); b != nil {
		miss.Nearest, miss.Matches = new(b.Binding), distance == 0
	}
	var again message.Builder
	again.Reset()
	for _, h := range last.Headers {
		again.AddProperty(h.Name, h.Value)
	}
	to := message.Routing{Exchange: name, Key: last.Key}.Destination()
	miss.RoutedNow = a.broker.registry.Router.To(to).For(again.Build(nil)).Places() > 0
	return miss
}

// BindingsFrom describes those of an exchange, in order.
func (a Admin) BindingsFrom(name string) []BindingInfo {
	return a.bindings(func(t *exchange.Table) []*exchange.Binding {
		if x := t.Find(name); x != nil {
			return x.Bindings()
		}
		return nil
	})
}

// BindingsTo describes those that lead to a queue or an exchange, in order.
func (a Admin) BindingsTo(name string, isExchange bool) []BindingInfo {
	return a.bindings(func(t *exchange.Table) []*exchange.Binding { return t.BindingsTo(name, isExchange) })
}

func (a Admin) bindings(choose func(*exchange.Table) []*exchange.Binding) (all []BindingInfo) {
	a.broker.registry.Exchanges.Look(func(t *exchange.Table) {
		for _, b := range choose(t) {
			all = append(all, BindingInfo{b.Binding, b.IsStored() || b.Configured, b.Configured})
		}
	})
	slices.SortFunc(all, func(a, b BindingInfo) int {
		if order := cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Key, b.Key), strings.Compare(a.Target, b.Target)); order != 0 {
			return order
		}
		return strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
	return all
}

// saved returns once a change that has succeeded is on disk.
func (a Admin) saved(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	return a.sync(ctx)
}

// DeclareExchange makes an exchange, or checks that the one of its name is the same.
func (a Admin) DeclareExchange(ctx context.Context, spec policy.Exchange) error {
	return a.saved(ctx, a.broker.registry.Exchanges.Declare(spec, nil))
}

// DeleteExchange deletes one with the bindings from it and to it.
func (a Admin) DeleteExchange(ctx context.Context, name string, ifUnused bool) error {
	return a.saved(ctx, a.broker.registry.Exchanges.Delete(name, ifUnused))
}

// Bind makes a binding, unless there is one. A queue that is missing is made as a send would make it,
// so that a client may still declare it with arguments.
func (a Admin) Bind(ctx context.Context, b policy.Binding) (madeQueue bool, err error) {
	registry := a.broker.registry
	if err := registry.Exchanges.Check(b.Source); err != nil {
		return false, err
	}
	_, err = registry.Exchanges.Bind(&b, route.Operator)
	if errors.Is(err, ErrNotFound) && !b.ToExchange {
		if err := cmp.Or(b.Check(), policy.CheckQueueName(b.Target)); err != nil {
			return false, refuse(ErrInvalid, "%v", err)
		}
		if err := cmp.Or(registry.CheckRoom(), registry.Exchanges.CheckRoom()); err != nil {
			return false, err
		}
		registry.FindOrMake(message.Destination{Name: b.Target})
		_, err = registry.Exchanges.Bind(&b, route.Operator)
		madeQueue = err == nil
	}
	return madeQueue, a.saved(ctx, err)
}

// Unbind removes a binding.
func (a Admin) Unbind(ctx context.Context, b policy.Binding) error {
	return a.saved(ctx, a.broker.registry.Exchanges.Unbind(&b, route.Operator))
}
