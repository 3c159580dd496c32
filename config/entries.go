package config

import (
	"fmt"
	"reflect"

	"github.com/ferrymq/ferry/config/internal/document"
)

// excessOfEntries returns the fault of a document with too many entries, or nil.
// It comes before decoding, which is where entries take their time and memory.
func excessOfEntries(root *document.Node) *Note {
	if root == nil {
		return nil
	}
	return new(entryCount).add(root, reflect.TypeFor[keys]())
}

// entryCount is the number of sections in the lists so far.
type entryCount int

func (c *entryCount) add(section *document.Node, t reflect.Type) *Note {
	for _, list := range section.Children {
		f, known := fieldNamed(t, list.Key)
		if !known || f.typ.Kind() != reflect.Slice || sectionOf(f.typ) == nil {
			continue
		}
		fault := func(format string) *Note {
			return &Note{Verdict: Error, At: originOf(list, f.name), Text: fmt.Sprintf(format, document.MaxEntries)}
		}
		items := itemsOf(list)
		if *c += entryCount(len(items)); *c > document.MaxEntries {
			return fault("policies, users, routes and the like are more than the limit of %d entries together")
		}
		if (f.name == "policies" || f.name == "retries") && countNamed(items) > document.MaxEntries {
			return fault("each destination that is named counts as an entry, and they are more than the limit of %d entries")
		}
		for _, item := range items {
			if excess := c.add(item, f.typ.Elem()); excess != nil {
				return excess
			}
		}
	}
	return nil
}

// countNamed counts the destinations that policies name. Each gets its own copy of the policy.
func countNamed(policies []*document.Node) int {
	named := make(map[[2]string]bool)
	for _, entry := range policies {
		for _, key := range entry.Children {
			kind := fold(key.Key)
			if kind != "queue" && kind != "topic" {
				continue
			}
			for _, item := range itemsOf(key) {
				for _, name := range document.SplitList(item.Text) {
					named[[2]string{kind, name}] = true
				}
			}
		}
	}
	return len(named)
}
