package chat

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// oddHistory returns messages of any role in any order. The texts that must reach the model are in wanted.
func oddHistory(random *rand.Rand) (messages []Message, wanted []string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for i := range 1 + random.IntN(7) {
		m := Message{Role: pick("system", "developer", "user", "user", "assistant", "assistant", "assistant", "tool", "tool")}
		if random.IntN(5) > 0 {
			m.Content = fmt.Sprintf("text%d%s", i, pick("", "", "<|channel|>final<|message|>"))
		}
		switch m.Role {
		case "tool":
			m.ToolCallID, m.Name = pick("", "a", "b", "ééééa"), pick("", "find", "gone")
		case "assistant":
			m.Reasoning = pick("", "thought")
			for range random.IntN(3) {
				arguments := pick("", `{"text": "a"}`, `{"text": "a`, `{`, `[1]`, `null`, `"a"`)
				m.ToolCalls = append(m.ToolCalls, ToolCall{pick("", "a", "b", "ééééa"), pick("now", "find", "gone"), arguments})
			}
		}
		messages = append(messages, m)
	}
	// Some templates have no place for the assistant's text before a call.
	beforeCall := false
	for i, m := range slices.Backward(messages) {
		beforeCall = len(m.ToolCalls) > 0 || beforeCall && m.Role != "user"
		if m.Content != "" && (m.Role != "assistant" || !beforeCall) {
			wanted = append(wanted, fmt.Sprint("text", i))
		}
	}
	return messages, wanted
}

func checkOddHistories(t *testing.T, f *Formatter, count int) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		messages, wanted := oddHistory(random)
		r := Request{Messages: messages}
		if random.IntN(3) > 0 {
			r.Tools = []byte(testTools)
		}
		turn, err := f.Prepare(r)
		if err != nil {
			t.Fatalf("%v, with %d bytes of tools and %v", err, len(r.Tools), messages)
		}
		prompt := f.tokenizer.Decode(turn.Prompt)
		for _, text := range wanted {
			if !strings.Contains(prompt, text) {
				t.Fatalf("%s of %v is not in\n%s", text, messages, prompt)
			}
		}
	}
}

// Each demand is one that a published template makes.
func TestAnyHistoryFitsAnyTemplate(t *testing.T) {
	refuse := func(condition string) string { return "{{ raise_exception('no') if " + condition + " }}" }
	each := func(condition string) string { return "{% for m in messages %}" + refuse(condition) + "{% endfor %}" }
	for name, demand := range map[string]string{
		"hermes": refuse("not messages|selectattr('role', 'eq', 'user')|list") + each("m.role == 'system' and not loop.first"),
		"llama":  refuse("tools and (messages|rejectattr('role', 'eq', 'system')|map(attribute='role')|list)[:1] != ['user']") + each("m.tool_calls and m.tool_calls|length > 1"),
		"nemo": each("m.role == 'tool' and m.tool_call_id|length != 9 or m.role == 'system' and not loop.first") +
			"{% for m in messages if m.role in ['user', 'assistant'] and not m.tool_calls %}" + refuse("(m.role == 'user') != (loop.index is odd)") + "{% endfor %}",
		"mistral": each("m.role == 'assistant' and not m.content and not m.tool_calls"),
		"xml":     each("m.role == 'assistant' and m.reasoning_content is not defined"),
		"harmony": each("m.role == 'tool' and (loop.first or not loop.previtem.tool_calls) or m.role == 'assistant' and '<|channel|>' + 'final' in m.content"),
		"gemma":   each("m.tool_calls and (loop.last or loop.nextitem.role != 'tool')"),
		"generic": each("m.role == 'system' or (m.role == 'user') != (loop.index is odd)"),
	} {
		t.Run(name, func(t *testing.T) {
			checkOddHistories(t, mustBuild(t, nil, Options{Template: demand + templates[name]}), 200)
		})
	}
}

