package template

import (
	"strconv"
	"strings"
)

// attribute is v.name, which tries Python's attributes before the keys: so
// schema.items is a method even where there is a key "items".
func (r *renderer) attribute(v Value, name string) Value {
	mustExist(v)
	if member, ok := ownAttribute(v, name); ok {
		return member
	}
	if d, ok := v.(*Dict); ok {
		if member, ok := d.Get(name); ok {
			return member
		}
	}
	return undefined{name}
}

// item is v[key], which tries the keys before the attributes.
func (r *renderer) item(v, key Value) Value {
	mustExist(v)
	r.read(key)
	if member, ok := r.ownItem(v, key); ok {
		return member
	}
	if name, ok := key.(Text); ok {
		if member, ok := ownAttribute(v, name.s); ok {
			return member
		}
		return undefined{name.s}
	}
	return undefined{"an item of a " + typeName(v)}
}

func ownAttribute(v Value, name string) (Value, bool) {
	switch v := v.(type) {
	case Text:
		return bind(v, name, findTextMethod(name))
	case *Dict:
		return bind(v, name, findDictMethod(name))
	case *list:
		switch {
		case v.kind == group && name == "grouper":
			return v.items[0], true
		case v.kind == group && name == "list":
			return v.items[1], true
		}
		return bind(v, name, findListMethod(v, name))
	case *namespace:
		return v.attributes.Get(name)
	case *loop:
		return v.attribute(name)
	}
	return nil, false
}

// bind makes a function of a method, if there is one, and its receiver.
func bind[T any](receiver T, name string, method func(call, T) Value) (Value, bool) {
	if method == nil {
		return nil, false
	}
	return &function{name, func(c call) Value {
		c.read(receiver)
		return method(c, receiver)
	}}, true
}

func (r *renderer) ownItem(v, key Value) (Value, bool) {
	if d, ok := v.(*Dict); ok {
		if l, isList := key.(*list); is[*Dict](key) || isList && !l.isTuple() {
			return nil, false
		}
		return d.get(key)
	}
	index, ok := asInt(key)
	if l, isList := v.(*list); !ok || !is[Text](v) && (!isList || !l.canIndex()) {
		return nil, false
	}
	size := length(v)
	if index < 0 {
		index += size
	}
	if t, ok := v.(Text); ok {
		r.read(t)
		return t.sliceCharacters(index, index+1), 0 <= index && index < size
	}
	if index < 0 || index >= size {
		return nil, false
	}
	return v.(*list).items[index], true
}

// path follows a filter's attribute argument, such as "function.name" or 0.
func (r *renderer) path(v, attribute Value) Value {
	names, ok := attribute.(Text)
	if !ok {
		return r.item(v, attribute)
	}
	for name := range strings.SplitSeq(names.s, ".") {
		r.spend(1)
		if index, err := strconv.ParseUint(name, 10, 31); err == nil {
			v = r.item(v, int(index))
		} else {
			v = r.item(v, Trusted(name))
		}
	}
	return v
}

// slice is v[start:end:step].
func (r *renderer) slice(v, start, end, step Value) Value {
	t, isText := v.(Text)
	l, isList := v.(*list)
	if !isText && (!isList || !l.canIndex()) {
		failType(v, "a string or a list to slice")
	}
	r.read(v)
	first, last, stride := sliceBounds(length(v), start, end, step)
	if isText && stride == 1 {
		return t.sliceCharacters(first, max(first, last))
	}
	items := r.iterate(v)
	var picked []Value
	for i := first; stride > 0 && i < last || stride < 0 && i > last; i += stride {
		picked = append(picked, items[i])
	}
	switch {
	case isText:
		return r.join(picked, Text{})
	case l.isTuple():
		return r.made(newTuple(picked...))
	}
	return r.made(&list{l.kind, picked})
}

// sliceBounds resolves omitted and negative bounds as Python does.
func sliceBounds(size int, start, end, step Value) (first, last, stride int) {
	stride = 1
	if step != nil {
		stride = min(max(needInt(step), -size-1), size+1)
	}
	lowest, highest := 0, size
	first, last = lowest, highest
	switch {
	case stride == 0:
		fail("the step of a slice cannot be zero")
	case stride < 0:
		lowest, highest = -1, size-1
		first, last = highest, lowest
	}
	resolve := func(bound Value, fallback int) int {
		if bound == nil {
			return fallback
		}
		i := needInt(bound)
		if i < 0 {
			i += size
		}
		return min(max(i, lowest), highest)
	}
	return resolve(start, first), resolve(end, last), stride
}

// sliceCharacters takes a range of characters, where slice takes one of bytes.
func (t Text) sliceCharacters(start, end int) Text {
	t = t.from(byteOffset(t.s, start))
	return t.slice(0, byteOffset(t.s, end-start))
}

func byteOffset(s string, characters int) int {
	for offset := range s {
		if characters <= 0 {
			return offset
		}
		characters--
	}
	return len(s)
}
