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

// These are all intake methods, and take a queue's name literally. What they change is on disk once a ticket from Confirm is done.

// ReplyQueue starts the name of each queue from DeclareReplyQueue, before a dot.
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

// DeclareQueue makes a queue, or checks that the one of its name is the same. With no name, it makes one up.
// A queue that was only made by use takes the first declaration, and stays durable.
func (s *Session) DeclareQueue(spec QueueSpec) (QueueInfo, error) {
	want, err := newDeclaration(spec, s.id)
	if err != nil {
		return QueueInfo{}, err
	}
	d := message.Destination{Name: want.Name}
	if spec.Name == "" && !spec.Exclusive { // It is not to count as temporary.
		d.Name = queue.GeneratedPrefix[:len(queue.GeneratedPrefix)-1]
	}
	if err := s.checkAnyRight(d); err != nil {
		return QueueInfo{}, err
	}
	want.MayAdopt = s.mayChange(d)
	if to := spec.Arguments.Over(new(policy.Policy)).DeadLetter; want.MayAdopt == nil && to.Strategy == policy.ToExchange {
		want.MayAdopt = s.checkForwarding(to.Exchange, to.RoutingKey)
	}
	want.MayMake = cmp.Or(want.MayMake, want.MayAdopt)
	return s.declare(want)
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

func (s *Session) declare(want *route.Declaration) (QueueInfo, error) {
	s.commit() // Its own sends count.
	q, use, err := s.broker.registry.Declarations.Declare(want)
	if err != nil {
		return QueueInfo{}, err
	}
	s.ownsQueues = s.ownsQueues || want.Exclusive
	return QueueInfo{q.Destination.Name, use.Ready, use.Consumers}, s.changed(q.Stored, nil)
}

// DeclareReplyQueue makes an exclusive queue that goes with its consumer, under a name that nobody can guess.
func (s *Session) DeclareReplyQueue() (name string, err error) {
	name = queue.ReplyPrefix + rand.Text()
	if err := s.checkRight(auth.Admin, message.Destination{Name: name}); err != nil {
		return "", err
	}
	return name, s.declarePrivate(name)
}

func (s *Session) declarePrivate(name string) error {
	_, err := s.declare(&route.Declaration{Queue: QueueSpec{Name: name, Exclusive: true, AutoDelete: true}, Session: s.id})
	return err
}

// FindQueue describes a queue, and makes none. A server may ask so whether the client of a reply queue is still there.
func (s *Session) FindQueue(name string) (QueueInfo, error) {
	if err := s.checkAnyRight(message.Destination{Name: name}); err != nil {
		return QueueInfo{}, err
	}
	asker := s.id
	if strings.HasPrefix(name, queue.ReplyPrefix) {
		asker = route.Operator
	}
	s.commit()
	use, err := s.broker.registry.Declarations.AskAbout(name, asker)
	return QueueInfo{name, use.Ready, use.Consumers}, err
}

// queueFor returns a queue to which the client has a right, once all its work so far has reached that.
func (s *Session) queueFor(right auth.Right, name string) (*queue.Queue, error) {
	if err := s.checkRight(right, message.Destination{Name: name}); err != nil {
		return nil, err
	}
	s.commit()
	return s.broker.registry.Declarations.QueueFor(name, s.id)
}

// DeleteQueue deletes one with its bindings, ends its consumers, and returns how many messages were ready.
// One that does not exist is no error.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (ready int64, err error) {
	q, err := s.queueFor(auth.Admin, name)
	if err != nil {
		return 0, s.changed(true, ignoreMissing(err))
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
	return ready, s.changed(true, err)
}

// PurgeQueue removes the messages that are ready, and returns how many there were. It waits for the disk.
func (s *Session) PurgeQueue(name string) (int64, error) {
	q, err := s.queueFor(auth.Read, name)
	if err != nil || q.Use().Ready == 0 {
		return 0, err
	}
	ctx := context.Background()
	if err := s.broker.Admin().sync(ctx); err != nil { // A message is not in its queue before its sync.
		return 0, err
	}
	isReady := func(e *cursors.Entry) bool { return !queue.IsHeld(e) }
	done, err := (&bulkOperation{broker: s.broker, from: q, accepts: isReady}).run(ctx, Selection{})
	return done.Affected, err
}

// deleteOwned deletes a queue that belongs to a connection, to which nothing objects.
func (b *Broker) deleteOwned(q *queue.Queue) { _ = b.deleteQueue(q, dispatch.DroppedDeleted, nil) }

func (s *Session) deleteExclusiveQueues() {
	if s.ownsQueues {
		for _, q := range s.broker.registry.Declarations.OwnedBy(s.id) {
			s.broker.deleteOwned(q)
		}
	}
}

// attachPrivately gives the subscriber of an exchange a bound queue, which goes with it.
func (c *Consumer) attachPrivately(request *route.Request) error {
	s, from, name := c.session, c.spec.Destinations[0].Routing(), queue.GeneratedPrefix+rand.Text()
	if err := s.declarePrivate(name); err != nil {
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
	if s.tickets.unsynced.Store(true); errors.Is(err, ErrNoSpace) {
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
