package amqpwire

import "fmt"

// Header is a message's transport header (§3.2.1).
type Header struct {
	Durable bool
	// Priority is 4 if left out.
	Priority Optional[uint8]
	// TTL is in milliseconds; 0 is none.
	TTL           uint32
	FirstAcquirer bool
	DeliveryCount uint32
}

func (h *Header) fields(c *composite) {
	c.flag("durable", &h.Durable)
	unsigned(c, "priority", TypeUbyte, &h.Priority)
	defaulted(c, "ttl", TypeUint, &h.TTL, 0)
	c.flag("first-acquirer", &h.FirstAcquirer)
	defaulted(c, "delivery-count", TypeUint, &h.DeliveryCount, 0)
}

// Append appends the section.
func (h *Header) Append(dst []byte) []byte {
	var c composite
	c.beginWrite(dst, CodeHeader)
	h.fields(&c)
	return c.endWrite()
}

// Properties is the standard part of a bare message (§3.2.4). Zero fields are left out.
type Properties struct {
	// MessageID and CorrelationID are each a ulong, uuid, binary or string.
	MessageID, CorrelationID     Value
	UserID, To, Subject, ReplyTo string
	ContentType, ContentEncoding string
	// The times are epoch milliseconds.
	AbsoluteExpiryTime, CreationTime int64
	GroupID, ReplyToGroupID          string
	GroupSequence                    Optional[uint32]
}

func (p *Properties) fields(c *composite) {
	c.value("message-id", &p.MessageID)
	c.text("user-id", TypeBinary, &p.UserID)
	c.text("to", TypeString, &p.To)
	c.text("subject", TypeString, &p.Subject)
	c.text("reply-to", TypeString, &p.ReplyTo)
	c.value("correlation-id", &p.CorrelationID)
	c.text("content-type", TypeSymbol, &p.ContentType)
	c.text("content-encoding", TypeSymbol, &p.ContentEncoding)
	c.timestamp("absolute-expiry-time", &p.AbsoluteExpiryTime)
	c.timestamp("creation-time", &p.CreationTime)
	c.text("group-id", TypeString, &p.GroupID)
	unsigned(c, "group-sequence", TypeUint, &p.GroupSequence)
	c.text("reply-to-group-id", TypeString, &p.ReplyToGroupID)
}

// Append appends the section.
func (p *Properties) Append(dst []byte) []byte {
	var c composite
	c.beginWrite(dst, CodeProperties)
	p.fields(&c)
	return c.endWrite()
}

// Sections is a view of an encoded message (§3.2). A section that it lacks is zero.
type Sections struct {
	Header     Header
	Properties Properties
	// These four are maps.
	DeliveryAnnotations, MessageAnnotations, ApplicationProperties, Footer Value

	// BodyCode is CodeData, CodeSequence or CodeValue, or 0 if there is no body.
	BodyCode Code
	// Body is the content of the first of BodySections sections.
	Body         Value
	BodySections int

	// KeptFrom is the offset of what a broker passes on: the message annotations,
	// the bare message and the footer. The body is message[BodyFrom:BodyTo].
	KeptFrom, BodyFrom, BodyTo int
}

// Parse reads a whole message, checks all that it contains, and allocates nothing.
func (s *Sections) Parse(message []byte) error {
	limits := newChecker(len(message))
	return s.parse(message, &limits)
}

// Admit is Parse for a message that is arriving, and also holds it to MaxCompounds.
func (s *Sections) Admit(message []byte) error {
	limits := newChecker(len(message))
	limits.compoundsLeft = MaxCompounds
	return s.parse(message, &limits)
}

// Outline is Admit with no look inside the values, none of which has then passed Check.
func (s *Sections) Outline(message []byte) error { return s.parse(message, nil) }

func (s *Sections) parse(message []byte, limits *checker) error {
	*s = Sections{}
	var last Code
	for rest := view(message); rest != ""; {
		var section Value
		after, err := section.cut(rest, 0)
		if err != nil {
			return fmt.Errorf("section at byte %d: %w", len(message)-len(rest), err)
		}
		code := section.Code()
		if last, err = s.follow(last, code, len(message)-len(rest)); err != nil {
			return err
		}
		if limits != nil {
			if err = limits.check(&section, 1); err != nil {
				return fmt.Errorf("%s section: %w", code, err)
			}
		} else if s.BodySections >= MaxCompounds {
			return errTooManyCompounds
		}
		if err = s.add(code, &section, len(message)-len(rest), len(message)-len(after)); err != nil {
			return err
		}
		rest = after
	}
	return nil
}

// follow checks that a section at offset from may come after last, and returns what the next must follow.
func (s *Sections) follow(last, code Code, from int) (Code, error) {
	inBody := s.BodyCode != 0
	switch {
	case code < CodeHeader || code > CodeFooter:
		return 0, fmt.Errorf("the value at byte %d is not a message section", from)
	case code == CodeFooter && s.Footer == Value{}: // rhea writes the footer ahead of the body
		return max(last, CodeMessageAnnotations), nil
	case inBody && code == last && code != CodeValue && from == s.BodyTo:
	case inBody || code <= last || code == CodeFooter:
		return 0, fmt.Errorf("the %s section is repeated or out of order", code)
	}
	return code, nil
}

func (s *Sections) add(code Code, section *Value, from, to int) error {
	want := TypeMap
	var c composite
	switch code {
	case CodeHeader:
		s.KeptFrom = to
		c.beginRead(section, code)
		s.Header.fields(&c)
		return c.err
	case CodeProperties:
		c.beginRead(section, code)
		s.Properties.fields(&c)
		return c.err
	case CodeDeliveryAnnotations:
		s.DeliveryAnnotations, s.KeptFrom = *section, to
	case CodeMessageAnnotations:
		s.MessageAnnotations = *section
	case CodeApplicationProperties:
		s.ApplicationProperties = *section
	case CodeFooter:
		s.Footer = *section
	default:
		if s.BodySections++; s.BodySections == 1 {
			s.BodyCode, s.Body, s.BodyFrom = code, section.Undescribed(), from
		}
		s.BodyTo = to
		want = [...]Type{TypeBinary, TypeList, section.Type()}[code-CodeData]
	}
	if got := section.Type(); got != want && got != TypeNull {
		return fmt.Errorf("the %s section holds a %s, not a %s", code, got, want)
	}
	return nil
}
