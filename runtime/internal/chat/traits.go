package chat

import (
	"encoding/json"
	"errors"
	"strings"
)

// traits is what a template can do, found by trying it.
type traits struct {
	dialect *dialect
	tags    *tags // nil if the model does not reason between tags

	refusesSystem bool
	showsSystem   bool // at the start
	showsLate     bool // a system message within the conversation
}

const (
	probeID    = "a1b2c3d4e"
	probeText  = "probe-instructions"
	probeTools = `[{"type": "function", "function": {"name": "probe", "description": "` + probeText + `", "parameters":
		{"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}]`
)

func (f *Formatter) probe() *traits {
	system, user, assistant := Message{Role: "system", Content: probeText}, Message{Role: "user", Content: "Hi"}, Message{Role: "assistant", Content: "Hi"}
	call := Message{Role: "assistant", ToolCalls: []ToolCall{{probeID, "probe", `{"key": "value"}`}}}
	result := Message{Role: "tool", Content: "result", ToolCallID: probeID, Name: "probe"}

	t := &traits{}
	withCall, _ := f.Render(Request{Messages: []Message{user, call, result}, Tools: json.RawMessage(probeTools)})
	if !strings.Contains(withCall, probeText) {
		withCall = "" // the model would not learn of the tools
	}
	if t.dialect = chooseDialect(f.source, withCall); t.dialect != harmony {
		t.tags = chooseTags(f.source, f.vocabulary)
	}
	text, err := f.Render(Request{Messages: []Message{system, user}})
	t.showsSystem = strings.Contains(text, probeText)
	if errors.Is(err, errRefused) {
		_, err = f.Render(Request{Messages: []Message{user}})
		t.refusesSystem = err == nil
	}
	text, _ = f.Render(Request{Messages: []Message{user, assistant, system, user}})
	t.showsLate = strings.Contains(text, probeText)
	return t
}
