package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/ferrymq/ferry/core/auth"
	"github.com/ferrymq/ferry/core/internal/dispatch"
	"github.com/ferrymq/ferry/core/internal/queue"
	"github.com/ferrymq/ferry/core/internal/route"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/cursors"
)

// Queues is the part of a session that declares, purges and deletes queues. It takes their names literally.
type Queues struct {
	session *Session
	// hasExclusive says that it has made an exclusive queue.
	hasExclusive bool
}

// ReplyQueue starts the name of each queue from Queues.DeclareReply, before a dot.
const ReplyQueue = "amq.rabbitmq.reply-to"

// QueueSpec is what a queue is declared to be.
type QueueSpec = policy.Queue

// QueueInfo is what a client is told of a queue.
type QueueInfo struct {
	Name string
	// Ready counts the messages that wait for a consumer.
	Ready     int64
	Consumers int
}

// Declare makes a queue, or checks that the one of its name is the same. With no name, it makes one up.
// A queue that was only made by use takes the first declaration, and stays durable.
func (qs *Queues) Declare(spec QueueSpec) (QueueInfo, error) {
	s := qs.session
	want, err := newDeclaration(spec, s.id)
	if err != nil {
		return QueueInfo{}, err
	}
	d := message.Destination{Name: want.Name}
	if spec.Name == "" && !spec.Exclusive { // It is not to count as temporary.
		d.Name = queue.GeneratedPrefix[:len(queue.GeneratedPrefix)-1]
	}
	if err := s.rights.checkAny(d); err != nil {
		return QueueInfo{}, err
	}
	want.MayAdopt = s.rights.mayChange(d)
	if to := spec.Arguments.Over(new(policy.Policy)).DeadLetter; want.MayAdopt == nil && to.Strategy == policy.ToExchange {
		want.MayAdopt = s.rights.checkForwarding(to.Exchange, to.RoutingKey)
	}
	want.MayMake = cmp.Or(want.MayMake, want.MayAdopt)
	return qs.declare(want)
}

func newDeclaration(spec QueueSpec, session uint64) (*route.Declaration, error) {
	want := &route.Declaration{Queue: spec, Session: session}
	if err := spec.Arguments.Check(); err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	switch {
	case spec.Arguments.IsQuorum() && (!spec.Durable || spec.Exclusive || spec.AutoDelete):
		return nil, refuse(ErrInvalid, "a quorum queue must be durable, and neither exclusive nor auto-delete")
	case spec.Name == "":
		want.Name = queue.GeneratedPrefix + rand.Text()
	case strings.HasPrefix(spec.Name, policy.ReservedPrefix):
		want.MayMake = refuse(ErrDenied, "queue name '%s' contains reserved prefix '%s*'", spec.Name, policy.ReservedPrefix)
	case route.NamedByKey(spec.Name).Name != spec.Name:
		want.MayMake = refuse(ErrInvalid, "the queue name '%s' starts with a scheme, so as a routing key it names another destination", spec.Name)
	}
	return want, checkName("queue's name", spec.Name)
}

func (qs *Queues) declare(want *route.Declaration) (QueueInfo, error) {
	s := qs.session
	s.changes.commit() // Its own sends count.
	q, use, err := s.broker.registry.Declarations.Declare(want)
	if err != nil {
		return QueueInfo{}, err
	}
	qs.hasExclusive = qs.hasExclusive || want.Exclusive
	return QueueInfo{q.Destination.Name, use.Ready, use.Consumers}, s.changes.noteIfStored(q.Stored, nil)
}

// DeclareReply makes an exclusive queue that goes with its consumer, under a name that nobody can guess.
func (qs *Queues) DeclareReply() (name string, err error) {
	name = queue.ReplyPrefix + rand.Text()
	if err := qs.session.rights.check(auth.Admin, message.Destination{Name: name}); err != nil {
		return "", err
	}
	return name, qs.declarePrivate(name)
}

func (qs *Queues) declarePrivate(name string) error {
	_, err := qs.declare(&route.Declaration{Queue: QueueSpec{Name: name, Exclusive: true, AutoDelete: true}, Session: qs.session.id})
	return err
}

// Find describes a queue, and makes none. A server may ask so whether the client of a reply queue is still there.
func (qs *Queues) Find(name string) (QueueInfo, error) {
	s := qs.session
	if err := s.rights.checkAny(message.Destination{Name: name}); err != nil {
		return QueueInfo{}, err
	}
	asker := s.id
	if strings.HasPrefix(name, queue.ReplyPrefix) {
		asker = route.Operator
	}
	s.changes.commit()
	use, err := s.broker.registry.Declarations.AskAbout(name, asker)
	return QueueInfo{name, use.Ready, use.Consumers}, err
}

