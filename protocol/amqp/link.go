package amqp

import (
	"slices"

	"github.com/rs/zerolog"

	"github.com/ferrymq/ferry/core/message"
	wire "github.com/ferrymq/ferry/protocol/internal/amqpwire"
	"github.com/ferrymq/ferry/protocol/internal/frontend"
	"github.com/ferrymq/ferry/protocol/transport"
)

// link is the broker's end of a link (§2.6). It belongs to the reader.
type link struct {
	session *session
	handle  uint32
	// One of these is set, unless the link was refused.
	in  *incoming
	out *outgoing
	// temporary is the dynamic node that lives as long as the link, or zero.
	temporary message.Destination
	// closed says that the link's work has ended. If it is still among its
	// session's links, it only holds the handle until the client's detach.
	closed bool
}

func (s *session) onAttach(f *wire.Frame) error {
	c := s.conn
	var attach wire.Attach
	switch err := attach.Decode(f); {
	case err != nil:
		return decodeError(err)
	case attach.Handle > s.handleMax: // §2.7.2
		return wire.Errorf(wire.FramingError, "handle %d is over the handle-max of %d", attach.Handle, s.handleMax)
	case s.links[attach.Handle] != nil: // §2.7.3
		return wire.Errorf(wire.HandleInUse, "handle %d already has a link", attach.Handle)
	case c.links == maxLinks:
		return wire.Errorf(wire.ResourceLimitExceeded, "a connection may have at most %d links", maxLinks)
	case attach.SenderSettleMode > wire.SendMixed || attach.ReceiverSettleMode > wire.SettleSecond:
		return wire.Errorf(wire.InvalidField, "the attach has a settle mode that AMQP does not define")
	}
	l := &link{session: s, handle: attach.Handle}
	s.links[l.handle] = l
	c.links++

	// The answer echoes the client's own terminus, and has none for the broker unless the link is accepted (§2.6.3).
	answer := wire.Attach{Name: attach.Name, Handle: l.handle, Role: !attach.Role, SenderSettleMode: attach.SenderSettleMode}
	accept := l.acceptSender
	if answer.Source = attach.Source; attach.Role == wire.Receiver {
		accept, answer.ReceiverSettleMode = l.acceptReceiver, attach.ReceiverSettleMode // As a receiver, the broker always settles first.
		answer.Source, answer.Target, answer.InitialDeliveryCount = nil, attach.Target, wire.Some[uint32](0)
	}
	if slices.Contains(attach.Desired, capabilitySharedSubs) {
		answer.Offered = []string{capabilitySharedSubs}
	}
	var refusal error
	if len(attach.Name) > maxNameBytes {
		refusal = wire.Errorf(wire.InvalidField, "a link name of %d bytes is over the limit of %d", len(attach.Name), maxNameBytes)
	} else {
		refusal = accept(&attach, &answer)
	}
	return l.answerAttach(&answer, refusal)
}

func (l *link) answerAttach(answer *wire.Attach, refusal error) error {
	c := l.session.conn
	frame := answer.Append(nil, l.session.channel)
	if len(frame) > c.peerFrameLimit {
		return wire.Errorf(wire.FrameSizeTooSmall, "the answer to an attach takes %d bytes, over the client's max-frame-size of %d",
			len(frame), c.peerFrameLimit)
	}
	c.reply(frontend.ForEverything, frame)
	if o := l.out; o != nil {
		c.Replies.Then(func(*transport.Output) { c.Deliveries.Start(o.consumer, o) })
	}
	if refusal != nil {
		l.fail(errorOf(refusal))
	} else if l.in != nil {
		l.in.topUp()
	}
	return nil
}

func (s *session) onDetach(f *wire.Frame) error {
	var detach wire.Detach
	if err := detach.Decode(f); err != nil {
		return decodeError(err)
	}
	l := s.link(detach.Handle)
	if l == nil {
		return nil
	}
	delete(s.links, l.handle)
	s.lastLink = nil
	s.conn.links--
	if l.out != nil {
		defer s.rememberDetached(l.out)
	}
	if l.closed {
		return nil
	}
	if l.out != nil {
		s.releasePrefetched(l.out)
	}
	l.close()
	var failure *wire.Error
	if detach.Closed && l.out != nil { // §2.6.6: only closing a link destroys its terminus
		failure = l.out.unsubscribe()
	}
	l.replyDetach(detach.Closed, failure)
	return nil
}

// fail closes the link from the broker's side, and says why (§2.6.5).
func (l *link) fail(failure *wire.Error) {
	c := l.session.conn
	c.Socket.Log(zerolog.InfoLevel).Str("cause", clip(failure.Error(), maxDescriptionBytes)).Msg("AMQP link detached")
	l.close()
	l.replyDetach(true, failure)
}

func (l *link) replyDetach(closed bool, failure *wire.Error) {
	c := l.session.conn
	detach := wire.Detach{Handle: l.handle, Closed: closed, Error: c.fit(failure)}
	c.reply(frontend.ForEverything, detach.Append(nil, l.session.channel))
}

// close ends the link's work, once.
func (l *link) close() {
	if l.closed {
		return
	}
	l.closed = true
	if l.in != nil {
		l.in.close()
	}
	if l.out != nil {
		l.out.close()
	}
	if !l.temporary.IsZero() {
		l.session.conn.Session.Destinations.DeleteTemporary(l.temporary)
	}
}
