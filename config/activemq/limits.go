package activemq

import (
	"fmt"
	"strings"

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
	// exhausted is where the file was found to be too much.
	exhausted *document.Origin
}

// spend counts values as they are read, and reports whether reading may go on.
func (b *budget) spend(at document.Origin, values int) bool {
	b.spent += values
	if b.exhausted == nil && (max(b.spent, b.repeated) > mostCounted || b.depth > document.MaxDepth) {
		b.exhausted = new(at)
	}
	return b.exhausted == nil
}

// repeat counts values that are brought in again, and reports whether there is
// room for them. If not, the next spend notes where.
func (b *budget) repeat(values int) bool {
	b.repeated += values
	return b.repeated <= mostCounted && b.exhausted == nil
}

// open returns a property's beans for reading. All of one that is referred to is
// counted, however its reader goes about it.
func (b *budget) open(p property) []*element {
	for _, bean := range p.referred {
		if !b.repeat(0) || !b.repeat(bean.weight()) {
			break
		}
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

// census counts the policies and rights that are plainly written, so that too
// many are refused without the second that it takes to translate them. It may
// count fewer than package config will, but never more.
type census struct {
	entries int
	// named holds the destinations that each kind of policy names.
	named map[string]map[[2]string]bool
}

func tooManyEntries(broker *element) bool {
	c := census{named: map[string]map[[2]string]bool{"policyEntry": {}, "redeliveryPolicy": {}}}
	c.count(broker)
	return max(c.entries, len(c.named["policyEntry"]), len(c.named["redeliveryPolicy"])) > document.MaxEntries
}

func (c *census) count(e *element) {
	switch kind := e.kind(); {
	case e.propertyName() == "defaultEntry":
	case kind == "authorizationEntry" || kind == "tempDestinationAuthorizationEntry":
		c.entries++
	case c.named[kind] != nil:
		c.entries++
		for _, attribute := range []string{"queue", "topic"} {
			for _, name := range document.SplitList(e.attribute(attribute)) {
				if len(c.named[kind]) <= document.MaxEntries && !strings.ContainsAny(name, "{}") {
					c.named[kind][[2]string{attribute, name}] = true
				}
			}
		}
	default:
		for _, child := range e.children {
			c.count(child)
		}
	}
}
