package grammar

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A gbnfParser reads llama.cpp's notation.
type gbnfParser struct {
	source, rest string
	vocabulary   *Vocabulary
	rules        map[string]*Expr
	mentions     []mention // the first of each rule
	depth, items int
}

type mention struct {
	rule *Expr
	rest string
}

func parseGBNF(source string, v *Vocabulary) (*Expr, error) {
	source = strings.TrimPrefix(source, "\ufeff")
	p := &gbnfParser{source: source, rest: source, vocabulary: v, rules: map[string]*Expr{}}
	if err := p.parse(); err != nil {
		return nil, fmt.Errorf("line %d: %w", 1+strings.Count(source[:len(source)-len(p.rest)], "\n"), err)
	}
	if p.rules["root"] == nil {
		return nil, fmt.Errorf("it has no rule named root, such as %s", `root ::= "yes" | "no"`)
	}
	return p.rules["root"], nil
}

func (p *gbnfParser) parse() (err error) {
	defer catch(&err)
	for p.space(true); p.rest != ""; p.space(true) {
		rule := p.rule()
		p.space(false)
		p.expect("::=")
		p.space(true)
		rule.define(p.choice()) // as in llama.cpp, the last definition counts
		if p.rest != "" && !p.take("\r") && !p.take("\n") {
			p.unexpected("the end of the rule")
		}
	}
	for _, m := range p.mentions {
		if m.rule.items == nil {
			p.rest = m.rest
			fail("the rule %.60q is not defined", m.rule.text)
		}
	}
	return nil
}

func (p *gbnfParser) take(text string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, text)
	return ok
}

func (p *gbnfParser) takeWhile(is func(rune) bool) string {
	before := p.rest
	p.rest = strings.TrimLeftFunc(p.rest, is)
	return before[:len(before)-len(p.rest)]
}

func (p *gbnfParser) expect(text string) {
	if !p.take(text) {
		p.unexpected(text)
	}
}

func (p *gbnfParser) unexpected(wanted string) {
	if p.rest == "" {
		fail("expected %s, but the grammar ends", wanted)
	}
	fail("expected %s, but found %.20q", wanted, p.rest)
}

// space skips blanks and comments. A newline ends a rule, except where it cannot.
func (p *gbnfParser) space(newlines bool) {
	for {
		p.takeWhile(func(r rune) bool { return r == ' ' || r == '\t' || newlines && (r == '\r' || r == '\n') })
		if !p.take("#") {
			return
		}
		p.takeWhile(func(r rune) bool { return r != '\r' && r != '\n' })
	}
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isNameRune(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || isDigit(r) || r == '-' || r == '_')
}

func (p *gbnfParser) rule() *Expr {
	name := p.takeWhile(isNameRune)
	if name == "" {
		p.unexpected("the name of a rule")
	}
	if p.rules[name] == nil {
		p.rules[name] = newRule(name)
		p.mentions = append(p.mentions, mention{p.rules[name], p.rest})
	}
	return p.rules[name]
}

func (p *gbnfParser) count() {
	if p.items++; p.items > maxItems {
		fail("it is too large: the limit is %d strings, classes, names and operators", maxItems)
	}
}

func (p *gbnfParser) choice() *Expr {
	choice := Choice(p.sequence())
	for {
		before := p.rest
		if p.space(true); !p.take("|") {
			p.rest = before
			return choice
		}
		p.count()
		p.space(true)
		choice.items = append(choice.items, p.sequence())
	}
}

func (p *gbnfParser) sequence() *Expr {
	var items []*Expr
	for item := p.item(); item != nil; item = p.item() {
		for previous := (*Expr)(nil); item != previous; {
			p.count()
			p.space(p.depth > 0)
			previous, item = item, p.repetition(item)
		}
		items = append(items, item)
	}
	return Sequence(items...)
}

