package activemq

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferrymq/ferry/config/internal/document"
)

// property is one property of a bean.
type property struct {
	name string
	at   document.Origin
	// texts are its values, with their placeholders still in.
	texts []string
	beans []*element
	// source is nil for an attribute.
	source *element
}

// rules say what to do with each property of a kind of bean. A key may list
// several names with spaces between them; "*" is for any other name.
type rules map[string]func(property)

// kinds say the same for each kind of bean that a property may hold. "bean" is
// for a Java class of someone else's.
type kinds map[string]func(*element)

// pick finds a name in a table or, failing that, says what would be right.
func pick[T any](table map[string]T, name string) (handler T, suggestion string) {
	var known []string
	for _, names := range slices.Sorted(maps.Keys(table)) {
		for candidate := range strings.FieldsSeq(names) {
			if candidate == name {
				return table[names], ""
			} else if candidate != "bean" {
				known = append(known, candidate)
			}
		}
	}
	if handler, ok := table["*"]; ok {
		return handler, ""
	}
	return handler, document.Suggest(name, known)
}

// properties returns those of a bean, in the order written.
func (r *reader) properties(bean *element) []property {
	var all []property
	for _, a := range bean.attributes {
		if a.name == "id" || bean.name == "bean" && slices.Contains(springAttributes(), a.name) {
			continue
		}
		p := property{name: a.name, at: document.Origin{File: bean.file, Line: a.line, Name: "<" + bean.name + " " + a.name + ">"}}
		if target := r.named[strings.TrimPrefix(a.value, "#")]; target != nil && strings.HasPrefix(a.value, "#") {
			p.beans = []*element{target}
		} else {
			p.texts = []string{a.value}
		}
		all = append(all, p)
	}
	for _, child := range bean.children {
		p := property{name: child.name, at: child.at(), source: child}
		switch {
		case child.name == "description":
			continue
		case child.name == "property":
			p.name = child.attribute("name")
			r.gather(&p, child)
		case len(child.attributes) > 0 && child.name != "constructor-arg":
			p.beans = []*element{child} // the element of the same name around it was left out
		default:
			r.gather(&p, child)
		}
		all = append(all, p)
	}
	return all
}

func springAttributes() []string {
	return []string{"class", "name", "scope", "singleton", "lazy-init", "init-method", "destroy-method", "depends-on", "autowire", "primary"}
}

// gather collects a property's values from Spring's ways of writing them.
func (r *reader) gather(p *property, e *element) {
	for _, a := range e.attributes {
		switch target := r.named[a.value]; {
		case a.name == "value":
			p.texts = append(p.texts, a.value)
		case a.name != "ref" && a.name != "bean" && a.name != "local":
		case target != nil:
			p.beans = append(p.beans, target)
		default:
			p.texts = append(p.texts, "#"+a.value)
		}
	}
	if len(e.texts) > 0 {
		p.texts = append(p.texts, e.text())
	}
	for _, child := range e.children {
		if slices.Contains([]string{"list", "set", "array", "value", "ref", "null"}, child.name) {
			r.gather(p, child)
		} else {
			p.beans = append(p.beans, child)
		}
	}
}

// find returns one property of a bean, ahead of its turn.
func (r *reader) find(bean *element, name string) (property, bool) {
	all := r.properties(bean)
	i := slices.IndexFunc(all, func(p property) bool { return p.name == name })
	if i < 0 {
		return property{}, false
	}
	return all[i], true
}

// read applies the rules to a bean's properties. An element that gets no other
// verdict is honoured.
func (r *reader) read(bean *element, table rules) {
	// References let a small file describe a huge tree, or an endless one.
	if r.visits += 1 + len(bean.attributes) + len(bean.children); r.visits > document.MaxNodes || r.depth > document.MaxDepth {
		r.visits = document.MaxNodes
		r.notes.Addf(document.Error, document.Origin{File: bean.file},
			"references make the file more than %d values or %d levels", document.MaxNodes, document.MaxDepth)
		return
	}
	r.depth++
	defer func() { r.depth-- }()
	r.refuseText(bean, bean.texts)
	for _, p := range r.properties(bean) {
		rule, suggestion := pick(table, p.name)
		switch {
		case rule != nil:
			rule(p)
			r.honour(p.source)
		case p.source == nil:
			r.judgeProperty(p, document.Error, "unknown attribute; %s", suggestion)
		default:
			r.judgeProperty(p, document.Error, "unknown element in <%s>; %s", bean.name, suggestion)
		}
	}
	r.honour(bean)
}

func (r *reader) refuseText(e *element, texts []attribute) {
	if len(texts) > 0 {
		at := e.at()
		at.Line = texts[0].line
		r.notes.Addf(document.Error, at, "holds stray text where only elements belong; remove it, or put it in a comment")
	}
}

