package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

// LFM writes a call as Python does: find(text='a', exact=True).

var pythonWords = map[string]string{"true": "True", "false": "False", "null": "None"}

// writePython leaves lists and objects in JSON, which the models also write. The arguments are a valid object.
func writePython(c ToolCall) template.Text {
	decoder := json.NewDecoder(strings.NewReader(c.object()))
	var arguments []string
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var value json.RawMessage
		key, _ := decoder.Token()
		err = decoder.Decode(&value)
		arguments = append(arguments, fmt.Sprint(key, "=", cmp.Or(pythonWords[string(value)], string(value))))
	}
	return template.Untrusted(c.Name + "(" + strings.Join(arguments, ", ") + ")")
}

// pythonValue reads one character of punctuation or of a number, or a word, or starts a string.
func (p *Parser) pythonValue() bool {
	for spelled, word := range pythonWords {
		found, maybe := p.startsWith(p.pending, word)
		if found {
			p.replace(len(word), spelled)
		}
		if found || maybe {
			return found
		}
	}
	if p.pending == "" {
		return false
	}
	a := &p.arguments
	switch c := p.pending[0]; c {
	case '(':
		p.replace(1, "{")
		return p.enter((*Parser).pythonKey)
	case ')':
		p.replace(1, "}")
		return p.enter((*Parser).nextCall)
	case '=':
		p.replace(1, ":")
	case '"', '\'':
		a.quote = p.pending[:1]
		p.replace(1, `"`)
		return p.enter((*Parser).pythonString)
	default:
		_, size := utf8.DecodeRuneInString(p.pending)
		p.pass(size)
		a.nest(c)
		if c == ',' && len(a.nesting) == 0 {
			return p.enter((*Parser).pythonKey)
		}
	}
	return true
}

// pythonKey reads the name of an argument, unless that is in quotes or there is none.
func (p *Parser) pythonKey() bool {
	p.pass(len(p.pending) - len(strings.TrimLeft(p.pending, " \t\n")))
	end := strings.IndexAny(p.pending, `="')`)
	if end < 0 {
		return false
	}
	if end > 0 {
		p.replace(end, grammar.Quote(p.pending[:end]))
	}
	return p.enter((*Parser).pythonValue)
}

func (p *Parser) pythonString() bool {
	text, found := p.until(p.arguments.quote, `\`)
	p.addEscaped(text)
	switch rest := p.pending; {
	case !found:
		return false
	case rest[0] != '\\':
		p.replace(1, `"`)
		return p.enter((*Parser).pythonValue)
	case len(rest) == 1:
		return false
	case rest[1] == '\'':
		p.replace(2, "'")
	case rest[1] == 'x':
		p.replace(2, `\u00`)
	case strings.IndexByte(`"\bfnrtu`, rest[1]) >= 0:
		p.pass(2)
	default: // as in Python, a backslash that starts no escape stays
		p.replace(1, `\\`)
	}
	return true
}
