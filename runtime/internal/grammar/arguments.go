package grammar

import (
	"encoding/json"
	"strings"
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
	switch t.notation {
	case XML, GLM:
		root = t.elements
	case Python:
		root = t.keywords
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

// IsString reports whether an argument can only be a string, so that its text in an element is its value.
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

// Value returns the JSON of an argument's text in an element: the value that it spells if the schema allows that, or else a string.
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
