package gpu

import "mkbundle/runtime/internal/op"

// The geometry of kernels/cuda/experts.cuh.
const routeThreads, routeRows = 64, 2

// A mixture is an Experts op. Its products run on places: a row for each choice
// of an expert.
type mixture struct {
	*op.Experts
	program *program
	in, out *value
	// routes is nil where the mixture has taken over its Route.
	routes          *value
	router          router
	next            *operand
	choices, shares *temporary
	// expand is the gate and the up product, or one that is both.
	expand []*product
	hidden *value
	down   *product
}

// sorts tells whether a batch is large enough for the choices of one expert to
// share a reading of its weights.
func sorts(rows int) bool { return rows > fewRows }

// placesFor and sharesFor leave the room that sort_choices wants.
func placesFor(f *op.Experts, rows int) int {
	if sorts(rows) {
		return roundUp(rows*f.Used+f.Count, 2)
	}
	return rows * f.Used
}

func sharesFor(f *op.Experts, rows, tokens int) int {
	if sorts(rows) {
		return rows*f.Used/tokens + f.Count
	}
	return rows * f.Used
}

// shareTokens returns how many of an expert's tokens a block takes. Experts are used
// unevenly, so by default a panel has room for half again as many as the average.
func (m *mixture) shareTokens(rows int) int {
	if !sorts(rows) {
		return 1
	}
	tokens, chosen := min(rows, rows*m.Used*3/(2*m.Count)), m.program.chosen
	if chosen.is(expertPanel, "narrow") {
		tokens /= 2
	}
	return chosen.panelFor(tokens)
}

// A router is a Route with its scores, or zero.
type router struct {
	*op.Route
	scores *value
	bias   *buffer
}

func (l *lowering) router(o *op.Op) router {
	f := o.Func.(*op.Route)
	return router{f, l.read(o.In[0]), l.vector(f.Bias)}
}

func (t router) args() routerArgs {
	if t.Route == nil {
		return routerArgs{}
	}
	return routerArgs{t.scores.floats.at(), t.bias.at(), flag(t.Sigmoid), flag(t.Normalize), int32(t.Groups), int32(t.UsedGroups), t.Scale}
}

// route leaves the choosing to the Experts that alone need it, which saves a launch.
func (l *lowering) route(o *op.Op) {
	if reader := onlyReader[*op.Experts](l, o.Out); reader != nil && reader.In[1] == o.Out && reader.Func.(*op.Experts).Count == o.In[0].Width {
		l.waiting[o.Out.ID] = o
		return
	}
	t, out := l.router(o), l.define(o.Out)
	l.emit(o, func(r *recorder) {
		launch(r, route, grid{divideUp(r.rows, routeRows), 1, 1}, routeThreads, &mixtureArgs{
			router: t.args(), routes: out.floats.at(), rowCount: int32(r.rows), experts: int32(t.scores.Width), used: int32(t.Used),
		})
	})
}

// bankProduct multiplies rows at places by one of count members of each bank.
func (l *lowering) bankProduct(in, out *value, count int, banks ...*op.Bank) *product {
	p := &product{program: l.program, in: in, operand: l.operand(in, banks[0].Weights.Type)}
	for _, b := range banks {
		p.factors = append(p.factors, l.factor(stack{b.Weights, b.First, b.Stride, b.Rows, count}, b.Bias, b.Scales, out))
	}
	return p
}

func (l *lowering) experts(o *op.Op, f *op.Experts) {
	m := &mixture{Experts: f, program: l.program, in: l.read(o.In[0]), out: l.define(o.Out)}
	if route := l.waiting[o.In[1].ID]; route != nil {
		m.router = l.router(route)
	} else {
		m.routes = l.read(o.In[1])
	}
	rows := m.out.capacity
	m.next = l.wantedOperand(m.out)
	m.choices = l.temporary(sizeOf[choiceEntry](rows * f.Used))
	m.shares = l.temporary(sizeOf[shareEntry](max(sharesFor(f, rows, narrowPanel), sharesFor(f, min(rows, fewRows), 1))))

	places := placesFor(f, rows)
	atPlaces := func(width int) *value { return l.newValue(op.Value{Width: width}, places) }
	scattered := &value{Value: op.Value{Width: m.in.Width}, capacity: places} // only ever an operand
	m.hidden = atPlaces(f.Up.Rows)
	m.down = l.bankProduct(m.hidden, atPlaces(m.in.Width), f.Count, &f.Down)
	if f.Gate.Weights != nil && f.Gate.Weights.Type == f.Up.Weights.Type {
		both := l.bankProduct(scattered, m.hidden, f.Count, &f.Gate, &f.Up)
		both.gated, both.activation, both.next = true, f.Activation, m.down.operand
		m.expand = []*product{both}
	} else {
		banks := f.Banks()
		for _, bank := range banks[:len(banks)-1] {
			m.expand = append(m.expand, l.bankProduct(scattered, atPlaces(f.Up.Rows), f.Count, bank))
		}
	}
	l.emit(o, m.record)
}

func (m *mixture) record(r *recorder) {
	rows, tokens := r.rows, m.shareTokens(r.rows)
	args := mixtureArgs{
		router: m.router.args(), rows: m.program.tables.rowsOf(m.out.Value), choices: m.choices.at(),
		rowCount: int32(rows), experts: int32(m.Count), used: int32(m.Used),
		shareCount: int32(sharesFor(m.Experts, rows, tokens)), shareTokens: int32(tokens),
	}
	if m.routes != nil {
		args.routes = m.routes.floats.at()
	}
	deal := dealing{shares: m.shares.at(), blocks: int(args.shareCount), tokens: tokens}
	if !sorts(rows) {
		args.shares = deal.shares
	}
	launch(r, route, grid{divideUp(rows, routeRows), 1, 1}, routeThreads, &args)
	if sorts(rows) {
		args.shares = deal.shares
		r.next.bytes = int(sizeOf[choiceEntry](2 * rows * m.Used))
		launch(r, sortChoices, grid{m.Count, 1, 1}, routeThreads, &args)
	}

	r.rows = placesFor(m.Experts, rows)
	columns := divideUp(m.in.Width, rowColumns)
	for _, p := range m.expand {
		if !r.filled[p.operand] {
			args.in, args.out = m.in.floats.at(), r.operandOnly(p.in, p.operand)
			launch(r, scatterRows, grid{columns, rows * m.Used, 1}, rowThreads, &args)
		}
		p.launch(r, deal)
	}
	if !m.expand[0].gated {
		gate, up := m.expand[0].factors[0].out, m.expand[len(m.expand)-1].factors[0].out
		r.combine(&combineArgs{
			first: up.floats.at(), second: gate.floats.at(), secondWidth: int32(gate.Width),
			out: r.output(m.hidden, m.down.operand), operation: operationGate, activation: int32(m.Activation),
		})
	}
	m.down.launch(r, deal)

	r.rows = rows
	args.in, args.out = m.down.factors[0].out.floats.at(), r.output(m.out, m.next)
	r.next.bytes = int(sizeOf[float32](rowColumns * m.Used))
	launch(r, mixExperts, grid{columns, rows, 1}, rowThreads, &args)
}
