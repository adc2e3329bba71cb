package server

import (
	"fmt"
	"strings"
	"testing"
)

func TestADeferredToolIsDefinedWhereItIsFound(t *testing.T) {
	w := watch(t, calling("later", `{}`))
	tools := strings.Replace(anthropicTools, "[", `[{"name":"later","description":"Deferred.","defer_loading":true},`, 1)
	w.post(messagesRoute, `{`+hello+`,`+tools+`}`).expect(t, 200, nil)
	w.saw("!Deferred.")
	w.post(messagesRoute, `{"messages":[{"role":"user","content":[{"type":"tool_reference","tool_name":"later"}]}],`+tools+`}`).expect(t, 200, has{"content.name": "later"})
	w.saw(`The tool later can now be called. {"name":"later","description":"Deferred."}`)
	w.post(messagesRoute, `{`+hello+`,`+strings.Replace(tools, "[", `[{"type":"tool_search_tool_regex_20251119"},`, 1)+`}`).expect(t, 200, nil)
	w.saw("Deferred.")
}

func TestContextEdits(t *testing.T) {
	w := watch(t, &parrot{template: "{% for m in messages %}{{ m.reasoning_content }} {{ m.content }} {% endfor %}"})
	request := func(edits string, padding int) string {
		var turns []string
		for i, name := range []string{"find", "keep", "find", "find"} {
			turns = append(turns, fmt.Sprintf(`{"role":"user","content":"q"},
				{"role":"assistant","content":[{"type":"thinking","thinking":"thought%d"},{"type":"tool_use","id":"%[1]d","name":%q,"input":{"z":"input%[1]d"}}]},
				{"role":"user","content":[{"type":"tool_result","tool_use_id":"%[1]d","content":"result%[1]d%[3]s"}]}`, i, name, strings.Repeat("7", padding)))
		}
		return `{"messages":[` + strings.Join(turns, ",") + `],"context_management":{"edits":[` + edits + `]}`
	}
	const tools, thinking = `{"type":"clear_tool_uses_20250919"`, `{"type":"clear_thinking_20251015"`
	const triggered = tools + `,"trigger":{"type":"tool_uses","value":3},"keep":{"type":"tool_uses","value":1}`
	for _, c := range []struct {
		edits   string
		padding int
		cleared string // uses or turns
		seen    []string
	}{
		{tools + `}`, 50, "", []string{"result0"}},
		{tools + `}`, 500, "1", []string{"!result0", "input0", "result1"}}, // it would not fit
		{tools + `,"trigger":{"type":"input_tokens","value":100}}`, 50, "1", []string{"!result0", clearedResult}},
		{triggered + `,"exclude_tools":["keep"],"clear_tool_inputs":true}`, 50, "2", []string{"!input0", "input1", "result1", "!result2", "result3"}},
		{triggered + `,"clear_at_least":{"type":"input_tokens","value":1000}}`, 50, "", []string{"result0"}},
		{thinking + `,"keep":"all"}`, 0, "", []string{"thought0"}},
		{thinking + `}`, 0, "3", []string{"!thought2", "thought3"}},
		{thinking + `,"keep":{"type":"thinking_turns","value":2}}`, 0, "2", []string{"!thought1", "thought2"}},
	} {
		const applied = "context_management.applied_edits."
		for _, end := range []string{`}`, `,"stream":true}`} {
			a := w.post(messagesRoute, request(c.edits, c.padding)+end)
			if got := a.field(applied+"cleared_tool_uses") + a.field(applied+"cleared_thinking_turns"); a.status != 200 || got != c.cleared {
				t.Errorf("%s: got %d, and cleared %q, want %q", c.edits, a.status, got, c.cleared)
			}
			w.saw(c.seen...)
		}
	}
	count := func(edits string) answer { return w.post(messagesRoute+"/count_tokens", request(edits, 50)+`}`) }
	whole, edited := count("").field("input_tokens"), count(triggered+`}`)
	if edited.expect(t, 200, has{"context_management.original_input_tokens": whole}); edited.field("input_tokens") == whole {
		t.Errorf("the count is %s with and without edits", whole)
	}
	w.post(messagesRoute, request(`{"type":"compact_20260112"}`, 0)+`}`).expectIgnored(t, "compact_20260112")
}