// queueFor returns a queue to which the client has a right, once all its work so far has reached that.
func (qs *Queues) queueFor(right auth.Right, name string) (*queue.Queue, error) {
	s := qs.session
	if err := s.rights.check(right, message.Destination{Name: name}); err != nil {
		return nil, err
	}
	s.changes.commit()
	return s.broker.registry.Declarations.QueueFor(name, s.id)
}

// Delete deletes one with its bindings, ends its consumers, and returns how many messages were ready.
// One that does not exist is no error.
func (qs *Queues) Delete(name string, ifUnused, ifEmpty bool) (ready int64, err error) {
	s := qs.session
	q, err := qs.queueFor(auth.Admin, name)
	if err != nil {
		return 0, s.changes.noteIfStored(true, ignoreMissing(err))
	}
	err = s.broker.deleteQueue(q, dispatch.DroppedDeleted, func(use queue.Use) error {
		switch {
		case ifUnused && use.Consumers > 0:
			return refuse(ErrInUse, "queue '%s' in use: it has %d consumers", name, use.Consumers)
		case ifEmpty && use.Ready > 0:
			return refuse(ErrInUse, "queue '%s' not empty: it has %d messages", name, use.Ready)
		}
		ready = use.Ready
		return nil
	})
	return ready, s.changes.noteIfStored(true, err)
}

// Purge removes the messages that are ready, and returns how many there were. It waits for the disk.
func (qs *Queues) Purge(name string) (int64, error) {
	q, err := qs.queueFor(auth.Read, name)
	if err != nil || q.Use().Ready == 0 {
		return 0, err
	}
	ctx := context.Background()
	if err := qs.session.broker.Admin().sync(ctx); err != nil { // A message is not in its queue before its sync.
		return 0, err
	}
	isReady := func(e *cursors.Entry) bool { return !queue.IsHeld(e) }
	done, err := (&bulkOperation{broker: qs.session.broker, from: q, accepts: isReady}).run(ctx, Selection{})
	return done.Affected, err
}

// deleteOwned deletes a queue that belongs to a connection, to which nothing objects.
func (b *Broker) deleteOwned(q *queue.Queue) { _ = b.deleteQueue(q, dispatch.DroppedDeleted, nil) }

func (qs *Queues) close() {
	s := qs.session
	if qs.hasExclusive {
		for _, q := range s.broker.registry.Declarations.OwnedBy(s.id) {
			s.broker.deleteOwned(q)
		}
	}
}

// attachPrivately gives the subscriber of an exchange a bound queue, which goes with it.
func (c *Consumer) attachPrivately(request *route.Request) error {
	s, from, name := c.session, c.spec.Destinations[0].Routing(), queue.GeneratedPrefix+rand.Text()
	if err := s.Queues.declarePrivate(name); err != nil {
		return err
	}
	request.Queues = []message.Destination{{Name: name}}
	_, err := s.broker.registry.Exchanges.Bind(&policy.Binding{Source: from.Exchange, Target: name, Key: from.Key}, s.id)
	if err == nil {
		err = c.attach(request)
	}
	if q, _ := s.broker.registry.Look(request.Queues[0]); err != nil && q != nil {
		s.broker.deleteOwned(q)
	}
	return err
}

// leave follows the consumer's detachment from a queue. A durable auto-delete one outlasts a shutdown, which is not its clients' doing.
func (c *Consumer) leave(q *queue.Queue) {
	s := c.session
	if c.spec.Sole {
		s.broker.registry.Consumers.Share(q, &c.inner)
	}
	if !q.Use().Abandoned || q.Stored && s.broker.shared.Life.Stopping.Load() {
		return
	}
	err := s.broker.deleteQueue(q, dispatch.DroppedDeleted, func(use queue.Use) error {
		if !use.Abandoned {
			return ErrInUse
		} else if use.ExpiryWaits {
			return ErrNoSpace
		}
		return nil
	})
	if s.changes.noteUnsynced(); errors.Is(err, ErrNoSpace) {
		q.DeleteLater()
	}
}

// QueueArguments returns those of the one queue that the consumer reads.
func (c *Consumer) QueueArguments() (none policy.Arguments) {
	if all := c.inner.Attachments(); len(all) == 1 {
		if declared := queue.Of(all[0].Dispatcher).Declaration(); declared != nil {
			return declared.Arguments
		}
	}
	return none
}

// Ready counts the messages that wait in the consumer's queues. Asking is a use of them, which puts off an x-expires.
func (c *Consumer) Ready() (ready int64) {
	for _, a := range c.inner.Attachments() {
		ready += queue.Of(a.Dispatcher).Ask().Ready
	}
	return ready
}
