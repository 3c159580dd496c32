package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/ferrymq/ferry/config/internal/document"
)

// decoder gives a document's text its types. It notes each fault and carries on.
type decoder struct {
	notes     *document.Notes
	variables map[string]string
	// origins says where each key that was given was written, by its path.
	origins map[string]Origin
	// failed holds the paths whose fault has been reported.
	failed               map[string]bool
	unknownKeys, entries int
}

func (d *decoder) origin(n *document.Node, path string) Origin {
	at := n.At
	if at.Name == "" {
		at.Name = path
	}
	return at
}

func (d *decoder) fail(n *document.Node, path, format string, args ...any) {
	d.failed[path] = true
	d.notes.Addf(document.Error, d.origin(n, path), format, args...)
}

// decode sets value, which holds its default, from n.
func (d *decoder) decode(n *document.Node, path string, f field, value reflect.Value) {
	d.origins[path] = d.origin(n, path)
	switch {
	case n.Shape == document.Invalid:
		d.failed[path] = true
	case value.Kind() == reflect.Pointer:
		d.optional(n, path, f, value)
	case value.Kind() == reflect.Struct:
		d.section(n, path, value)
	case value.Kind() == reflect.Slice:
		d.list(n, path, f, value)
	case value.Type() == reflect.TypeFor[Secret]():
		d.secret(n, path, value)
	case n.Shape != document.Scalar:
		d.fail(n, path, "expected a single value")
	default:
		if err := parseInto(value, n, f); err != nil {
			d.fail(n, path, "%v", err)
		}
	}
}

// optional decodes what may be absent. A section without a short form can be
// turned on or off with true or false.
func (d *decoder) optional(n *document.Node, path string, f field, pointer reflect.Value) {
	t := pointer.Type().Elem()
	if t.Kind() != reflect.Struct {
		pointer.Set(reflect.New(t))
		d.decode(n, path, f, pointer.Elem())
		return
	}
	pointer.Set(defaultsOf(t).Addr())
	on, err := document.ParseBool(n.Text)
	if _, short := shortField(t); short || n.Shape != document.Scalar || err != nil {
		d.section(n, path, pointer.Elem())
	} else if !on {
		pointer.SetZero()
	}
}

func (d *decoder) section(n *document.Node, path string, value reflect.Value) {
	fields := fieldsOf(value.Type())
	switch short, ok := shortField(value.Type()); {
	case n.Shape == document.Scalar && ok:
		lone := *n
		lone.At = d.origin(n, path)
		d.decode(&lone, join(path, short.name), short, value.FieldByIndex(short.index))
	case n.Shape != document.Section:
		d.fail(n, path, "expected keys below it, such as `%s:`", fields[0].name)
		return
	}
	firstLine := make(map[string]int)
	for _, child := range n.Children {
		key := fold(child.Key)
		i := slices.IndexFunc(fields, func(f field) bool { return f.folded == key })
		if i < 0 {
			d.failed[path] = true
			d.unknownKey(child, path, fields)
			continue
		}
		f := fields[i]
		if line, twice := firstLine[f.name]; twice {
			d.fail(child, join(path, f.name), "already set on line %d; keep one of the two", line)
			continue
		}
		if firstLine[f.name] = child.At.Line; child.Shape != document.Empty {
			d.decode(child, join(path, f.name), f, value.FieldByIndex(f.index))
		}
	}
	for _, f := range fields {
		if !f.is("need") || d.failed[path] || value.FieldByIndex(f.index).Len() > 0 {
			continue
		}
		if key := join(path, f.name); !d.failed[key] {
			d.failed[key] = true
			d.notes.Addf(document.Error, d.origin(n, path), "needs `%s:`. %s", f.name, f.tag.Get("doc"))
		}
	}
}

func (d *decoder) list(n *document.Node, path string, f field, value reflect.Value) {
	items, isNames := n.Children, value.Type() == reflect.TypeFor[Names]()
	switch n.Shape {
	case document.Section:
		d.fail(n, path, "expected a list; start each entry with `- `")
		return
	case document.Scalar:
		items = []*document.Node{n}
	}
	if value.Type().Elem().Kind() == reflect.Struct {
		if d.entries+len(items) > document.MaxEntries {
			d.fail(n, path, "policies, users, routes and the like are more than the limit of %d entries together", document.MaxEntries)
			return
		}
		d.entries += len(items)
	}
	value.Set(reflect.MakeSlice(value.Type(), 0, len(items)))
	for i, source := range items {
		item := reflect.New(value.Type().Elem()).Elem()
		if item.Kind() == reflect.Struct {
			setDefaults(item)
		}
		d.decode(source, indexed(path, i), f, item)
		if isNames {
			value.Set(reflect.AppendSlice(value, reflect.ValueOf(document.SplitList(item.String()))))
		} else {
			value.Set(reflect.Append(value, item))
		}
	}
}

var variableReference = regexp.MustCompile(`^\$\{(\w+)\}$`)

// secret decodes a Secret. No error quotes it.
func (d *decoder) secret(n *document.Node, path string, value reflect.Value) {
	if n.Shape == document.Scalar {
		if name := variableReference.FindStringSubmatch(n.Text); name != nil && n.At.File != "" {
			d.fail(n, path, "placeholders are not filled in here; write {env: %s}", name[1])
		}
		value.SetString(n.Text)
		return
	}
	if len(n.Children) != 1 || n.Children[0].Shape != document.Scalar {
		d.fail(n, path, "expected the text itself, {file: PATH} or {env: NAME}")
		return
	}
	switch source := n.Children[0]; fold(source.Key) {
	case "env":
		if value.SetString(d.variables[source.Text]); value.Len() == 0 {
			d.fail(n, path, "the variable %s is not set", source.Text)
		}
	case "file":
		text, err := document.ReadText(resolve(source))
		if value.SetString(strings.TrimRight(text, "\r\n")); err != nil {
			d.fail(n, path, "%v", err)
		} else if value.Len() == 0 {
			d.fail(n, path, "%s is empty", resolve(source))
		}
	default:
		d.fail(n, path, "expected the text itself, {file: PATH} or {env: NAME}")
	}
}
