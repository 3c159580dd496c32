package amqpwire

import (
	"errors"
	"fmt"
	"iter"
	"math"
)

const (
	// MaxDepth bounds the nesting of lists, maps, arrays and descriptors.
	MaxDepth = 100
	// MaxEmptyElements bounds the array elements that take no bytes (null, true,
	// uint0 and the like) in one message or performative, beyond one for each of
	// its bytes. Without it, ten bytes could stand for four billion values.
	MaxEmptyElements = 4096
	// MaxCompounds bounds the sections, lists, maps, arrays and described values
	// of an arriving message, each of which takes ten times as long to check as any other value.
	MaxCompounds = 5_000_000
)

var (
	errTooDeep          = fmt.Errorf("values nest more than %d deep", MaxDepth)
	errTooManyEmpty     = fmt.Errorf("arrays hold more than %d elements that take no bytes", MaxEmptyElements)
	errTooManyCompounds = fmt.Errorf("the message holds more than %d sections, lists, maps, arrays and described values", MaxCompounds)
	errTooMany          = errors.New("there are too many values")
	errBadCount         = errors.New("the count of a list, map or array does not match its size")
	errOddMap           = errors.New("a map has a key with no value")
)

// elements reads the contents of a list, map or array in order.
type elements struct {
	rest   string
	left   uint64
	shared Value // the constructor of an array's elements; otherwise zero
}

func (e *elements) open(v *Value) (err error) {
	if v.format < fmtList8 {
		return nil
	}
	countBytes := width(v.format)
	if len(v.data) < countBytes {
		return errTruncated
	}
	e.left, e.rest = bigEndian(v.data[:countBytes]), v.data[countBytes:]
	switch {
	case v.Type() == TypeMap && e.left%2 != 0:
		return errOddMap
	case v.Type() == TypeArray && (e.left > 0 || e.rest != ""): // some encoders give an empty array no constructor
		e.rest, err = e.shared.cutConstructor(e.rest, 0)
	}
	if err == nil && e.left > uint64(len(e.rest)) && !e.takeNoBytes() {
		return errBadCount
	}
	return err
}

func (e *elements) takeNoBytes() bool { return e.shared.format != 0 && width(e.shared.format) == 0 }

func (e *elements) next(v *Value) (err error) {
	e.left--
	if e.shared.format == 0 {
		e.rest, err = v.cut(e.rest, 0)
		return err
	}
	*v = e.shared
	e.rest, err = v.cutData(e.rest)
	return err
}

// skipSimple passes over the next elements, up to one that is described, has
// contents or is malformed. It takes a fraction of the time that next would.
func (e *elements) skipSimple() {
	format, rest, left := e.shared.format, e.rest, e.left
	if format != 0 && !isSized(format) {
		if size := left * uint64(width(format)); size <= uint64(len(rest)) {
			e.rest, e.left = rest[size:], 0
		}
		return
	}
	for ; left > 0 && rest != ""; left-- {
		data := rest
		if e.shared.format == 0 {
			format, data = rest[0], rest[1:]
		}
		if format >= fmtNull && format <= fmtList0 {
			rest = data
			continue
		}
		if (format == fmtString8 || format == fmtSymbol8 || format == fmtBinary8) && data != "" && int(data[0]) < len(data) {
			rest = data[1+int(data[0]):]
			continue
		}
		size := uint64(width(format))
		if isSized(format) && size <= uint64(len(data)) {
			size += bigEndian(data[:size])
		}
		if format >= fmtList8 || formatTypes[format] == TypeNull || size > uint64(len(data)) {
			break
		}
		rest = data[size:]
	}
	e.rest, e.left = rest, left
}

// Elements yields the contents of a list or array, or a map's keys and values
// in turn. It is meant for a value that has passed Check, and stops at a fault.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		var e elements
		var element Value
		for err := e.open(&v); err == nil && e.left > 0; {
			if err = e.next(&element); err == nil && !yield(element) {
				return
			}
		}
	}
}

// Entries yields the keys and values of a map that has passed Check.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		var e elements
		var key, value Value
		if v.Type() != TypeMap || e.open(&v) != nil {
			return
		}
		for e.left > 0 && e.next(&key) == nil && e.next(&value) == nil && yield(key, value) {
		}
	}
}

// Get returns a map's value under a string or symbol key, or null.
func (v Value) Get(name string) Value {
	for key, value := range v.Entries() {
		if text, ok := key.Text(); ok && text == name {
			return value
		}
	}
	return Value{}
}

// Check reports whether all that v contains is well formed and within MaxDepth
// and MaxEmptyElements. Its time is linear in v's size.
func (v Value) Check() error {
	c := newChecker(len(v.data))
	return c.check(&v, 1)
}

// HoldMore reports whether the values hold more than most others, at any depth.
// Its time follows most, whatever their size. It counts up to the first fault.
func HoldMore(most int, values ...Value) bool {
	c := checker{emptyLeft: math.MaxUint64, valuesLeft: uint64(most), compoundsLeft: math.MaxUint64}
	for i := range values {
		if err := c.check(&values[i], 1); err != nil {
			return errors.Is(err, errTooMany)
		}
	}
	return false
}

type checker struct{ emptyLeft, valuesLeft, compoundsLeft uint64 }

func newChecker(size int) checker {
	return checker{MaxEmptyElements + uint64(size), math.MaxUint64, math.MaxUint64}
}

func (c *checker) check(v *Value, depth int) error {
	if c.compoundsLeft == 0 {
		return errTooManyCompounds
	}
	c.compoundsLeft--
	if v.format < fmtList8 {
		return nil
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	var e elements
	if err := e.open(v); err != nil {
		return err
	}
	if e.left > c.valuesLeft {
		return errTooMany
	}
	c.valuesLeft -= e.left
	if e.takeNoBytes() {
		if e.left > c.emptyLeft {
			return errTooManyEmpty
		}
		c.emptyLeft, e.left = c.emptyLeft-e.left, 0
	}
	var element Value
	for e.skipSimple(); e.left > 0; e.skipSimple() {
		if err := e.next(&element); err != nil {
			return err
		}
		if err := c.check(&element, depth+1); err != nil {
			return err
		}
	}
	if e.rest != "" {
		return errBadCount
	}
	return nil
}
