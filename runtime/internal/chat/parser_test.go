package chat

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
)

const refused = "refused"

func noTools(r *Request)  { r.Tools = nil }
func required(r *Request) { r.ToolChoice.Mode = ToolsRequired }
func inFormat(r *Request) { r.Format = grammar.JSONObject() }

func TestReplies(t *testing.T) {
	const (
		now      = "<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"
		analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
	)
	for _, c := range []struct {
		family      string
		change      func(*Request)
		reply, want string
	}{
		{"hermes", nil, " a <tool <think> \n", "| a <tool <think> \n|"},
		{"hermes", noTools, "\n<think>\na < b\n</think>\n\nc\n" + now, "a < b|c\n" + now + "|"},
		{"hermes", noTools, "<think>cut </thi", "cut </thi||"},
		{"hermes", nil, "<think>" + now + "</think>\n\nSo.\n" + now + "\n" + now, now + "|So.|now{}now{}"},
		{"hermes", nil, `<tool_call>{"name":"find","arguments":{"limit": 2, "text": "}\"\\"}}</tool_call>`, `||find{"limit": 2, "text": "}\"\\"}`},
		{"hermes", nil, `<tool_call>{"name": "find", "arguments": {}}</tool_call>`, refused},
		{"hermes", nil, `<tool_call>{"name": "other", "arguments": {}}</tool_call>`, refused},
		{"hermes", nil, now + "More.", refused},
		{"hermes", required, "No.", refused},
		{"hermes", required, "<think>a</think>", refused},
		{"hermes", required, "<think>a</think>\n\n" + now, "a||now{}"},
		{"hermes", func(r *Request) { r.SingleCall = true }, now + now, refused},
		{"hermes", func(r *Request) { r.ToolChoice.Name = "find" }, now, refused},
		{"hermes", func(r *Request) { r.ToolChoice.Name = "now" }, now, "||now{}"},
		{"hermes", inFormat, "<think>a</think>\n\n{\"b\": \" \"}", `a|{"b": " "}|`},
		{"hermes", inFormat, now, "||now{}"},
		{"hermes", inFormat, "No.", refused},
		{"hermes", func(r *Request) { inFormat(r); r.Effort = EffortOff }, "<think>a</think>\n\n{}", refused},
		{"hermes", func(r *Request) { inFormat(r); r.Prefill = `{"a` }, `": 1}`, `|": 1}|`},
		{"hermes", func(r *Request) { r.Prefill = "<think>So" }, "b</think>c", "b|c|"},
		{"hermes", func(r *Request) { r.Format.GBNF = `root ::= " a "` }, "<think></think>\n\n a ", "| a |"},
		{"xml", noTools, "a\n</think>\n\nb", "a|b|"},
		{"xml", func(r *Request) { r.Effort = EffortOff }, "b", "|b|"},
		{"xml", nil, "a</think>\n\n<tool_call>\n<function=find>\n<parameter=text>\n12\n\"é\"\n</parameter>\n<parameter=limit>\n12\n</parameter>\n" +
			"<parameter=exact>\nTrue\n</parameter>\n<parameter=near>\n12\n</parameter>\n<parameter=filter>\n{\"a\": [1]}\n</parameter>\n</function>\n</tool_call>\n" +
			"<function=now>\n</function>", `a||find{"text":"12\n\"é\"","limit":12,"exact":true,"near":"12","filter":{"a": [1]}}now{}`},
		{"llama", nil, `{"name": "Ada"}`, `|{"name": "Ada"}|`},
		{"llama", nil, `{"name": "find", "parameters": {"text": "a"}}`, `||find{"text": "a"}`},
		{"llama", required, `<|python_tag|>{"type": "function", "name": "now", "parameters": {}}`, `||now{}`},
		{"nemo", nil, `[TOOL_CALLS][{"name": "now", "arguments": {}, "id": "abcdefghi"}, {"name": "now", "arguments": {}}]`, "||now{}now{}"},
		{"mistral", nil, `[THINK]a[/THINK]b[TOOL_CALLS]now[ARGS]{}[TOOL_CALLS]find[ARGS]{"text": "c"}`, `a|b|now{}find{"text": "c"}`},
		{"mistral ids", required, `[TOOL_CALLS]now[CALL_ID]abcdefghi[ARGS]{}`, "||now{}"},
		{"gemma", noTools, "<|channel>thought\na\n<channel|>b", "a|b|"},
		{"gemma", nil, `<|tool_call>call:find{filter:{a:[1,<|"|>,<|"|>,{}],<|"|>b c<|"|>:null},text:<|"|>"x:}<|"|>}<tool_call|><|tool_call>call:now{}<tool_call|>`,
			`||find{"filter":{"a":[1,",",{}],"b c":null},"text":"\"x:}"}now{}`},
		{"harmony", noTools, analysis + "<|channel|>final<|message|>a <| b", "Hm.|a <| b|"},
		{"harmony", noTools, "No header.", "|No header.|"},
		{"harmony", noTools, analysis + "<|channel|>fin", "Hm.||"},
		{"harmony", inFormat, analysis + "<|channel|>final <|constrain|>json<|message|>{}", "Hm.|{}|"},
		{"harmony", nil, analysis + "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant to=functions.now<|channel|>commentary json<|message|>{}", "Hm.|Wait.|now{}"},
		{"harmony", required, `<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"text":"a"}`, `||find{"text":"a"}`},
		{"harmony", required, "<|channel|>final<|message|>No.", refused},
		{"harmony", func(r *Request) { r.Prefill = "a" }, "b", "|b|"},
		{"glm 4.5", nil, "<think>a</think>\nb\n<tool_call>find\n<arg_key>text</arg_key>\n<arg_value>12\n\"</arg_value>\n<arg_key>limit</arg_key>\n<arg_value>12</arg_value>\n</tool_call>\n<tool_call>now\n</tool_call>",
			`a|b|find{"text":"12\n\"","limit":12}now{}`},
		{"glm 4.5", required, `<tool_call>find<arg_key>filter</arg_key><arg_value>{"a": "</b>"}</arg_value><arg_key>text</arg_key><arg_value></arg_value></tool_call><tool_call>now</tool_call><|observation|>`,
			`||find{"filter":{"a": "</b>"},"text":""}now{}`},
		{"glm 4.5", nil, "<tool_call>find</tool_call>", refused},
		{"glm 4", nil, "find\n{\"text\": \"a\"}<|assistant|>now \n{}<|observation|>", `||find{"text": "a"}now{}`},
		{"glm 4", nil, "\nSo.<|assistant|>now\n{}", "|So.|now{}"},
		{"glm 4", nil, "\nnow\n{ and then", "|now\n{ and then|"},
		{"glm 4", nil, "now\n{ and then", refused},
		{"glm 4", inFormat, "now\n{}", "||now{}"},
		{"glm 4", func(r *Request) { r.Prefill = "So" }, " now", "| now|"},
		{"apertus", nil, `<|inner_prefix|>a<|inner_suffix|>b<|tools_prefix|>[{"now": {}}, {"find": {"text": "c"}}]<|tools_suffix|>`, `a|b|now{}find{"text": "c"}`},
		{"apertus", required, `<|inner_prefix|>a<|tools_prefix|>[{"now": {}}]`, "a||now{}"},
		{"apertus", nil, `<|inner_prefix|>a<|tools_prefix|>[{"other": {}}]`, refused},
		{"nemotron", nil, "a\n</think>\n\n" + `<TOOLCALL>[{"name": "now", "arguments": {}}]</TOOLCALL>` + "\n", "a||now{}"},
		{"lfm 2.5", nil, `So.<|tool_call_start|>[find(text='"a\'\d\x41),', exact=True, near=None, filter={'b': [False, null, "'"]}), now()]<|tool_call_end|>`,
			`|So.|find{"text":"\"a'\\d\u0041),", "exact":true, "near":null, "filter":{"b": [false, null, "'"]}}now{}`},
		{"lfm 2", nil, "<|tool_call_start|>[find(text=\"a\nb\")]<|tool_call_end|>", `||find{"text":"a\nb"}`},
		{"lfm 2", nil, `<|tool_call_start|>[find("a")]<|tool_call_end|>`, refused},
		{"lfm 2", nil, `<|tool_call_start|>[find(text='a', limit=0)]<|tool_call_end|>`, refused},
		{"granite 3", nil, `<|tool_call|>[{"name": "now", "arguments": {}}]`, "||now{}"},
		{"granite 3", nil, `<tool_call>[{"name": "now", "arguments": {}}]`, "||now{}"},
		{"granite 3", noTools, "<think>a</think>\n<response>\nb <r</response>", "a|b <r|"},
		{"granite 3", noTools, "<response>b</response>", "|<response>b</response>|"},
		{"granite 3.2", noTools, "Here is my thought process:\na\n\nHere is my response:\n\nb", "a|b|"},
		{"granite 3.2", noTools, "Here is b", "|Here is b|"},
		{"smollm 3", nil, "<think>\na\n</think>\n" + now, "a||now{}"},
		{"deepseek 3", nil, "<think>a</think>\n\nb<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>", "a|b|now{}"},
		{"deepseek 3", nil, "<｜tool_calls_begin｜>", refused},
		{"deepseek 3.1", nil, "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>", "||now{}"},
		{"phi", nil, `<|tool_call|>[{"name": "now", "arguments": {}}]<|/tool_call|>`, "||now{}"},
		{"smollm", nil, "<tool_call>[\n{\"name\": \"now\", \"arguments\": {}}\n]</tool_call>", "||now{}"},
		{"smollm", required, "<tool_call>[]</tool_call>", refused},
		{"generic", nil, now, "||now{}"},
		{"generic", nil, "<think>a</think>", "|<think>a</think>|"},
	} {
		turn := prepare(t, family(t, c.family), asking(c.change))
		got := refused
		if text, allowed := say(turn, c.reply); allowed {
			got, _ = readSplit(t, turn, text)
		}
		if got != c.want {
			t.Errorf("%s: %q\n got %q\nwant %q", c.family, c.reply, got, c.want)
		}
	}
}

