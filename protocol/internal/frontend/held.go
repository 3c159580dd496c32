package frontend

import (
	"errors"
	"fmt"

	"github.com/ferrymq/ferry/core"
	"github.com/ferrymq/ferry/core/message"
	"github.com/ferrymq/ferry/protocol/internal/pieces"
)

// Send offers *m, which is new or is the lane's first parked work. A nil Lane has none.
//
// A large message may wait for as long as its destination is full, and would keep memory from other senders.
// So after core.ErrFull, *m may be nil: the lane then has it in a scratch file, for the next Send.
func (l *Lane) Send(p *core.Producer, m *message.Message, tx *core.Tx, from core.Sender) error {
	return l.SendBy(p, m, func(m message.Message) error { return p.SendOnce(m, tx, from) })
}

// SendBy is Send for a caller that has another way to give p the message.
func (l *Lane) SendBy(p *core.Producer, m *message.Message, send func(message.Message) error) error {
	if l == nil || !l.IsBlocked() {
		return send(*m)
	}
	if l.HasSetAside() {
		return l.sendSetAside(p, m, send)
	}
	err := send(*m)
	if errors.Is(err, core.ErrFull) && p.ShouldSetAside() && l.setAside(*m) {
		*m = nil
		p.SetAside()
	}
	return err
}

// HasSetAside reports whether the message of the lane's first work is in a scratch file.
func (l *Lane) HasSetAside() bool { return l.aside != nil }

func (l *Lane) setAside(m message.Message) bool {
	if l.aside = l.intake.conn.Broker.NewScratchFile(); l.aside == nil {
		return false
	}
	if _, err := l.aside.Write(m); err != nil {
		l.dropSetAside()
	}
	return l.HasSetAside()
}

func (l *Lane) sendSetAside(p *core.Producer, m *message.Message, send func(message.Message) error) error {
	session, size := l.intake.conn.Session, int(l.aside.Size())
	if p.MustWait() || !session.Reserve(size) {
		return core.ErrFull
	}
	buffer, at := new(pieces.List).Join(0, size, nil)
	if _, err := l.aside.ReadAt(buffer[at:], 0); err != nil {
		session.Release(size)
		p.Withdraw()
		return fmt.Errorf("read a message back from the scratch folder: %w", err)
	}
	err := send(buffer[at:])
	if session.Release(size); errors.Is(err, core.ErrFull) && p.ShouldStayInMemory() {
		*m = buffer[at:]
		l.dropSetAside()
	} else {
		p.SetAside()
	}
	return err
}

func (l *Lane) dropSetAside() {
	if l.HasSetAside() {
		_ = l.aside.Close() // It cannot fail.
		l.aside = nil
	}
}