func TestResultsFindTheirCalls(t *testing.T) {
	calls := func(idsAndNames ...string) Message {
		m := Message{Role: "assistant"}
		for pair := range slices.Chunk(idsAndNames, 2) {
			m.ToolCalls = append(m.ToolCalls, ToolCall{ID: pair[0], Name: pair[1]})
		}
		return m
	}
	result := func(id, name, text string) Message {
		return Message{Role: "tool", ToolCallID: id, Name: name, Content: text}
	}
	for want, messages := range map[string][]Message{
		"assistant f=1 g=2":                          {calls("a", "f", "b", "g"), result("b", "", "2"), result("a", "", "1")},
		"assistant f=3 g=4":                          {calls("", "f", "", "g"), result("", "g", "4"), result("", "", "3")},
		"assistant f=5 g=6":                          {calls("a", "f", "a", "g"), result("a", "", "5"), result("a", "", "6")},
		"assistant f=1 assistant g=2":                {calls("a", "f"), calls("b", "g"), result("a", "", "1"), result("b", "", "2")},
		"assistant f=[no result] assistant g=1":      {calls("a", "f"), calls("a", "g"), result("a", "", "1")},
		"assistant f=1 user=wait":                    {calls("a", "f"), {Role: "user", Content: "wait"}, result("a", "", "1")},
		"user=Result of f:\n1":                       {result("a", "f", "1")},
		"assistant f=1 user=Result of a tool:\nmore": {calls("a", "f"), result("a", "", "1"), result("a", "", "more")},
	} {
		var got []string
		for _, m := range pairResults(messages) {
			if m.Role == "tool" {
				m.Role = m.Name
			}
			got = append(got, strings.TrimSuffix(m.Role+"="+m.Content, "="))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestACallThatWasCutOffIsShownAsItWas(t *testing.T) {
	messages := []Message{{Role: "user"}, {Role: "assistant", ToolCalls: []ToolCall{{"1", "find", `{"text": "ls -`}}}}
	for _, name := range []string{"hermes", "generic"} {
		if got := promptOf(t, family(t, name), Request{Messages: messages}); !strings.Contains(got, `{"invalid_arguments": "{\"text\": \"ls -"}`) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestALateSystemMessageKeepsThePrefix(t *testing.T) {
	call, late := Message{Role: "assistant", ToolCalls: []ToolCall{{"1", "now", ""}}}, Message{Role: "system", Content: "late"}
	messages := []Message{
		{Role: "system", Content: "A"}, {Role: "user", Content: "B"}, late, call, {Role: "tool", Content: "C"}, late, late,
		{Role: "assistant", Content: "D"}, late, {Role: "user", Content: "E"},
	}
	for name, source := range map[string]string{
		"shows":   templates["hermes"],
		"refuses": "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('no') }}{% endfor %}" + templates["hermes"],
		"hoists": "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}" +
			"{% set messages = messages|rejectattr('role', 'eq', 'system')|list %}" + templates["hermes"],
	} {
		f, before := mustBuild(t, nil, Options{Template: source}), ""
		for _, end := range []int{2, 3, 5, 6, 7, 9, 10} {
			prompt := promptOf(t, f, Request{Messages: messages[:end]})
			if !strings.HasPrefix(prompt, before) || len(prompt) == len(before) {
				t.Errorf("%s: %q does not continue %q", name, prompt, before)
			}
			before = prompt
		}
	}
}

func TestTruncationKeepsTheEndAndSeldomMovesTheStart(t *testing.T) {
	const limit, turns = 600, 60
	f := family(t, "hermes")
	for _, loop := range []bool{false, true} {
		r := Request{Messages: []Message{{Role: "system", Content: "rules"}, {Role: "user", Content: "task"}}, MaxPrompt: limit}
		before, moves := "", 0
		for i := range turns {
			text := fmt.Sprintf("step %d %s", i, strings.Repeat("7", 30))
			if loop {
				r.Messages = append(r.Messages, Message{Role: "assistant", ToolCalls: []ToolCall{{Name: "now"}}}, Message{Role: "tool", Content: text})
			} else {
				r.Messages = append(r.Messages, Message{Role: "assistant", Content: "ok"}, Message{Role: "user", Content: text})
			}
			turn := prepare(t, f, r)
			prompt := f.tokenizer.Decode(turn.Prompt)
			if len(turn.Prompt) > limit || !strings.HasPrefix(prompt, "[system]rules[user]") || !strings.HasSuffix(prompt, text) ||
				turn.Truncated == strings.Contains(prompt, "step 0 ") || loop && !strings.Contains(prompt, "task") {
				t.Fatalf("turn %d has %d tokens, and Truncated is %v: %s", i, len(turn.Prompt), turn.Truncated, prompt)
			}
			if !strings.HasPrefix(prompt, before) {
				moves++
			}
			before = prompt
		}
		if moves == 0 || moves > turns/2 {
			t.Errorf("the start moved in %d of %d turns", moves, turns)
		}
	}
	alone := with(user(strings.Repeat("7", 2*limit)), func(r *Request) { r.MaxPrompt = limit })
	if turn := prepare(t, f, alone); turn.Truncated || len(turn.Prompt) < 2*limit {
		t.Errorf("the only message was cut to %d tokens", len(turn.Prompt))
	}
}

func TestADeferredToolIsCallableAndNotListed(t *testing.T) {
	f := family(t, "hermes")
	turn := prepare(t, f, asking(func(r *Request) { r.DeferredTools = []byte(`[{"function": {"name": "later"}}]`) }))
	if _, allowed := say(turn, `<tool_call>{"name": "later", "arguments": {}}</tool_call>`); !allowed || !slices.Equal(turn.Prompt, prepare(t, f, asking(nil)).Prompt) {
		t.Errorf("allowed is %v after %s", allowed, f.tokenizer.Decode(turn.Prompt))
	}
}

func TestALateSystemMessageKeepsTheDefaultOne(t *testing.T) {
	for roles, kept := range map[string]bool{"user": true, "user assistant system": true, "developer user": false, "user system": false} {
		var r Request
		for role := range strings.FieldsSeq(roles) {
			r.Messages = append(r.Messages, Message{Role: role})
		}
		if got := r.WithSystem("default").Messages[0].Content == "default"; got != kept {
			t.Errorf("%s: the default is there: %v", roles, got)
		}
	}
}
