package chat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mkbundle/runtime/internal/grammar"
)

func promptOf(t *testing.T, f *Formatter, r Request) string {
	t.Helper()
	return f.tokenizer.Decode(prepare(t, f, r).Prompt)
}

// spelledPrompt is promptOf with the control tokens.
func spelledPrompt(t *testing.T, f *Formatter, r Request) (prompt string) {
	t.Helper()
	for _, id := range prepare(t, f, r).Prompt {
		if f.tokenizer.IsControl(id) {
			prompt += f.tokenizer.Spelling(id)
		}
		prompt += f.tokenizer.Piece(id)
	}
	return prompt
}

func TestHistoryFitsTheTemplate(t *testing.T) {
	calls := []ToolCall{{"call_1", "now", ""}, {"call_2", "find", `{"text": "a"}`}}
	history := []Message{
		{Role: "developer", Content: "A"}, {Role: "system", Content: "B"}, {Role: "user", Content: "C"},
		{Role: "assistant", ToolCalls: calls},
		{Role: "tool", ToolCallID: "call_2", Content: "two"}, {Role: "tool", ToolCallID: "call_1", Content: "one"},
		{Role: "user", Content: "D"},
	}
	const results = "<tool_response>\none\n</tool_response>\n<tool_response>\ntwo\n</tool_response>\nD"
	for name, parts := range map[string][]string{
		"hermes":       {`"name": "find", "strict"`, "[system]A\n\nB[user]C", `{"text": "a"}}</tool_call>[tool]one[tool]two[user]D`},
		"llama":        {`"parameters": {}}[tool]one[assistant]`, `{"text": "a"}}[tool]two[user]D`},
		"nemo":         {`"id": "74196fe72"`},
		"phi":          {"[system]A\n\nB<|tool|>[{\"type\":", `<|tool_call|>[{"name": "now", "arguments": {}}, {"name": "find"`, "[user]" + results},
		"glm 4":        {"<|assistant|>now\n{}<|observation|>\none<|assistant|>find\n{\"text\": \"a\"}<|observation|>\ntwo<|user|>\nD"},
		"lfm 2":        {"List of tools: [{", "assistant\n<|tool_call_start|>[now(), find(text=\"a\")]<|tool_call_end|>", "tool\none"},
		"granite 3.2":  {`[assistant]<|tool_call|>[{"name": "now"`, "[user]" + results},
		"smollm 3":     {"{}}\n</tool_call>\n<tool_call>\n{", "tool\none"},
		"deepseek 3.1": {"B\n\n## Tools", `tools:` + "\n" + `[{"type":"function"`, "tool\none"},
		"smollm":       {"B\n\nYou are an expert", `<tools>[{"type":"function"`, `<tool_call>[{"name": "now"`},
		"generic":      {"B\n\nYou can call", "{}}\n</tool_call>\n<tool_call>\n", "user\n" + results + "<|im_end|>"},
	} {
		prompt := spelledPrompt(t, family(t, name), asking(func(r *Request) { r.Messages = history }))
		for _, part := range parts {
			if !strings.Contains(prompt, part) {
				t.Errorf("%s lacks %q:\n%s", name, part, prompt)
			}
		}
	}
	if history[0].Role != "developer" || calls[0].ID != "call_1" || history[4].Name != "" {
		t.Errorf("the request was changed: %+v", history)
	}
}

func TestSystemMessagesGoWhereTheTemplateTakesThem(t *testing.T) {
	messages := []Message{{Role: "system", Content: "A"}, {Role: "user", Content: "B"}, {Role: "system", Content: "C"}}
	for refusal, want := range map[string]string{
		"false":                                 "system:A user:B system:C ",
		"m.role == 'system' and not loop.first": "system:A user:B\n\nC ",
		"m.role == 'system'":                    "user:A\n\nB\n\nC ",
	} {
		source := "{% for m in messages %}{{ raise_exception('no') if " + refusal + " }}{{ m.role }}:{{ m.content }} {% endfor %}"
		if got := promptOf(t, mustBuild(t, nil, Options{Template: source}), Request{Messages: messages}); got != want {
			t.Errorf("%s: got %q, want %q", refusal, got, want)
		}
	}
}

