package template

import "time"

// A renderer is the state of one call of Render.
type renderer struct {
	output       *builder
	scope        *scope
	now          time.Time
	line         int
	steps, depth int
}

// A step is about the work of one expression. Making and reading values cost
// steps too, so that the one limit bounds both time and memory.
const (
	bytesMadePerStep = 16
	bytesReadPerStep = 128
	itemsReadPerStep = 8
	objectSteps      = 4 // for a scope, a boxed string or an entry of a dict
)

func (r *renderer) spend(steps int) {
	if r.steps += steps; r.steps > maxSteps {
		fail("the template takes more than %d steps; shorten the conversation or simplify the template", maxSteps)
	}
}

// made pays for a new value, apart from the values inside it.
func (r *renderer) made(v Value) Value {
	switch v := v.(type) {
	case Text:
		r.spend((len(v.s) + len(v.marks)) / bytesMadePerStep)
	case *list:
		r.spend(objectSteps + 2*len(v.items))
	case *Dict:
		r.spend(2 * objectSteps * (2 + len(v.keys)))
		r.read(v.keys...)
	}
	return v
}

// read pays for a pass over each value.
func (r *renderer) read(values ...Value) {
	r.spend(len(values) / itemsReadPerStep)
	for _, v := range values {
		switch v := v.(type) {
		case Text:
			r.spend(len(v.s) / bytesReadPerStep)
		case *list:
			r.spend(len(v.items) / itemsReadPerStep)
			if v.canBeKey() { // hashing it reads its strings
				r.read(v.items...)
			}
		}
	}
}

// enter and leave go around everything that recurses.
func (r *renderer) enter() {
	r.spend(1)
	if r.depth++; r.depth > maxDepth {
		fail("the template recurses more than %d levels deep", maxDepth)
	}
}

func (r *renderer) leave() { r.depth-- }

func (r *renderer) evaluate(e expression) Value {
	r.enter()
	v := e.evaluate(r)
	r.leave()
	return v
}

// run executes statements until one of them is a break or a continue.
func (r *renderer) run(body []statement) flow {
	r.enter()
	defer r.leave()
	for _, s := range body {
		r.spend(1)
		r.line = s.line
		if f := s.execute(r); f != proceed {
			return f
		}
	}
	return proceed
}

func (r *renderer) write(t Text) {
	r.made(t)
	r.output.write(t)
}

// capture returns what f writes, which does not reach the output.
func (r *renderer) capture(f func()) Text {
	outer := r.output
	r.output = &builder{}
	f()
	captured := r.output.text()
	r.output = outer
	return captured
}

// A scope holds the variables of the template, of a macro call or of one turn of a loop.
type scope struct {
	parent    *scope
	variables map[string]Value
}

func (s *scope) set(name string, v Value) {
	if s.variables == nil {
		s.variables = map[string]Value{}
	}
	s.variables[name] = v
}

// within runs f in a new scope under parent.
func (r *renderer) within(parent *scope, f func()) {
	r.spend(objectSteps)
	outer := r.scope
	r.scope = &scope{parent: parent}
	f()
	r.scope = outer
}

func (r *renderer) lookUp(name string) Value {
	distance := 0
	for s := r.scope; s != nil; s = s.parent {
		if v, ok := s.variables[name]; ok {
			return v
		}
		if distance++; distance%itemsReadPerStep == 0 {
			r.spend(1)
		}
	}
	if run := findGlobal(name); run != nil {
		return &function{name, run}
	}
	return undefined{name}
}
