package amqpwire

import "fmt"

// State is a delivery state (§3.4). The zero State is none.
type State struct {
	// Code is CodeAccepted, CodeRejected, CodeReleased, CodeModified, CodeDeclared, CodeReceived or 0.
	Code Code
	// TxnID is the transaction that was declared or, with any other Code, the
	// one of which this is a transactional state (§4.5.6).
	TxnID string
	// Error may come with CodeRejected.
	Error *Error
	// DeliveryFailed and UndeliverableHere may come with CodeModified.
	DeliveryFailed, UndeliverableHere bool
}

func (s *State) fields(c *composite) {
	switch c.code {
	case CodeAccepted, CodeReleased:
	case CodeReceived: // How much was received matters only to a link that resumes.
		var section, offset uint64
		mandatory(c, "section-number", TypeUint, &section)
		mandatory(c, "section-offset", TypeUlong, &offset)
	case CodeRejected:
		c.errorField(&s.Error)
	case CodeModified:
		c.flag("delivery-failed", &s.DeliveryFailed)
		c.flag("undeliverable-here", &s.UndeliverableHere)
	case CodeDeclared:
		c.mandatoryText("txn-id", TypeBinary, &s.TxnID)
	default:
		c.err = fmt.Errorf("%s is not a delivery state here", c.code)
	}
}

func (s *State) append(dst []byte) []byte {
	if s.TxnID == "" || s.Code == CodeDeclared {
		return s.appendOutcome(dst)
	}
	var c composite
	c.beginWrite(dst, CodeTransactionalState)
	c.mandatoryText("txn-id", TypeBinary, &s.TxnID)
	if s.Code != 0 {
		c.put(s.appendOutcome(c.out))
	}
	return c.endWrite()
}

func (s *State) appendOutcome(dst []byte) []byte {
	var c composite
	c.beginWrite(dst, s.Code)
	s.fields(&c)
	return c.endWrite()
}

func (s *State) decode(v *Value) error {
	if v.Code() != CodeTransactionalState {
		return s.decodeOutcome(v)
	}
	var c composite
	c.beginRead(v, CodeTransactionalState)
	c.text("txn-id", TypeBinary, &s.TxnID)
	c.require(s.TxnID != "", "txn-id")
	if c.get("outcome") {
		c.fail("outcome", s.decodeOutcome(&c.field))
	}
	return c.err
}

func (s *State) decodeOutcome(v *Value) error {
	s.Code = v.Code()
	var c composite
	c.beginRead(v, s.Code)
	s.fields(&c)
	return c.err
}

func (c *composite) state(name string, s *State) {
	switch {
	case c.writing && (s.Code != 0 || s.TxnID != ""):
		c.put(s.append(c.out))
	case c.writing:
		c.putNull()
	case c.get(name):
		c.fail(name, s.decode(&c.field))
	}
}

// Control is the body of a message to a transaction coordinator: a declare (§4.5.2) or a discharge (§4.5.3).
type Control struct {
	Discharge bool
	// GlobalID makes a declared transaction a distributed one.
	GlobalID Value
	// TxnID is the transaction to discharge, and Fail rolls it back.
	TxnID string
	Fail  bool
}

func (ctl *Control) fields(c *composite) {
	if !ctl.Discharge {
		c.value("global-id", &ctl.GlobalID)
		return
	}
	c.mandatoryText("txn-id", TypeBinary, &ctl.TxnID)
	c.flag("fail", &ctl.Fail)
}

func (ctl *Control) code() Code {
	if ctl.Discharge {
		return CodeDischarge
	}
	return CodeDeclare
}

// Append appends a whole message.
func (ctl *Control) Append(dst []byte) []byte {
	return appendComposite(AppendDescriptor(dst, CodeValue), ctl.code(), ctl)
}

// Decode reads a whole message.
func (ctl *Control) Decode(message []byte) error {
	var s Sections
	if err := s.Parse(message); err != nil {
		return err
	}
	*ctl = Control{Discharge: s.Body.Code() == CodeDischarge}
	if s.Body.Code() != ctl.code() {
		return fmt.Errorf("the body is neither a %s nor a %s", CodeDeclare, CodeDischarge)
	}
	return decodeCopy(s.Body, ctl.code(), ctl)
}
