package template

// maxRange is the limit of Jinja's sandbox.
const maxRange = 100_000

func findGlobal(name string) func(call) Value {
	switch name {
	case "range":
		return makeRange
	case "dict":
		return func(c call) Value { return makeDict(c) }
	case "namespace":
		return func(c call) Value { return &namespace{makeDict(c)} }
	case "joiner":
		return makeJoiner
	case "raise_exception":
		return func(c call) Value { panic(fault{&Exception{c.text(c.need(0, "message")).s}}) }
	case "strftime_now":
		return func(c call) Value {
			format := needText(c.need(0, "format"))
			c.spend(len(format.s))
			return c.made(format.derive(strftime(c.now, format.s)))
		}
	}
	return nil
}

func makeRange(c call) Value {
	start, end, step := 0, needInt(c.need(0, "")), needInt(c.get(2, "", 1))
	if len(c.positional) > 1 {
		start, end = end, needInt(c.need(1, ""))
	}
	if step == 0 {
		fail("the step of a range cannot be zero")
	}
	var items []Value
	for i := start; step > 0 && i < end || step < 0 && i > end; i = needInt(arithmetic("+", i, step)) {
		if items = append(items, i); len(items) > maxRange {
			fail("a range is longer than the limit of %d items", maxRange)
		}
	}
	return c.made(&list{rangeList, items})
}

// makeDict takes what Python's dict takes: a mapping or pairs, and keywords.
func makeDict(c call) *Dict {
	d := &Dict{}
	source := c.get(0, "", undefined{})
	if mapping, ok := source.(*Dict); ok {
		d.Update(mapping)
	} else {
		for _, pair := range c.iterate(source) {
			key := c.item(pair, 0)
			c.spend(1)
			c.read(key)
			d.set(key, c.item(pair, 1))
		}
	}
	d.Update(c.named)
	c.made(d)
	return d
}

// makeJoiner returns a function that gives nothing the first time, and the separator after that.
func makeJoiner(c call) Value {
	separator := c.get(0, "sep", Trusted(", "))
	var next Value = Text{}
	return &function{"joiner", func(call) (current Value) {
		current, next = next, separator
		return current
	}}
}
