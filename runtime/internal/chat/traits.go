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

	refusesSystem   bool
	showsSystem     bool // at the start
	showsLate       bool // a system message within the conversation, beside the first
	losesSystem     bool // when a call's result comes last
	alternates      bool // demands that the user and the assistant take turns
	needsWholeTools bool // fails on one without a description or parameters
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
	render := func(tools string, messages ...Message) (string, error) {
		return f.Render(Request{Messages: messages, Tools: json.RawMessage(tools)})
	}
	shown := func(messages ...Message) int {
		text, _ := render("", messages...)
		return strings.Count(text, probeText)
	}
	refuses := func(messages ...Message) bool {
		_, err := render("", messages...)
		return errors.Is(err, errRefused)
	}

	t := &traits{}
	withCall, _ := render(probeTools, user, call, result)
	if !strings.Contains(withCall, probeText) {
		withCall = "" // the model would not learn of the tools
	}
	if t.dialect = chooseDialect(f.source, withCall); t.dialect != harmony {
		t.tags = chooseTags(f.source, f.vocabulary)
	}
	_, err := render(`[{"type": "function", "function": {"name": "probe"}}]`, user)
	t.needsWholeTools = err != nil

	t.showsSystem = shown(system, user) > 0
	t.showsLate = shown(system, user, assistant, system, user) > shown(system, user)
	t.losesSystem = t.showsSystem && t.dialect.manual == nil && shown(system, user, call, result) == 0
	if !refuses(user) {
		t.refusesSystem, t.alternates = refuses(system, user), refuses(user, user)
	}
	return t
}
