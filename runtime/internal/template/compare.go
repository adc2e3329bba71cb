package template

import (
	"cmp"
	"slices"
	"strings"
)

// holds applies a comparison operator.
func (r *renderer) holds(operator string, a, b Value) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	case "<":
		return r.order(a, b) < 0
	case "<=":
		return r.order(a, b) <= 0
	case ">":
		return r.order(a, b) > 0
	}
	return r.order(a, b) >= 0
}

func (r *renderer) equal(a, b Value) bool {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case Text:
		b, ok := b.(Text)
		r.spend(min(len(a.s), len(b.s)) / bytesReadPerStep)
		return ok && a.s == b.s
	case *list:
		b, ok := b.(*list)
		return ok && a.sameType(b) && slices.EqualFunc(a.items, b.items, r.equal)
	case *Dict:
		b, ok := b.(*Dict)
		return ok && len(a.keys) == len(b.keys) && r.isSubset(a, b)
	}
	return !is[*list](b) && !is[*Dict](b) && identity(a) == identity(b)
}

func (l *list) sameType(other *list) bool {
	return l.kind == other.kind || l.isTuple() && other.isTuple()
}

func (r *renderer) isSubset(a, b *Dict) bool {
	for i, key := range a.keys {
		r.read(key)
		if v, ok := b.get(key); !ok || !r.equal(a.values[i], v) {
			return false
		}
	}
	return true
}

// order compares numbers, strings or sequences as cmp.Compare does.
func (r *renderer) order(a, b Value) int {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case int:
		if b, ok := b.(int); ok {
			return cmp.Compare(a, b)
		}
	case Text:
		if b, ok := b.(Text); ok {
			r.spend(min(len(a.s), len(b.s)) / bytesReadPerStep)
			return cmp.Compare(a.s, b.s)
		}
	case *list:
		if b, ok := b.(*list); ok && a.sameType(b) {
			return slices.CompareFunc(a.items, b.items, func(x, y Value) int {
				if r.equal(x, y) {
					return 0
				}
				return r.order(x, y)
			})
		}
	}
	x, aIsNumber := asFloat(a)
	y, bIsNumber := asFloat(b)
	if !aIsNumber || !bIsNumber {
		mustExist(a, b)
		fail("cannot order %s and %s", typeName(a), typeName(b))
	}
	return cmp.Compare(x, y)
}

func (r *renderer) contains(container, item Value) bool {
	switch container := container.(type) {
	case Text:
		r.read(container)
		return strings.Contains(container.s, needText(item).s)
	case *Dict:
		r.read(item)
		_, ok := container.get(item)
		return ok
	case *list:
		i := r.indexOf(container.items, item)
		if container.kind == generator {
			container.items = container.items[cmp.Or(i+1, len(container.items)):]
		}
		return i >= 0
	}
	return r.indexOf(r.iterate(container), item) >= 0
}

func (r *renderer) indexOf(items []Value, item Value) int {
	return slices.IndexFunc(items, func(v Value) bool { return r.equal(v, item) })
}
