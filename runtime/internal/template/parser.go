package template

import (
	"slices"
	"strings"
)

// A parser builds statements and expressions by recursive descent.
type parser struct {
	tokens []token // ends with endOfSource, which is never consumed
	line   int
	depth  int
	inLoop bool
	names  []string // every variable read so far, to tell which hidden parameters a macro takes
}

func (p *parser) next() token {
	t := p.tokens[0]
	p.line = t.line
	if t.kind != endOfSource {
		p.tokens = p.tokens[1:]
	}
	return t
}

// is reports whether t is one of the given signs or words.
func (t token) is(texts ...string) bool {
	return (t.kind == signToken || t.kind == nameToken) && slices.Contains(texts, t.text)
}

func (p *parser) at(texts ...string) bool { return p.tokens[0].is(texts...) }

func (p *parser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(text)
	}
}

func (p *parser) unexpected(want string) {
	if t := p.next(); t.kind != endOfSource {
		fail("expected %s, but found %.40q", want, t.text)
	}
	fail("expected %s, but the template ends", want)
}

func (p *parser) name() string {
	if p.tokens[0].kind != nameToken {
		p.unexpected("a name")
	}
	return p.next().text
}

func (p *parser) enter() {
	if p.depth++; p.depth > maxNesting {
		fail("the template is nested more than %d levels deep", maxNesting)
	}
}

func (p *parser) leave() { p.depth-- }

// body parses up to a tag that starts with one of ends, and consumes and returns that word.
func (p *parser) body(ends ...string) (body []statement, end string) {
	p.enter()
	defer p.leave()
	for {
		t := p.next()
		switch {
		case t.kind == endOfSource && len(ends) == 0:
			return body, ""
		case t.kind == endOfSource:
			p.unexpected(strings.Join(ends, " or "))
		case t.kind == dataToken:
			body = append(body, statement{t.line, printStatement{constant{Trusted(t.text)}}})
		case t.is("{{"):
			body = append(body, statement{t.line, printStatement{p.tuple(p.expression)}})
			p.expect("}}")
		case p.at(ends...):
			return body, p.next().text
		default:
			body = append(body, statement{t.line, p.statement()})
			p.expect("%}")
		}
	}
}

// block parses the end of an opening tag and the body after it.
func (p *parser) block(ends ...string) (body []statement, end string) {
	p.accept(":")
	p.expect("%}")
	return p.body(ends...)
}

// loopBlock is block for a body in which break and continue are allowed, or not.
func (p *parser) loopBlock(inLoop bool, ends ...string) (body []statement, end string) {
	defer func(outer bool) { p.inLoop = outer }(p.inLoop)
	p.inLoop = inLoop
	return p.block(ends...)
}

func (p *parser) statement() action {
	switch word := p.name(); word {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "with":
		return p.withStatement()
	case "macro":
		name := p.name()
		return setStatement{target{name: name}, p.macroBody(name, p.parameters(), "endmacro")}
	case "call":
		return p.callStatement()
	case "filter":
		return printStatement{p.filteredBlock(true, "endfilter")}
	case "generation": // transformers' mark on the assistant's text, which matters only in training
		body, _ := p.loopBlock(false, "endgeneration")
		return withStatement{body: body}
	case "break", "continue":
		if !p.inLoop {
			fail("%s is outside a loop", word)
		}
		if word == "break" {
			return breakLoop
		}
		return continueLoop
	default:
		fail("the tag %q is out of place or not supported", word)
		return nil
	}
}

func (p *parser) ifStatement() action {
	var s ifStatement
	end := "elif"
	for end == "elif" {
		b := branch{line: p.line, condition: p.tuple(p.or)}
		b.body, end = p.block("elif", "else", "endif")
		s.branches = append(s.branches, b)
	}
	if end == "else" {
		s.otherwise, _ = p.block("endif")
	}
	return s
}

func (p *parser) forStatement() action {
	s := &forStatement{target: p.target()}
	p.expect("in")
	s.source = p.tuple(p.or)
	if p.accept("if") {
		s.condition = p.expression()
	}
	s.recursive = p.accept("recursive")
	var end string
	if s.body, end = p.loopBlock(true, "else", "endfor"); end == "else" {
		s.otherwise, _ = p.block("endfor")
	}
	return s
}

func (p *parser) setStatement() action {
	t := p.target()
	if p.accept("=") {
		return setStatement{t, p.tuple(p.expression)}
	}
	return setStatement{t, p.filteredBlock(p.accept("|"), "endset")}
}

// filteredBlock parses a chain of filters, if there is one, and the block whose output they take.
func (p *parser) filteredBlock(filtered bool, end string) expression {
	captured := &capturedBlock{}
	var e expression = captured
	for ; filtered; filtered = p.accept("|") {
		e = p.filter(e)
	}
	captured.body, _ = p.loopBlock(false, end)
	return e
}

func (p *parser) withStatement() action {
	var s withStatement
	p.separated("%}", func() {
		t := p.target()
		p.expect("=")
		s.assignments = append(s.assignments, setStatement{t, p.expression()})
	})
	s.body, _ = p.block("endwith")
	return s
}

func (p *parser) callStatement() action {
	var parameters []parameter
	if p.at("(") {
		parameters = p.parameters()
	}
	c, ok := p.expression().(callExpression)
	if !ok {
		fail("the call tag needs a call of a macro")
	}
	c.arguments = append(c.arguments, argument{"caller", p.macroBody("caller", parameters, "endcall")})
	return printStatement{c}
}

func (p *parser) parameters() (parameters []parameter) {
	p.expect("(")
	p.separated(")", func() {
		next := parameter{name: p.name()}
		if p.accept("=") {
			next.fallback = p.expression()
		}
		parameters = append(parameters, next)
	})
	p.expect(")")
	return parameters
}

func (p *parser) macroBody(name string, parameters []parameter, end string) *macro {
	m := &macro{name: name, parameters: parameters}
	start := len(p.names)
	m.body, _ = p.loopBlock(false, end)
	m.takesVarargs = slices.Contains(p.names[start:], "varargs")
	m.takesKwargs = slices.Contains(p.names[start:], "kwargs")
	return m
}

// target parses what is assigned to: a name, an attribute of a namespace, or a tuple of targets.
func (p *parser) target() target {
	p.enter()
	defer p.leave()
	first := p.singleTarget()
	if !p.at(",") {
		return first
	}
	parts := []target{first}
	for p.accept(",") && !p.at("in", "=", ")") {
		parts = append(parts, p.singleTarget())
	}
	return target{parts: parts}
}

func (p *parser) singleTarget() target {
	if p.accept("(") {
		t := p.target()
		p.expect(")")
		return t
	}
	t := target{name: p.name()}
	if p.accept(".") {
		t.attribute = p.name()
	}
	return t
}

// separated parses items with commas between them, and perhaps after the last, up to end.
func (p *parser) separated(end string, item func()) {
	for !p.at(end) {
		item()
		if !p.accept(",") {
			return
		}
	}
}
