package amqpwire

import "fmt"

// Error conditions (§2.8.15 to §2.8.18, §4.5.8).
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	NotAllowed            = "amqp:not-allowed"
	InvalidField          = "amqp:invalid-field"
	NotImplemented        = "amqp:not-implemented"
	ResourceLocked        = "amqp:resource-locked"
	ResourceDeleted       = "amqp:resource-deleted"
	IllegalState          = "amqp:illegal-state"
	FrameSizeTooSmall     = "amqp:frame-size-too-small"
	ConnectionForced      = "amqp:connection:forced"
	FramingError          = "amqp:connection:framing-error"
	HandleInUse           = "amqp:session:handle-in-use"
	UnattachedHandle      = "amqp:session:unattached-handle"
	DetachForced          = "amqp:link:detach-forced"
	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"
	UnknownTransaction    = "amqp:transaction:unknown-id"
	TransactionRollback   = "amqp:transaction:rollback"
)

// Error is why an endpoint was closed or a message rejected (§2.8.14).
type Error struct {
	Condition, Description string
	Info                   Value
}

// Errorf returns an Error with a formatted description.
func Errorf(condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

// Error returns the condition and any description.
func (e *Error) Error() string {
	if e.Description == "" {
		return e.Condition
	}
	return e.Condition + ": " + e.Description
}

func (e *Error) fields(c *composite) {
	// The condition is mandatory, but proton rejects a message with an error that has none.
	c.text("condition", TypeSymbol, &e.Condition)
	c.text("description", TypeString, &e.Description)
	c.mapValue("info", &e.Info)
}

func (c *composite) errorField(p **Error) {
	switch {
	case c.writing && *p != nil:
		c.put(appendComposite(c.out, CodeError, *p))
	case c.writing:
		c.putNull()
	case c.get("error"):
		*p = new(Error)
		c.nested("error", CodeError, *p)
	}
}

// nested decodes the field that was just read, which must be described by code.
func (c *composite) nested(name string, code Code, p fielded) {
	if got := c.field.Code(); got != code {
		c.fail(name, fmt.Errorf("got %s, want %s", got, code))
		return
	}
	c.fail(name, decodeCopy(c.field, code, p))
}
