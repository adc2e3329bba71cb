package template

import (
	"math"
	"strconv"
	"strings"
)

// A layout is one field of a format string, in either of Python's two notations.
type layout struct {
	fill      Text
	alignment byte   // one of <>^=, or 0 for the type's own
	sign      string // before a number that is not negative
	width     int
	grouping  string // between thousands
	precision int    // -1 if not given
	verb      string
}

// percentFormat is format % operand.
func (r *renderer) percentFormat(format Text, operand Value) Text {
	// Python lets an operand go unused if it could be a mapping, which to it is anything with subscripts.
	values, optional := []Value{operand}, is[*Dict](operand) || is[*list](operand) || is[undefined](operand)
	if l, ok := operand.(*list); ok && l.isTuple() {
		values, optional = l.items, false
	}
	var b builder
	for i := strings.IndexByte(format.s, '%'); i >= 0; i = strings.IndexByte(format.s, '%') {
		r.spend(objectSteps)
		b.write(format.slice(0, i))
		rest := cursor(format.s[i+1:])
		switch {
		case rest.take("%") != "":
			b.write(format.slice(i, i+1))
		case rest.take("(") != "":
			v := r.member(needDict(operand), rest.until(")"))
			b.write(r.percentField(v, &rest))
		case len(values) == 0:
			fail("the format string has more fields than arguments")
		default:
			b.write(r.percentField(values[0], &rest))
			values = values[1:]
		}
		format = format.from(len(format.s) - len(rest))
	}
	if len(values) > 0 && !optional {
		fail("the format string has fewer fields than arguments")
	}
	b.write(format)
	return b.text()
}

func (r *renderer) member(d *Dict, name string) Value {
	v, ok := d.Get(name)
	if !ok {
		fail("the format string names %.40q, which is not among its arguments", name)
	}
	return v
}

func (r *renderer) percentField(v Value, rest *cursor) Text {
	l := layout{fill: Trusted(" "), alignment: '>'}
	flags := rest.takeAll("-+ 0")
	l.width, l.precision = rest.number(), rest.precision()
	l.verb = rest.take("srdifeEgGxXo")
	if strings.Contains(flags, "+") {
		l.sign = "+"
	} else if strings.Contains(flags, " ") {
		l.sign = " "
	}
	switch {
	case strings.Contains(flags, "-"):
		l.alignment = '<'
	case strings.Contains(flags, "0") && l.verb != "s" && l.verb != "r":
		l.fill, l.alignment = Trusted("0"), '='
	}
	switch l.verb {
	case "":
		fail("the conversion %.1q is not supported", *rest)
	case "s":
		v = r.text(v)
	case "r":
		v, l.verb = r.repr(v), "s"
	case "d", "i":
		needFloat(v)
		v, l.verb = toInt(r.prepare(nil), v), "d"
	}
	return r.layOut(v, l)
}

// braceFormat is str.format.
func braceFormat(c call, format Text) Value {
	var b builder
	automatic := 0
	for i := strings.IndexAny(format.s, "{}"); i >= 0; i = strings.IndexAny(format.s, "{}") {
		c.spend(objectSteps)
		b.write(format.slice(0, i))
		brace, rest := format.slice(i, i+1), cursor(format.s[i+1:])
		switch {
		case rest.take(brace.s) != "":
			b.write(brace)
		case brace.s == "}":
			fail("the format string has a single }")
		default:
			b.write(braceField(c, format, rest.until("}"), &automatic))
		}
		format = format.from(len(format.s) - len(rest))
	}
	b.write(format)
	return b.text()
}

func braceField(c call, format Text, field string, automatic *int) Text {
	field, specification, _ := strings.Cut(field, ":")
	field, conversion, _ := strings.Cut(field, "!")
	var v Value
	if position, err := strconv.ParseUint(field, 10, 31); err == nil {
		v = c.need(int(position), "")
	} else if field != "" {
		v = c.member(c.named, field)
	} else {
		v = c.need(*automatic, "")
		*automatic++
	}
	switch {
	case conversion == "r":
		v = c.repr(v)
	case conversion == "s" || specification == "":
		v = c.text(v)
	}
	l := parseLayout(cursor(specification))
	if l.fill.s != " " && l.fill.s != "0" {
		c.read(format)
		l.fill = format.derive(l.fill.s)
	}
	return c.layOut(v, l)
}