// babble is a model that says anything it may, and likes markers and punctuation.
func babble(t *testing.T, turn *Turn, random *rand.Rand) (text string, finished bool) {
	r, vocabulary := turn.Request(engine.Request{}), turn.formatter.tokenizer
	logits := make([]float32, vocabulary.Size())
	for range 500 {
		for id := range logits {
			logits[id] = random.Float32()
			if piece := vocabulary.Piece(int32(id)); piece == "" || strings.ContainsAny(piece, `"]})`) {
				logits[id] += 0.03
			}
		}
		r.Constraint.Mask(logits)
		ids := []int32{int32(slices.Index(logits, slices.Max(logits)))}
		// Chance alone would never spell this.
		if e := turn.format.notation.Element(); random.IntN(8) == 0 && strings.Count(text, e.Key) > strings.Count(text, e.ValueEnd) {
			if more, ok := tokensIfAllowed(r, turn, e.ValueEnd); ok {
				ids = more
			}
		}
		for _, id := range ids {
			if vocabulary.IsEndOfGeneration(id) {
				return text, true
			}
			if err := r.Constraint.Accept(id); err != nil {
				t.Fatalf("after %q: %v", text, err)
			}
			text += shown(turn, r, id)
		}
	}
	return text, false
}

func TestRequiredCallsAreValidInEveryFamily(t *testing.T) {
	document, _ := jsonschema.UnmarshalJSON(strings.NewReader(findSchema))
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:find", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:find")
	for name := range templates {
		turn := prepare(t, family(t, name), asking(func(r *Request) { r.ToolChoice.Name = "find" }))
		random, valid := rand.New(rand.NewPCG(1, 2)), 0
		for range 20 {
			text, finished := babble(t, turn, random)
			if !finished {
				continue
			}
			_, m := readSplit(t, turn, text)
			if len(m.ToolCalls) != 1 || m.ToolCalls[0].Name != "find" || m.Content != "" {
				t.Fatalf("%s: %q gives %+v", name, text, m)
			}
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(m.ToolCalls[0].Arguments))
			if err != nil || schema.Validate(value) != nil {
				t.Fatalf("%s: %q gives %s: %v %v", name, text, m.ToolCalls[0].Arguments, err, schema.Validate(value))
			}
			valid++
		}
		if valid < 10 {
			t.Errorf("%s: only %d replies finished", name, valid)
		}
	}
}

