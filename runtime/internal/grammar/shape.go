package grammar

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// A shape is a conjunction of schemas whose choices are all made: a value of the shape fits each of them.
type shape []*schema

// A decision is the branch that a shape took of a oneOf.
type decision struct {
	owner, taken *schema
	branches     []*schema
}

// shapes multiplies out the choices of a conjunction. Visit also learns of the oneOfs on the way.
func (t *translator) shapes(schemas []*schema, visit func(shape, []decision)) {
	t.expand(nil, schemas, 0, nil, visit)
}

// conjoin returns s with more schemas, and with all that those include.
func (t *translator) conjoin(s shape, more []*schema) shape {
	s, more = slices.Clone(s), slices.Clone(more)
	for ; len(more) > 0; more = more[1:] {
		if t.spend(1 + len(s)/16); more[0] != nil && !slices.Contains(s, more[0]) {
			s, more = append(s, more[0]), append(more, more[0].all...)
		}
	}
	return s
}

// expand adds more to s, whose first choices are already made.
func (t *translator) expand(s shape, more []*schema, made int, decisions []decision, visit func(shape, []decision)) {
	s = t.conjoin(s, more)
	if s.types() == 0 {
		return
	}
	skip := made
	for _, owner := range s {
		if skip >= len(owner.choices) {
			skip -= len(owner.choices)
			continue
		}
		c := owner.choices[skip]
		for _, branch := range c.branches {
			next := decisions
			if c.exclusive {
				next = append(slices.Clip(decisions), decision{owner, branch, c.branches})
			}
			t.expand(s, []*schema{branch}, made+1, next, visit)
		}
		return
	}
	visit(s, decisions)
}

func (s shape) types() types {
	set := anyType
	for _, schema := range s {
		set &= schema.types
	}
	return set
}

// meant returns the types that a reply takes: those that s states, or else those that it hints at.
func (s shape) meant() (hinted types) {
	for _, schema := range s {
		hinted |= schema.hint
	}
	if hinted == 0 || s.types() != anyType {
		return s.types()
	}
	return hinted
}

func (s shape) count(of func(*schema) count) count {
	c := anyCount
	for _, schema := range s {
		c = c.and(of(schema))
	}
	return c
}

func (s shape) length() count  { return s.count(func(s *schema) count { return s.length }) }
func (s shape) size() count    { return s.count(func(s *schema) count { return s.size }) }
func (s shape) members() count { return s.count(func(s *schema) count { return s.members }) }

// collect returns what of gives for each schema, without the nils.
func (s shape) collect(of func(*schema) *schema) (found []*schema) {
	for _, schema := range s {
		if part := of(schema); part != nil {
			found = append(found, part)
		}
	}
	return found
}

func (s shape) item(i int) []*schema {
	return s.collect(func(s *schema) *schema {
		if i < len(s.prefix) {
			return s.prefix[i]
		}
		return s.items
	})
}

func (s shape) property(key string) []*schema {
	return s.collect(func(s *schema) *schema {
		if own := s.properties[key]; own != nil {
			return own
		}
		return s.additional
	})
}

func (s shape) additional() []*schema {
	return s.collect(func(s *schema) *schema { return s.additional })
}
func (s shape) names() []*schema { return s.collect(func(s *schema) *schema { return s.names }) }

// keys returns the properties that s names, in order, and which of them it requires.
func (b *budget) keys(s shape) (keys []string, required map[string]bool) {
	required = map[string]bool{}
	note := func(names []string, isRequired bool) {
		for _, key := range names {
			b.spend(1 + len(key)/64)
			if _, ok := required[key]; !ok {
				keys = append(keys, key)
			}
			required[key] = isRequired
		}
	}
	for _, schema := range s {
		note(schema.keys, false)
	}
	for _, schema := range s {
		note(schema.required, true)
	}
	return keys, required
}

// isOpen reports whether a reply may have properties that s does not name. The standard
// always allows them, but a schema that lists its properties means those, unless it says otherwise.
func (s shape) isOpen() bool {
	if additional := s.additional(); len(additional) > 0 {
		return shape(additional).types() != 0
	}
	return !slices.ContainsFunc(s, func(s *schema) bool { return s.properties != nil })
}

// values returns those that s allows, if it lists them.
func (t *translator) values(s shape) (values []any, listed bool) {
	for _, schema := range s {
		if schema.enum != nil {
			return slices.DeleteFunc(slices.Clone(schema.enum), func(v any) bool { return !t.admits(s, v, schema) }), true
		}
	}
	return nil, false
}

func typeOf(scalar any) types {
	switch v := scalar.(type) {
	case bool:
		return booleanType
	case string:
		return stringType
	case json.Number:
		if x, ok := exact(v); ok && x.IsInt() {
			return integerType
		}
		return fractionType
	}
	return nullType
}

// admits validates a scalar against all of s but the enum of source, which it came from.
func (t *translator) admits(s shape, value any, source *schema) bool {
	x, isNumber := exact(value)
	text, isText := value.(string)
	t.spend(1 + len(s)/4 + len(text)/32)
	for _, schema := range s {
		if schema != source && schema.enum != nil && !t.lists(schema, value) {
			return false
		}
	}
	if isNumber && !t.admitsNumber(s, x) {
		return false
	}
	if isText && (!s.length().has(utf8.RuneCountInString(text)) || !t.matches(t.patterns(s), text)) {
		return false
	}
	return s.types()&typeOf(value) != 0
}

// lists reports whether a scalar is in the enum of s.
func (t *translator) lists(s *schema, value any) bool {
	if t.enums[s] == nil {
		t.spend(len(s.enum) / 4)
		t.enums[s] = map[any]bool{}
		for _, listed := range s.enum {
			t.enums[s][valueKey(listed)] = true
		}
	}
	return t.enums[s][valueKey(value)]
}

// mayAdmit reports whether a scalar fits a conjunction. It takes a oneOf as an anyOf.
func (t *translator) mayAdmit(schemas []*schema, value any) (admitted bool) {
	t.shapes(schemas, func(s shape, _ []decision) { admitted = admitted || t.admits(s, value, nil) })
	return admitted
}

// patterns accepts the strings that fit the patterns and formats of s.
func (t *translator) patterns(s shape) (a automaton) {
	for _, schema := range s {
		own, ok := t.automata[schema]
		if !ok {
			if schema.format != "" {
				own = t.whole(schema.format)
			}
			for _, program := range schema.patterns {
				own = t.intersect(own, t.regular(program))
			}
			t.automata[schema] = own
		}
		a = t.intersect(a, own)
	}
	return a
}