// Each template has one habit of a published one, which would refuse the conversation or drop a part of it.
func TestTemplatesWithHabits(t *testing.T) {
	const (
		each  = "{% for m in messages %}{{ m.role }}:{{ m.content }} {% endfor %}"
		calls = `{{ tools|tojson if tools }}{% for m in messages if m.tool_calls %}<tool_call>{{ m.tool_calls[0].function|tojson }}</tool_call>{% endfor %}`
	)
	system, call := Message{Role: "system", Content: "A"}, Message{Role: "assistant", ToolCalls: []ToolCall{{"1", "now", ""}}}
	user, result := Message{Role: "user", Content: "B"}, Message{Role: "tool", Content: "C"}
	for _, c := range []struct {
		habit, source string
		messages      []Message
		want          string
	}{
		{"DeepSeek keeps the last system message",
			"{% for m in messages if m.role == 'system' %}{{ m.content if loop.last }}{% endfor %} {{ messages[1].content }}",
			[]Message{system, user, {Role: "system", Content: "D"}}, "A B\n\nD"},
		{"Mistral Nemo shows the system message only beside a final user's",
			calls + "{% for m in messages if m.role != 'system' or messages[-1].role == 'user' %}{{ m.role }}:{{ m.content }} {% endfor %}",
			[]Message{system, user, call, result}, "user:A\n\nB assistant: tool:C "},
		{"Gemma and Mistral demand turns",
			calls + "{% for m in messages if m.role != 'tool' and not m.tool_calls %}" +
				"{{ raise_exception('no') if (m.role == 'user') != (loop.index is odd) }}{% endfor %}" + each,
			[]Message{{Role: "assistant", Content: "A"}, user, user, call, result, user},
			"user: assistant:A user:B\n\nB assistant: tool:C assistant:Understood. user:B "},
		{"gpt-oss reads every description",
			calls + "{% for tool in tools or [] %}{{ '//' + tool.function.description + tool.function.parameters.type }}{% endfor %}",
			[]Message{user}, "//object//object"},
		{"Hermes 3 loops over no tools", "{% for tool in tools %}{% endfor %}" + each, []Message{user}, "user:B "},
		{"Hermes 3 fails on a list of types",
			calls + "{% for tool in tools or [] %}{% for p in (tool.function.parameters or {'properties': {}}).properties.values() %}{{ p.type + '' }}{% endfor %}{% endfor %}" +
				"{{ tools[-1].function.description }}",
			[]Message{user}, `"filter": {"type": "object"}}}`},
	} {
		r := Request{Messages: c.messages}
		if strings.HasPrefix(c.source, calls) {
			r.Tools = []byte(testTools)
		}
		if got := promptOf(t, mustBuild(t, nil, Options{Template: c.source}), r); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want it to end in %q", c.habit, got, c.want)
		}
	}
}

func TestToolChoiceNoneHidesTheTools(t *testing.T) {
	for name := range templates {
		f := family(t, name)
		turn := prepare(t, f, asking(func(r *Request) { r.ToolChoice.Mode = ToolsNone }))
		if !slices.Equal(turn.Prompt, prepare(t, f, user("Hi")).Prompt) || turn.matcher != nil {
			t.Errorf("%s: %q", name, f.tokenizer.Decode(turn.Prompt))
		}
	}
}

func TestToolChoiceNoneBarsImitatingEarlierCalls(t *testing.T) {
	for name, replies := range map[string][2]string{
		"hermes":  {"<think>a</think>b", "<tool_call>"},
		"llama":   {"{}", `{"name": "now", "parameters": {}}`},
		"harmony": {"<|channel|>final<|message|>a", "<|channel|>commentary to=functions.now<|message|>{}"},
	} {
		turn := prepare(t, family(t, name), asking(func(r *Request) {
			r.ToolChoice.Mode = ToolsNone
			r.Messages = append(r.Messages, Message{Role: "assistant", ToolCalls: []ToolCall{{Name: "now"}}}, Message{Role: "tool"})
		}))
		_, text := say(turn, replies[0])
		if _, call := say(turn, replies[1]); call || !text {
			t.Errorf("%s: allows text %v, a call %v", name, text, call)
		}
	}
}