func TestReasoningBudget(t *testing.T) {
	budget := func(r *Request) { r.ReasoningBudget = 3 }
	bare := func(r *Request) { budget(r); noTools(r) }
	hurried := func(r *Request) { budget(r); r.BudgetMessage = " Enough." }
	for _, c := range []struct {
		family  string
		change  func(*Request)
		reply   string
		allowed bool
	}{
		{"hermes", bare, "<think>123\n</think>45678", true},
		{"hermes", bare, "<think>1234\n</think>", false},
		{"hermes", bare, "<think>12你\n</think>", true},
		{"hermes", bare, "<think>123</think>", false},
		{"mistral", bare, "[THINK]123[/THINK]45678", true},
		{"hermes", bare, "12345678", true},
		{"hermes", hurried, "<think>123 Enough.\n</think>45678", true},
		{"hermes", hurried, "<think>123\n</think>", false},
		{"xml", budget, "123\n</think>45678", true},
		{"xml", budget, "1234\n</think>", false},
		{"harmony", bare, "<|channel|>analysis<|message|>123<|end|><|start|>assistant<|channel|>final<|message|>45678", true},
		{"harmony", budget, "<|channel|>analysis<|message|>1234<|end|><|start|>assistant<|channel|>final<|message|>", false},
	} {
		if _, allowed := say(prepare(t, family(t, c.family), asking(c.change)), c.reply); allowed != c.allowed {
			t.Errorf("%s: %q allowed: %v", c.family, c.reply, allowed)
		}
	}
}

