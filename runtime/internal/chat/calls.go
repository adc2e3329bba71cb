package chat

import (
	g "mkbundle/runtime/internal/grammar"
)

// A callSet is the calls that a reply may make.
type callSet struct {
	names     []string
	arguments []*g.Expr
	most      int
	optional  bool
}

// newCallSet holds tools to their schemas. If those are too much together, only
// the strict ones keep theirs, and the others take any object.
func newCallSet(tools []tool, notation g.Notation) (c callSet, err error) {
	if c, err = translateTools(tools, notation, nil); err == nil {
		return c, nil
	}
	anyObject, err := new(g.ParameterReader).Read(g.JSONObject().Schema, false)
	if err != nil {
		return c, err
	}
	return translateTools(tools, notation, anyObject)
}

func translateTools(tools []tool, notation g.Notation, unlessStrict *g.Parameters) (c callSet, err error) {
	writer := g.NewArguments(notation)
	for _, t := range tools {
		if unlessStrict != nil && !t.strict {
			t.parameters = unlessStrict
		}
		arguments, err := writer.Expr(t.parameters)
		if err != nil {
			return c, t.fault(err)
		}
		c.names, c.arguments = append(c.names, t.name), append(c.arguments, arguments)
	}
	return c, nil
}

// each matches a tool's name, then between, then its arguments.
func (c callSet) each(between ...*g.Expr) *g.Expr {
	shared := g.Shared(g.Sequence(between...))
	ways := make([]*g.Expr, len(c.names))
	for i, name := range c.names {
		ways[i] = g.Sequence(g.Text(name), shared, c.arguments[i])
	}
	return g.Shared(g.Choice(ways...))
}

// several matches as many calls as are allowed.
func (c callSet) several(call, separator *g.Expr) *g.Expr {
	more := g.Unbounded
	if c.most != g.Unbounded {
		more = c.most - 1
	}
	call = g.Shared(call)
	return g.Sequence(call, g.Repeat(g.Sequence(separator, call), 0, more))
}

// blank is bounded, or a model that wants to say something else pads forever.
func blank() *g.Expr { return g.Repeat(g.AnyOf(" \n"), 0, 4) }

// object matches {"name": "NAME", "KEY": ARGUMENTS without the braces.
func (c callSet) object(key string) *g.Expr {
	colon := g.Sequence(g.Text(":"), g.Optional(g.Text(" ")))
	return g.Sequence(g.Text(`"name"`), colon, g.Text(`"`), c.each(g.Text(`",`), blank(), g.Text(`"`+key+`"`), colon))
}

func hermesCalls(c callSet) *g.Expr {
	return c.several(g.Sequence(
		g.Marker(callOpen), blank(), g.Text("{"), blank(), c.object("arguments"), blank(), g.Text("}"), blank(), g.Marker(callClose),
	), blank())
}

func xmlCalls(c callSet) *g.Expr {
	// Qwen3-Coder often leaves out the outer element, or its start.
	return c.several(g.Sequence(
		g.Optional(g.Marker(callOpen), g.Text("\n")),
		g.Text(xmlOpen), c.each(g.Text(">\n")), g.Text(xmlClose),
		g.Optional(g.Text("\n"), g.Marker(callClose)),
	), blank())
}

func llamaCalls(c callSet) *g.Expr {
	// The spaces are fixed, because the parser knows a call by them.
	start := g.Choice(g.Text(`{"name": "`), g.Text(`{"type": "function", "name": "`))
	return g.Sequence(g.Optional(g.Marker(pythonTag)), start, c.each(g.Text(`", "parameters": `)), g.Text("}"))
}

func callID() *g.Expr {
	return g.Repeat(g.AnyOf("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"), 9, 9)
}

// listCalls is for the formats that put all calls in one list, after any of the opening markers.
func listCalls(call func(callSet) *g.Expr, end string, opens ...string) func(callSet) *g.Expr {
	return func(c callSet) *g.Expr {
		calls := c.several(call(c), g.Sequence(g.Text(","), blank()))
		if c.optional {
			calls = g.Optional(calls) // these models decline with an empty list
		}
		markers := make([]*g.Expr, len(opens))
		for i, open := range opens {
			markers[i] = g.Marker(open)
		}
		list := g.Sequence(g.Choice(markers...), blank(), g.Text("["), blank(), calls, blank(), g.Text("]"))
		if end == "" {
			return list
		}
		return g.Sequence(list, g.Optional(blank(), g.Marker(end)))
	}
}

// namedCall matches {"name": "NAME", "arguments": ARGUMENTS}, with any id of Mistral's.
func namedCall(c callSet) *g.Expr {
	id := g.Optional(g.Text(`, "id": "`), callID(), g.Text(`"`))
	return g.Sequence(g.Text("{"), blank(), c.object("arguments"), id, blank(), g.Text("}"))
}

// keyedCall matches {"NAME": ARGUMENTS}.
func keyedCall(c callSet) *g.Expr {
	return g.Sequence(g.Text("{"), blank(), g.Text(`"`), c.each(g.Text(`":`), g.Optional(g.Text(" "))), blank(), g.Text("}"))
}

// pythonCall matches NAME(KEY=VALUE, ...).
func pythonCall(c callSet) *g.Expr { return c.each() }

func mistralCalls(c callSet) *g.Expr {
	call := c.each(g.Optional(g.Marker(mistralID), callID()), g.Marker(mistralArguments))
	return c.several(g.Sequence(g.Marker(mistralOpen), call), g.Sequence())
}

func gemmaCalls(c callSet) *g.Expr {
	return c.several(g.Sequence(g.Marker(gemmaOpen), g.Text("call:"), c.each(), g.Marker(gemmaClose)), g.Sequence())
}
