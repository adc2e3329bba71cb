package grammar

// A Notation is a way to write a tool's arguments.
type Notation int

const (
	// JSON is an object.
	JSON Notation = iota
	// Gemma is like JSON without spaces, with bare keys, and with strings unescaped between two GemmaQuotes.
	Gemma
	// XML has an element for each argument, which holds a string as it is and any other value as JSON.
	XML
	// GLM is like XML, with one element for the key and one for the value.
	GLM
	// Python is keyword arguments in parentheses. Its literals may also be spelled as in JSON.
	Python
)

// GemmaQuote opens and closes a string.
const GemmaQuote = `<|"|>`

// An Element is the delimiters of an argument whose string stands unescaped.
type Element struct{ Key, KeyEnd, Value, ValueEnd string }

// Element returns the delimiters of XML or GLM.
func (n Notation) Element() Element {
	if n == GLM {
		return Element{"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}
	}
	return Element{"<parameter=", ">\n", "", "\n</parameter>"}
}

// elements matches arguments in XML or GLM.
func (t *translator) elements(s shape) *Expr {
	e := t.notation.Element()
	between, after := Sequence(), Text("\n")
	if t.notation == GLM { // GLM-4.5 has these line breaks, and GLM-4.7 does not
		after = Optional(after)
		between = Sequence(after, Marker(e.Value))
	}
	element := func(key *Expr, value []*schema) *Expr {
		return Sequence(Marker(e.Key), key, Marker(e.KeyEnd), between, t.either(value, t.elementValue), Marker(e.ValueEnd), after)
	}
	members := t.members(s, layout{
		separator: Sequence(),
		named: func(key string, value []*schema) *Expr {
			return element(t.verbatim(key, e.KeyEnd), value)
		},
		unnamed: func(keys automaton, value []*schema) *Expr {
			return element(t.intersect(keys, t.bareKeys()).expr(t.raw), value)
		},
	})
	return Choice(members.some, members.none)
}

func (t *translator) elementValue(s shape) *Expr {
	ways, end := []*Expr{t.restricted(s, anyType&^stringType)}, t.notation.Element().ValueEnd
	values, listed := t.values(s)
	for _, value := range values {
		if text, ok := value.(string); ok {
			ways = append(ways, t.verbatim(text, end))
		}
	}
	if !listed && s.meant()&stringType != 0 {
		ways = append(ways, t.unescaped(t.patterns(s), s.length(), end))
	}
	for _, word := range pythonWords {
		if s.meant()&typeOf(word.value) != 0 && t.admits(s, word.value, nil) {
			ways = append(ways, Text(word.python))
		}
	}
	return Choice(ways...)
}

// keywords matches arguments in Python.
func (t *translator) keywords(s shape) *Expr {
	members := t.members(s, t.pairs(Text("="), true))
	return Sequence(Text("("), Choice(Sequence(t.space, members.some), members.none), t.space, Text(")"))
}

// pythonWords are also how the templates, and so the models, spell these values in an element.
var pythonWords = []struct {
	python, json string
	value        any
}{{"True", "true", true}, {"False", "false", false}, {"None", "null", nil}}

// word matches a boolean or null.
func (t *translator) word(value any) *Expr {
	var ways []*Expr
	for _, word := range pythonWords {
		if word.value != value {
			continue
		}
		ways = append(ways, Text(word.json))
		if t.notation == Python {
			ways = append(ways, Text(word.python))
		}
	}
	return Choice(ways...)
}

// bareKeys accepts the keys that can stand without quotes or escapes.
func (t *translator) bareKeys() automaton {
	reserved := `:,{}[]<>"\`
	if t.notation == Python {
		reserved += "=()'"
	}
	runes := newSet(span{0, ' '}).complement().and(setOf(reserved).complement())
	return automaton{{edges: []edge{{runes, 1}}}, {edges: []edge{{runes, 1}}, accepts: true}}
}