// holds returns the rule for a property that holds beans.
func (r *reader) holds(table kinds) func(property) {
	return func(p property) {
		for _, text := range p.texts {
			if strings.HasPrefix(text, "#") {
				r.judgeProperty(p, document.Error, "no bean has the id %q; %s", text[1:], document.Suggest(text[1:], slices.Sorted(maps.Keys(r.named))))
			} else if p.source != nil && len(p.source.texts) > 0 {
				r.refuseText(p.source, p.source.texts)
			} else {
				r.judgeProperty(p, document.Error, "expected an element, or a reference such as #id")
			}
		}
		for _, bean := range p.beans {
			handler, suggestion := pick(table, bean.kind())
			if handler == nil && bean.name == "bean" {
				handler = table["bean"]
			}
			switch {
			case handler != nil:
				handler(bean)
			case bean.name == "bean":
				r.judge(bean, document.Unsupported, "the Java class %s cannot run in ferry, so the default %s applies; remove it",
					bean.attribute("class"), p.name)
			default:
				r.judge(bean, document.Error, "unknown element in <%s>; %s", p.name, suggestion)
			}
		}
	}
}

// bean returns the handler of a kind that only needs its rules.
func (r *reader) bean(table rules) func(*element) {
	return func(e *element) { r.read(e, table) }
}

func (r *reader) honour(e *element) {
	if e != nil && !r.judged[e] {
		r.judge(e, document.Honoured, "")
	}
}

func (r *reader) judge(e *element, verdict document.Verdict, format string, args ...any) {
	r.judged[e] = true
	r.notes.Addf(verdict, e.at(), format, args...)
}

func (r *reader) judgeProperty(p property, verdict document.Verdict, format string, args ...any) {
	r.judged[p.source] = true
	r.notes.Addf(verdict, p.at, format, args...)
}

// verdict returns the rule for a property that is not read.
func (r *reader) verdict(verdict document.Verdict, why string) func(property) {
	return func(p property) {
		if p.source != nil && len(p.texts)+len(p.beans) == 0 {
			r.judgeProperty(p, document.NotNeeded, "it is empty")
			return
		}
		r.judgeProperty(p, verdict, "%s", why)
		for _, bean := range p.beans {
			r.judged[bean] = r.judged[bean] || verdict != document.NotNeeded
		}
	}
}

func (r *reader) notNeeded(why string) func(property) { return r.verdict(document.NotNeeded, why) }

func (r *reader) unsupported(consequence string) func(property) {
	return r.verdict(document.Unsupported, consequence)
}

// when returns a rule that applies another if a flag has the value that ferry cannot follow.
func (r *reader) when(value bool, rule func(property)) func(property) {
	return func(p property) {
		if flag, ok := r.flag(p); ok && flag == value {
			rule(p)
		}
	}
}

// dismissal returns the handler of a kind of bean that is not read.
func (r *reader) dismissal(verdict document.Verdict, why string) func(*element) {
	return func(e *element) { r.judge(e, verdict, "%s", why) }
}

// skip is the rule for a property that was read ahead of its turn.
func skip(property) {}

// text returns a property's value with its placeholders filled in.
func (r *reader) text(p property) (string, bool) {
	if len(p.beans) > 0 || len(p.texts) > 1 {
		r.judgeProperty(p, document.Error, "expected a plain value; ferry cannot compute one from a bean")
		return "", false
	}
	text, err := r.fill(strings.Join(p.texts, ""))
	if err != nil {
		r.judgeProperty(p, document.Error, "%v", err)
	}
	return text, err == nil
}

func (r *reader) flag(p property) (value, ok bool) {
	text, ok := r.text(p)
	if !ok {
		return false, false
	}
	value, err := document.ParseBool(text)
	if err != nil {
		r.judgeProperty(p, document.Error, "%v", err)
	}
	return value, err == nil
}

// flagOf returns a bean's flag, or its default.
func (r *reader) flagOf(bean *element, name string, otherwise bool) bool {
	if p, found := r.find(bean, name); found {
		if value, ok := r.flag(p); ok {
			return value
		}
	}
	return otherwise
}

func (r *reader) number(p property) (int64, bool) {
	text, ok := r.text(p)
	if !ok {
		return 0, false
	}
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		r.judgeProperty(p, document.Error, "%q is not a whole number", text)
	}
	return number, err == nil
}

// millis reads a time in milliseconds. Java's -1 for "never" becomes 0.
func (r *reader) millis(p property) (time.Duration, bool) {
	number, ok := r.number(p)
	return time.Duration(min(max(number, 0), document.MaxDuration.Milliseconds())) * time.Millisecond, ok
}

// to returns the rule that gives a property's text to a key, whose decoder checks it.
func (r *reader) to(section *document.Node, key string) func(property) {
	return func(p property) {
		text, ok := r.text(p)
		set(section, key, text, ok, p.at)
	}
}

// toSame is to for keys that have their properties' names.
func (r *reader) toSame(section *document.Node) func(property) {
	return func(p property) { r.to(section, p.name)(p) }
}

// toDuration is to for a time in milliseconds.
func (r *reader) toDuration(section *document.Node, key string) func(property) {
	return func(p property) {
		duration, ok := r.millis(p)
		set(section, key, document.FormatDuration(duration), ok, p.at)
	}
}

// set gives a key its text or, unless ok, marks it as already found at fault.
func set(section *document.Node, key, text string, ok bool, at document.Origin) {
	if section.Set(key, text, at); !ok {
		section.Ensure(key, document.Invalid, at).Shape = document.Invalid
	}
}

// setting returns the handler of a bean that only stands for one value of a key.
func (r *reader) setting(section *document.Node, key, value string) func(*element) {
	return func(e *element) {
		section.Set(key, value, e.at())
		r.read(e, nil)
	}
}