// item returns nil where none starts.
func (p *gbnfParser) item() *Expr {
	switch {
	case p.take(`"`):
		var text []rune
		for !p.take(`"`) {
			text = append(text, p.character())
		}
		return Text(string(text))
	case p.take("["):
		return p.class()
	case p.take("."):
		return oneOf(anyRune)
	case p.take("<"):
		return p.tokens(false)
	case p.take("!<"):
		return p.tokens(true)
	case p.take("("):
		if p.depth++; p.depth > maxNesting {
			fail("parentheses are nested more than %d deep", maxNesting)
		}
		p.space(true)
		group := p.choice()
		p.depth--
		p.expect(")")
		return group
	case p.rest != "" && isNameRune(rune(p.rest[0])):
		return p.rule()
	}
	return nil
}

// repetition returns item itself if none follows.
func (p *gbnfParser) repetition(item *Expr) *Expr {
	switch {
	case p.take("*"):
		return Repeat(item, 0, Unbounded)
	case p.take("+"):
		return Repeat(item, 1, Unbounded)
	case p.take("?"):
		return Repeat(item, 0, 1)
	case !p.take("{"):
		return item
	}
	least := p.number()
	most := least
	if p.take(",") {
		if p.space(true); strings.HasPrefix(p.rest, "}") {
			most = Unbounded
		} else if most = p.number(); most < least {
			fail("the repetition {%d,%d} is backwards", least, most)
		}
	}
	p.expect("}")
	return Repeat(item, least, most)
}

func (p *gbnfParser) number() int {
	p.space(true)
	digits := p.takeWhile(isDigit)
	if digits == "" {
		p.unexpected("a number")
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n >= math.MaxInt32 {
		fail("the number %.30s is too large", digits)
	}
	p.space(true)
	return n
}

func (p *gbnfParser) class() *Expr {
	negated := p.take("^")
	var spans []span
	for !p.take("]") {
		lo := p.character()
		hi := lo
		if !strings.HasPrefix(p.rest, "-]") && p.take("-") {
			if hi = p.character(); hi < lo {
				fail("the range from %q to %q is backwards", lo, hi)
			}
		}
		spans = append(spans, span{lo, hi})
	}
	if negated {
		return oneOf(newSet(spans...).complement())
	}
	return oneOf(newSet(spans...))
}

func (p *gbnfParser) character() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	switch {
	case size == 0:
		p.unexpected("a closing quote or bracket")
	case r == utf8.RuneError && size == 1:
		fail("the text is not UTF-8")
	case r == '\\' && len(p.rest) > 1 && strings.ContainsRune(`[]"-^`, rune(p.rest[1])):
		r, size = rune(p.rest[1]), 2
	case r == '\\':
		// Go's escapes include all of GBNF's, and \x gives a code point here too.
		escaped, _, rest, err := strconv.UnquoteChar(p.rest, 0)
		if err != nil {
			fail("%.10q does not start with a valid escape", p.rest)
		}
		r, size = escaped, len(p.rest)-len(rest)
	}
	p.rest = p.rest[size:]
	return r
}

// tokens reads the rest of <[1,5-9]> or <think>.
func (p *gbnfParser) tokens(negated bool) *Expr {
	var spans []span
	if p.take("[") {
		for more := true; more; more = p.take(",") {
			lo := p.number()
			hi := lo
			if p.take("-") {
				hi = p.number()
			}
			if size := p.vocabulary.tokenizer.Size(); hi < lo || hi >= size {
				fail("the tokens from %d to %d are not a range within the model's %d", lo, hi, size)
			}
			spans = append(spans, span{rune(lo), rune(hi)})
		}
		p.expect("]")
	} else {
		text := "<" + p.takeWhile(func(r rune) bool { return r != '>' }) + ">"
		id, ok := p.vocabulary.Token(text)
		if !ok {
			fail("%.40q is not one token of this model; put it in quotes to match it as text", text)
		}
		spans = append(spans, span{id, id})
	}
	p.expect(">")
	return &Expr{kind: tokensExpr, tokens: &tokenSet{newSet(spans...), negated}}
}
