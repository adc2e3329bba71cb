package template

import "slices"

// transformers' sandbox refuses the methods that change a list or a dict. They
// work here, since templates in GGUF files are often written for engines that allow them.

func findDictMethod(name string) func(call, *Dict) Value {
	switch name {
	case "get":
		return func(c call, d *Dict) Value {
			if v, ok := d.get(c.need(0, "")); ok {
				return v
			}
			return c.get(1, "", nil)
		}
	case "keys":
		return func(c call, d *Dict) Value { return c.made(&list{dictKeys, slices.Clone(d.keys)}) }
	case "values":
		return func(c call, d *Dict) Value { return c.made(&list{dictValues, slices.Clone(d.values)}) }
	case "items":
		return func(c call, d *Dict) Value { c.made(d); return &list{dictItems, d.pairs()} }
	case "copy":
		return func(c call, d *Dict) Value { return c.made(d.clone()) }
	case "update":
		return func(c call, d *Dict) Value { d.Update(makeDict(c)); return nil }
	}
	return nil
}

func findListMethod(l *list, name string) func(call, *list) Value {
	switch {
	case name == "index" && l.canIndex():
		return listIndex
	case name == "count" && l.canIndex():
		return listCount
	case l.kind != plainList:
		return nil
	case name == "copy":
		return func(c call, l *list) Value { return c.made(List(slices.Clone(l.items)...)) }
	case name == "append":
		return func(c call, l *list) Value { l.items = grow(l.items, c.need(0, "")); return nil }
	case name == "extend":
		return listExtend
	case name == "pop":
		return listPop
	}
	return nil
}

func listIndex(c call, l *list) Value {
	i := c.indexOf(l.items, c.need(0, ""))
	if i < 0 {
		fail("index: the value is not in the list")
	}
	return i
}

func listCount(c call, l *list) Value {
	count := 0
	for _, item := range l.items {
		if c.equal(item, c.need(0, "")) {
			count++
		}
	}
	return count
}

func listExtend(c call, l *list) Value {
	for _, item := range c.iterate(c.made(c.need(0, ""))) {
		l.items = grow(l.items, item)
	}
	return nil
}

func listPop(c call, l *list) Value {
	i := needInt(c.get(0, "", -1))
	if i < 0 {
		i += len(l.items)
	}
	if i < 0 || i >= len(l.items) {
		fail("pop: the list has no such item")
	}
	c.spend(len(l.items))
	item := l.items[i]
	l.items = slices.Concat(l.items[:i], l.items[i+1:]) // a copy, because a loop may be reading the old one
	return item
}
