package grammar

import (
	"encoding/json"
	"strings"
)

// A Notation is a way to write a tool's arguments.
type Notation int

const (
	// JSON is an object.
	JSON Notation = iota
	// Gemma is like JSON without spaces, with bare keys, and with strings unescaped between two GemmaQuotes.
	Gemma
	// XML has an element for each argument, which holds a string as it is and any other value as JSON.
	XML
)

// The delimiters of the notations.
const (
	GemmaQuote = `<|"|>`
	XMLOpen    = "<parameter="
	XMLClose   = "\n</parameter>"
)

// Parameters is the schema of a tool's arguments.
type Parameters struct {
	root   *schema
	strict bool
	size   int
}

// Size returns roughly the bytes that p takes.
func (p *Parameters) Size() int { return p.size }

// A ParameterReader reads the schemas of a request's tools, within one budget for all.
type ParameterReader struct{ budget budget }

// Read reads a tool's schema, which may be empty. Unless strict, what
// cannot be enforced is left to the model, as it is by OpenAI.
func (r *ParameterReader) Read(data json.RawMessage, strict bool) (*Parameters, error) {
	if len(data) == 0 || string(data) == "null" {
		data = json.RawMessage(`{"properties": {}}`)
	}
	before := r.budget
	root, err := parseSchema(data, strict, &r.budget)
	if err != nil && !strict && len(data) <= maxSchemaBytes {
		root, err = parseSchema(JSONObject().Schema, false, &budget{})
	}
	const objectBytes, stepBytes = 512, 64
	size := objectBytes*(r.budget.objects-before.objects) + stepBytes*(r.budget.spent-before.spent)
	return &Parameters{root, strict, size}, err
}

// Arguments writes the arguments of several tools, which share rules and one budget.
type Arguments struct{ translator *translator }

// NewArguments returns a writer for a notation.
func NewArguments(n Notation) Arguments {
	t := newTranslator(n)
	t.isCall = true
	return Arguments{t}
}

// Expr matches the arguments that p allows.
func (a Arguments) Expr(p *Parameters) (*Expr, error) {
	t := a.translator
	t.lenient = !p.strict
	root := t.object
	if t.notation == XML {
		root = t.elements
	}
	e := newRule("")
	t.pending = append(t.pending, func() {
		e.define(t.either([]*schema{p.root}, func(s shape) *Expr {
			if s.types()&objectType == 0 {
				return Choice()
			}
			return root(s)
		}))
	})
	return t.finish(e)
}

// elements matches arguments in XML.
func (t *translator) elements(s shape) *Expr {
	element := func(key *Expr, value []*schema) *Expr {
		return Sequence(Text(XMLOpen), key, Text(">\n"), t.either(value, t.elementValue), Text(XMLClose+"\n"))
	}
	members := t.members(s, layout{
		separator: Sequence(),
		named: func(key string, value []*schema) *Expr {
			return element(t.verbatim(key, ">\n"), value)
		},
		unnamed: func(keys automaton, value []*schema) *Expr {
			return element(t.intersect(keys, bareKeys()).expr(t.raw), value)
		},
	})
	return Choice(members.some, members.none)
}

func (t *translator) elementValue(s shape) *Expr {
	ways := []*Expr{t.restricted(s, anyType&^stringType)}
	values, listed := t.values(s)
	for _, value := range values {
		if text, ok := value.(string); ok {
			ways = append(ways, t.verbatim(text, XMLClose))
		}
	}
	if !listed && s.meant()&stringType != 0 {
		ways = append(ways, t.unescaped(t.patterns(s), s.length(), XMLClose))
	}
	for _, word := range pythonWords {
		if s.meant()&typeOf(word.value) != 0 && t.admits(s, word.value, nil) {
			ways = append(ways, Text(word.python))
		}
	}
	return Choice(ways...)
}

// pythonWords are how the templates, and so the models, spell these values in XML.
var pythonWords = []struct {
	python, json string
	value        any
}{{"True", "true", true}, {"False", "false", false}, {"None", "null", nil}}

// verbatim matches text, unless it holds the delimiter that would end it.
func (t *translator) verbatim(text, delimiter string) *Expr {
	if strings.Contains(text, delimiter) {
		return Choice()
	}
	return t.literal(text)
}

// unescaped matches the strings that a accepts, of a length within c, that do not hold their delimiter.
func (t *translator) unescaped(a automaton, c count, delimiter string) *Expr {
	// A counted string takes states for every length, and a model that is not held to its schema seldom says this much.
	if t.lenient && c.most > 256 {
		c.most = Unbounded
	}
	if a == nil && c == anyCount {
		return t.rule(delimiter, func() *Expr { return t.avoiding(delimiter).expr(t.raw) })
	}
	return t.intersect(t.within(a, c), t.avoiding(delimiter)).expr(t.raw)
}

// IsString reports whether an argument can only be a string, so that its text in XML is its value.
func (p *Parameters) IsString(key string) bool {
	var set types
	p.visit(key, func(t *translator, s shape) {
		values, listed := t.values(s)
		for _, value := range values {
			set |= typeOf(value)
		}
		if !listed {
			set |= s.meant()
		}
	})
	return set == stringType
}

// Value returns the JSON of an argument's text in XML: the value that it spells if the schema allows that, or else a string.
func (p *Parameters) Value(key, text string) string {
	spelled := text
	for _, word := range pythonWords {
		if text == word.python {
			spelled = word.json
		}
	}
	decoder := json.NewDecoder(strings.NewReader(spelled))
	decoder.UseNumber()
	var value any
	fits := false
	if json.Valid([]byte(spelled)) && decoder.Decode(&value) == nil {
		p.visit(key, func(t *translator, s shape) {
			switch value.(type) {
			case string:
			case []any:
				fits = fits || s.types()&arrayType != 0
			case map[string]any:
				fits = fits || s.types()&objectType != 0
			default:
				fits = fits || t.admits(s, value, nil)
			}
		})
	}
	if fits {
		return spelled
	}
	return Quote(text)
}

// visit shows f the shapes of an argument. The schema has been translated within the same budget before.
func (p *Parameters) visit(key string, f func(*translator, shape)) {
	defer catch(new(error))
	t := newTranslator(XML)
	t.shapes([]*schema{p.root}, func(s shape, _ []decision) {
		t.shapes(s.property(key), func(s shape, _ []decision) { f(t, s) })
	})
}
