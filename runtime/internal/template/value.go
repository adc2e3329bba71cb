package template

import (
	"math"
	"slices"
	"unicode/utf8"
)

// A Value is what a template computes with. Callers pass nil (None), bool, int,
// float64, Text, *Dict and the results of List and ParseJSON.
type Value = any

// undefined is the value of a name or a member that does not exist. It is
// false, empty and prints as nothing; any other use is an error.
type undefined struct{ name string }

// hugeInteger holds the digits of an integer from JSON that is beyond 64 bits. It can only be printed.
type hugeInteger string

// A namespace is the one object whose attributes a template can assign.
type namespace struct{ attributes *Dict }

// A function is a macro, a global or a bound method.
type function struct {
	name string
	run  func(c call) Value
}

// A list is any of Python's sequences and iterators, other than strings.
type list struct {
	kind  listKind
	items []Value
}

// A listKind is the name of a Python type.
type listKind string

const (
	plainList  listKind = "list"
	tuple      listKind = "tuple"
	group      listKind = "group" // a tuple from groupby, whose two items have names
	rangeList  listKind = "range"
	generator  listKind = "generator" // always true, and used up by iteration
	dictKeys   listKind = "dict_keys"
	dictValues listKind = "dict_values"
	dictItems  listKind = "dict_items"
)

// List returns a Python list.
func List(items ...Value) Value { return &list{plainList, items} }

func newTuple(items ...Value) *list { return &list{tuple, items} }

func (l *list) isTuple() bool { return l.kind == tuple || l.kind == group }

func (l *list) canIndex() bool { return l.kind == plainList || l.kind == rangeList || l.isTuple() }

// grow appends an item, up to the size limit.
func grow(items []Value, item Value) []Value {
	checkItems(len(items) + 1)
	return append(items, item)
}

func checkItems(count int) {
	if count > maxItems {
		fail("a list grows past the limit of %d items", maxItems)
	}
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func typeName(v Value) string {
	switch v := v.(type) {
	case nil:
		return "None"
	case bool:
		return "bool"
	case int, hugeInteger:
		return "int"
	case float64:
		return "float"
	case Text:
		return "str"
	case *list:
		return string(v.kind)
	case *Dict:
		return "dict"
	case *namespace:
		return "namespace"
	case *loop:
		return "loop"
	case *function:
		return "function"
	}
	return "undefined"
}

// mustExist fails on an undefined value, naming what is missing.
func mustExist(values ...Value) {
	for _, v := range values {
		if u, ok := v.(undefined); ok {
			fail("%.80q is undefined", u.name)
		}
	}
}

func failType(v Value, want string) {
	mustExist(v)
	fail("expected %s, but got %s", want, typeName(v))
}

func truth(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case Text:
		return v.s != ""
	case *list:
		return len(v.items) > 0 || v.kind == generator
	case *Dict:
		return len(v.keys) > 0
	}
	f, isNumber := asFloat(v)
	return !isNumber || f != 0
}

// asInt and asFloat follow Python, where a bool is a number.
func asInt(v Value) (int, bool) {
	if b, ok := v.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	i, ok := v.(int)
	return i, ok
}

func asFloat(v Value) (float64, bool) {
	if i, ok := asInt(v); ok {
		return float64(i), true
	}
	f, ok := v.(float64)
	return f, ok
}

func needInt(v Value) int {
	i, ok := asInt(v)
	if !ok {
		failType(v, "an integer")
	}
	return i
}

func needFloat(v Value) float64 {
	f, ok := asFloat(v)
	if !ok {
		failType(v, "a number")
	}
	return f
}

func needText(v Value) Text {
	t, ok := v.(Text)
	if !ok {
		failType(v, "a string")
	}
	return t
}

func needDict(v Value) *Dict {
	d, ok := v.(*Dict)
	if !ok {
		failType(v, "a mapping")
	}
	return d
}

// truncate is Python's int of a float.
func truncate(f float64) (int, bool) {
	if !(math.Abs(f) < 1<<63) {
		return 0, false
	}
	return int(f), true
}

func length(v Value) int {
	switch v := v.(type) {
	case Text:
		return utf8.RuneCountInString(v.s)
	case *list:
		return len(v.items)
	case *Dict:
		return len(v.keys)
	case *loop:
		return v.length()
	case undefined:
		return 0
	}
	fail("%s has no length", typeName(v))
	return 0
}

// iterate returns what a for loop over v sees. The caller must not change the result.
func (r *renderer) iterate(v Value) (items []Value) {
	switch v := v.(type) {
	case *list:
		items = slices.Clip(v.items)
		if v.kind == generator {
			v.items = nil
		}
	case *Dict:
		items = slices.Clip(v.keys)
	case Text:
		for character := range v.characters() {
			items = grow(items, character)
		}
		r.spend(len(items) * objectSteps)
	case undefined:
	default:
		failType(v, "something to iterate over")
	}
	return items
}
