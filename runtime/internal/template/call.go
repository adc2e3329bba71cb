package template

// An argument is positional if it has no name. The names * and ** spread a list and a dict.
type argument struct {
	name  string
	value expression
}

// A call holds the evaluated arguments of a function, filter or test.
type call struct {
	*renderer
	positional []Value
	named      *Dict
}

func (r *renderer) prepare(arguments []argument) call {
	c := call{renderer: r, named: &Dict{}}
	for _, a := range arguments {
		v := r.evaluate(a.value)
		r.read(v)
		switch a.name {
		case "":
			c.positional = append(c.positional, v)
		case "*":
			c.positional = append(c.positional, r.iterate(r.made(v))...)
		case "**":
			c.named.Update(needDict(r.made(v)))
		default:
			r.spend(objectSteps)
			c.named.Set(a.name, v)
		}
	}
	return c
}

// get returns the argument at a position or with a name, or else the fallback.
// An argument that Python takes only by position has the empty name.
func (c call) get(position int, name string, fallback Value) Value {
	if position < len(c.positional) {
		return c.positional[position]
	}
	if v, ok := c.named.Get(name); ok && name != "" {
		return v
	}
	return fallback
}

// need returns an argument that has no default.
func (c call) need(position int, name string) Value {
	type absent struct{}
	v := c.get(position, name, absent{})
	if is[absent](v) {
		fail("argument %d of a call is missing", position+1)
	}
	return v
}

// flag returns an argument that is false by default.
func (c call) flag(position int, name string) bool { return truth(c.get(position, name, false)) }

// shift returns the call without its first count arguments.
func (c call) shift(count int) call {
	c.positional = c.positional[min(count, len(c.positional)):]
	return c
}

// A macro is also the expression that makes it a function of the current scope.
type macro struct {
	name                      string
	parameters                []parameter
	body                      []statement
	takesVarargs, takesKwargs bool
}

type parameter struct {
	name     string
	fallback expression // may be nil
}

func (m *macro) evaluate(r *renderer) Value {
	r.spend(4 * objectSteps) // the function keeps its scope alive
	home := r.scope
	return &function{m.name, func(c call) (output Value) {
		line := r.line
		r.within(home, func() {
			m.bind(c)
			output = r.capture(func() { r.run(m.body) })
		})
		r.line = line
		return output
	}}
}

// bind sets the macro's parameters in the current scope.
func (m *macro) bind(c call) {
	c.spend(len(m.parameters) + len(c.named.keys))
	taken := map[string]bool{"caller": true}
	if caller, ok := c.named.Get("caller"); ok {
		c.scope.set("caller", caller)
	}
	for i, p := range m.parameters {
		c.scope.set(p.name, c.get(i, p.name, undefined{p.name}))
		taken[p.name] = i >= len(c.positional)
	}
	// A default can read any other parameter, so the given ones are all set first.
	for i, p := range m.parameters {
		if _, named := c.named.Get(p.name); p.fallback != nil && !named && i >= len(c.positional) {
			c.scope.set(p.name, c.evaluate(p.fallback))
		}
	}
	varargs, kwargs := c.shift(len(m.parameters)).positional, &Dict{}
	for i, key := range c.named.keys {
		if !taken[needText(key).s] {
			kwargs.set(key, c.named.values[i])
		}
	}
	if m.takesVarargs {
		c.scope.set("varargs", newTuple(varargs...))
	} else if len(varargs) > 0 {
		fail("the macro %s takes at most %d arguments", m.name, len(m.parameters))
	}
	if m.takesKwargs {
		c.scope.set("kwargs", kwargs)
	} else if len(kwargs.keys) > 0 {
		fail("the macro %s takes no argument %.40q", m.name, kwargs.keys[0])
	}
}