// parseLayout reads [[fill]align][sign][0][width][grouping][.precision][type].
func parseLayout(s cursor) layout {
	l := layout{fill: Trusted(" ")}
	second := byteOffset(string(s), 1)
	if rest := s[second:]; rest.take("<>^=") != "" {
		l.fill, s = Trusted(string(s[:second])), s[second:]
	}
	if alignment := s.take("<>^="); alignment != "" {
		l.alignment = alignment[0]
	}
	l.sign = strings.TrimPrefix(s.take("+- "), "-")
	if s.take("0") != "" && l.fill.s == " " {
		if l.fill = Trusted("0"); l.alignment == 0 {
			l.alignment = '='
		}
	}
	l.width, l.grouping, l.precision = s.number(), s.take(",_"), s.precision()
	if l.verb = s.take("sdfeEgGxXob%"); s != "" {
		fail("the format specification %.20q is not supported", s)
	}
	return l
}

func (r *renderer) layOut(v Value, l layout) Text {
	t, isText := v.(Text)
	isText = isText && (l.verb == "" || l.verb == "s")
	switch {
	case !isText:
		r.spend(max(l.precision, 0))
		t = Trusted(formatNumber(v, l))
	case l.precision >= 0:
		t = t.sliceCharacters(0, l.precision)
	}
	if l.alignment == 0 {
		if l.alignment = '>'; isText {
			l.alignment = '<'
		}
	}
	return align(t, l.alignment, l.width, l.fill)
}

func formatNumber(v Value, l layout) string {
	f, precision := needFloat(v), l.precision
	if precision < 0 {
		precision = 6
	}
	var digits string
	switch base := map[string]int{"d": 10, "x": 16, "X": 16, "o": 8, "b": 2}[l.verb]; {
	case base != 0:
		digits = strconv.FormatInt(int64(needInt(v)), base)
	case l.verb == "" && !is[float64](v):
		digits = strconv.Itoa(needInt(v))
	case l.verb == "" && l.precision < 0, math.IsNaN(f), math.IsInf(f, 0):
		digits = floatRepr(f)
	case l.verb == "%":
		digits = strconv.FormatFloat(100*f, 'f', precision, 64) + "%"
	case l.verb == "" || l.verb == "s":
		digits = strconv.FormatFloat(f, 'g', precision, 64)
	default:
		digits = strconv.FormatFloat(f, l.verb[0], precision, 64)
	}
	if l.verb == "X" {
		digits = strings.ToUpper(digits)
	}
	rest := cursor(digits)
	if rest.take("-") != "" {
		l.sign = "-"
	}
	whole := rest.takeAll("0123456789")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + l.grouping + whole[i:]
	}
	return l.sign + whole + string(rest)
}

// align pads text to a width. The alignment = pads after a sign.
func align(t Text, alignment byte, width int, fill Text) Text {
	if width <= 0 {
		return t
	}
	spare := width - length(t)
	switch {
	case alignment == '<':
		return concatenate(t, fill.repeat(spare))
	case alignment == '^':
		return concatenate(fill.repeat(spare/2), t, fill.repeat(spare-spare/2))
	case alignment == '=' && (strings.HasPrefix(t.s, "-") || strings.HasPrefix(t.s, "+")):
		return concatenate(t.slice(0, 1), fill.repeat(spare), t.from(1))
	}
	return concatenate(fill.repeat(spare), t)
}

// A cursor is the unread part of a format string.
type cursor string

// take consumes the next byte if it is in set.
func (c *cursor) take(set string) string {
	if *c == "" || strings.IndexByte(set, (*c)[0]) < 0 {
		return ""
	}
	return c.advance(1)
}

func (c *cursor) takeAll(set string) string {
	return c.advance(len(*c) - len(strings.TrimLeft(string(*c), set)))
}

func (c *cursor) advance(n int) (taken string) {
	taken, *c = string((*c)[:n]), (*c)[n:]
	return taken
}

// until returns the text before closing, and consumes both.
func (c *cursor) until(closing string) string {
	before, after, found := strings.Cut(string(*c), closing)
	if !found {
		fail("a field of the format string is never closed with %s", closing)
	}
	*c = cursor(after)
	return before
}

func (c *cursor) number() int {
	n, _ := strconv.Atoi(c.takeAll("0123456789")) // no digits give 0, and too many the largest int
	checkTextSize(n)
	return n
}

func (c *cursor) precision() int {
	if c.take(".") == "" {
		return -1
	}
	return c.number()
}
