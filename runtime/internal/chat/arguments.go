package chat

import (
	"strings"

	"mkbundle/runtime/internal/grammar"
)

// arguments is the state of the parser within a call, whose arguments it passes on as JSON.
type arguments struct {
	parameters *grammar.Parameters
	text       strings.Builder

	nesting           []byte // the open brackets
	inString, escaped bool   // JSON
	atKey             bool   // Gemma
	key, value        string // elements
	quote             string // Python
}

func argumentReader(n grammar.Notation) func(*Parser) bool {
	switch n {
	case grammar.Gemma:
		return (*Parser).gemmaValue
	case grammar.XML, grammar.GLM:
		return (*Parser).element
	case grammar.Python:
		return (*Parser).pythonValue
	}
	return (*Parser).jsonValue
}

func (p *Parser) addArguments(text string) {
	if text == "" {
		return
	}
	p.arguments.text.WriteString(text)
	if last := len(p.deltas) - 1; last >= 0 && p.deltas[last].Call != nil && p.deltas[last].Call.Name == "" {
		p.deltas[last].Call.Arguments += text
		return
	}
	p.deltas = append(p.deltas, Delta{Call: &CallDelta{Index: len(p.calls) - 1, Arguments: text}})
}

// addEscaped adds a part of a string.
func (p *Parser) addEscaped(text string) {
	quoted := grammar.Quote(text)
	p.addArguments(quoted[1 : len(quoted)-1])
}

// replace takes some bytes from the reply, and adds text to the arguments for them.
func (p *Parser) replace(n int, text string) {
	p.addArguments(text)
	p.pending = p.pending[n:]
}

// pass moves some bytes from the reply to the arguments.
func (p *Parser) pass(n int) { p.replace(n, p.pending[:n]) }

// nest follows the brackets, and reports whether c closes the outermost.
func (a *arguments) nest(c byte) bool {
	switch c {
	case '{', '[':
		a.nesting = append(a.nesting, c)
	case '}', ']':
		a.nesting = a.nesting[:max(len(a.nesting)-1, 0)]
		return len(a.nesting) == 0
	}
	return false
}

func (p *Parser) jsonValue() bool {
	a := &p.arguments
	if a.text.Len() == 0 {
		p.pending = strings.TrimLeft(p.pending, " ")
	}
	for i := range len(p.pending) {
		switch c := p.pending[i]; {
		case a.escaped:
			a.escaped = false
		case c == '"':
			a.inString = !a.inString
		case a.inString:
			a.escaped = c == '\\'
		case a.nest(c):
			p.pass(i + 1)
			return p.enter((*Parser).nextCall)
		}
	}
	p.pass(len(p.pending))
	return false
}

// gemmaValue reads one byte of punctuation or of a literal, or starts a key or a string.
func (p *Parser) gemmaValue() bool {
	a := &p.arguments
	quoted, maybe := p.startsWith(p.pending, grammar.GemmaQuote)
	switch {
	case maybe || p.pending == "":
		return false
	case quoted:
		p.pending, a.atKey = p.pending[len(grammar.GemmaQuote):], false
		p.addArguments(`"`)
		return p.enter((*Parser).gemmaString)
	case a.atKey && p.pending[0] != '}':
		key, rest, complete := strings.Cut(p.pending, ":")
		if complete {
			p.addArguments(grammar.Quote(key) + ":")
			p.pending, a.atKey = rest, false
		}
		return complete
	}
	c := p.pending[0]
	if p.pass(1); a.nest(c) {
		return p.enter((*Parser).nextCall)
	}
	a.atKey = (c == '{' || c == ',') && len(a.nesting) > 0 && a.nesting[len(a.nesting)-1] == '{'
	return true
}

func (p *Parser) gemmaString() bool {
	return p.rawString(grammar.GemmaQuote) && p.enter((*Parser).gemmaValue)
}

// rawString escapes the text up to a delimiter, and reports whether that has come.
func (p *Parser) rawString(delimiter string) bool {
	text, ended := p.until(delimiter)
	if p.addEscaped(text); ended {
		p.replace(len(delimiter), `"`)
	}
	return ended
}

// element reads the start of an argument, or the end of the call.
func (p *Parser) element() bool {
	a, e, end := &p.arguments, p.turn.format.notation.Element(), p.turn.format.end
	if _, found := p.until(e.Key, end); !found {
		return false
	}
	if strings.HasPrefix(p.pending, end) {
		if a.text.Len() == 0 {
			p.addArguments("{")
		}
		p.addArguments("}")
		return p.enter((*Parser).nextCall)
	}
	key, rest, hasKey := strings.Cut(p.pending[len(e.Key):], e.KeyEnd)
	_, rest, atValue := strings.Cut(rest, e.Value)
	if !hasKey || !atValue {
		return false
	}
	before := ","
	if a.text.Len() == 0 {
		before = "{"
	}
	p.addArguments(before + grammar.Quote(key) + ":")
	if p.pending, a.key, a.value = rest, key, ""; !a.parameters.IsString(key) {
		return p.enter((*Parser).elementValue)
	}
	p.addArguments(`"`)
	return p.enter((*Parser).elementString)
}

func (p *Parser) elementString() bool {
	return p.rawString(p.turn.format.notation.Element().ValueEnd) && p.enter((*Parser).element)
}

// elementValue waits for all of an argument, since only that shows its type.
func (p *Parser) elementValue() bool {
	a := &p.arguments
	text, ended := p.until(p.turn.format.notation.Element().ValueEnd)
	if a.value += text; !ended {
		return false
	}
	p.addArguments(a.parameters.Value(a.key, a.value))
	return p.enter((*Parser).element)
}
