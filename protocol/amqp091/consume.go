package amqp091

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	wire "github.com/ferrymq/ferry/protocol/internal/amqp091wire"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	"github.com/ferrymq/ferry/protocol/transport"
)

// consuming is a channel's part in that.
type consuming struct {
	consumers map[string]*consumer // by tag
	// cancelled still have deliveries that the client may settle.
	cancelled map[*consumer]struct{}
	// replies, unless nil, is its consumer for direct reply-to, and getter the one that answers basic.get.
	replies, getter *consumer
	// asked says that a get may be yet to be answered.
	asked bool
	// gaveBack says that its consumers have been closed, and that it starts no more.
	gaveBack bool

	// prefetch is for each consumer that starts from now on, and sharedCount for them all. 0 is no limit.
	prefetch, sharedCount int
	// shared is nil until there has been a sharedCount.
	shared *core.SharedPrefetch
}

// consumer is the client's, or a channel's getter.
type consumer struct {
	// These never change. countsDeliveries says that its queue is of the type quorum.
	channel                           *channel
	inner                             *core.Consumer
	tag, queue                        string
	noAck, isGetter, countsDeliveries bool

	// The reader's own. released counts the deliveries that have been settled for good.
	prefetch  int
	released  uint64
	cancelled bool

	// Guarded by Conn.Mu. written counts its deliveries, and is fixed once it is stopped.
	frontend.Turn
	written uint64
	get     getState
}

// prefetchOf returns a count of basic.qos as the core takes it.
func prefetchOf(count int) int { return cmp.Or(count, core.UnlimitedPrefetch) }

func (ch *channel) qos(m *wire.Method) error {
	if m.PrefetchBytes != 0 {
		return except(wire.NotImplemented, "prefetch_size must be 0, and is %d", m.PrefetchBytes)
	}
	ch.reply(frontend.ForNothing, &wire.Method{ID: wire.BasicQosOK})
	if m.Global {
		ch.setSharedPrefetch(int(m.PrefetchCount))
		return nil
	}
	if ch.prefetch = int(m.PrefetchCount); ch.conn.isPyAMQP {
		for _, s := range ch.consumers {
			if !s.noAck {
				s.prefetch = prefetchOf(ch.prefetch)
				s.inner.SetPrefetch(s.prefetch)
			}
		}
	}
	return nil
}

func (ch *channel) setSharedPrefetch(count int) {
	if ch.sharedCount = count; ch.shared == nil && count > 0 {
		ch.shared = new(core.SharedPrefetch)
		for _, s := range ch.consumers {
			if !s.noAck {
				s.inner.Share(ch.shared)
			}
		}
	}
	if ch.shared != nil {
		ch.shared.Set(count)
	}
}

func (ch *channel) consume(m *wire.Method) (err error) {
	c := ch.conn
	c.attendToEnded() // The client may have heard of one, and be using its tag again.
	s := &consumer{channel: ch, tag: strings.Clone(m.ConsumerTag), noAck: m.NoAck, prefetch: prefetchOf(ch.prefetch)}
	if s.tag == "" {
		s.tag = "amq.ctag-" + rand.Text()
	}
	spec := core.Subscription{Label: s.tag, Sole: m.Exclusive, Prefetch: s.prefetch}
	if spec.Priority, err = priorityOf(m.Arguments); err != nil || ch.gaveBack {
		return err
	}
	if !m.NoAck {
		spec.SharedPrefetch = ch.shared
	}
	switch isForReplies := m.Queue == core.ReplyQueue; {
	case ch.consumers[s.tag] != nil:
		return except(wire.NotAllowed, "attempt to reuse consumer tag '%s'", s.tag)
	case !isForReplies:
		s.queue, err = ch.queueNamed(m.Queue)
	case !m.NoAck:
		return except(wire.PreconditionFailed, "reply consumer cannot acknowledge: consume %s with no-ack", core.ReplyQueue)
	case ch.replies != nil:
		return except(wire.PreconditionFailed, "reply consumer already set")
	default:
		s.queue, err = c.Session.Queues.DeclareReply()
	}
	if err == nil {
		err = s.subscribe(spec)
	}
	if err != nil {
		return err
	}
	if ch.consumers == nil {
		ch.consumers = make(map[string]*consumer)
	}
	if ch.consumers[s.tag] = s; m.Queue == core.ReplyQueue {
		ch.replies = s
	}
	ch.answer(m, frontend.ForNothing, &wire.Method{ID: wire.BasicConsumeOK, ConsumerTag: s.tag})
	c.Replies.Then(func(*transport.Output) { c.Deliveries.Start(s.inner, s) })
	return nil
}

