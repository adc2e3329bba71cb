package chat

import (
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/tokenizer"
)

// templateOf is the least template that writes calls in some way. In call, $N and $A are its name
// and arguments, and $K to $. is repeated for each argument.
func templateOf(call, generation string) string {
	call = strings.NewReplacer("$N", "{{ c.function.name }}", "$A", "{{ c.function.arguments|tojson }}",
		"$K", "{% for k, v in c.function.arguments|items %}", "$.", "{% endfor %}").Replace(call)
	return "{{ tools|tojson if tools }}{% for m in messages %}[{{ m.role }}]{{ m.content }}" +
		"{% for c in m.tool_calls or [] %}" + call + "{% endfor %}{% endfor %}" + generation
}

// listTemplate is templateOf for calls that share one list.
func listTemplate(open, call, end string) string {
	return templateOf("{{ '"+open+"' if loop.first else ', ' }}"+call+"{{ '"+end+"' if loop.last }}", "")
}

const element = "{{ v if v is string else v|tojson }}"

var templates = map[string]string{
	"hermes": templateOf(`<tool_call>{"name": "$N", "arguments": $A}</tool_call>`,
		"{{ '<think></think>' if enable_thinking is false }}"),
	"xml":         templateOf("<tool_call>\n<function=$N>\n$K<parameter={{ k }}>\n"+element+"\n</parameter>\n$.</function>\n</tool_call>", "<think>\n"),
	"llama":       templateOf(`<|end_header_id|>{"name": "$N", "parameters": $A}`, ""),
	"nemo":        templateOf(`[TOOL_CALLS][{"name": "$N", "arguments": $A, "id": "{{ c.id }}"}]`, ""),
	"mistral":     templateOf(`[TOOL_CALLS]$N[ARGS]$A`, "{# [THINK] #}"),
	"mistral ids": templateOf(`[TOOL_CALLS]$N[CALL_ID]{{ c.id }}[ARGS]$A`, ""),
	"gemma":       templateOf(`<|tool_call>call:$N{{ '{' }}$K{{ k }}:<|"|>{{ v }}<|"|>$.}<tool_call|>`, "{# <channel|> #}"),
	"harmony":     templateOf(`$N`, "{# <|channel|>final #}{{ reasoning_effort }}<|start|>assistant"),
	"glm 4.5":     templateOf("\n<tool_call>$N\n$K<arg_key>{{ k }}</arg_key>{{ '\n' }}<arg_value>"+element+"</arg_value>\n$.</tool_call>", "{# <think> #}"),
	"apertus":     listTemplate("<|tools_prefix|>[", `{"$N": $A}`, "]<|tools_suffix|>") + "{# <|inner_prefix|> #}",
	"nemotron":    listTemplate("<TOOLCALL>[", `{"name": "$N", "arguments": $A}`, "]</TOOLCALL>") + "<think>\n",
	"lfm 2.5":     listTemplate("<|tool_call_start|>[", "$N($K{{ k }}={{ [v]|string|trim('[]') if v is string else v }}{{ ', ' if not loop.last }}$.)", "]<|tool_call_end|>"),
	"lfm 2":       "{{ 'List of tools: ' ~ tools|tojson if tools }}" + testmodel.ChatML,
	"granite 3":   "{{ '<|start_of_role|>available_tools' ~ tools|tojson if tools }}{# <think></think> <response></response> #}" + testmodel.ChatML,
	"granite 3.2": "{{ '<|start_of_role|>tools' ~ tools|tojson if tools }}{# Here is my response: #}" +
		"{% for m in messages if m.role != 'tool' %}[{{ m.role }}]{{ m.content }}{% endfor %}",
	"smollm 3": `{{ '<tool_call>{"name": <function-name>, "arguments": <args-json-object>}</tool_call>' ~ tools if tools }}{# <think> #}` + testmodel.ChatML,
	"glm 4": "{{ tools|tojson if tools }}{# <|observation|> #}{% for m in messages if m.role != 'tool' %}<|{{ m.role }}|>{{ m.metadata }}\n{{ m.content }}{% endfor %}" +
		"{{ '<|assistant|>' if add_generation_prompt }}",
	"deepseek 3":   "{# <｜tool▁calls▁begin｜> ```json </think> #}" + testmodel.ChatML,
	"deepseek 3.1": "{# <｜tool▁calls▁begin｜> #}" + testmodel.ChatML,
	"phi":          "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ '<|tool|>' + m.tools + '<|/tool|>' if m.tools }}{% endfor %}",
	"smollm":       "{# named SmolLM #}" + testmodel.ChatML,
	"generic":      testmodel.ChatML,
}

const control, userDefined = 3, 4 // kinds of token

// family returns a formatter whose model has a token for each marker that its template calls for.
func family(t testing.TB, name string) *Formatter {
	t.Helper()
	if name == "hermes" { // as in Qwen's models
		return withMarkers(t, templates[name], userDefined)
	}
	return withMarkers(t, templates[name], control)
}

