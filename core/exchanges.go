package core

import (
	"cmp"
	"errors"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
)

// These are all intake methods. What they change is on disk once a ticket from Confirm is done.

// DeclareExchange makes an exchange, or checks that the one of its name is the same.
func (s *Session) DeclareExchange(spec policy.Exchange) error {
	d := exchangeAsTopic(spec.Name)
	if err := s.checkExchangeRight(spec.Name); err != nil {
		return err
	}
	mayMake := s.mayChange(d)
	if mayMake == nil && spec.Alternate != "" && s.broker.registry.Exchanges.Check(spec.Name) != nil {
		mayMake = s.checkForwarding(spec.Alternate, policy.Optional[string]{})
	}
	err := s.broker.registry.Exchanges.Declare(spec, mayMake)
	return s.changed(spec.Durable, err)
}

// checkExchangeRight lets anyone see the built-in exchanges, and the others with any right to them.
func (s *Session) checkExchangeRight(name string) error {
	if (&policy.Exchange{Name: name}).IsBuiltIn() {
		return nil
	}
	return s.checkAnyRight(exchangeAsTopic(name))
}

// mayChange says why the client may not make or change d. It logs nothing, since that may turn out not to be needed.
func (s *Session) mayChange(d message.Destination) error {
	if s.allows(auth.Admin, d) {
		return nil
	}
	return s.lacks(auth.Admin, d)
}

// changed has the next confirmation wait for the store if that may have a part in the answer. It may also
// when nothing has changed, since another client may have asked for the same a moment ago.
func (s *Session) changed(stored bool, err error) error {
	if stored && err == nil {
		s.tickets.unsynced.Store(true)
	}
	return err
}

// FindExchange returns nil if there is one of that name.
func (s *Session) FindExchange(name string) error {
	if err := s.checkExchangeRight(name); err != nil {
		return err
	}
	return s.broker.registry.Exchanges.Check(name)
}

// DeleteExchange deletes one with its bindings. One that does not exist is no error.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	if err := s.checkRight(auth.Admin, exchangeAsTopic(name)); err != nil {
		return err
	}
	return s.changed(true, ignoreMissing(s.broker.registry.Exchanges.Delete(name, ifUnused)))
}

func ignoreMissing(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Bind makes a binding, unless it exists.
func (s *Session) Bind(b policy.Binding) error {
	if err := s.checkBinding(&b); err != nil {
		return err
	}
	return s.changed(s.broker.registry.Exchanges.Bind(&b, s.id))
}

// Unbind removes a binding. One that does not exist is no error.
func (s *Session) Unbind(b policy.Binding) error {
	if err := s.checkBinding(&b); err != nil {
		return err
	}
	return s.changed(true, ignoreMissing(s.broker.registry.Exchanges.Unbind(&b, s.id)))
}

func (s *Session) checkBinding(b *policy.Binding) error {
	if b.Source == "" || b.ToExchange && b.Target == "" { // The registry refuses it, in better words.
		return nil
	}
	err := s.checkRouting(auth.Read, message.Routing{Exchange: b.Source, Key: b.Key})
	if b.ToExchange {
		return cmp.Or(err, s.checkForwarding(b.Target, policy.Optional[string]{}))
	}
	return cmp.Or(err, s.checkRight(auth.Write, message.Destination{Name: b.Target}))
}
