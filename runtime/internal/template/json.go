package template

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// ParseJSON reads JSON as Python does: objects keep their order, and 1 and 1.0
// differ. Every string and key goes through mark, which is Trusted or Untrusted.
func ParseJSON(data []byte, mark func(string) Text) (v Value, err error) {
	defer catch(&err, nil)
	return parseJSON(data, mark), nil
}

func parseJSON(data []byte, mark func(string) Text) Value {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		fail("invalid JSON: %w", err)
	}
	d := jsonDecoder{json.NewDecoder(bytes.NewReader(data)), mark}
	d.UseNumber()
	return d.value(0)
}

type jsonDecoder struct {
	*json.Decoder
	mark func(string) Text
}

func (d jsonDecoder) token() json.Token {
	t, err := d.Token()
	if err != nil {
		fail("invalid JSON: %w", err)
	}
	return t
}

func (d jsonDecoder) value(depth int) Value {
	if depth > maxNesting {
		fail("the JSON is nested more than %d levels deep", maxNesting)
	}
	switch t := d.token().(type) {
	case string:
		return d.mark(t)
	case json.Number:
		return jsonNumber(string(t))
	case json.Delim:
		var items []Value
		for d.More() {
			items = grow(items, d.value(depth+1))
		}
		if d.token() == json.Delim(']') {
			return List(items...)
		}
		object := &Dict{}
		for pair := range slices.Chunk(items, 2) {
			object.set(pair[0], pair[1])
		}
		return object
	default:
		return t // a bool or nil
	}
}

func jsonNumber(digits string) Value {
	if strings.ContainsAny(digits, ".eE") {
		f, _ := strconv.ParseFloat(digits, 64) // out of range is an infinity, as in Python
		return f
	}
	if i, err := strconv.Atoi(digits); err == nil {
		return i
	}
	return hugeInteger(digits)
}

// fromJSON is a filter that transformers lacks, but templates written for other engines use.
func fromJSON(c call, v Value) Value {
	t := needText(v)
	c.spend(len(t.s) * objectSteps)
	if t.HasUntrusted(0, len(t.s)) {
		return parseJSON([]byte(t.s), Untrusted)
	}
	return parseJSON([]byte(t.s), Trusted)
}

// toJSON is transformers' tojson: Python's json.dumps, without Jinja's HTML escapes.
func toJSON(c call, v Value) Value {
	e := jsonEncoder{
		renderer: c.renderer,
		ascii:    c.flag(0, "ensure_ascii"),
		sorted:   c.flag(3, "sort_keys"),
		comma:    Trusted(", "),
		colon:    Trusted(": "),
	}
	if indent := c.get(1, "indent", nil); indent != nil {
		e.indented, e.indent, e.comma = true, indentation(indent), Trusted(",")
	}
	if separators := c.get(2, "separators", nil); separators != nil {
		pair := c.iterate(separators)
		if len(pair) != 2 {
			fail("tojson needs two separators, but got %d", len(pair))
		}
		e.comma, e.colon = needText(pair[0]), needText(pair[1])
	}
	e.value(v, 0)
	return e.b.text()
}

// indentation reads an argument that is either a number of spaces or the text itself.
func indentation(v Value) Text {
	if t, ok := v.(Text); ok {
		return t
	}
	return Trusted(" ").repeat(needInt(v))
}

type jsonEncoder struct {
	*renderer
	b                       builder
	ascii, sorted, indented bool
	indent, comma, colon    Text
}

func (e *jsonEncoder) value(v Value, level int) {
	e.enter()
	defer e.leave()
	switch v := v.(type) {
	case Text:
		e.quoted(v)
	case *list:
		e.container("[", "]", v.items, level, func(item Value) { e.value(item, level+1) })
	case *Dict:
		keys := v.keys
		if e.sorted {
			keys = slices.SortedStableFunc(slices.Values(keys), e.order)
		}
		e.container("{", "}", keys, level, func(key Value) {
			if t, ok := key.(Text); ok {
				e.quoted(t)
			} else {
				e.quoted(Trusted(jsonScalar(key)))
			}
			e.b.write(e.colon)
			member, _ := v.get(key)
			e.value(member, level+1)
		})
	default:
		e.b.literal(jsonScalar(v))
	}
}

func (e *jsonEncoder) container(opening, closing string, items []Value, level int, write func(Value)) {
	e.b.literal(opening)
	for i, item := range items {
		if i > 0 {
			e.b.write(e.comma)
		}
		e.newLine(level + 1)
		write(item)
	}
	if len(items) > 0 {
		e.newLine(level)
	}
	e.b.literal(closing)
}

func (e *jsonEncoder) newLine(level int) {
	if e.indented {
		e.b.literal("\n")
		e.b.write(e.indent.repeat(level))
	}
}

func (e *jsonEncoder) quoted(t Text) {
	e.b.literal(`"`)
	e.b.write(escapeEach(t, e.escape))
	e.b.literal(`"`)
}

func (e *jsonEncoder) escape(c rune) string {
	switch i := strings.IndexRune("\"\\\b\f\n\r\t", c); {
	case i >= 0:
		return `\` + `"\bfnrt`[i:i+1]
	case c >= ' ' && (c <= '~' || !e.ascii):
		return ""
	case c > 0xffff:
		high, low := utf16.EncodeRune(c)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, c)
}

func jsonScalar(v Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool, int, hugeInteger:
		return fmt.Sprint(v)
	case float64:
		if math.IsNaN(v) {
			return "NaN"
		}
		return strings.Replace(floatRepr(v), "inf", "Infinity", 1)
	}
	failType(v, "a value that JSON can hold")
	return ""
}
