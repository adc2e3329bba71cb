package template

import "slices"

// A Dict is a Python dict: it keeps its keys in the order they were first set.
// The zero value is empty and ready to use.
type Dict struct {
	keys, values []Value
	positions    map[any]int
}

// Set assigns to a trusted key.
func (d *Dict) Set(key string, value Value) { d.set(Trusted(key), value) }

// Update copies all entries of other into d.
func (d *Dict) Update(other *Dict) {
	for i, key := range other.keys {
		d.set(key, other.values[i])
	}
}

// Get returns the value of a key.
func (d *Dict) Get(key string) (Value, bool) {
	if i, ok := d.positions[key]; ok {
		return d.values[i], true
	}
	return nil, false
}

func (d *Dict) get(key Value) (Value, bool) {
	if i, ok := d.positions[identity(key)]; ok {
		return d.values[i], true
	}
	return nil, false
}

func (d *Dict) set(key, value Value) {
	id := identity(key)
	if i, ok := d.positions[id]; ok {
		d.values[i] = value
		return
	}
	if d.positions == nil {
		d.positions = map[any]int{}
	}
	d.positions[id] = len(d.keys)
	d.keys, d.values = grow(d.keys, key), append(d.values, value)
}

func (d *Dict) clone() *Dict {
	clone := &Dict{}
	clone.Update(d)
	return clone
}

func (d *Dict) pairs() []Value {
	pairs := make([]Value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = newTuple(key, d.values[i])
	}
	return pairs
}

const maxKeyItems = 7

func (l *list) canBeKey() bool {
	return l.isTuple() && len(l.items) <= maxKeyItems && !slices.ContainsFunc(l.items, is[*list])
}

// identity returns a Go map key that is equal for equal values, as 1, 1.0 and true are.
func identity(key Value) any {
	switch key := key.(type) {
	case Text:
		return key.s
	case bool:
		return needInt(key)
	case float64:
		if i, ok := truncate(key); ok && float64(i) == key {
			return i
		}
	case undefined:
		return undefined{}
	case *list:
		if !key.canBeKey() {
			fail("this %s cannot be a key: only a flat tuple of up to %d items can", key.kind, maxKeyItems)
		}
		var parts [1 + maxKeyItems]any
		parts[0] = len(key.items)
		for i, item := range key.items {
			parts[i+1] = identity(item)
		}
		return parts
	case *Dict:
		fail("a dict cannot be a key")
	}
	return key
}
