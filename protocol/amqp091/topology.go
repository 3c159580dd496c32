package amqp091

import (
	"math"
	"strings"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/policy"
	"github.com/ferrymq/ferry/protocol/internal/amqp091msg"
	wire "github.com/ferrymq/ferry/protocol/internal/amqp091wire"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
)

func (ch *channel) declareExchange(m *wire.Method) (err error) {
	session := ch.conn.Session
	t, isKnown := policy.ParseExchangeType(m.ExchangeType)
	switch alternate := m.Arguments.Get("alternate-exchange"); {
	case m.Passive:
		err = session.Exchanges.Find(m.Exchange)
	case !isKnown:
		err = except(wire.PreconditionFailed, "unknown exchange type '%s': ferry has direct, fanout, topic and headers", m.ExchangeType)
	case alternate.Type != 0 && alternate.Type != wire.TypeString:
		err = except(wire.PreconditionFailed, "invalid arg 'alternate-exchange' for exchange '%s': it must be a string", m.Exchange)
	default:
		err = session.Exchanges.Declare(policy.Exchange{
			Name: m.Exchange, Type: t, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Alternate: alternate.Data,
		})
	}
	return ch.answerChange(m, &wire.Method{ID: wire.ExchangeDeclareOK}, err)
}

// answerChange answers once the change is on disk, unless it has failed.
func (ch *channel) answerChange(asked, answer *wire.Method, err error) error {
	if err == nil && asked.Passive {
		ch.answer(asked, frontend.ForNothing, answer)
	} else if err == nil {
		ch.answer(asked, frontend.ForEverything, answer)
	}
	return err
}

func (ch *channel) deleteExchange(m *wire.Method) error {
	return ch.answerChange(m, &wire.Method{ID: wire.ExchangeDeleteOK}, ch.conn.Session.Exchanges.Delete(m.Exchange, m.IfUnused))
}

// bind also unbinds.
func (ch *channel) bind(m *wire.Method) (err error) {
	b := policy.Binding{Source: m.Exchange, Target: m.Destination, ToExchange: m.ID.Class() == wire.ExchangeBind.Class(), Key: m.RoutingKey}
	if !b.ToExchange {
		if b.Target, err = ch.queueNamed(m.Queue); err != nil {
			return err
		}
		if m.Queue == "" && m.RoutingKey == "" {
			b.Key = b.Target
		}
	}
	for name, value := range m.Arguments.Entries() {
		b.Arguments = append(b.Arguments, policy.Argument{Name: name, Value: amqp091msg.PropertyOf(value)})
	}
	change, answer := ch.conn.Session.Exchanges.Bind, m.ID+1
	if m.ID == wire.ExchangeUnbind || m.ID == wire.QueueUnbind {
		change = ch.conn.Session.Exchanges.Unbind
	}
	if m.ID == wire.ExchangeUnbind { // The only one whose answer does not have the next number.
		answer = wire.ExchangeUnbindOK
	}
	return ch.answerChange(m, &wire.Method{ID: answer}, change(b))
}

// queueNamed takes an empty name for that of the channel's last declared queue.
func (ch *channel) queueNamed(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue == "":
		return "", except(wire.NotFound, "no previously declared queue")
	default:
		return ch.lastQueue, nil
	}
}

func countOf(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

func (ch *channel) declareQueue(m *wire.Method) error {
	ch.conn.Session.AwaitSends()
	info, err := ch.findOrDeclare(m)
	if err == nil && ch.lastQueue != info.Name {
		ch.lastQueue = strings.Clone(info.Name)
	}
	return ch.answerChange(m, &wire.Method{ID: wire.QueueDeclareOK, Queue: info.Name, MessageCount: countOf(info.Ready), ConsumerCount: uint32(info.Consumers)}, err)
}

func (ch *channel) findOrDeclare(m *wire.Method) (info core.QueueInfo, err error) {
	session := ch.conn.Session
	switch {
	case m.Queue == core.ReplyQueue:
		return core.QueueInfo{Name: m.Queue, Consumers: 1}, nil
	case m.Passive, strings.HasPrefix(m.Queue, core.ReplyQueue+"."): // A responder may ask so whether its requester is still there.
		name, err := ch.queueNamed(m.Queue)
		if err != nil {
			return info, err
		}
		return session.Queues.Find(name)
	}
	spec := core.QueueSpec{Name: m.Queue, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete}
	if spec.Arguments, err = argumentsOf(m.Arguments); err != nil {
		return info, except(wire.PreconditionFailed, "invalid arg for queue '%.80s': %v", m.Queue, err)
	}
	return session.Queues.Declare(spec)
}

func argumentsOf(t wire.Table) (arguments policy.Arguments, err error) {
	for name, value := range t.Entries() {
		if !policy.IsArgument(name) {
			continue
		}
		if err := arguments.Set(name, amqp091msg.PropertyOf(value)); err != nil {
			return arguments, err
		}
	}
	return arguments, arguments.Check()
}

// emptyQueue purges a queue or deletes it.
func (ch *channel) emptyQueue(m *wire.Method) error {
	session := ch.conn.Session
	name, err := ch.queueNamed(m.Queue)
	if err != nil {
		return err
	}
	var ready int64
	if session.AwaitSends(); m.ID == wire.QueuePurge {
		ready, err = session.Queues.Purge(name)
	} else {
		ready, err = session.Queues.Delete(name, m.IfUnused, m.IfEmpty)
	}
	return ch.answerChange(m, &wire.Method{ID: m.ID + 1, MessageCount: countOf(ready)}, err)
}
