package template

import (
	"strconv"
	"strings"
)

// The levels of precedence follow, from the loosest to the tightest.

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	first := item()
	if !p.at(",") {
		return first
	}
	items := []expression{first}
	for p.accept(",") && !p.at(")", "}}", "%}") {
		items = append(items, item())
	}
	return listLiteral{tuple, items}
}

func (p *parser) expression() expression {
	p.enter()
	defer p.leave()
	e := p.or()
	for p.accept("if") {
		c := conditional{then: e, condition: p.or(), otherwise: constant{undefined{"the else of an inline if"}}}
		if p.accept("else") {
			c.otherwise = p.expression()
		}
		e = c
	}
	return e
}

func (p *parser) or() expression  { return p.binary(p.and, "or") }
func (p *parser) and() expression { return p.binary(p.not, "and") }

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	p.enter()
	defer p.leave()
	return unary{"not", p.not()}
}

func (p *parser) comparison() expression {
	c := comparison{first: p.sum()}
	for p.at("==", "!=", "<", "<=", ">", ">=", "in") || p.at("not") && p.tokens[1].is("in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		c.links = append(c.links, link{operator, p.sum()})
	}
	if c.links == nil {
		return c.first
	}
	return c
}

func (p *parser) sum() expression           { return p.binary(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.binary(p.product, "~") }
func (p *parser) product() expression       { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression         { return p.binary(p.filtered, "**") }

// binary parses operators that group from the left, as in Jinja even ** does.
func (p *parser) binary(operand func() expression, operators ...string) expression {
	e := operand()
	for p.at(operators...) {
		e = binary{p.next().text, e, operand()}
	}
	return e
}

func (p *parser) filtered() expression {
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is"):
			e = p.test(e)
		case p.at("("):
			e = callExpression{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) filter(subject expression) expression {
	f := filterExpression{name: p.name(), subject: subject}
	if p.at("(") {
		f.arguments = p.arguments()
	}
	return f
}

func (p *parser) test(subject expression) expression {
	t := testExpression{negated: p.accept("not"), name: p.name(), subject: subject}
	switch {
	case p.at("("):
		t.arguments = p.arguments()
	case p.at("[", "{") || p.tokens[0].kind != signToken && !p.at("else", "or", "and"):
		t.arguments = []argument{{value: p.postfix()}}
	}
	return t
}

func (p *parser) signed() expression {
	p.enter()
	defer p.leave()
	if p.at("-", "+") {
		return unary{p.next().text, p.signed()}
	}
	return p.postfix()
}

func (p *parser) postfix() expression {
	e := p.primary()
	for {
		switch {
		case p.accept("."):
			if p.tokens[0].kind == numberToken {
				e = subscript{e, p.primary()}
			} else {
				e = attribute{e, p.name()}
			}
		case p.accept("["):
			e = p.subscript(e)
			p.expect("]")
		case p.at("("):
			e = callExpression{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) subscript(subject expression) expression {
	bound := func() expression {
		if p.at(":", "]") {
			return constant{nil}
		}
		return p.tuple(p.expression)
	}
	start := bound()
	if !p.accept(":") {
		return subscript{subject, start}
	}
	end := bound()
	p.accept(":")
	return sliceExpression{subject, start, end, bound()}
}

func (p *parser) arguments() (arguments []argument) {
	p.expect("(")
	p.separated(")", func() {
		var name string
		if p.at("*", "**") {
			name = p.next().text
		} else if p.tokens[0].kind == nameToken && p.tokens[1].is("=") {
			name = p.next().text
			p.next()
		}
		arguments = append(arguments, argument{name, p.expression()})
	})
	p.expect(")")
	return arguments
}

func (p *parser) primary() expression {
	switch p.tokens[0].kind {
	case nameToken:
		return p.word()
	case numberToken:
		return constant{numberLiteral(p.next().text)}
	case stringToken:
		var joined builder
		for p.tokens[0].kind == stringToken {
			joined.literal(p.next().text)
		}
		return constant{joined.text()}
	default:
		return p.bracketed()
	}
}

func (p *parser) word() expression {
	switch name := p.name(); name {
	case "true", "True":
		return constant{true}
	case "false", "False":
		return constant{false}
	case "none", "None":
		return constant{nil}
	default:
		p.names = append(p.names, name)
		return variable(name)
	}
}

func numberLiteral(text string) Value {
	if i, err := strconv.ParseInt(text, 0, 64); err == nil {
		return int(i)
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		fail("the number %s is malformed or beyond 64 bits", text)
	}
	return f
}

func (p *parser) bracketed() (e expression) {
	switch {
	case p.accept("("):
		if e = (listLiteral{kind: tuple}); !p.at(")") {
			e = p.tuple(p.expression)
		}
		p.expect(")")
	case p.accept("["):
		l := listLiteral{kind: plainList}
		p.separated("]", func() { l.items = append(l.items, p.expression()) })
		p.expect("]")
		e = l
	case p.accept("{"):
		var d dictLiteral
		p.separated("}", func() {
			d.keys = append(d.keys, p.expression())
			p.expect(":")
			d.values = append(d.values, p.expression())
		})
		p.expect("}")
		e = d
	default:
		p.unexpected("an expression")
	}
	return e
}
