package template

import (
	"slices"
	"strings"
)

// sortKeys returns what the items are compared by: an attribute, unless that is nil, and in lower case unless case matters.
func (r *renderer) sortKeys(items []Value, attribute, fallback Value, caseMatters bool) []Value {
	r.spend(len(items))
	keys := slices.Clone(r.pluck(items, attribute, fallback))
	for i, key := range keys {
		r.read(key)
		if t, ok := key.(Text); ok && !caseMatters {
			keys[i] = r.made(r.changeCase(t, lowerCase))
		}
	}
	return keys
}

// sortBy returns the items in the order of their keys. Equal ones stay in order, even in reverse.
func (r *renderer) sortBy(items, keys []Value, reverse bool) []Value {
	positions := make([]int, len(items))
	for i := range positions {
		positions[i] = i
	}
	slices.SortStableFunc(positions, func(a, b int) int {
		if reverse {
			a, b = b, a
		}
		return r.order(keys[a], keys[b])
	})
	sorted := make([]Value, len(items))
	for i, position := range positions {
		sorted[i] = items[position]
	}
	return sorted
}

func sortItems(c call, v Value) Value {
	items := c.iterate(v)
	attributes := []Value{c.get(2, "attribute", nil)}
	if names, ok := attributes[0].(Text); ok && strings.Contains(names.s, ",") {
		attributes = c.splitAt(names, ",", -1)
	}
	keys := make([]Value, len(items))
	for i := range keys {
		keys[i] = c.made(newTuple())
	}
	for _, attribute := range attributes {
		for i, key := range c.sortKeys(items, attribute, nil, c.flag(1, "case_sensitive")) {
			parts := keys[i].(*list)
			parts.items = append(parts.items, key)
		}
	}
	return List(c.sortBy(items, keys, c.flag(0, "reverse"))...)
}

func sortMapping(c call, v Value) Value {
	d := needDict(c.made(v))
	keys := d.keys
	switch needText(c.get(1, "by", Trusted("key"))).s {
	case "key":
	case "value":
		keys = d.values
	default:
		fail("dictsort sorts by key or by value")
	}
	return List(c.sortBy(d.pairs(), c.sortKeys(keys, nil, nil, c.flag(0, "case_sensitive")), c.flag(2, "reverse"))...)
}

// extreme makes min, for a sign of -1, and max.
func extreme(sign int) filter {
	return func(c call, v Value) Value {
		items := c.iterate(v)
		keys := c.sortKeys(items, c.get(1, "attribute", nil), nil, c.flag(0, "case_sensitive"))
		best := 0
		for i := 1; i < len(keys); i++ {
			if c.order(keys[i], keys[best]) == sign {
				best = i
			}
		}
		return c.item(List(items...), best)
	}
}

func unique(c call, v Value) Value {
	items := c.iterate(v)
	seen := map[any]bool{}
	var kept []Value
	for i, key := range c.sortKeys(items, c.get(1, "attribute", nil), nil, c.flag(0, "case_sensitive")) {
		if id := identity(key); !seen[id] {
			seen[id], kept = true, append(kept, items[i])
		}
	}
	return &list{generator, kept}
}

func groupBy(c call, v Value) Value {
	attribute, fallback, caseMatters := c.need(0, "attribute"), c.get(1, "default", nil), c.flag(2, "case_sensitive")
	items := c.iterate(v)
	items = c.sortBy(items, c.sortKeys(items, attribute, fallback, caseMatters), false)
	names, keys := c.pluck(items, attribute, fallback), c.sortKeys(items, attribute, fallback, caseMatters)
	var groups []Value
	for start, end := 0, 1; start < len(items); end++ {
		if end == len(items) || !c.equal(keys[start], keys[end]) {
			groups = append(groups, c.made(&list{group, []Value{names[start], List(items[start:end:end]...)}}))
			start = end
		}
	}
	return List(groups...)
}
