package amqpwire

import (
	"errors"
	"fmt"
)

// Optional is a field that may be left out.
type Optional[T any] struct {
	Value T
	Set   bool
}

// Some returns a field that is set.
func Some[T any](value T) Optional[T] { return Optional[T]{value, true} }

// Or returns the field's value, or its default if it was left out.
func (o Optional[T]) Or(otherwise T) T {
	if o.Set {
		return o.Value
	}
	return otherwise
}

// composite reads or writes the fields of a composite type (§1.4). Each such
// type lists its fields once, in a method that takes a composite, so that the
// two directions cannot disagree. The first fault is kept in err.
type composite struct {
	code    Code
	writing bool

	in    elements
	field Value // the one last read
	err   error

	out           []byte
	mark, count   int
	kept, keptEnd int // the count and len(out) after the last field that was not null
}

func (c *composite) beginWrite(dst []byte, code Code) {
	c.code, c.writing = code, true
	c.out, c.mark = BeginList(AppendDescriptor(dst, code))
	c.keptEnd = len(c.out)
}

// endWrite leaves out the trailing nulls.
func (c *composite) endWrite() []byte { return EndList(c.out[:c.keptEnd], c.mark, c.kept) }

func (c *composite) put(out []byte) {
	c.count++
	c.out, c.kept, c.keptEnd = out, c.count, len(out)
}

func (c *composite) putNull() {
	c.count++
	c.out = append(c.out, fmtNull)
}

func (c *composite) beginRead(v *Value, code Code) {
	c.code = code
	if v.Type() != TypeList {
		c.err = fmt.Errorf("%s is a %s, not a list", code, v.Type())
	} else if err := c.in.open(v); err != nil {
		c.err = fmt.Errorf("%s: %w", code, err)
	}
}

// get moves to the next field, and reports whether it has a value.
func (c *composite) get(name string) bool {
	if c.in.left == 0 || c.err != nil {
		return false
	}
	if err := c.in.next(&c.field); err != nil {
		c.fail(name, err)
		return false
	}
	return !c.field.IsNull()
}

var errMissing = errors.New("the field is mandatory")

func (c *composite) fail(name string, err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s of %s: %w", name, c.code, err)
	}
}

func (c *composite) expect(ok bool, name string, want Type) {
	if !ok {
		c.fail(name, fmt.Errorf("got a %s, want a %s", c.field.Type(), want))
	}
}

func (c *composite) require(ok bool, name string) {
	if !ok {
		c.fail(name, errMissing)
	}
}

// unsigned handles an optional field of type t. It reads any unsigned type whose value fits.
func unsigned[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *composite, name string, t Type, p *Optional[T]) {
	switch {
	case c.writing && p.Set:
		c.put(AppendUint(c.out, t, uint64(p.Value)))
	case c.writing:
		c.putNull()
	case c.get(name):
		n, ok := c.field.Uint()
		c.expect(ok && uint64(T(n)) == n, name, t)
		*p = Some(T(n))
	}
}

// defaulted handles an unsigned field that is left out when it has its default.
func defaulted[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *composite, name string, t Type, p *T, otherwise T) {
	field := Optional[T]{*p, c.writing && *p != otherwise}
	unsigned(c, name, t, &field)
	if !c.writing {
		*p = field.Or(otherwise)
	}
}

// mandatory handles an unsigned field that must be there.
func mandatory[T ~uint8 | ~uint32 | ~uint64](c *composite, name string, t Type, p *T) {
	field := Optional[T]{*p, c.writing}
	unsigned(c, name, t, &field)
	if !c.writing {
		c.require(field.Set, name)
		*p = field.Value
	}
}

// flag handles a boolean whose default is false.
func (c *composite) flag(name string, p *bool) {
	switch {
	case c.writing && *p:
		c.put(append(c.out, fmtTrue))
	case c.writing:
		c.count++
		c.out = append(c.out, fmtFalse)
	case c.get(name):
		var ok bool
		*p, ok = c.field.Bool()
		c.expect(ok, name, TypeBool)
	}
}

func (c *composite) role(p *Role) {
	if c.writing {
		c.put(AppendBool(c.out, bool(*p)))
		return
	}
	c.require(c.get("role"), "role")
	receiver, ok := c.field.Bool()
	c.expect(ok, "role", TypeBool)
	*p = Role(receiver)
}

// timestamp handles epoch milliseconds, of which 0 is left out.
func (c *composite) timestamp(name string, p *int64) {
	switch {
	case c.writing && *p != 0:
		c.put(AppendInt(c.out, TypeTimestamp, *p))
	case c.writing:
		c.putNull()
	case c.get(name):
		var ok bool
		*p, ok = c.field.Int()
		c.expect(ok, name, TypeTimestamp)
	}
}

// text handles a binary, string or symbol that is left out when empty.
// Clients mix the three up, so any of them is read.
func (c *composite) text(name string, t Type, p *string) (present bool) {
	switch {
	case c.writing && *p != "":
		c.put(AppendText(c.out, t, *p))
	case c.writing:
		c.putNull()
	case c.get(name):
		got := c.field.Type()
		c.expect(got >= TypeBinary && got <= TypeSymbol, name, t)
		*p, present = c.field.data, true
	}
	return present
}

// mandatoryText is text for a field that must be there, even if it is empty.
func (c *composite) mandatoryText(name string, t Type, p *string) {
	if c.writing {
		c.put(AppendText(c.out, t, *p))
		return
	}
	c.require(c.text(name, t, p), name)
}

// value handles a field of any type.
func (c *composite) value(name string, p *Value) {
	switch {
	case c.writing && !p.IsNull():
		c.put(p.Append(c.out))
	case c.writing:
		c.putNull()
	case c.get(name):
		*p = c.field
		c.fail(name, p.Check())
	}
}

// mapValue handles a field that is a map.
func (c *composite) mapValue(name string, p *Value) {
	c.value(name, p)
	c.expect(c.writing || p.IsNull() || p.Type() == TypeMap, name, TypeMap)
}

// symbols handles a field of multiple symbols: one or an array (§1.4), or the list that proton may send.
func (c *composite) symbols(name string, p *[]string) {
	var field Value
	if len(*p) > 0 {
		field = Symbols(*p...)
	}
	c.value(name, &field)
	if c.writing || c.err != nil || field.IsNull() {
		return
	}
	if symbol, ok := field.Text(); ok {
		*p = []string{symbol}
		return
	}
	c.expect(field.Type() == TypeArray || field.Type() == TypeList, name, TypeSymbol)
	for c.field = range field.Elements() {
		symbol, ok := c.field.Text()
		if c.expect(ok, name, TypeSymbol); !ok {
			return
		}
		*p = append(*p, symbol)
	}
}
