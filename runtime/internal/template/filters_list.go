package template

import "slices"

func findListFilter(name string) filter {
	switch name {
	case "list":
		return func(c call, v Value) Value { return List(slices.Clone(c.iterate(v))...) }
	case "items":
		return mappingItems
	case "first":
		return first
	case "last":
		return last
	case "reverse":
		return reverse
	case "join":
		return func(c call, v Value) Value {
			return c.join(c.pluck(c.iterate(v), c.get(1, "attribute", nil), nil), c.text(c.get(0, "d", Text{})))
		}
	case "sum":
		return sum
	case "map":
		return mapItems
	case "select", "reject", "selectattr", "rejectattr":
		return selection(name == "select" || name == "selectattr", name == "selectattr" || name == "rejectattr")
	case "batch":
		return batch
	case "sort":
		return sortItems
	case "dictsort":
		return sortMapping
	case "min":
		return extreme(-1)
	case "max":
		return extreme(+1)
	case "unique":
		return unique
	case "groupby":
		return groupBy
	}
	return nil
}

func mappingItems(c call, v Value) Value {
	if is[undefined](v) {
		return &list{kind: generator}
	}
	return &list{generator, needDict(c.made(v)).pairs()}
}

func first(c call, v Value) Value {
	if l, ok := v.(*list); ok && l.kind == generator && len(l.items) > 0 {
		item := l.items[0]
		l.items = l.items[1:]
		return item
	}
	return c.item(c.indexable(v), 0)
}

func last(c call, v Value) Value { return c.item(c.indexable(v), -1) }

func (r *renderer) indexable(v Value) Value {
	if is[Text](v) {
		return v
	}
	return newTuple(r.iterate(v)...)
}

func reverse(c call, v Value) Value {
	reversed := c.slice(c.indexable(v), nil, nil, -1)
	if l, ok := reversed.(*list); ok {
		l.kind = generator
		if source, ok := v.(*list); ok && source.kind == generator {
			l.kind = plainList // Python cannot walk a generator backward, so Jinja makes a list
		}
	}
	return reversed
}

func (r *renderer) join(items []Value, separator Text) Text {
	r.spend(len(items))
	var b builder
	for i, item := range items {
		if i > 0 {
			b.write(separator)
		}
		b.write(r.text(item))
	}
	return b.text()
}

// pluck takes an attribute, unless that is nil, of each item. A fallback other than nil replaces missing ones.
func (r *renderer) pluck(items []Value, attribute, fallback Value) []Value {
	if attribute == nil {
		return items
	}
	r.spend(len(items))
	plucked := make([]Value, len(items))
	for i, item := range items {
		if plucked[i] = r.path(item, attribute); is[undefined](plucked[i]) && fallback != nil {
			plucked[i] = fallback
		}
	}
	return plucked
}

func sum(c call, v Value) Value {
	total := c.get(1, "start", 0)
	for _, item := range c.pluck(c.iterate(v), c.get(0, "attribute", nil), nil) {
		c.spend(1)
		total = c.operate("+", total, item)
	}
	return total
}

// iterateLoosely is for map and select, which take any false value, even none, as empty.
func (r *renderer) iterateLoosely(v Value) []Value {
	if !truth(v) {
		return nil
	}
	return r.iterate(v)
}

func mapItems(c call, v Value) Value {
	items := c.iterateLoosely(v)
	if len(c.positional) == 0 {
		return &list{generator, c.pluck(items, c.need(0, "attribute"), c.get(1, "default", nil))}
	}
	c.enter()
	defer c.leave()
	mapped := make([]Value, len(items))
	for i, item := range items {
		c.read(c.positional...)
		c.read(c.named.values...)
		mapped[i] = applyFilter(needText(c.positional[0]).s, c.shift(1), item)
	}
	return &list{generator, mapped}
}

// selection makes the filters that keep the items for which a test, of the item or of an attribute, gives want.
func selection(want, byAttribute bool) filter {
	return func(c call, v Value) Value {
		items := c.iterateLoosely(v)
		subjects := items
		if byAttribute {
			subjects, c = c.pluck(items, c.need(0, ""), nil), c.shift(1)
		}
		c.spend(len(items))
		var kept []Value
		for i, subject := range subjects {
			passes := truth(subject)
			if len(c.positional) > 0 {
				passes = applyTest(needText(c.positional[0]).s, c.shift(1), subject)
			}
			if passes == want {
				kept = append(kept, items[i])
			}
		}
		return &list{generator, kept}
	}
}

func batch(c call, v Value) Value {
	size, filler := needInt(c.need(0, "linecount")), c.get(1, "fill_with", nil)
	if size < 1 {
		fail("a batch cannot hold %d items", size)
	}
	var batches []Value
	for chunk := range slices.Chunk(c.iterate(v), size) {
		chunk = slices.Clone(chunk)
		for filler != nil && len(chunk) < size {
			chunk = grow(chunk, filler)
		}
		batches = append(batches, c.made(List(chunk...)))
	}
	return &list{generator, batches}
}