func withMarkers(t testing.TB, source string, kind int32) *Formatter {
	t.Helper()
	plain := mustBuild(t, nil, Options{Template: source}).traits()
	markers := plain.format.markers
	if plain.tags != nil {
		markers = slices.Concat(markers, plain.tags.markers)
	}
	tokens, _ := vocabularies()[false].Strings("tokenizer.ggml.tokens")
	kinds, _ := vocabularies()[false]["tokenizer.ggml.token_type"].([]int32)
	changes := gguf.Metadata{
		"tokenizer.ggml.tokens":     slices.Concat(tokens, markers, []string{"<|return|>", "<|call|>"}),
		"tokenizer.ggml.token_type": slices.Concat(kinds, slices.Repeat([]int32{kind}, len(markers)), []int32{control, control}),
	}
	return mustBuild(t, changes, Options{Template: source})
}

const testTools = `[
	{"type": "function", "function": {"name": "now"}},
	{"type": "function", "function": {"name": "find", "strict": true, "parameters": ` + findSchema + `}}]`

const findSchema = `{"type": "object", "required": ["text"], "properties": {
	"text": {"type": "string"}, "limit": {"type": "integer", "minimum": 1}, "exact": {"type": "boolean"},
	"near": {"type": ["string", "null"], "maxLength": 8}, "filter": {"type": "object"}}}`

func asking(change func(*Request)) Request {
	r := with(user("Hi"), func(r *Request) { r.Tools = []byte(testTools) })
	if change != nil {
		change(&r)
	}
	return r
}

func prepare(t testing.TB, f *Formatter, r Request) *Turn {
	t.Helper()
	turn, err := f.Prepare(r)
	if err != nil {
		t.Fatal(err)
	}
	return turn
}

// shown is the text that the engine makes of a token.
func shown(turn *Turn, r engine.Request, id int32) string {
	if slices.Contains(r.Spell, id) {
		return turn.formatter.tokenizer.Spelling(id)
	}
	return turn.formatter.tokenizer.Piece(id)
}

// say has the model try a reply. It returns the text that the engine would give, if the constraint allows it.
func say(turn *Turn, reply string) (text string, allowed bool) {
	r, vocabulary := turn.Request(engine.Request{}), turn.formatter.tokenizer
	for _, id := range vocabulary.Encode(reply, tokenizer.Options{ParseSpecial: true}) {
		if r.Constraint != nil && (!r.Constraint.Allows(id) || r.Constraint.Accept(id) != nil) {
			return text, false
		}
		text += shown(turn, r, id)
	}
	return text, r.Constraint == nil || r.Constraint.Allows(vocabulary.EOS())
}

// read parses the pieces, checks that the deltas add up to the message, and returns it as reasoning|content|calls.
func read(t testing.TB, turn *Turn, pieces ...string) (string, Message) {
	t.Helper()
	p := turn.NewParser()
	var deltas []Delta
	for _, piece := range pieces {
		deltas = append(deltas, p.Add(piece)...)
	}
	var sum Message
	for _, d := range append(deltas, p.Finish()...) {
		sum.Content, sum.Reasoning = sum.Content+d.Content, sum.Reasoning+d.Reasoning
		if d.Call != nil && d.Call.Name != "" {
			sum.ToolCalls = append(sum.ToolCalls, ToolCall{ID: d.Call.ID, Name: d.Call.Name})
		}
		if d.Call != nil {
			sum.ToolCalls[d.Call.Index].Arguments += d.Call.Arguments
		}
	}
	m := p.Message()
	if m.Content != sum.Content || m.Reasoning != sum.Reasoning || !slices.Equal(m.ToolCalls, sum.ToolCalls) {
		t.Fatalf("the deltas give %+v, and the message is %+v", sum, m)
	}
	summary := m.Reasoning + "|" + m.Content + "|"
	for _, call := range m.ToolCalls {
		summary += call.Name + call.Arguments
	}
	return summary, m
}

// readSplit is read, having checked that every split in two, and that into characters, gives the same.
func readSplit(t testing.TB, turn *Turn, text string) (string, Message) {
	t.Helper()
	whole, m := read(t, turn, text)
	splits := [][]string{strings.Split(text, "")}
	for i := range text {
		splits = append(splits, []string{text[:i], text[i:]})
	}
	for _, pieces := range splits {
		if got, _ := read(t, turn, pieces...); got != whole {
			t.Fatalf("%q\ngives %q\nbut whole %q", pieces, got, whole)
		}
	}
	return whole, m
}

// tokensIfAllowed returns the tokens of text, if the reply may go on with it.
func tokensIfAllowed(r engine.Request, turn *Turn, text string) ([]int32, bool) {
	matcher, _ := r.Constraint.(*grammar.Matcher)
	return turn.formatter.tokenizer.Encode(text, tokenizer.Options{}), matcher.Clone().AcceptText(text) == nil
}
