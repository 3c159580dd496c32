package activemq

import (
	"strings"

	"github.com/ferrymq/ferry/config/internal/document"
)

// census counts the policies, rights and users that are plainly written, so that
// too many are refused without the time that it takes to translate them. It may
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
	case kind == "authorizationEntry" || kind == "tempDestinationAuthorizationEntry" || kind == "authenticationUser":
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
