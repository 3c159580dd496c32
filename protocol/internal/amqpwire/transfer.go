package amqpwire

// The three performatives in this file carry all steady traffic, and allocate in neither direction.

// Flow updates a session's windows and, if it has a Handle, a link's credit (§2.7.4).
type Flow struct {
	NextIncomingID                                 Optional[uint32]
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, LinkCredit, Available   Optional[uint32]
	Drain, Echo                                    bool
	// Properties shares the frame's memory.
	Properties Value
}

func (fl *Flow) fields(c *composite) {
	unsigned(c, "next-incoming-id", TypeUint, &fl.NextIncomingID)
	mandatory(c, "incoming-window", TypeUint, &fl.IncomingWindow)
	mandatory(c, "next-outgoing-id", TypeUint, &fl.NextOutgoingID)
	mandatory(c, "outgoing-window", TypeUint, &fl.OutgoingWindow)
	unsigned(c, "handle", TypeUint, &fl.Handle)
	unsigned(c, "delivery-count", TypeUint, &fl.DeliveryCount)
	unsigned(c, "link-credit", TypeUint, &fl.LinkCredit)
	unsigned(c, "available", TypeUint, &fl.Available)
	c.flag("drain", &fl.Drain)
	c.flag("echo", &fl.Echo)
	c.mapValue("properties", &fl.Properties)
}

// Append appends the frame.
func (fl *Flow) Append(dst []byte, channel uint16) []byte {
	var c composite
	c.beginFrame(dst, channel, CodeFlow)
	fl.fields(&c)
	return c.endFrame(len(dst), 0)
}

// Decode reads the frame.
func (fl *Flow) Decode(f *Frame) error {
	*fl = Flow{}
	var c composite
	c.beginRead(&f.performative, CodeFlow)
	fl.fields(&c)
	return c.err
}

// TransferOverheadBytes is the most that a transfer frame takes beyond its
// payload, if its tag is at most 8 bytes and it has no State.
const TransferOverheadBytes = 48

// Transfer carries a message, or a part of one (§2.7.5).
type Transfer struct {
	Handle uint32
	// DeliveryID, DeliveryTag and MessageFormat may be left out after a delivery's first frame.
	DeliveryID                 Optional[uint32]
	DeliveryTag                string
	MessageFormat              Optional[uint32]
	Settled, More              bool
	ReceiverSettleMode         Optional[ReceiverSettleMode]
	State                      State
	Resume, Aborted, Batchable bool
}

func (t *Transfer) fields(c *composite) {
	mandatory(c, "handle", TypeUint, &t.Handle)
	unsigned(c, "delivery-id", TypeUint, &t.DeliveryID)
	c.text("delivery-tag", TypeBinary, &t.DeliveryTag)
	unsigned(c, "message-format", TypeUint, &t.MessageFormat)
	c.flag("settled", &t.Settled)
	c.flag("more", &t.More)
	unsigned(c, "rcv-settle-mode", TypeUbyte, &t.ReceiverSettleMode)
	c.state("state", &t.State)
	c.flag("resume", &t.Resume)
	c.flag("aborted", &t.Aborted)
	c.flag("batchable", &t.Batchable)
}

// Append appends the frame up to its payload. The caller appends payloadBytes more.
func (t *Transfer) Append(dst []byte, channel uint16, payloadBytes int) []byte {
	var c composite
	c.beginFrame(dst, channel, CodeTransfer)
	t.fields(&c)
	return c.endFrame(len(dst), payloadBytes)
}

// Decode reads the frame.
func (t *Transfer) Decode(f *Frame) error {
	*t = Transfer{}
	var c composite
	c.beginRead(&f.performative, CodeTransfer)
	t.fields(&c)
	return c.err
}

// Disposition gives the state of the deliveries from First to Last, which may wrap (§2.7.6).
type Disposition struct {
	Role        Role
	First, Last uint32
	Settled     bool
	State       State
	Batchable   bool
}

func (d *Disposition) fields(c *composite) {
	c.role(&d.Role)
	mandatory(c, "first", TypeUint, &d.First)
	defaulted(c, "last", TypeUint, &d.Last, d.First)
	c.flag("settled", &d.Settled)
	c.state("state", &d.State)
	c.flag("batchable", &d.Batchable)
}

// Append appends the frame.
func (d *Disposition) Append(dst []byte, channel uint16) []byte {
	var c composite
	c.beginFrame(dst, channel, CodeDisposition)
	d.fields(&c)
	return c.endFrame(len(dst), 0)
}

// Decode reads the frame.
func (d *Disposition) Decode(f *Frame) error {
	*d = Disposition{}
	var c composite
	c.beginRead(&f.performative, CodeDisposition)
	d.fields(&c)
	return c.err
}
