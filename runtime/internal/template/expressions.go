package template

type expression interface {
	// evaluate is called only by renderer.evaluate, which counts steps and depth.
	evaluate(r *renderer) Value
}

type constant struct{ value Value }

func (e constant) evaluate(*renderer) Value { return e.value }

type variable string

func (e variable) evaluate(r *renderer) Value { return r.lookUp(string(e)) }

type listLiteral struct {
	kind  listKind
	items []expression
}

func (e listLiteral) evaluate(r *renderer) Value {
	items := make([]Value, len(e.items))
	for i, item := range e.items {
		items[i] = r.evaluate(item)
	}
	return r.made(&list{e.kind, items})
}

type dictLiteral struct{ keys, values []expression }

func (e dictLiteral) evaluate(r *renderer) Value {
	d := &Dict{}
	for i := range e.keys {
		key := r.evaluate(e.keys[i])
		r.read(key)
		d.set(key, r.evaluate(e.values[i]))
	}
	return r.made(d)
}

// A capturedBlock is the output of the body of a set or filter tag.
type capturedBlock struct{ body []statement }

func (e *capturedBlock) evaluate(r *renderer) Value {
	return r.capture(func() { r.within(r.scope, func() { r.run(e.body) }) })
}

type conditional struct{ condition, then, otherwise expression }

func (e conditional) evaluate(r *renderer) Value {
	if truth(r.evaluate(e.condition)) {
		return r.evaluate(e.then)
	}
	return r.evaluate(e.otherwise)
}

type unary struct {
	operator string
	operand  expression
}

func (e unary) evaluate(r *renderer) Value {
	v := r.evaluate(e.operand)
	switch e.operator {
	case "not":
		return !truth(v)
	case "-":
		return arithmetic("*", -1, v)
	}
	return arithmetic("*", 1, v)
}

type binary struct {
	operator    string
	left, right expression
}

func (e binary) evaluate(r *renderer) Value {
	left := r.evaluate(e.left)
	if e.operator == "and" || e.operator == "or" {
		if truth(left) == (e.operator == "or") {
			return left
		}
		return r.evaluate(e.right)
	}
	return r.operate(e.operator, left, r.evaluate(e.right))
}

// A comparison is a chain such as a < b <= c.
type comparison struct {
	first expression
	links []link
}

type link struct {
	operator string
	operand  expression
}

func (e comparison) evaluate(r *renderer) Value {
	left := r.evaluate(e.first)
	for _, l := range e.links {
		right := r.evaluate(l.operand)
		if !r.holds(l.operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

type attribute struct {
	subject expression
	name    string
}

func (e attribute) evaluate(r *renderer) Value { return r.attribute(r.evaluate(e.subject), e.name) }

type subscript struct{ subject, key expression }

func (e subscript) evaluate(r *renderer) Value {
	return r.item(r.evaluate(e.subject), r.evaluate(e.key))
}

type sliceExpression struct{ subject, start, end, step expression }

func (e sliceExpression) evaluate(r *renderer) Value {
	return r.slice(r.evaluate(e.subject), r.evaluate(e.start), r.evaluate(e.end), r.evaluate(e.step))
}

type callExpression struct {
	callee    expression
	arguments []argument
}

func (e callExpression) evaluate(r *renderer) Value {
	switch callee := r.evaluate(e.callee).(type) {
	case *function:
		return callee.run(r.prepare(e.arguments))
	case *loop:
		return callee.recurse(r.prepare(e.arguments))
	default:
		failType(callee, "something to call")
		return nil
	}
}

type filterExpression struct {
	name      string
	subject   expression
	arguments []argument
}

func (e filterExpression) evaluate(r *renderer) Value {
	subject := r.evaluate(e.subject)
	return applyFilter(e.name, r.prepare(e.arguments), subject)
}

type testExpression struct {
	name      string
	negated   bool
	subject   expression
	arguments []argument
}

func (e testExpression) evaluate(r *renderer) Value {
	subject := r.evaluate(e.subject)
	return applyTest(e.name, r.prepare(e.arguments), subject) != e.negated
}
