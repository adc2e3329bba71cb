package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"mkbundle/internal/textfile"
)

// maxItems bounds a list of messages, parts or tools, which cost far more than their bytes.
const maxItems = 1 << 14

// maxDecoded bounds the values of a field that is decoded all at once.
const maxDecoded = 1 << 19

// An object is a JSON object of a request, read field by field. A null field
// counts as absent. Reads go on after a mistake, and err keeps the first.
type object struct {
	fields map[string]json.RawMessage
	path   string // of a nested object, such as "messages[0]."
	root   *object
	err    error // of the root and all that is nested in it

	values   int           // of the root, as countValues has them
	pictures *sentPictures // of the root; nil unless the model sees
	ignored  *ignoredSet   // of the root; its response has it too
}

// parseBody takes every body for JSON, since curl -d gets Content-Type wrong.
func parseBody(data []byte) (*object, error) {
	body := &object{}
	body.root = body
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	err := json.Unmarshal(data, &body.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, invalid("the request's body is not valid JSON: %v, at byte %d", textfile.CheckJSON(data), syntax.Offset)
	}
	if err != nil || body.fields == nil {
		return nil, invalid("the request's body must be a JSON object")
	}
	return body, nil
}

// reject records that a field is wrong. The format continues a sentence that
// begins with the field's name.
func (o *object) reject(name, format string, arguments ...any) {
	if o.root.err == nil {
		e := invalid("'%s%s' %s", o.path, name, fmt.Sprintf(format, arguments...))
		e.Param = o.path + name
		o.root.err = e
	}
}

func (o *object) has(name string) bool {
	raw := o.fields[name]
	return raw != nil && string(raw) != "null"
}

// firstOf returns the first of a field's names that is there, or else the first of all.
func (o *object) firstOf(names string) string {
	all := strings.Fields(names)
	return all[max(0, slices.IndexFunc(all, o.has))]
}

func (o *object) require(name string) {
	if !o.has(name) {
		o.reject(name, "is required")
	}
}

// read stores a field, if it is there and of the kind that want describes.
func (o *object) read(name string, value any, want string) bool {
	if !o.has(name) {
		return false
	}
	if !o.isText(name) && bytes.Count(o.fields[name], []byte(",")) > maxDecoded {
		o.reject(name, "has more than the limit of %d values", maxDecoded)
		return false
	}
	if err := json.Unmarshal(o.fields[name], value); err != nil {
		o.reject(name, "must be %s", want)
		return false
	}
	return true
}

func (o *object) boolean(name string, value *bool) bool { return o.read(name, value, "true or false") }
func (o *object) number(name string, value *float32)    { o.read(name, value, "a number") }
func (o *object) text(name string, value *string) bool  { return o.read(name, value, "a string") }

// integer also takes 40.0, which languages with one kind of number may write.
func (o *object) integer(name string, value *int, least int) {
	var number float64
	if !o.read(name, &number, "an integer") {
		return
	}
	switch {
	case number != math.Trunc(number):
		o.reject(name, "must be an integer")
	case number < float64(least):
		o.reject(name, "must be at least %d", least)
	default:
		*value = int(min(number, math.MaxInt32))
	}
}

// value returns a field that has several forms, as encoding/json decodes it.
func (o *object) value(name string) any {
	var value any
	o.read(name, &value, "free of numbers that overflow")
	return value
}

// requiredText returns a string that must be there.
func (o *object) requiredText(name string) string {
	var text string
	o.require(name)
	o.text(name, &text)
	return text
}

// optionalText returns a string, which is empty if it is absent.
func (o *object) optionalText(name string) string {
	var text string
	o.text(name, &text)
	return text
}

// oneOf returns a string that must be among the choices. With "" among them, it may be absent.
func (o *object) oneOf(name string, choices ...string) string {
	if !slices.Contains(choices, "") {
		o.require(name)
	}
	text := o.optionalText(name)
	if !slices.Contains(choices, text) {
		named := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return choice == "" })
		o.reject(name, "is %.40q, which is not supported; use %s", text, strings.Join(named, " or "))
	}
	return text
}

// isText tells the string from the other forms of a field.
func (o *object) isText(name string) bool { return bytes.HasPrefix(o.fields[name], []byte(`"`)) }

func (o *object) isObject(name string) bool { return bytes.HasPrefix(o.fields[name], []byte("{")) }

// verbatim returns an object's text, or nil. The order of its keys matters to a model.
func (o *object) verbatim(name string) json.RawMessage {
	if !o.has(name) {
		return nil
	}
	if !o.isObject(name) {
		o.reject(name, "must be an object")
	}
	return o.fields[name]
}

// child returns a field that is an object, which is empty if it is absent.
func (o *object) child(name string) *object { return o.nested(name, o.fields[name]) }

// items returns the elements of an array up to a limit, and how many it has in all.
func (o *object) items(name, want string, limit int) (items []json.RawMessage, count int) {
	if o.has(name) && !isArray(o.fields[name]) {
		o.reject(name, "must be %s", want)
	}
	for item := range elements(o.fields[name]) {
		if count++; count <= limit {
			items = append(items, item)
		}
	}
	return items, count
}

// children yields the objects of an array, up to the first mistake.
func (o *object) children(name, want string) iter.Seq[*object] {
	return func(yield func(*object) bool) {
		items, count := o.items(name, want, maxItems)
		if count > maxItems {
			o.reject(name, "has %d items; the limit is %d", count, maxItems)
		}
		for i, raw := range items {
			if o.root.err != nil || !yield(o.nested(fmt.Sprintf("%s[%d]", name, i), raw)) {
				return
			}
		}
	}
}

// nested returns the object that is raw, under a name for messages.
func (o *object) nested(name string, raw json.RawMessage) *object {
	child := &object{path: o.path + name + ".", root: o.root}
	if raw != nil && json.Unmarshal(raw, &child.fields) != nil {
		o.reject(name, "must be an object")
	}
	return child
}

func isArray(raw json.RawMessage) bool { return bytes.HasPrefix(raw, []byte("[")) }

func isEmptyArray(raw json.RawMessage) bool {
	return isArray(raw) && bytes.HasPrefix(bytes.TrimSpace(raw[1:]), []byte("]"))
}

// elements yields the elements of a valid array, or none of anything else.
// Decoded all at once, they would take many times their size.
func elements(raw json.RawMessage) iter.Seq[json.RawMessage] {
	return func(yield func(json.RawMessage) bool) {
		if !isArray(raw) {
			return
		}
		start, depth, inString := 1, 0, false
		for i := 1; i < len(raw); i++ {
			switch c := raw[i]; {
			case c == '\\':
				i++
			case c == '"':
				inString = !inString
			case inString:
			case depth == 0 && (c == ',' || c == ']'):
				element := bytes.TrimSpace(raw[start:i])
				if len(element) == 0 || !yield(element) {
					return
				}
				start = i + 1
			case c == '[' || c == '{':
				depth++
			case c == ']' || c == '}':
				depth--
			}
		}
	}
}

// hasIDs reports whether a field is there, and rejects one that tokensOf would read as text.
func (o *object) hasIDs(name string) bool {
	raw := o.fields[name]
	if o.has(name) && (!isArray(raw) || bytes.Contains(raw, []byte(`"`))) {
		o.reject(name, "must be an array of token ids")
	}
	return o.has(name)
}