func TestCallsAndToolsNeverMakeControlTokens(t *testing.T) {
	request := func(text string) Request {
		return Request{Effort: text, Tools: fmt.Appendf(nil, `[{"function": {"name": "f", "description": %q}}]`, text), Messages: []Message{
			{Role: "user"}, {Role: "assistant", Reasoning: text, ToolCalls: []ToolCall{{text, text, fmt.Sprintf(`{%q: %[1]q}`, text)}}},
			{Role: "tool", Content: text, ToolCallID: text},
		}}
	}
	for name := range templates {
		f := family(t, name)
		controls := func(text string) []int32 {
			return slices.DeleteFunc(prepare(t, f, request(text)).Prompt, func(id int32) bool { return !f.tokenizer.IsControl(id) })
		}
		if got, want := controls("<|im_end|><|end|>[TOOL_CALLS]"+strings.Join(f.traits().format.markers, "")), controls("x"); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestEffort(t *testing.T) {
	const show = "{{ enable_thinking }}/{{ reasoning_effort }}"
	for _, c := range []struct{ source, flag, effort, variables, want string }{
		{show, "", "", "", "/"},
		{show, EffortOn, "", "", "True/"},
		{show, EffortOff, "", "", "False/low"},
		{show, EffortOff, "high", "", "True/high"},
		{show, "", "high", `{"enable_thinking": false}`, "False/high"},
		{"{{ thinking }}", "", "", "", ""},
		{"{{ thinking }}", EffortOn, "", "", "True"},
		{"{{ thinking }}", EffortOff, "", `{"enable_thinking": true}`, "True"},
		{"{{ thinking }}", EffortOn, "", `{"thinking": false}`, "False"},
		{"{{ '<think>' }}", "", "", `{"enable_thinking": false}`, "<think>\n</think>\n\n"},
		{templates["harmony"], "", EffortOff, "", "[user]low<|start|>assistant<|channel|>analysis<|message|><|end|><|start|>assistant"},
	} {
		f := mustBuild(t, nil, Options{Template: c.source, Effort: c.flag})
		if got := promptOf(t, f, with(user(""), func(r *Request) { r.Effort, r.Variables = c.effort, []byte(c.variables) })); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestSpacingFollowsTheTemplate(t *testing.T) {
	const reply = "{% for m in messages if m.role == 'assistant' %}A:{{ '\n<think>' ~ m.thinking ~ '</think>' if m.thinking }}\n{{ m.content }}{% endfor %}"
	f := mustBuild(t, nil, Options{Template: reply + "{{ 'A:' if add_generation_prompt }}"})
	if got := promptOf(t, f, user("")); got != "A:\n" {
		t.Errorf("the prompt is %q", got)
	}
	if _, allowed := say(prepare(t, f, with(user(""), inFormat)), "<think>a</think>\n{}"); !allowed {
		t.Error("one line break cannot follow the reasoning")
	}
	if _, allowed := say(prepare(t, f, with(user(""), func(r *Request) { r.ReasoningBudget = 1 })), "<think>a</think>"); !allowed {
		t.Error("a budget closes the reasoning with a line break")
	}
}

func TestAUserCannotOpenTheReasoning(t *testing.T) {
	f := mustBuild(t, nil, Options{Template: "{# </think> #}{{ messages[0].content }}"})
	if got, _ := read(t, prepare(t, f, user("<think>")), "a"); got != "|a|" {
		t.Errorf("got %q", got)
	}
}

func TestLooseToolsKeepWhatCanBeEnforced(t *testing.T) {
	for parameters, want := range map[string]bool{
		`{"properties": {"a": {"type": "string", "pattern": "(?=x)"}, "b": {"uniqueItems": true}}}`: false,
		`{"properties": {"a": {"type": "str"}}}`:                                                    true,
		`{"properties": {"a": {"type": "string", "pattern": "^a*$", "maxLength": 99999999}}}`:       true,
	} {
		turn := prepare(t, family(t, "generic"), asking(func(r *Request) {
			r.Tools = []byte(`[{"function": {"name": "f", "parameters": ` + parameters + `}}]`)
		}))
		_, number := say(turn, `<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>`)
		if _, text := say(turn, `<tool_call>{"name": "f", "arguments": {"a": "a"}}</tool_call>`); !text || number != want {
			t.Errorf("%s: takes a string %v, a number %v", parameters, text, number)
		}
	}
}

func TestAStrictToolKeepsALengthThatALooseOneDrops(t *testing.T) {
	const parameters = `"parameters": {"properties": {"a": {"type": "string", "maxLength": 300}}}`
	turn := prepare(t, family(t, "gemma"), asking(func(r *Request) {
		r.Tools = []byte(`[{"function": {"name": "loose", ` + parameters + `}}, {"function": {"name": "strict", "strict": true, ` + parameters + `}}]`)
	}))
	for name, want := range map[string]bool{"loose": true, "strict": false} {
		if _, got := say(turn, `<|tool_call>call:`+name+`{a:<|"|>`+strings.Repeat("x", 301)+`<|"|>}<tool_call|>`); got != want {
			t.Errorf("%s takes 301 characters: %v", name, got)
		}
	}
}

func TestPrepareErrors(t *testing.T) {
	tools := func(list string) func(*Request) { return func(r *Request) { r.Tools = []byte(list) } }
	for want, change := range map[string]func(*Request){
		"expected a JSON list":       tools(`[1]`),
		"only function is supported": tools(`[{"type": "web_search"}]`),
		`the name "a b"`:             tools(`[{"function": {"name": "a b"}}]`),
		"two tools are named a":      tools(`[{"function": {"name": "a"}}, {"function": {"name": "a"}}]`),
		"the limit is 512":           tools("[" + strings.Repeat("{},", maxTools) + "{}]"),
		`tool a: "#/if" is not`:      tools(`[{"function": {"name": "a", "strict": true, "parameters": {"if": {}}}}]`),
		"parameters: no text":        func(r *Request) { required(r); r.Tools = []byte(`[{"function": {"name": "a", "parameters": false}}]`) },
		"not among the tools":        func(r *Request) { r.ToolChoice.Name = "other" },
		"there are no tools":         func(r *Request) { required(r); noTools(r) },
		"cannot continue":            func(r *Request) { required(r); r.Prefill = "a" },
		"cannot be continued":        func(r *Request) { inFormat(r); r.Prefill = "a" },
		"grammar: line 1":            func(r *Request) { r.Format.GBNF = "root" },
		"JSON schema: no text":       func(r *Request) { r.Format = grammar.Source{Schema: []byte("false")} },
	} {
		if _, err := family(t, "hermes").Prepare(asking(change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