func priorityOf(arguments wire.Table) (int, error) {
	v := arguments.Get("x-priority")
	n, isInteger := v.Int()
	if v.Type != 0 && !isInteger {
		return 0, except(wire.PreconditionFailed, "invalid arg 'x-priority': it must be an integer")
	}
	return int(min(max(n, math.MinInt32), math.MaxInt32)), nil
}

func (s *consumer) subscribe(spec core.Subscription) (err error) {
	s.queue = strings.Clone(s.queue)
	spec.Destinations, spec.Declared, spec.AutoAck = []message.Destination{{Kind: message.Queue, Name: s.queue}}, true, s.noAck
	if s.inner, err = s.channel.conn.Session.Subscribe(spec); err == nil {
		s.countsDeliveries = s.inner.QueueArguments().IsQuorum()
	}
	return err
}

// cancel answers for a tag that is not in use, too.
func (ch *channel) cancel(m *wire.Method) error {
	if s := ch.consumers[m.ConsumerTag]; s != nil {
		ch.retire(s)
	}
	ch.answer(m, frontend.ForNothing, &wire.Method{ID: wire.BasicCancelOK, ConsumerTag: m.ConsumerTag})
	return nil
}

// retire ends a consumer's deliveries, and leaves those that it has made with the channel.
func (ch *channel) retire(s *consumer) {
	c := ch.conn
	c.Mu.Lock()
	c.Deliveries.Stop(s.inner, s)
	c.Mu.Unlock()
	switch delete(ch.consumers, s.tag); s {
	case ch.replies:
		ch.replies = nil
	case ch.getter:
		ch.getter, ch.asked = nil, false
		delete(c.getters, ch)
	}
	if s.cancelled = true; ch.closeIfDone(s) {
		return
	}
	if s.inner.Cancel(); ch.cancelled == nil {
		ch.cancelled = make(map[*consumer]struct{})
	}
	ch.cancelled[s] = struct{}{}
}

// closeIfDone closes a consumer that has been cancelled and holds nothing.
func (ch *channel) closeIfDone(s *consumer) bool {
	isDone := s.cancelled && (s.noAck || s.released == s.written)
	if isDone {
		s.inner.Close()
		delete(ch.cancelled, s)
	}
	return isDone
}

// closeConsumers gives back all that the channel holds. None of its consumers gets what another gives back.
func (ch *channel) closeConsumers() {
	for _, s := range ch.consumers {
		ch.retire(s)
	}
	if ch.getter != nil {
		ch.retire(ch.getter)
	}
	for s := range ch.cancelled {
		s.inner.Close()
	}
	ch.conn.Mu.Lock()
	defer ch.conn.Mu.Unlock()
	ch.cancelled, ch.gaveBack, ch.unacknowledged = nil, true, unacknowledged{lastTag: ch.unacknowledged.lastTag}
}

// attendToEnded retires the consumers whose queues have gone, and closes the channels of those that have ended in any other way.
func (c *conn) attendToEnded() {
	if !c.hasEnded.Load() {
		return
	}
	c.Mu.Lock()
	ended := c.ended
	c.ended = nil
	c.hasEnded.Store(false)
	c.Mu.Unlock()
	for _, s := range ended {
		switch ch, err := s.channel, s.inner.Err(); {
		case s.cancelled:
		case errors.Is(err, core.ErrNotFound):
			ch.retire(s)
		default:
			ch.closeFor(err)
		}
	}
}

// attendToTimeOuts closes the channels that have kept a message for too long, even one from a get or a cancelled consumer.
func (c *conn) attendToTimeOuts() {
	if !c.Session.TakeTimeOuts() {
		return
	}
	for _, ch := range c.channels {
		all := slices.AppendSeq(slices.Collect(maps.Keys(ch.cancelled)), maps.Values(ch.consumers))
		for _, s := range append(all, ch.getter) {
			if s != nil && errors.Is(s.inner.Err(), core.ErrAckTimeout) {
				ch.closeFor(s.inner.Err())
				break
			}
		}
	}
}

// closeFor closes the channel because the core has ended one of its consumers.
func (ch *channel) closeFor(reason error) {
	if err := ch.raise(exceptionOf(reason, 0, wire.PreconditionFailed), 0); err != nil {
		ch.conn.Socket.Evict(err)
	}
}
