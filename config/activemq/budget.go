package activemq

import (
	"fmt"

	"github.com/ferrymq/ferry/config/internal/document"
)

// mostCounted is twice the limit: an element is read as a property and again as
// a bean, and a reference may be followed ahead of its turn as well as in it.
const mostCounted = 2 * document.MaxNodes

var errGrown = fmt.Errorf("references and placeholders make the file more than %d values or %d levels", document.MaxNodes, document.MaxDepth)

// budget keeps a small file from describing a huge tree, or an endless one.
type budget struct {
	// spent counts the values that have been read, and repeated those that
	// references, placeholders and looking ahead have brought in again.
	spent, repeated, depth int
	// excess is why the file is too much, and excessAt where that was found.
	excess   error
	excessAt document.Origin
}

// exhaust ends the reading. The first cause is the one that is reported.
func (b *budget) exhaust(at document.Origin, cause error) {
	if b.excess == nil {
		b.excess, b.excessAt = cause, at
	}
}

// spend counts values as they are read, and reports whether reading may go on.
func (b *budget) spend(at document.Origin, values int) bool {
	b.spent += values
	if max(b.spent, b.repeated) > mostCounted || b.depth > document.MaxDepth {
		b.exhaust(at, errGrown)
	}
	return b.excess == nil
}

// repeat counts values that are brought in again, and reports whether there is
// room for them. If not, the next spend notes where.
func (b *budget) repeat(values int) bool {
	b.repeated += values
	return b.mayRepeat()
}

func (b *budget) mayRepeat() bool {
	return b.repeated <= mostCounted && b.excess == nil
}

// open returns a property's beans for reading. All of one that is referred to is
// counted, however its reader goes about it.
func (b *budget) open(p property) []*element {
	for _, bean := range p.referred {
		if !b.mayRepeat() {
			break // Weighing a bean walks all of it.
		}
		b.repeat(bean.weight())
	}
	if !b.spend(p.at, 0) {
		return nil
	}
	return p.beans
}

// weight is how many values an element and all inside it count as.
func (e *element) weight() (values int) {
	e.walk(func(inner *element) {
		values += document.Weight(inner.name)
		for _, a := range inner.attributes {
			values += document.Weight(a.name) + document.Weight(a.value) - 1
		}
		for _, run := range inner.texts {
			values += document.Weight(run.value)
		}
	})
	return values
}
