package config

import (
	"reflect"

	"github.com/ferrymq/ferry/core/message"
)

// Entry describes one pattern's policy or retry policy, for people.
type Entry struct {
	// Pattern is zero for the entry that applies where no other does.
	Pattern message.Destination
	// At is zero for ferry's own defaults.
	At Origin
	// Settings are those that were written, as "memoryLimit: 1 MiB".
	Settings []string

	path string
	keys reflect.Value
}

// Policies describes the entries of Settings.Policies, in order, and then its default if it has one.
func (c *Config) Policies() []Entry {
	return c.describe(c.policies, "defaultPolicy", c.keys.DefaultPolicy)
}

// Retries does the same for Settings.Retries.
func (c *Config) Retries() []Entry { return c.describe(c.retries, "defaultRetry", c.keys.DefaultRetry) }

func (c *Config) describe(entries []Entry, defaultPath string, defaultKeys any) []Entry {
	described := append([]Entry(nil), entries...)
	if keys := reflect.ValueOf(defaultKeys); !keys.IsNil() {
		described = append(described, Entry{At: c.origins[defaultPath], path: defaultPath, keys: keys.Elem()})
	}
	for i, entry := range described {
		described[i].Settings = c.written(entry.path, "", entry.keys)
	}
	return described
}

func (c *Config) written(path, prefix string, section reflect.Value) (settings []string) {
	for _, f := range fieldsOf(section.Type()) {
		value := section.FieldByIndex(f.index)
		if _, given := c.origins[join(path, f.name)]; !given {
			continue
		}
		if sectionOf(f.typ) == nil {
			settings = append(settings, prefix+f.name+": "+format(value))
		} else if inner := reflect.Indirect(value); inner.IsValid() {
			settings = append(settings, c.written(join(path, f.name), prefix+f.name+".", inner)...)
		}
	}
	return settings
}
