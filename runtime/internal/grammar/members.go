package grammar

import "slices"

// maxUnordered is the most properties that a call may give in any order. Each subset takes a rule.
const maxUnordered = 5

// A member is a named property, with its key.
type member struct {
	*Expr
	required bool
}

// A layout says how the members of an object are written.
type layout struct {
	separator *Expr
	named     func(key string, value []*schema) *Expr
	unnamed   func(keys automaton, value []*schema) *Expr
}

func (t *translator) object(s shape) *Expr {
	colon := Text(":")
	if t.notation != Gemma {
		colon = Sequence(colon, Optional(Text(" ")))
	}
	members := t.members(s, t.pairs(colon, t.notation == Gemma))
	return Sequence(Text("{"), Choice(Sequence(t.space, members.some), members.none), t.space, Text("}"))
}

// pairs has commas between members, and a sign between key and value. Bare keys have quotes only if they need them.
func (t *translator) pairs(sign *Expr, bare bool) layout {
	return layout{
		separator: t.comma(),
		named: func(key string, value []*schema) *Expr {
			if bare && t.matches(t.bareKeys(), key) {
				return Sequence(t.literal(key), sign, t.value(value...))
			}
			return Sequence(t.scalar(key), sign, t.value(value...))
		},
		unnamed: func(keys automaton, value []*schema) *Expr {
			key := t.string(keys, anyCount)
			if bare {
				key = Choice(key, t.intersect(keys, t.bareKeys()).expr(t.raw))
			}
			return Sequence(key, sign, t.value(value...))
		},
	}
}

// A memberList matches an object's members, if there are any, and the empty text if there need be none.
type memberList struct{ some, none *Expr }

func (t *translator) members(s shape, l layout) memberList {
	keys, required := t.keys(s)
	t.spend(len(keys) * len(s))
	if t.notation == Gemma {
		slices.Sort(keys) // as its template writes them
	}
	var named []member
	mandatory := 0
	for _, key := range keys {
		e := Choice()
		if len(s.names()) == 0 || t.mayAdmit(s.names(), key) {
			e = Shared(l.named(key, s.property(key)))
		}
		named = append(named, member{e, required[key]})
		if required[key] {
			mandatory++
		}
	}
	size := t.memberCount(s, mandatory, len(keys))
	others := Choice()
	if s.isOpen() && size.most != len(keys) {
		var ways []*Expr
		for _, names := range t.otherKeys(s, keys) {
			ways = append(ways, l.unnamed(names, s.additional()))
		}
		other, more := Shared(Choice(ways...)), Unbounded
		if size.most != Unbounded {
			more = size.most - len(keys) - 1
		}
		others = Sequence(other, Repeat(Sequence(l.separator, other), 0, more))
	}
	list := memberList{none: Choice()}
	if size.least == 0 && mandatory == 0 {
		list.none = Sequence()
	}
	if t.isCall && len(named) <= maxUnordered {
		t.spend(len(named) << len(named))
		list.some = anyOrder(named, Shared(others), l.separator)
	} else {
		list.some = inOrder(named, Shared(others), l.separator)
	}
	return list
}

// memberCount returns minProperties and maxProperties, which can be enforced where
// they do not depend on which optional properties a reply takes.
func (t *translator) memberCount(s shape, mandatory, named int) count {
	size := s.members()
	if size.least <= max(mandatory, 1) && (size.most == Unbounded || size.most >= max(named, size.least)) {
		return size
	}
	if !t.lenient {
		fail("%.200q has a minProperties above 1 that required does not ensure, or a maxProperties below the number of properties; that is not supported", s[0].path)
	}
	return anyCount
}

// otherKeys returns the automata of the keys that s allows besides those it names.
func (t *translator) otherKeys(s shape, named []string) (ways []automaton) {
	var fresh automaton
	if len(named) > 0 {
		fresh = t.except(named)
	}
	t.shapes(s.names(), func(names shape, decisions []decision) {
		t.checkExclusive(names, decisions)
		values, listed := t.values(names)
		for _, value := range values {
			if key, ok := value.(string); ok {
				ways = append(ways, t.intersect(fresh, t.exactly(key)))
			}
		}
		if !listed && names.types()&stringType != 0 {
			ways = append(ways, t.intersect(fresh, t.within(t.patterns(names), names.length())))
		}
	})
	return ways
}

func (b *budget) exactly(text string) automaton {
	runes := []rune(text)
	return explore(b, 0, func(i int, add func(runeSet, int)) bool {
		if i < len(runes) {
			add(runeSet{{runes[i], runes[i]}}, i+1)
		}
		return i == len(runes)
	})
}

// inOrder matches at least one member: named ones in their order, then others.
func inOrder(named []member, others, separator *Expr) *Expr {
	some, mayEnd := others, true
	for _, m := range slices.Backward(named) {
		rest := Sequence(separator, some)
		if mayEnd {
			rest = Optional(rest)
		}
		if m.required {
			some, mayEnd = Shared(Sequence(m.Expr, rest)), false
		} else {
			some = Shared(Choice(Sequence(m.Expr, rest), some))
		}
	}
	return some
}

// anyOrder matches at least one member: each named one at most once, then others.
func anyOrder(named []member, others, separator *Expr) *Expr {
	required := 0
	for i, m := range named {
		if m.required {
			required |= 1 << i
		}
	}
	// Each is the rule for at least one more member, after the set in its index.
	after := make([]*Expr, 1<<len(named))
	for given := len(after) - 1; given >= 0; given-- {
		var ways []*Expr
		for i, m := range named {
			if now := given | 1<<i; now != given {
				rest := Sequence(separator, after[now])
				if now&required == required {
					rest = Optional(rest)
				}
				ways = append(ways, Sequence(m.Expr, rest))
			}
		}
		if given&required == required {
			ways = append(ways, others)
		}
		after[given] = Shared(Choice(ways...))
	}
	return after[0]
}
