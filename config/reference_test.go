package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the key reference and the JSON Schema in docs/")

const (
	referencePage = "../docs/configuration.md"
	schemaFile    = "../docs/ferry.schema.json"
	referenceMark = "<!-- What follows is generated: go test ./config -run Reference -update -->\n"
)

func TestReferencePageMatchesTheKeys(t *testing.T) {
	prose, _, found := strings.Cut(readFile(t, referencePage), referenceMark)
	if !found {
		t.Fatalf("%s lacks the line %s", referencePage, referenceMark)
	}
	page := referenceWriter{seen: make(map[reflect.Type]string)}
	page.section("Top level", "", "", reflect.TypeFor[keys]())
	page.section("Listener options", "", "The options of a listener's URI.", reflect.TypeFor[ListenerOptions]())
	wantFile(t, referencePage, prose+referenceMark+page.String())
}

func TestReferenceSchemaMatchesTheKeys(t *testing.T) {
	schema := sectionSchema(reflect.TypeFor[keys]())
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "ferry configuration"
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(schema); err != nil {
		t.Fatal(err)
	}
	wantFile(t, schemaFile, text.String())
}

func TestExamplesOfTheReferencePageLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readFile(t, referencePage), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, example := range examples {
		files := newKeyFiles(t).pem()
		files["db-password"], files["ferry.yaml"] = "secret\n", example[1]
		cfg := loadFiles(t, files, "ferry.yaml", "APP_PASSWORD=secret")
		if len(cfg.Notes) > 0 {
			t.Errorf("%s\ngives %v", example[1], cfg.Notes)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, path) != want {
		t.Errorf("%s is out of date; run go test ./config -run Reference -update", path)
	}
}

type referenceWriter struct {
	strings.Builder
	// seen holds the title under which each section's keys are listed.
	seen map[reflect.Type]string
}

func (w *referenceWriter) section(title, path, intro string, t reflect.Type) {
	fmt.Fprintf(&w.Builder, "\n### %s\n\n", title)
	if short, ok := shortField(t); ok {
		intro += fmt.Sprintf(" A lone value sets `%s`.", short.name)
	}
	if intro != "" {
		w.WriteString(markdown(intro) + "\n\n")
	}
	w.WriteString("| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n")
	var below []field
	for _, f := range fieldsOf(t) {
		value := kindOf(f)
		if inner := sectionOf(f.typ); inner != nil {
			if !w.claim(inner, join(path, f.name)) {
				value += " as in"
			} else {
				below = append(below, f)
			}
			value += fmt.Sprintf(" [%s](#%s)", w.seen[inner], strings.ToLower(strings.ReplaceAll(w.seen[inner], ".", "")))
		}
		fmt.Fprintf(&w.Builder, "| `%s` | %s | %s | %s |\n", f.name, value, defaultOf(f, defaultsOf(t)), markdown(f.tag.Get("doc"))+scopeOf(f))
	}
	for _, f := range below {
		w.section(join(path, f.name), join(path, f.name), f.tag.Get("doc"), sectionOf(f.typ))
	}
}

// claim reports whether a section's keys are still to be listed. Those that it
// has inline count as listed with it.
func (w *referenceWriter) claim(t reflect.Type, title string) bool {
	if w.seen[t] != "" {
		return false
	}
	w.seen[t] = title
	for member := range t.Fields() {
		if member.Tag.Get("key") == ",inline" {
			w.claim(member.Type, title)
		}
	}
	return true
}

var markdown = strings.NewReplacer("*", `\*`, "|", `\|`).Replace

func scopeOf(f field) string {
	if f.list("for") == nil {
		return ""
	}
	return " Only for: " + strings.ReplaceAll(strings.ReplaceAll(f.tag.Get("for"), " ", " + "), ",", ", ") + "."
}

