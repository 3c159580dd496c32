package amqpwire

// Terminus is what a source and a target have in common.
type Terminus struct {
	Address string
	// Durable is 0 for none, 1 for configuration and 2 for unsettled state (§3.5.5).
	Durable uint32
	// ExpiryPolicy is empty for the default, session-end (§3.5.6).
	ExpiryPolicy string
	// Timeout is in seconds.
	Timeout               uint32
	Dynamic               bool
	DynamicNodeProperties Value
	Capabilities          []string
}

func (t *Terminus) leadingFields(c *composite) {
	c.text("address", TypeString, &t.Address)
	defaulted(c, "durable", TypeUint, &t.Durable, 0)
	c.text("expiry-policy", TypeSymbol, &t.ExpiryPolicy)
	defaulted(c, "timeout", TypeUint, &t.Timeout, 0)
	c.flag("dynamic", &t.Dynamic)
	c.mapValue("dynamic-node-properties", &t.DynamicNodeProperties)
}

// Source is where a link's messages come from (§3.5.3).
type Source struct {
	Terminus
	DistributionMode string
	// Filter maps names to described values.
	Filter         Value
	DefaultOutcome State
	Outcomes       []string
}

func (s *Source) fields(c *composite) {
	s.leadingFields(c)
	c.text("distribution-mode", TypeSymbol, &s.DistributionMode)
	c.mapValue("filter", &s.Filter)
	c.state("default-outcome", &s.DefaultOutcome)
	c.symbols("outcomes", &s.Outcomes)
	c.symbols("capabilities", &s.Capabilities)
}

// Target is where a link's messages go (§3.5.4).
type Target struct {
	Terminus
	// Coordinator marks a transaction coordinator, which has only Capabilities (§4.5.1).
	Coordinator bool
}

func (t *Target) fields(c *composite) {
	if !t.Coordinator {
		t.leadingFields(c)
	}
	c.symbols("capabilities", &t.Capabilities)
}

func (t *Target) code() Code {
	if t.Coordinator {
		return CodeCoordinator
	}
	return CodeTarget
}

func (c *composite) source(p **Source) {
	switch {
	case c.writing && *p != nil:
		c.put(appendComposite(c.out, CodeSource, *p))
	case c.writing:
		c.putNull()
	case c.get("source"):
		*p = new(Source)
		c.nested("source", CodeSource, *p)
	}
}

func (c *composite) target(p **Target) {
	switch {
	case c.writing && *p != nil:
		c.put(appendComposite(c.out, (*p).code(), *p))
	case c.writing:
		c.putNull()
	case c.get("target"):
		*p = &Target{Coordinator: c.field.Code() == CodeCoordinator}
		c.nested("target", (*p).code(), *p)
	}
}
