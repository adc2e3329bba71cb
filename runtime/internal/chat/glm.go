package chat

import (
	"encoding/json"

	g "mkbundle/runtime/internal/grammar"
)

// GLM has no token that ends a turn: the model stops by opening the next one.
const (
	glmAssistant   = "<|assistant|>"
	glmObservation = "<|observation|>"
)

func glm45Markers() []string {
	e := g.GLM.Element()
	return []string{callOpen, callClose, e.Key, e.KeyEnd, e.Value, e.ValueEnd, glmObservation}
}

// glmEnd allows for a file that does not list the marker among the tokens that end a reply.
func glmEnd() *g.Expr { return g.Optional(g.Marker(glmObservation)) }

func glm45Calls(c callSet) *g.Expr {
	call := g.Sequence(g.Marker(callOpen), c.each(g.Optional(g.Text("\n"))), g.Marker(callClose))
	return g.Sequence(c.several(call, blank()), glmEnd())
}

// glm4Calls gives each call a message of its own. Its first line, which is empty before text, names the tool.
func glm4Calls(c callSet) *g.Expr {
	call := c.each(g.Optional(g.Text(" ")), g.Text("\n"))
	return g.Sequence(g.Optional(g.Marker(glmAssistant)), c.several(call, g.Marker(glmAssistant)), glmEnd())
}

func glm4Starts(tools []tool) (starts []string) {
	for _, t := range tools {
		starts = append(starts, t.name+"\n{", t.name+" \n{")
	}
	return starts
}

// glm4History gives calls and results the form that the template knows.
func glm4History(messages []Message) (rewritten []Message) {
	for _, m := range separateCalls(messages) {
		calls := m.ToolCalls
		m.ToolCalls = nil
		if m.Role == "tool" {
			m.Role = "observation"
		}
		if len(calls) == 0 || m.Content != "" {
			rewritten = append(rewritten, m)
		}
		for _, call := range calls {
			name := json.RawMessage(`{"metadata": ` + g.Quote(call.Name) + `}`)
			rewritten = append(rewritten, Message{Role: "assistant", Content: call.object(), Extra: name})
		}
	}
	return rewritten
}