func kindOf(f field) string {
	t := f.typ
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case f.list("of") != nil:
		return "`" + strings.Join(f.list("of"), "`, `") + "`"
	case t.Kind() == reflect.Struct:
		return "keys,"
	case sectionOf(t) != nil:
		return "list,"
	}
	return map[reflect.Type]string{
		reflect.TypeFor[string](): "text", reflect.TypeFor[bool](): "boolean", reflect.TypeFor[int](): "integer",
		reflect.TypeFor[float64](): "number", reflect.TypeFor[Size](): "size", reflect.TypeFor[time.Duration](): "duration",
		reflect.TypeFor[Path](): "path", reflect.TypeFor[Secret](): "secret", reflect.TypeFor[Names](): "names",
		reflect.TypeFor[[]string](): "list of text", reflect.TypeFor[HeartBeat](): "two integers",
	}[t]
}

func defaultOf(f field, defaults reflect.Value) string {
	value := defaults.FieldByIndex(f.index)
	switch {
	case f.is("need"):
		return "required"
	case f.tag.Get("unset") != "":
		return f.tag.Get("unset")
	case sectionOf(f.typ) != nil || value.IsZero() && value.Kind() != reflect.Bool && !value.CanInt() && !value.CanFloat():
		return ""
	default:
		return "`" + format(value) + "`"
	}
}

type object = map[string]any

func sectionSchema(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, f := range fieldsOf(t) {
		property := valueSchema(f, f.typ)
		property["description"] = f.tag.Get("doc")
		if value := defaultsOf(t).FieldByIndex(f.index); strings.HasPrefix(defaultOf(f, defaultsOf(t)), "`") {
			if property["default"] = format(value); slices.Contains([]reflect.Kind{reflect.Bool, reflect.Int, reflect.Float64}, value.Kind()) {
				property["default"] = value.Interface()
			}
		}
		if properties[f.name] = property; f.is("need") {
			required = append(required, f.name)
		}
	}
	schema := object{"type": "object", "additionalProperties": false, "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func valueSchema(f field, t reflect.Type) object {
	either := func(choices ...object) object { return object{"anyOf": choices} }
	switch t {
	case reflect.TypeFor[Size]():
		return object{"type": []string{"integer", "string"}, "pattern": `^[0-9_.]+ *([kKmMgGtT][iI]?)?([bB](ytes?)?)?$`}
	case reflect.TypeFor[time.Duration]():
		return either(object{"const": 0}, object{"type": "string", "pattern": `^(0|([0-9.]+ *[a-zA-Zµ]+ *)+)$`})
	case reflect.TypeFor[Secret]():
		text := object{"type": "string"}
		return either(object{"type": []string{"string", "number"}}, object{
			"type": "object", "additionalProperties": false, "minProperties": 1, "maxProperties": 1,
			"properties": object{"file": text, "env": text},
		})
	}
	switch t.Kind() {
	case reflect.Pointer:
		if _, short := shortFieldOf(t.Elem()); t.Elem().Kind() == reflect.Struct && !short {
			return either(object{"type": "boolean"}, sectionSchema(t.Elem()))
		}
		return valueSchema(f, t.Elem())
	case reflect.Struct:
		if short, ok := shortField(t); ok {
			return either(valueSchema(short, short.typ), sectionSchema(t))
		}
		return sectionSchema(t)
	case reflect.Slice:
		return either(object{"type": "string"}, object{"type": "array", "items": valueSchema(f, t.Elem())})
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Float64:
		least, _ := f.bound("min", t)
		schema := object{"type": map[reflect.Kind]string{reflect.Int: "integer", reflect.Float64: "number"}[t.Kind()], "minimum": least.Interface()}
		if most, bounded := f.bound("max", t); bounded {
			schema["maximum"] = most.Interface()
		}
		return schema
	}
	if f.list("of") != nil {
		return object{"enum": f.list("of")}
	}
	// Text may look like a port, or like YAML 1.1's off.
	return object{"type": []string{"string", "number", "boolean"}}
}

func shortFieldOf(t reflect.Type) (field, bool) {
	if t.Kind() != reflect.Struct {
		return field{}, false
	}
	return shortField(t)
}
