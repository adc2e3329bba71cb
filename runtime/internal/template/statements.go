package template

// A statement is an action and the line that errors in it name.
type statement struct {
	line int
	action
}

type action interface {
	execute(r *renderer) flow
}

// A flow says how execution goes on after a statement. The tags break and
// continue are nothing but their flow.
type flow uint8

const (
	proceed flow = iota
	breakLoop
	continueLoop
)

func (f flow) execute(*renderer) flow { return f }

type printStatement struct{ value expression }

func (s printStatement) execute(r *renderer) flow {
	r.write(r.text(r.evaluate(s.value)))
	return proceed
}

type ifStatement struct {
	branches  []branch
	otherwise []statement
}

type branch struct {
	line      int
	condition expression
	body      []statement
}

func (s ifStatement) execute(r *renderer) flow {
	for _, b := range s.branches {
		if r.line = b.line; truth(r.evaluate(b.condition)) {
			return r.run(b.body)
		}
	}
	return r.run(s.otherwise)
}

type setStatement struct {
	target target
	value  expression
}

func (s setStatement) execute(r *renderer) flow {
	s.target.assign(r, r.evaluate(s.value))
	return proceed
}

type withStatement struct {
	assignments []setStatement
	body        []statement
}

func (s withStatement) execute(r *renderer) (f flow) {
	values := make([]Value, len(s.assignments))
	for i, a := range s.assignments {
		values[i] = r.evaluate(a.value)
	}
	r.within(r.scope, func() {
		for i, a := range s.assignments {
			a.target.assign(r, values[i])
		}
		f = r.run(s.body)
	})
	return f
}

// A target is a name, an attribute of the namespace with that name, or a tuple of parts.
type target struct {
	name, attribute string
	parts           []target
}

func (t target) assign(r *renderer, v Value) {
	r.spend(1)
	switch {
	case t.parts != nil:
		items := r.iterate(v)
		if len(items) != len(t.parts) {
			fail("cannot unpack %d values into %d names", len(items), len(t.parts))
		}
		for i, part := range t.parts {
			part.assign(r, items[i])
		}
	case t.attribute != "":
		n, ok := r.lookUp(t.name).(*namespace)
		if !ok {
			fail("cannot assign to %s.%s, because %[1]s is not a namespace", t.name, t.attribute)
		}
		n.attributes.Set(t.attribute, v)
	default:
		r.scope.set(t.name, v)
	}
}
