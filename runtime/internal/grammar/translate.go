package grammar

import (
	"fmt"
	"slices"
)

// A translator turns schemas into Exprs that match only valid values, though not every spelling of them.
type translator struct {
	budget
	notation Notation
	isCall   bool // the values are a tool's arguments, whose order means nothing
	lenient  bool
	rules    map[string]*Expr // by conjunction, and for what many of them share
	pending  []func()         // rules to define; a queue, since schemas recur
	ids      map[*schema]int
	automata map[*schema]automaton
	enums    map[*schema]map[any]bool
	branches map[place]*branchIndex

	space    *Expr
	quotings []quoting
	raw      func(runeSet) *Expr
}

func newTranslator(n Notation) *translator {
	t := &translator{notation: n, rules: map[string]*Expr{}, ids: map[*schema]int{}, automata: map[*schema]automaton{}}
	t.enums, t.branches = map[*schema]map[any]bool{}, map[place]*branchIndex{}
	t.raw, t.quotings = sharing(oneOf), quotingsOf(n)
	// Bounded, or a model that wants to say something else pads forever.
	t.space = Shared(Optional(Choice(Text(" "), Sequence(Text("\n"), Repeat(AnyOf(" \t"), 0, 40)))))
	if n == Gemma {
		t.space = Sequence()
	}
	return t
}

// finish defines the rules that root uses.
func (t *translator) finish(root *Expr) (e *Expr, err error) {
	defer catch(&err)
	for ; len(t.pending) > 0; t.pending = t.pending[1:] {
		t.pending[0]()
	}
	return root, nil
}

// rule returns the rule of a key, which finish defines if it is new.
func (t *translator) rule(key string, body func() *Expr) *Expr {
	if t.rules[key] == nil {
		rule := newRule("")
		t.rules[key], t.pending = rule, append(t.pending, func() { rule.define(body()) })
	}
	return t.rules[key]
}

// value matches the values that fit all the schemas.
func (t *translator) value(schemas ...*schema) *Expr {
	var ids []int
	for _, s := range schemas {
		if t.ids[s] == 0 {
			t.ids[s] = len(t.ids) + 1
		}
		ids = append(ids, t.ids[s])
	}
	slices.Sort(ids)
	return t.rule(fmt.Sprint(slices.Compact(ids)), func() *Expr { return t.either(schemas, t.shape) })
}

// either offers what translate makes of each shape of a conjunction.
func (t *translator) either(schemas []*schema, translate func(shape) *Expr) *Expr {
	var ways []*Expr
	t.shapes(schemas, func(s shape, decisions []decision) {
		t.checkExclusive(s, decisions)
		ways = append(ways, translate(s))
	})
	return Choice(ways...)
}

func (t *translator) shape(s shape) *Expr { return t.restricted(s, anyType) }

// restricted matches the values of s that have one of some types.
func (t *translator) restricted(s shape, allowed types) *Expr {
	var ways []*Expr
	if values, listed := t.values(s); listed {
		for _, value := range values {
			if typeOf(value)&allowed != 0 {
				ways = append(ways, t.scalar(value))
			}
		}
		return Choice(ways...)
	}
	add := func(set types, way func(shape) *Expr) {
		if s.meant()&allowed&set != 0 {
			t.spend(4)
			ways = append(ways, way(s))
		}
	}
	add(nullType, func(shape) *Expr { return t.word(nil) })
	add(booleanType, func(shape) *Expr { return Choice(t.word(true), t.word(false)) })
	add(numberType, t.number)
	add(stringType, t.text)
	add(arrayType, t.array)
	add(objectType, t.object)
	return Choice(ways...)
}

func (t *translator) scalar(value any) *Expr {
	switch v := value.(type) {
	case nil, bool:
		return t.word(v)
	case string:
		return t.exactString(v)
	}
	return t.literal(fmt.Sprint(value))
}

func (t *translator) literal(text string) *Expr {
	t.spend(len(text) / 16)
	return Text(text)
}

func (t *translator) number(s shape) *Expr {
	integers := s.types()&fractionType == 0
	bounds, divisors := t.numeric(s)
	key := fmt.Append(nil, "number", integers, divisors)
	for _, b := range bounds {
		key = fmt.Appendln(key, b.value, b.upper, b.excluded)
	}
	return t.rule(string(key), func() *Expr { return t.numbers(integers, bounds, divisors).expr(oneOf) })
}

func (t *translator) comma() *Expr { return Sequence(Text(","), t.space) }

func (t *translator) array(s shape) *Expr {
	size, fixed := s.size(), 1
	for _, schema := range s {
		fixed = max(fixed, len(schema.prefix))
	}
	if !size.has(size.least) {
		return Choice()
	}
	more := Unbounded
	if size.most != Unbounded {
		fixed = min(fixed, size.most)
		more = size.most - fixed
	}
	t.spend(fixed * len(s))
	items := Repeat(Sequence(t.comma(), t.value(s.item(fixed)...)), max(size.least-fixed, 0), more)
	for i := fixed - 1; i >= 0; i-- {
		before := t.comma()
		if i == 0 {
			before = t.space
		}
		if items = Sequence(before, t.value(s.item(i)...), items); i >= size.least {
			items = Optional(items)
		}
		items = Shared(items)
	}
	return Sequence(Text("["), items, t.space, Text("]"))
}
