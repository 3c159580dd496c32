package activemq

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/ferrymq/ferry/config/internal/document"
)

// The limits on filling in one value.
const (
	maxFilledBytes  = 64 << 10
	maxPlaceholders = 256
)

// placeholders are the values that the file's configurers supply.
type placeholders struct {
	values map[string]string
	// unread names the properties files that could not be read.
	unread         []string
	variablesFirst bool
}

// readPlaceholders reads a top-level bean if it is a placeholder configurer.
func (r *reader) readPlaceholders(e *element) {
	class := e.attribute("class")
	if !strings.HasSuffix(e.name, "property-placeholder") && !strings.HasSuffix(class, "PlaceholderConfigurer") {
		return
	}
	if r.placeholders.values == nil {
		r.placeholders.values = make(map[string]string)
	}
	r.placeholders.variablesFirst = class == "" || strings.Contains(class, "PropertySources")
	for _, p := range r.properties(e) {
		switch p.name {
		case "location", "locations":
			for _, location := range document.SplitList(strings.Join(p.texts, ",")) {
				r.readLocation(p, location)
			}
		case "systemPropertiesModeName", "system-properties-mode":
			mode := strings.Join(p.texts, "")
			r.placeholders.variablesFirst = strings.HasSuffix(mode, "OVERRIDE") || mode == "ENVIRONMENT"
		case "properties", "default-properties":
			r.readInline(p)
		}
	}
	r.honour(e)
}

func (r *reader) readLocation(p property, location string) {
	if r.excess != nil {
		return
	}
	path := r.locate(r.fillQuietly(location))
	values, err := r.readProperties(path, p.at, countLines)
	if err != nil {
		r.placeholders.unread = append(r.placeholders.unread, filepath.Base(path))
		r.notes.Addf(document.NotNeeded, p.at, "this matters only if a placeholder needs it: %v", err)
		return
	}
	maps.Copy(r.placeholders.values, values)
}

// readInline takes the defaults that a configurer itself lists.
func (r *reader) readInline(p property) {
	for _, bean := range r.open(p) {
		bean.walk(func(e *element) {
			name := cmp.Or(e.attribute("key"), e.attribute("name"))
			if _, fromFile := r.placeholders.values[name]; name != "" && !fromFile {
				r.placeholders.values[name] = cmp.Or(e.attribute("value"), e.text())
			}
		})
	}
}

// variableFor returns the variable that Spring also tries for a name: a.b-c is A_B_C.
func variableFor(name string) string {
	return strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(name))
}

func (r *reader) lookUp(name string) (string, bool) {
	if name == "activemq.data" {
		return r.data, true
	}
	variable := cmp.Or(r.Variables[name], r.Variables[variableFor(name)])
	if value, found := r.placeholders.values[name]; found {
		overridden := r.placeholders.variablesFirst && r.Variables[name] != "" || variable != "" && strings.HasPrefix(value, "ENC(")
		if !overridden {
			return value, true
		}
	}
	if variable != "" {
		return variable, true
	}
	switch name {
	case "activemq.conf":
		return r.conf, true
	case "activemq.base", "activemq.home":
		if filepath.Base(r.conf) == "conf" {
			return filepath.Dir(r.conf), true
		}
		return r.conf, true
	case "user.dir":
		return absolute("."), true
	case "user.home":
		return r.Variables["HOME"], r.Variables["HOME"] != ""
	case "java.io.tmpdir":
		return os.TempDir(), true
	case "HOSTNAME":
		host, err := os.Hostname()
		return host, err == nil
	}
	return "", false
}

// checkValue refuses a value that would silently be taken for something else.
func checkValue(value string) error {
	if strings.ContainsRune(value, utf8.RuneError) {
		return errors.New("the value is not UTF-8; save its file as UTF-8, or write the character as \\uXXXX")
	}
	return nil
}

// environmentExpression is the one use of Spring's expression language that is common.
var environmentExpression = regexp.MustCompile(`#\{\s*systemEnvironment\['(\w+)'\]\s*(?:\?(:)\s*'([^']*)'\s*)?\}`)

// fill replaces ${name} and ${name:default}, which may nest.
func (r *reader) fill(text string) (string, error) {
	text = environmentExpression.ReplaceAllString(text, "$${$1$2$3}")
	if start := strings.Index(text, "#{"); start >= 0 && strings.Contains(text[start:], "}") {
		return "", errors.New("ferry cannot compute a Spring expression, #{…}; write the value, or a ${placeholder}")
	}
	left := maxPlaceholders
	text, err := r.expand(text, &left)
	if err == nil {
		text, _, err = r.reveal(text, r.jasypt)
	}
	return text, cmp.Or(err, checkValue(text))
}

// fillQuietly leaves text as it is if it cannot be filled in.
func (r *reader) fillQuietly(text string) string {
	if filled, err := r.fill(text); err == nil {
		return filled
	}
	return text
}

func (r *reader) expand(text string, left *int) (string, error) {
	var out strings.Builder
	for {
		before, inside, after, found := cutPlaceholder(text)
		if out.WriteString(before); out.Len() > maxFilledBytes || *left < 0 {
			return "", fmt.Errorf("the value is over %d KiB or needs over %d placeholders; does one refer to itself?", maxFilledBytes>>10, maxPlaceholders)
		}
		if !found {
			return out.String(), nil
		}
		*left--
		value, err := r.valueOf(inside, left)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		text = after
	}
}

// valueOf takes what stands between a placeholder's braces.
func (r *reader) valueOf(inside string, left *int) (string, error) {
	name, fallback, hasFallback := strings.Cut(inside, ":")
	name, err := r.expand(name, left)
	if err != nil {
		return "", err
	}
	value, found := r.lookUp(name)
	switch {
	case !r.repeat(document.Weight(value)):
		return "", errGrown
	case found:
		if plain, encrypted, err := r.reveal(value, r.jasypt); encrypted {
			return plain, err
		}
		return r.expand(value, left)
	case hasFallback:
		return r.expand(fallback, left)
	case len(r.placeholders.unread) > 0:
		files := document.OneOf(r.placeholders.unread)
		r.repeat(document.Weight(files))
		return "", fmt.Errorf("${%s} has no value; set the variable %s, or supply %s, which could not be read", name, variableFor(name), files)
	default:
		return "", fmt.Errorf("${%s} has no value; set the variable %s, or write ${%[1]s:default}", name, variableFor(name))
	}
}

// cutPlaceholder divides text around its first whole placeholder.
func cutPlaceholder(text string) (before, inside, after string, found bool) {
	before, rest, found := strings.Cut(text, "${")
	for i, depth := 0, 1; found && i < len(rest); i++ {
		switch rest[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return before, rest[:i], rest[i+1:], true
			}
		}
	}
	return text, "", "", false
}
