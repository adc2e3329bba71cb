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
	key, value        string // XML
}

func argumentReader(n grammar.Notation) func(*Parser) bool {
	switch n {
	case grammar.Gemma:
		return (*Parser).gemmaValue
	case grammar.XML:
		return (*Parser).xmlElement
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

// pass moves some bytes from the reply to the arguments.
func (p *Parser) pass(n int) {
	p.addArguments(p.pending[:n])
	p.pending = p.pending[n:]
}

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
	quoted := grammar.Quote(text)
	if p.addArguments(quoted[1 : len(quoted)-1]); ended {
		p.pending = p.pending[len(delimiter):]
		p.addArguments(`"`)
	}
	return ended
}

// xmlElement reads the start of an argument, or the end of the call.
func (p *Parser) xmlElement() bool {
	a := &p.arguments
	if _, found := p.until(grammar.XMLOpen, xmlClose); !found {
		return false
	}
	if strings.HasPrefix(p.pending, xmlClose) {
		if a.text.Len() == 0 {
			p.addArguments("{")
		}
		p.addArguments("}")
		return p.enter((*Parser).nextCall)
	}
	key, rest, complete := strings.Cut(p.pending[len(grammar.XMLOpen):], ">\n")
	if !complete {
		return false
	}
	before := ","
	if a.text.Len() == 0 {
		before = "{"
	}
	p.addArguments(before + grammar.Quote(key) + ":")
	if p.pending, a.key, a.value = rest, key, ""; !a.parameters.IsString(key) {
		return p.enter((*Parser).xmlValue)
	}
	p.addArguments(`"`)
	return p.enter((*Parser).xmlString)
}

func (p *Parser) xmlString() bool {
	return p.rawString(grammar.XMLClose) && p.enter((*Parser).xmlElement)
}

// xmlValue waits for all of an argument, since only that shows its type.
func (p *Parser) xmlValue() bool {
	a := &p.arguments
	text, ended := p.until(grammar.XMLClose)
	if a.value += text; !ended {
		return false
	}
	p.addArguments(a.parameters.Value(a.key, a.value))
	return p.enter((*Parser).xmlElement)
}
