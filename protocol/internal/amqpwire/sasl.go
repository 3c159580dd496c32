package amqpwire

// SASLResult is the outcome of authentication (§5.3.3.6).
type SASLResult uint8

// The results that ferry gives. The standard's others, 2 to 4, are faults of the server.
const (
	SASLOK SASLResult = iota
	SASLRefused
)

// SASL is any of the five SASL frames (§5.3.3). Code says which, and so which fields count.
type SASL struct {
	Code Code
	// Mechanisms belongs to sasl-mechanisms.
	Mechanisms []string
	// Mechanism and Hostname belong to sasl-init.
	Mechanism, Hostname string
	// Data is the initial response, challenge, response or additional data.
	Data string
	// Result belongs to sasl-outcome.
	Result SASLResult
}

func (s *SASL) fields(c *composite) {
	switch c.code {
	case CodeSASLMechanisms:
		c.symbols("sasl-server-mechanisms", &s.Mechanisms)
	case CodeSASLInit:
		c.mandatoryText("mechanism", TypeSymbol, &s.Mechanism)
		c.text("initial-response", TypeBinary, &s.Data)
		c.text("hostname", TypeString, &s.Hostname)
	case CodeSASLChallenge:
		c.mandatoryText("challenge", TypeBinary, &s.Data)
	case CodeSASLResponse:
		c.mandatoryText("response", TypeBinary, &s.Data)
	case CodeSASLOutcome:
		mandatory(c, "code", TypeUbyte, &s.Result)
		c.text("additional-data", TypeBinary, &s.Data)
	}
}

// Append appends the frame.
func (s *SASL) Append(dst []byte) []byte { return appendFrame(dst, 0, s.Code, s) }

// Decode reads the frame.
func (s *SASL) Decode(f *Frame) error {
	*s = SASL{Code: f.Code}
	return decodeCopy(f.performative, f.Code, s)
}
