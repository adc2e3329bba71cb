package template

type filter func(c call, v Value) Value

func applyFilter(name string, c call, v Value) Value {
	f := findFilter(name)
	if f == nil {
		fail("the filter %.40q is not supported", name)
	}
	c.spend(1)
	c.read(v)
	if name == "default" || name == "d" { // it makes nothing, and its subject is often large
		return f(c, v)
	}
	return c.made(f(c, v))
}

func findFilter(name string) filter {
	switch name {
	case "default", "d":
		return orDefault
	case "length", "count":
		return func(_ call, v Value) Value { return length(v) }
	case "attr":
		return onlyAttribute
	case "tojson":
		return toJSON
	case "from_json":
		return fromJSON
	case "abs":
		return absolute
	case "int":
		return toInt
	case "float":
		return toFloat
	case "round":
		return round
	}
	if f := findTextFilter(name); f != nil {
		return func(c call, v Value) Value { return f(c, c.text(v)) }
	}
	return findListFilter(name)
}

func orDefault(c call, v Value) Value {
	if is[undefined](v) || c.flag(1, "boolean") && !truth(v) {
		return c.get(0, "default_value", Text{})
	}
	return v
}

func onlyAttribute(c call, v Value) Value {
	mustExist(v)
	name := needText(c.need(0, "name")).s
	if member, ok := ownAttribute(v, name); ok {
		return member
	}
	return undefined{name}
}
