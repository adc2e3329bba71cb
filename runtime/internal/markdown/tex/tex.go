// Package tex turns the TeX that models write into MathML Core, which browsers lay out themselves.
//
// It refuses what it does not know, so that a formula is shown whole or as it was written.
package tex

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An Element of MathML has text or children.
type Element struct {
	Tag, Text  string
	Attributes map[string]string
	Children   []Element
}

func token(tag, text string) Element { return Element{Tag: tag, Text: text} }

func parent(tag string, children ...Element) Element { return Element{Tag: tag, Children: children} }

func (e Element) with(name, value string) Element {
	if e.Attributes == nil {
		e.Attributes = map[string]string{}
	}
	e.Attributes[name] = value
	return e
}

func group(children ...Element) Element {
	if len(children) == 1 {
		return children[0]
	}
	return parent("mrow", children...)
}

const maxDepth = 32

// A reader goes on after a mistake with nothing left to read, and err keeps the first.
type reader struct {
	rest  string
	font  string // the command that set it
	depth int
	err   error
}

// Parse converts a formula without its delimiters.
func Parse(source string) (Element, error) {
	r := &reader{rest: source}
	root := r.lines()
	if r.peek() != "" {
		r.fail(fmt.Errorf("unexpected %s", r.peek()))
	}
	return root, r.err
}

func (r *reader) fail(err error) Element {
	if r.err == nil {
		r.err = err
	}
	r.rest = ""
	return Element{}
}

// peek returns the next command or character, or "" at the end.
func (r *reader) peek() string {
	r.rest = strings.TrimLeftFunc(r.rest, unicode.IsSpace)
	name, isCommand := strings.CutPrefix(r.rest, `\`)
	_, size := utf8.DecodeRuneInString(name)
	if !isCommand {
		return r.rest[:size]
	}
	letters := len(name) - len(strings.TrimLeftFunc(name, isASCIILetter))
	return r.rest[:1+max(letters, size)]
}

func isASCIILetter(c rune) bool { return c < utf8.RuneSelf && unicode.IsLetter(c) }

func (r *reader) next() string {
	next := r.peek()
	r.rest = r.rest[len(next):]
	return next
}

func (r *reader) accept(want string) bool {
	found := r.peek() == want
	if found {
		r.next()
	}
	return found
}

func (r *reader) expect(want string) {
	if !r.accept(want) {
		r.fail(fmt.Errorf("%s is missing", want))
	}
}

// row reads up to the end of a group or a cell, or one of stops.
func (r *reader) row(stops ...string) Element {
	defer func(font string) { r.font = font }(r.font)
	stops = append(stops, "", "}", "&", `\\`, `\end`, `\right`)
	var terms []Element
	for !slices.Contains(stops, r.peek()) {
		name := r.peek()
		switch {
		case name == `\displaystyle` || name == `\textstyle`:
			r.next()
			terms = append(terms, parent("mstyle", r.nested(func() Element { return r.row(stops[0]) })).with("displaystyle", fmt.Sprint(name == `\displaystyle`)))
		case name == `\nonumber` || name == `\notag` || name == `\hline`:
			r.next()
		case isFunction(name):
			terms = append(terms, r.function(terms)...)
		default:
			terms = append(terms, signed(terms, r.term()))
		}
	}
	return group(terms...)
}

// function sets a name such as sin apart from its neighbours, but not from a bracket.
func (r *reader) function(before []Element) (terms []Element) {
	thin := func() Element { return parent("mspace").with("width", spaces[`\,`]) }
	if len(before) > 0 && before[len(before)-1].Tag != "mo" {
		terms = append(terms, thin())
	}
	terms = append(terms, r.term())
	if !slices.Contains([]string{"(", "[", `\left`, ""}, r.peek()) {
		terms = append(terms, thin())
	}
	return terms
}

// signed makes a sign after an operator cling to its operand.
func signed(before []Element, term Element) Element {
	if len(before) == 0 || term.Tag != "mo" || !strings.Contains("+−±", term.Text) {
		return term
	}
	if last := before[len(before)-1]; last.Tag == "mo" && !strings.Contains(")]}⟩⌋⌉|!", last.Text) {
		return term.with("form", "prefix")
	}
	return term
}

// term reads an atom with its scripts.
func (r *reader) term() Element {
	name := r.peek()
	base := parent("mrow")
	if name != "^" && name != "_" {
		base = r.atom(true)
	}
	hasLimits := r.accept(`\limits`) || slices.Contains(withLimits, name) && !r.accept(`\nolimits`)
	var below, above []Element
	for hasPower := false; ; {
		switch {
		case r.accept("'"):
			above = append(above, token("mo", "′").with("lspace", "0").with("rspace", "0"))
		case below == nil && r.accept("_"):
			below = append(below, r.argument())
		case !hasPower && r.accept("^"):
			above, hasPower = append(above, r.argument()), true
		default:
			return scripted(base, below, above, hasLimits)
		}
	}
}

func scripted(base Element, below, above []Element, hasLimits bool) Element {
	tags := [3]string{"msub", "msup", "msubsup"}
	if hasLimits {
		tags = [3]string{"munder", "mover", "munderover"}
	}
	switch {
	case below != nil && above != nil:
		return parent(tags[2], base, group(below...), group(above...))
	case above != nil:
		return parent(tags[1], base, group(above...))
	case below != nil:
		return parent(tags[0], base, group(below...))
	}
	return base
}

// argument reads a group or one token, so that \frac12 is a half.
func (r *reader) argument() Element { return r.atom(false) }

func (r *reader) nested(read func() Element) Element {
	if r.depth == maxDepth {
		return r.fail(errors.New("it nests too deeply"))
	}
	r.depth++
	defer func() { r.depth-- }()
	return read()
}

func (r *reader) atom(wholeNumber bool) Element {
	name := r.next()
	first, _ := utf8.DecodeRuneInString(name)
	switch {
	case name == "" || strings.Contains("}&^_#$", name):
		return r.fail(errors.New("an argument is missing"))
	case name == "{":
		inner := r.nested(func() Element { return r.row() })
		r.expect("}")
		if inner.Tag == "mo" && inner.Text == "," { // as in 1{,}000
			return token("mn", ",")
		}
		return inner
	case first == '\\' || name == "~":
		return r.nested(func() Element { return r.command(name) })
	case unicode.IsDigit(first):
		if wholeNumber {
			name += r.digits()
		}
		return token("mn", inFont(r.font, name))
	case unicode.IsLetter(first):
		return r.letter(name)
	}
	return operator(strings.NewReplacer("-", "−", "*", "∗").Replace(name))
}

// digits reads the rest of a number, with its point and its groups of thousands.
func (r *reader) digits() string {
	const digits = "0123456789"
	start := r.rest
	for {
		r.rest = strings.TrimLeft(r.rest, digits)
		after := r.rest[min(1, len(r.rest)):]
		following := len(after) - len(strings.TrimLeft(after, digits))
		if following == 0 || r.rest[0] != '.' && (r.rest[0] != ',' || following != 3) {
			return start[:len(start)-len(r.rest)]
		}
		r.rest = after
	}
}

func (r *reader) letter(text string) Element {
	if r.font == `\mathrm` {
		return token("mi", text).with("mathvariant", "normal")
	}
	return token("mi", inFont(r.font, text))
}

// operator keeps a bracket at its own size, as TeX does without \left.
func operator(text string) Element {
	e := token("mo", text)
	if strings.Contains("|‖/", text) {
		e = e.with("lspace", "0").with("rspace", "0")
	}
	if strings.Contains(brackets, text) {
		e = e.with("stretchy", "false")
	}
	return e
}
