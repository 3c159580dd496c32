package amqpwire

// Each performative has an Append method, which appends a whole frame, and a
// Decode method, which replaces the receiver with what a Frame of its Code holds.

// Open negotiates a connection (§2.7.1).
type Open struct {
	ContainerID, Hostname string
	MaxFrameSize          Optional[uint32]
	ChannelMax            Optional[uint16]
	// IdleTimeout is in milliseconds; 0 is none.
	IdleTimeout                      uint32
	OutgoingLocales, IncomingLocales []string
	Offered, Desired                 []string
	Properties                       Value
}

func (o *Open) fields(c *composite) {
	c.mandatoryText("container-id", TypeString, &o.ContainerID)
	c.text("hostname", TypeString, &o.Hostname)
	unsigned(c, "max-frame-size", TypeUint, &o.MaxFrameSize)
	unsigned(c, "channel-max", TypeUshort, &o.ChannelMax)
	defaulted(c, "idle-time-out", TypeUint, &o.IdleTimeout, 0)
	c.symbols("outgoing-locales", &o.OutgoingLocales)
	c.symbols("incoming-locales", &o.IncomingLocales)
	c.symbols("offered-capabilities", &o.Offered)
	c.symbols("desired-capabilities", &o.Desired)
	c.mapValue("properties", &o.Properties)
}

// Append appends the frame, on channel 0.
func (o *Open) Append(dst []byte) []byte { return appendFrame(dst, 0, CodeOpen, o) }

// Decode reads the frame.
func (o *Open) Decode(f *Frame) error {
	*o = Open{}
	return decodeCopy(f.performative, CodeOpen, o)
}

// Begin starts a session (§2.7.2).
type Begin struct {
	RemoteChannel                                  Optional[uint16]
	NextOutgoingID, IncomingWindow, OutgoingWindow uint32
	HandleMax                                      Optional[uint32]
	Offered, Desired                               []string
	Properties                                     Value
}

func (b *Begin) fields(c *composite) {
	unsigned(c, "remote-channel", TypeUshort, &b.RemoteChannel)
	mandatory(c, "next-outgoing-id", TypeUint, &b.NextOutgoingID)
	mandatory(c, "incoming-window", TypeUint, &b.IncomingWindow)
	mandatory(c, "outgoing-window", TypeUint, &b.OutgoingWindow)
	unsigned(c, "handle-max", TypeUint, &b.HandleMax)
	c.symbols("offered-capabilities", &b.Offered)
	c.symbols("desired-capabilities", &b.Desired)
	c.mapValue("properties", &b.Properties)
}

// Append appends the frame.
func (b *Begin) Append(dst []byte, channel uint16) []byte {
	return appendFrame(dst, channel, CodeBegin, b)
}

// Decode reads the frame.
func (b *Begin) Decode(f *Frame) error {
	*b = Begin{}
	return decodeCopy(f.performative, CodeBegin, b)
}

// Role is the end of a link that sends a frame (§2.8.1).
type Role bool

// The two roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// SenderSettleMode says whether a link's transfers are settled when sent (§2.8.2).
type SenderSettleMode uint8

// The sender's settle modes. The standard's default is SendMixed.
const (
	SendUnsettled SenderSettleMode = iota
	SendSettled
	SendMixed
)

// ReceiverSettleMode says which end settles first (§2.8.3).
type ReceiverSettleMode uint8

// The receiver's settle modes.
const (
	SettleFirst ReceiverSettleMode = iota
	SettleSecond
)

// Attach attaches a link to a session (§2.7.3).
type Attach struct {
	Name               string
	Handle             uint32
	Role               Role
	SenderSettleMode   SenderSettleMode
	ReceiverSettleMode ReceiverSettleMode
	// Source and Target are nil for a null terminus.
	Source               *Source
	Target               *Target
	Unsettled            Value
	IncompleteUnsettled  bool
	InitialDeliveryCount Optional[uint32]
	// MaxMessageSize is 0 for no limit.
	MaxMessageSize   uint64
	Offered, Desired []string
	Properties       Value
}

func (a *Attach) fields(c *composite) {
	c.mandatoryText("name", TypeString, &a.Name)
	mandatory(c, "handle", TypeUint, &a.Handle)
	c.role(&a.Role)
	defaulted(c, "snd-settle-mode", TypeUbyte, &a.SenderSettleMode, SendMixed)
	defaulted(c, "rcv-settle-mode", TypeUbyte, &a.ReceiverSettleMode, SettleFirst)
	c.source(&a.Source)
	c.target(&a.Target)
	c.mapValue("unsettled", &a.Unsettled)
	c.flag("incomplete-unsettled", &a.IncompleteUnsettled)
	unsigned(c, "initial-delivery-count", TypeUint, &a.InitialDeliveryCount)
	defaulted(c, "max-message-size", TypeUlong, &a.MaxMessageSize, 0)
	c.symbols("offered-capabilities", &a.Offered)
	c.symbols("desired-capabilities", &a.Desired)
	c.mapValue("properties", &a.Properties)
}

// Append appends the frame.
func (a *Attach) Append(dst []byte, channel uint16) []byte {
	return appendFrame(dst, channel, CodeAttach, a)
}

// Decode reads the frame.
func (a *Attach) Decode(f *Frame) error {
	*a = Attach{}
	return decodeCopy(f.performative, CodeAttach, a)
}

// Detach detaches a link, or closes it for good (§2.7.7).
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

func (d *Detach) fields(c *composite) {
	mandatory(c, "handle", TypeUint, &d.Handle)
	c.flag("closed", &d.Closed)
	c.errorField(&d.Error)
}

// Append appends the frame.
func (d *Detach) Append(dst []byte, channel uint16) []byte {
	return appendFrame(dst, channel, CodeDetach, d)
}

// Decode reads the frame.
func (d *Detach) Decode(f *Frame) error {
	*d = Detach{}
	return decodeCopy(f.performative, CodeDetach, d)
}

// End ends a session (§2.7.8).
type End struct{ Error *Error }

func (e *End) fields(c *composite) { c.errorField(&e.Error) }

// Append appends the frame.
func (e *End) Append(dst []byte, channel uint16) []byte { return appendFrame(dst, channel, CodeEnd, e) }

// Decode reads the frame.
func (e *End) Decode(f *Frame) error {
	*e = End{}
	return decodeCopy(f.performative, CodeEnd, e)
}

// Close ends a connection (§2.7.9).
type Close struct{ Error *Error }

func (cl *Close) fields(c *composite) { c.errorField(&cl.Error) }

// Append appends the frame, on channel 0.
func (cl *Close) Append(dst []byte) []byte { return appendFrame(dst, 0, CodeClose, cl) }

// Decode reads the frame.
func (cl *Close) Decode(f *Frame) error {
	*cl = Close{}
	return decodeCopy(f.performative, CodeClose, cl)
}
