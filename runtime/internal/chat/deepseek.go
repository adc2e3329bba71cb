package chat

import (
	"slices"
	"strings"

	g "mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/template"
)

const (
	// deepSeekStem is enough to start the calls. The distilled models have no
	// tokens for the markers, and would misspell the rest without the grammar.
	deepSeekStem = "<｜tool"

	deepSeekOpen, deepSeekClose         = deepSeekStem + "▁calls▁begin｜>", deepSeekStem + "▁calls▁end｜>"
	deepSeekCallOpen, deepSeekCallClose = deepSeekStem + "▁call▁begin｜>", deepSeekStem + "▁call▁end｜>"
	deepSeekSeparator                   = deepSeekStem + "▁sep｜>"
)

var deepSeekMarkers = []string{deepSeekOpen, deepSeekClose, deepSeekCallOpen, deepSeekCallClose, deepSeekSeparator}

// A deepSeekCall is the markers and texts that come before a call's name, before its arguments and after them.
type deepSeekCall struct {
	name, arguments, end []string
	separator            string // of two calls
}

var (
	deepSeek3Call = deepSeekCall{
		[]string{deepSeekCallOpen, "function", deepSeekSeparator}, []string{"\n```json\n"}, []string{"\n```", deepSeekCallClose}, "\n",
	}
	deepSeek31Call = deepSeekCall{[]string{deepSeekCallOpen}, []string{deepSeekSeparator}, []string{deepSeekCallClose}, ""}
)

func (d deepSeekCall) calls(c callSet) *g.Expr {
	markers := func(texts []string) *g.Expr {
		items := make([]*g.Expr, len(texts))
		for i, text := range texts {
			items[i] = g.Marker(text)
		}
		return g.Sequence(items...)
	}
	call := g.Sequence(markers(d.name), c.each(markers(d.arguments)), markers(d.end))
	return g.Sequence(g.Marker(deepSeekOpen), c.several(call, blank()), g.Marker(deepSeekClose))
}

func (d deepSeekCall) writer() callWriter {
	pattern := strings.Join(slices.Concat(d.name, []string{"%s"}, d.arguments, []string{"%s"}, d.end), "")
	return callWriter{deepSeekOpen + "%s" + deepSeekClose, d.separator, func(c ToolCall) template.Text {
		return fill(pattern, template.Untrusted(c.Name), template.Untrusted(c.object()))
	}}
}

const deepSeekInstructions = `## Tools
You have access to the following tools:
%s

To call tools, use exactly this format, with each call's arguments as JSON:
%s`

func (d deepSeekCall) describe(system *Message, tools string) {
	example := d.writer().write([]ToolCall{{Name: "tool_name", Arguments: `{"parameter": "value"}`}})
	system.added = fill(deepSeekInstructions, template.Untrusted(tools), example)
}
