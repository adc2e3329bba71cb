package tex

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

func (r *reader) command(name string) Element {
	switch name {
	case `\frac`, `\tfrac`:
		return parent("mfrac", r.argument(), r.argument())
	case `\dfrac`, `\cfrac`:
		return parent("mfrac", r.argument(), r.argument()).with("displaystyle", "true")
	case `\binom`, `\dbinom`, `\tbinom`:
		return fenced("(", parent("mfrac", r.argument(), r.argument()).with("linethickness", "0"), ")")
	case `\sqrt`:
		return r.root()
	case `\left`:
		opener, inner := r.bracket(), r.row()
		r.expect(`\right`)
		return fenced(opener, inner, r.bracket())
	case `\middle`:
		return token("mo", r.bracket()).with("stretchy", "true")
	case `\begin`:
		return r.environment()
	case `\text`, `\textrm`, `\textit`, `\textbf`, `\texttt`, `\mbox`:
		return token("mtext", inFont(strings.Replace(name, "text", "math", 1), r.text()))
	case `\operatorname`:
		r.accept("*")
		return token("mi", r.text()).with("mathvariant", "normal")
	case `\tag`:
		return token("mtext", "\u2003("+r.text()+")")
	case `\pmod`:
		return group(token("mtext", "\u2002(mod\u00A0"), r.argument(), operator(")"))
	case `\boxed`:
		return parent("mrow", r.argument()).with("class", "boxed")
	case `\overline`, `\underline`, `\cancel`:
		return parent("mrow", r.argument()).with("class", name[1:])
	case `\overset`, `\stackrel`:
		above := r.argument()
		return parent("mover", r.argument(), above)
	case `\underset`:
		below := r.argument()
		return parent("munder", r.argument(), below)
	case `\underbrace`:
		return parent("munder", r.argument(), token("mo", "⏟"))
	case `\overbrace`:
		return parent("mover", r.argument(), token("mo", "⏞"))
	case `\xrightarrow`:
		return parent("mover", token("mo", "→"), r.argument())
	case `\not`:
		if negated := r.argument(); negated.Tag == "mo" {
			return token("mo", negated.Text+"\u0338")
		}
	}
	return r.listed(name)
}

// listed converts a command that a table describes.
func (r *reader) listed(name string) Element {
	if _, isFont := alphabets[name]; isFont {
		defer func(font string) { r.font = font }(r.font)
		r.font = name
		return r.argument()
	}
	if accent := lookup(accents, name); accent != "" {
		mark := token("mo", accent).with("stretchy", fmt.Sprint(len(name) > len(`\tilde`)))
		return parent("mover", r.argument(), mark).with("accent", "true")
	}
	if size := bracketSizes[strings.TrimRight(name, "lrm")]; size != "" {
		return token("mo", r.bracket()).with("stretchy", "true").with("symmetric", "true").with("minsize", size).with("maxsize", size)
	}
	letter, symbol := lookup(letters, name), lookup(operators, name)
	switch {
	case spaces[name] != "":
		return parent("mspace").with("width", spaces[name])
	case isFunction(name) && slices.Contains(withLimits, name):
		return token("mo", name[1:]).with("movablelimits", "true").with("lspace", "0").with("rspace", "0")
	case isFunction(name):
		return token("mi", name[1:])
	case letter != "" && unicode.IsUpper([]rune(letter)[0]):
		return token("mi", letter).with("mathvariant", "normal")
	case letter != "":
		return token("mi", letter)
	case symbol == "mod":
		return token("mo", symbol).with("lspace", spaces[`\;`]).with("rspace", spaces[`\;`])
	case symbol != "":
		return operator(symbol)
	}
	return r.fail(fmt.Errorf("%s is not known", name))
}

func (r *reader) root() Element {
	if !r.accept("[") {
		return parent("msqrt", r.argument())
	}
	degree := r.row("]")
	r.expect("]")
	return parent("mroot", r.argument(), degree)
}

// bracket reads what \left or \big applies to. A dot is none.
func (r *reader) bracket() string {
	name := r.next()
	if name == "." {
		return ""
	}
	if strings.HasPrefix(name, `\`) {
		name = lookup(operators, name)
	}
	if name == "" || !strings.Contains(brackets, name) {
		r.fail(errors.New("a bracket is missing"))
	}
	return name
}

func fenced(opener string, inner Element, closer string) Element {
	row := parent("mrow", inner)
	if opener != "" {
		row.Children = slices.Insert(row.Children, 0, token("mo", opener).with("form", "prefix").with("stretchy", "true"))
	}
	if closer != "" {
		row.Children = append(row.Children, token("mo", closer).with("form", "postfix").with("stretchy", "true"))
	}
	return row
}

// text reads a group of plain words. Its spaces become ones that MathML keeps.
func (r *reader) text() string {
	r.expect("{")
	var text strings.Builder
	for i := 0; i < len(r.rest); i++ {
		switch c := r.rest[i]; {
		case c == '}':
			r.rest = r.rest[i+1:]
			return strings.ReplaceAll(text.String(), " ", "\u00A0")
		case c == '\\' && i+1 < len(r.rest) && strings.IndexByte(`%$&#_{} `, r.rest[i+1]) >= 0:
			i++
		case c == '\\' || c == '{' || c == '$':
			r.fail(errors.New("a text has more than words"))
			return ""
		}
		text.WriteByte(r.rest[i])
	}
	r.fail(errors.New("} is missing"))
	return ""
}

func (r *reader) environment() Element {
	name := r.text()
	kind, known := environments[strings.TrimSuffix(name, "*")]
	if !known {
		return r.fail(fmt.Errorf("the environment %s is not known", name))
	}
	if name == "array" {
		r.text() // Its columns are all centred.
	}
	table := r.table().with("class", kind.class)
	r.expect(`\end`)
	if r.text() != name {
		return r.fail(fmt.Errorf("the environment %s does not end", name))
	}
	return fenced(kind.opener, table, kind.closer)
}

// lines reads a whole formula, which may break lines without an environment.
func (r *reader) lines() Element {
	table := r.table()
	if len(table.Children) == 1 && len(table.Children[0].Children) == 1 {
		return table.Children[0].Children[0].Children[0]
	}
	return table.with("class", "aligned")
}

func (r *reader) table() Element {
	table := parent("mtable")
	for {
		row := parent("mtr", parent("mtd", r.row()))
		for r.accept("&") {
			row.Children = append(row.Children, parent("mtd", afterNothing(r.row())))
		}
		table.Children = append(table.Children, row)
		if !r.accept(`\\`) {
			return table
		}
		if gap, rest, found := strings.Cut(r.rest, "]"); found && strings.HasPrefix(gap, "[") && slices.Contains([]string{"pt", "em", "ex", "mm"}, gap[max(0, len(gap)-2):]) {
			r.rest = rest
		}
		if r.peek() == `\end` || r.peek() == "" {
			return table
		}
	}
}

// afterNothing puts an empty operand before a leading =, which keeps the space around it.
func afterNothing(cell Element) Element {
	if cell.Tag == "mrow" && cell.Attributes == nil && len(cell.Children) > 0 && cell.Children[0].Text == "=" {
		cell.Children = slices.Insert(cell.Children, 0, token("mi", ""))
	}
	return cell
}
