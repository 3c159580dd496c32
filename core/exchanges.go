package core

import (
	"errors"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/policy"
)

// Exchanges is the part of a session that declares, binds and deletes exchanges, as far as its rights allow.
type Exchanges struct{ session *Session }

// Declare makes an exchange, or checks that the one of its name is the same.
func (xs *Exchanges) Declare(spec policy.Exchange) error {
	s := xs.session
	d := exchangeAsTopic(spec.Name)
	if err := s.rights.checkExchange(spec.Name); err != nil {
		return err
	}
	mayMake := s.rights.mayChange(d)
	if mayMake == nil && spec.Alternate != "" && s.broker.registry.Exchanges.Check(spec.Name) != nil {
		mayMake = s.rights.checkForwarding(spec.Alternate, policy.Optional[string]{})
	}
	err := s.broker.registry.Exchanges.Declare(spec, mayMake)
	return s.changes.noteIfStored(spec.Durable, err)
}

// Find returns nil if there is one of that name.
func (xs *Exchanges) Find(name string) error {
	if err := xs.session.rights.checkExchange(name); err != nil {
		return err
	}
	return xs.session.broker.registry.Exchanges.Check(name)
}

// Delete deletes one with its bindings. One that does not exist is no error.
func (xs *Exchanges) Delete(name string, ifUnused bool) error {
	s := xs.session
	if err := s.rights.check(auth.Admin, exchangeAsTopic(name)); err != nil {
		return err
	}
	return s.changes.noteIfStored(true, ignoreMissing(s.broker.registry.Exchanges.Delete(name, ifUnused)))
}

func ignoreMissing(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Bind makes a binding, unless it exists.
func (xs *Exchanges) Bind(b policy.Binding) error {
	s := xs.session
	if err := s.rights.checkBinding(&b); err != nil {
		return err
	}
	return s.changes.noteIfStored(s.broker.registry.Exchanges.Bind(&b, s.id))
}

// Unbind removes a binding. One that does not exist is no error.
func (xs *Exchanges) Unbind(b policy.Binding) error {
	s := xs.session
	if err := s.rights.checkBinding(&b); err != nil {
		return err
	}
	return s.changes.noteIfStored(true, ignoreMissing(s.broker.registry.Exchanges.Unbind(&b, s.id)))
}