func TestInlineReasoning(t *testing.T) {
	for _, c := range []struct {
		family      string
		change      func(*Request)
		reply, want string
	}{
		{"hermes", noTools, "<think>\na b\n</think>\n\nc", "<think>\na b\n</think>\n\nc"},
		{"hermes", noTools, "<think>a</think>", "<think>\na\n</think>\n\n"},
		{"hermes", noTools, "<think>cut", "<think>\ncut"},
		{"hermes", inFormat, "<think>a</think>\n\n{}", "{}"},
		{"hermes", func(r *Request) { r.Prefill = "<think>a" }, "b</think>c", "b\n</think>\n\nc"},
		{"xml", noTools, "a</think>b", "<think>\na\n</think>\n\nb"},
		{"mistral", noTools, "[THINK]a[/THINK]b", "[THINK]\na\n[/THINK]b"},
		{"harmony", noTools, "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "<think>\na\n</think>\n\nb"},
	} {
		r := asking(c.change)
		r.ReasoningFormat = ReasoningInline
		p := prepare(t, family(t, c.family), r).NewParser()
		var deltas []Delta
		for piece := range strings.SplitSeq(c.reply, "") {
			deltas = append(deltas, p.Add(piece)...)
		}
		got := ""
		for _, d := range append(deltas, p.Finish()...) {
			got += d.Content
		}
		if got != c.want {
			t.Errorf("%s: %q gives %q, want %q", c.family, c.reply, got, c.want)
		}
	}
}

// FuzzParser checks any text for its splits, and what the grammar allows for whole calls.
func FuzzParser(f *testing.F) {
	f.Add("<think> a </think>\n<tool_call>{\"name\": \"now\", \"arguments\": {}}</tool_call>")
	f.Add("</think><function=find>\n<parameter=text>\na\n</parameter>\n</function>")
	f.Add(`<|tool_call>call:find{text:<|"|>a<|"|>}<tool_call|>[TOOL_CALLS]now[ARGS]{}`)
	f.Add("<|channel|>analysis<|message|> a <|end|> to=functions.now<|message|>{}")
	f.Add("now\n{}<|assistant|>now\n{}")
	f.Add(`<|inner_prefix|>a<|tools_prefix|>[{"now": {}}]`)
	f.Add("<think>a</think><response>b</response><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}")
	var turns []*Turn
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		turns = append(turns, prepare(f, family(f, name), asking(nil)))
	}
	f.Fuzz(func(t *testing.T, reply string) {
		if !utf8.ValidString(reply) || len(reply) > 200 {
			return
		}
		for _, turn := range turns {
			checkAnyReply(t, turn, reply)
		}
	})
}

func checkAnyReply(t *testing.T, turn *Turn, reply string) {
	readSplit(t, turn, reply)
	if text, allowed := say(turn, reply); allowed {
		_, m := read(t, turn, text)
		if slices.ContainsFunc(m.ToolCalls, func(c ToolCall) bool { return !json.Valid([]byte(c.Arguments)) }) {
			t.Errorf("%q gives %+v", reply, m)
		}
	}
}
