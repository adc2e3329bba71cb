package grammar

import "slices"

// proofDepth is how far into objects and arrays a difference between branches is sought.
const proofDepth = 4

// checkExclusive makes sure that a reply of the shape s fits no other branch of
// its oneOfs. A grammar can only offer branches, so they must not overlap.
func (t *translator) checkExclusive(s shape, decisions []decision) {
	for _, d := range decisions {
		for _, other := range t.rivals(s, d.branches) {
			if other != d.taken && !t.excludes(s, []*schema{other}, proofDepth) {
				fail("%.200q has a oneOf whose branches may overlap; use anyOf, or give each a required property with its own const", d.owner.path)
			}
		}
	}
}

// excludes reports whether it is certain that no reply of the shape s fits the conjunction.
func (t *translator) excludes(s shape, others []*schema, depth int) bool {
	t.spend(len(s) / 16)
	if values, listed := t.values(s); listed {
		t.spend(1)
		return !slices.ContainsFunc(values, func(v any) bool { return t.mayAdmit(others, v) })
	}
	certain := true
	t.shapes(others, func(other shape, _ []decision) {
		certain = certain && t.overlap(s, other, depth) == 0
	})
	return certain
}

func (t *translator) allExclude(schemas, others []*schema, depth int) bool {
	certain := depth > 0
	if certain {
		t.shapes(schemas, func(s shape, _ []decision) { certain = certain && t.excludes(s, others, depth-1) })
	}
	return certain
}

// overlap returns the types in which a reply of the shape s may also fit other.
func (t *translator) overlap(s, other shape, depth int) types {
	if values, listed := t.values(other); listed {
		if slices.ContainsFunc(values, func(v any) bool { return t.admits(s, v, nil) }) {
			return anyType
		}
		return 0
	}
	common, both := s.meant()&other.types(), slices.Concat(s, other)
	isEmpty := func(c count) bool { return !c.has(c.least) }
	if common&numberType != 0 && t.isEmptyRange(both) {
		common &^= numberType
	}
	if common&stringType != 0 && (isEmpty(both.length()) || acceptsNothing(t.patterns(both))) {
		common &^= stringType
	}
	if size := both.size(); common&arrayType != 0 && (isEmpty(size) || size.least > 0 && t.allExclude(s.item(0), other.item(0), depth)) {
		common &^= arrayType
	}
	if common&objectType != 0 && t.objectsDiffer(s, other, depth) {
		common &^= objectType
	}
	return common
}

func (t *translator) objectsDiffer(s, other shape, depth int) bool {
	keys, required := t.keys(s)
	otherKeys, otherRequired := t.keys(other)
	t.spend((len(keys) + len(otherKeys)) * (len(s) + len(other)) / 16)
	for _, key := range otherKeys {
		if _, named := required[key]; otherRequired[key] && !named && !s.isOpen() {
			return true
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		return (required[key] || otherRequired[key]) && t.allExclude(s.property(key), other.property(key), depth)
	})
}

func acceptsNothing(a automaton) bool {
	return a != nil && !slices.ContainsFunc(a, func(s automatonState) bool { return s.accepts })
}

func (b *budget) isEmptyRange(s shape) bool {
	bounds, _ := b.numeric(s)
	b.spend(len(bounds) * len(bounds) / 4)
	for _, lower := range bounds {
		for _, upper := range bounds {
			if !lower.upper && upper.upper && (!lower.admits(upper.value) || !upper.admits(lower.value)) {
				return true
			}
		}
	}
	return false
}
