package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/chat"
)

const (
	messagesRoute  = "/v1/messages"
	responsesRoute = "/v1/responses"

	schema         = `{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"integer"}}}`
	chatTools      = `"tools":[{"type":"function","function":{"name":"find","description":"d","parameters":` + schema + `}}]`
	responsesTools = `"tools":[{"type":"function","name":"find","description":"d","parameters":` + schema + `}]`
	anthropicTools = `"tools":[{"name":"find","description":"d","input_schema":` + schema + `}]`
)

// agent reasons, speaks and calls a tool twice.
func agent() *parrot {
	call := func(z string) string {
		return "\n<tool_call>\n" + `{"name": "find", "arguments": {"z": "` + z + `"}}` + "\n</tool_call>"
	}
	return &parrot{says: "<think>Hm.</think>\n\nOn it." + call("é") + call("b"), template: testmodel.ChatML + "{# </think> #}", context: 2048}
}

// sequence returns the names of a stream's events, with a run of one name counted once.
func (a answer) sequence() string { return strings.Join(slices.Compact(slices.Clone(a.events)), " ") }

func TestChatWithReasoningAndCalls(t *testing.T) {
	f := serve(t, agent())
	f.post(chatRoute, `{`+hello+`,"reasoning_format":"none","max_tokens":9}`).expect(t, 200, has{"choices.message.content": "<think>\nHm"})
	f.post(chatRoute, `{`+hello+`,`+chatTools+`}`).expect(t, 200, has{
		"choices.message.reasoning_content": "Hm.", "choices.message.content": "On it.", "choices.finish_reason": "tool_calls",
		"choices.message.tool_calls.0.function.arguments": `{"z": "é"}`, "choices.message.tool_calls.1.function.name": "find",
	})
	f.post(chatRoute, `{`+hello+`,`+chatTools+`,"stream":true}`).expect(t, 200, has{
		"choices.delta.reasoning_content": "Hm.", "choices.delta.content": "On it.", "choices.finish_reason": "tool_calls",
		"choices.delta.tool_calls.function.arguments": `{"z": "é"}{"z": "b"}`, "choices.delta.tool_calls.function.name": "findfind",
	})
}

func TestACallThatAStopStringCutsIsNotToBeRun(t *testing.T) {
	serve(t, agent()).post(chatRoute, `{`+hello+`,`+chatTools+`,"stop":"é"}`).expect(t, 200, has{"choices.finish_reason": "stop"})
}

func TestAnthropicBlocks(t *testing.T) {
	f := serve(t, agent())
	f.post(messagesRoute, `{`+hello+`,`+anthropicTools+`}`).expect(t, 200, has{
		"content.0.thinking": "Hm.", "content.1.text": "On it.", "content.2.input": `{"z":"é"}`, "content.3.name": "find", "stop_reason": "tool_use",
	})
	stream := f.post(messagesRoute, `{`+hello+`,`+anthropicTools+`,"stream":true}`)
	stream.expect(t, 200, has{
		"content_block.type": "thinkingtexttool_usetool_use", "delta.thinking": "Hm.", "delta.text": "On it.",
		"delta.partial_json": `{"z": "é"}{"z": "b"}`, "delta.stop_reason": "tool_use", "message.usage.input_tokens": "1",
	})
	if want := "message_start " + strings.Repeat("content_block_start content_block_delta content_block_stop ", 4) + "message_delta message_stop"; stream.sequence() != want {
		t.Errorf("the events are %s", stream.sequence())
	}
	f.post(messagesRoute, `{`+hello+`,"stop_sequences":[" it"]}`).expect(t, 200, has{"content.1.text": "On", "stop_reason": "stop_sequence", "stop_sequence": " it"})
	f.post(messagesRoute, `{`+hello+`,`+anthropicTools+`,"max_tokens":72}`).expect(t, 200, has{"content.2.input": "{}", "stop_reason": "max_tokens"})
}

func TestResponsesItems(t *testing.T) {
	f := serve(t, agent())
	f.post(responsesRoute, `{"input":"hi",`+responsesTools+`}`).expect(t, 200, has{
		"output.0.content.text": "Hm.", "output.1.content.text": "On it.", "output.3.arguments": `{"z": "b"}`, "status": "completed", "tools.name": "find",
	})
	stream := f.post(responsesRoute, `{"input":"hi",`+responsesTools+`,"stream":true}`)
	stream.expect(t, 200, has{"delta": `Hm.On it.{"z": "é"}{"z": "b"}`, "text": "Hm.On it.", "response.output.2.arguments": `{"z": "é"}`})
	item := func(events string) string { return " output_item.added " + events + " output_item.done" }
	text := func(kind string) string {
		return item("content_part.added " + kind + ".delta " + kind + ".done content_part.done")
	}
	want := "created in_progress" + text("reasoning_text") + text("output_text") +
		strings.Repeat(item("function_call_arguments.delta function_call_arguments.done"), 2) + " completed"
	if got := strings.ReplaceAll(stream.sequence(), "response.", ""); got != want {
		t.Errorf("the events are %s", got)
	}
	for i, part := range stream.parts {
		answer{status: 200, parts: []string{part}}.expect(t, 200, has{"sequence_number": fmt.Sprint(i)})
	}
	f.post(responsesRoute, `{"input":"hi","max_output_tokens":22}`).expect(t, 200, has{
		"status": "incomplete", "incomplete_details.reason": "max_output_tokens", "output.0.status": "completed", "output.1.status": "incomplete",
	})
}

func readResponses(body *object) chat.Request { return new(responseStore).readInput(body).Request }

// The three chat dialects say the same thing in their own words.
func TestDialectsReadOneConversation(t *testing.T) {
	want := chat.Request{
		Messages: []chat.Message{
			{Role: "system", Content: "s"}, {Role: "user", Content: "q"},
			{Role: "assistant", Content: "t", Reasoning: "r", ToolCalls: []chat.ToolCall{{ID: "1", Name: "find", Arguments: `{"z":"x"}`}}},
			{Role: "tool", Content: "found", ToolCallID: "1"}, {Role: "user", Content: "more"},
		},
		Tools: json.RawMessage(strings.TrimPrefix(chatTools, `"tools":`)), ToolChoice: chat.ToolChoice{Mode: chat.ToolsRequired, Name: "find"},
		SingleCall: true, Effort: "high", ReasoningBudget: 9,
	}
	want.Format.Schema = json.RawMessage(schema)
	for text, read := range map[string]conversationReader{
		`{"messages":[{"role":"system","content":"s"},{"role":"user","content":"q"},
			{"role":"assistant","content":"t","reasoning_content":"r","tool_calls":[{"id":"1","function":{"name":"find","arguments":"{\"z\":\"x\"}"}}]},
			{"role":"tool","tool_call_id":"1","content":"found"},{"role":"user","content":[{"type":"text","text":"more"}]}],` + chatTools + `,
			"tool_choice":{"type":"function","function":{"name":"find"}},"parallel_tool_calls":false,"reasoning_effort":"high","reasoning_budget_tokens":9,
			"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":` + schema + `}}}`: readChat,
		`{"instructions":"s","input":[{"role":"user","content":"q"},{"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"r"}]},
			{"type":"message","role":"assistant","content":[{"type":"output_text","text":"t"}]},
			{"type":"function_call","call_id":"1","name":"find","arguments":"{\"z\":\"x\"}"},{"type":"function_call_output","call_id":"1","output":"found"},
			{"role":"user","content":[{"type":"input_text","text":"more"}]}],` + responsesTools + `,
			"tool_choice":{"type":"function","name":"find"},"parallel_tool_calls":false,"reasoning":{"effort":"high","max_tokens":9},
			"text":{"format":{"type":"json_schema","name":"n","schema":` + schema + `}}}`: readResponses,
		`{"system":[{"type":"text","text":"s"}],"messages":[{"role":"user","content":"q"},
			{"role":"assistant","content":[{"type":"thinking","thinking":"r","signature":""},{"type":"text","text":"t"},{"type":"tool_use","id":"1","name":"find","input":{"z":"x"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":"found"},{"type":"text","text":"more"}]}],` + anthropicTools + `,
			"tool_choice":{"type":"tool","name":"find","disable_parallel_tool_use":true},"thinking":{"type":"enabled","budget_tokens":9},
			"output_config":{"effort":"high","format":{"type":"json_schema","schema":` + schema + `}}}`: readAnthropicInput,
	} {
		body := parse(t, text)
		if got := read(body); body.err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.30s: got %v and\n%+v, want\n%+v", text, body.err, got, want)
		}
	}
}

func TestSeveralReplies(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	f.post(chatRoute, `{`+hello+`,"n":3}`).expect(t, 200, has{"choices.2.index": "2", "choices.2.message.content": "ok", "usage.completion_tokens": "9"})
	f.post("/completion", `{"prompt":["a","b"]}`).expect(t, 200, has{"0.prompt": "a", "1.prompt": "b", "1.index": "1", "1.content": "ok"})
	const request = `{"prompt":[[100,101],[102]],"n":2,"echo":true`
	f.post("/v1/completions", request+`}`).expect(t, 200, has{"choices.1.text": "abok", "choices.2.text": "cok", "usage.prompt_tokens": "3"})
	f.post("/v1/completions", request+`,"stream":true}`).expect(t, 200, has{"choices.finish_reason": "stopstopstopstop"})
}

func TestTextCompletionLogProbabilities(t *testing.T) {
	f := serve(t, &parrot{says: "éa"})
	f.post("/v1/completions", `{"prompt":"x","logprobs":0,"max_tokens":3}`).expect(t, 200, has{
		"choices.logprobs.tokens": `["","","a"]`, "choices.logprobs.text_offset": "[0,1,1]", "choices.finish_reason": "length",
	})
}

func TestFormatsConstrainEveryDialect(t *testing.T) {
	m := (&parrot{says: "no"}).model(t)
	m.Format.GBNF = `root ::= "flag"`
	f := listen(t, Options{})
	f.Ready(m)
	const seven = `{"type":"json_schema","schema":{"const":7}}`
	f.post("/completion", `{"prompt":"x"}`).expect(t, 200, has{"content": "flag"})
	f.post("/v1/completions", `{"prompt":"x","n":2,"grammar":"root ::= \"yes\""}`).expect(t, 200, has{"choices.1.text": "yes"})
	f.post(chatRoute, `{`+hello+`,"response_format":`+seven+`}`).expect(t, 200, has{"choices.message.content": "7"})
	f.post(responsesRoute, `{"input":"x","text":{"format":`+seven+`}}`).expect(t, 200, has{"output.content.text": "7"})
	f.post(messagesRoute, `{`+hello+`,"output_format":`+seven+`}`).expect(t, 200, has{"content.text": "7"})
	f.post("/completion", `{"prompt":"x","stream":true,"grammar":"root ::= missing"}`).expectError(t, 400, "missing")
}

func TestInfill(t *testing.T) {
	const request = `{"input_prefix":"P","input_suffix":"S","prompt":"Q","input_extra":[{"filename":"F","text":"T"}]}`
	serve(t, &parrot{}).post("/infill", request).expectError(t, http.StatusNotImplemented, "filling in the middle")

	f := serve(t, coder("ok"))
	f.post("/infill", request).expect(t, 200, has{"prompt": "#myproject\n/F\nT/filename\n(PQ|S)", "content": "ok"})
	f.post("/v1/completions", `{"prompt":"P","suffix":"S"}`).expect(t, 200, has{"usage.prompt_tokens": "5"})
}

func TestTemplateRoutes(t *testing.T) {
	m := (&parrot{template: "{% for m in messages %}{{ m.role }}:{{ m.content }} {% endfor %}{{ tools | tojson }} {{ mood }}"}).model(t)
	m.System = "flag"
	f := listen(t, Options{})
	f.Ready(m)
	f.post("/apply-template", `{`+hello+`,"tools":[{"type":"function","function":{"parameters":{},"name":"f"}}],"chat_template_kwargs":{"mood":"calm"}}`).
		expect(t, 200, has{"prompt": `system:flag user:hello [{"type": "function", "function": {"parameters": {}, "name": "f"}}] calm`})
	f.post("/apply-template", `{"messages":[{"role":"developer","content":"own"}]}`).expect(t, 200, has{"prompt": "system:own null "})

	count := has{"input_tokens": f.post(chatRoute, `{`+hello+`}`).field("usage.prompt_tokens")}
	f.post(chatRoute+"/input_tokens", `{`+hello+`}`).expect(t, 200, count)
	f.post(messagesRoute+"/count_tokens", `{`+hello+`}`).expect(t, 200, count)
	f.post(responsesRoute+"/input_tokens", `{"input":"hello"}`).expect(t, 200, count)
}

func TestEachDialectWordsItsErrors(t *testing.T) {
	f := serve(t, &parrot{})
	long := `"` + strings.Repeat("7", testContext) + `"`
	for _, c := range []struct{ path, body, want string }{
		{responsesRoute, `{}`, "'input' is required"},
		{responsesRoute, `{"input":[]}`, "at least one"},
		{responsesRoute, `{"input":"x","n":2}`, "'n' is not supported"},
		{responsesRoute, `{"input":` + long + `}`, "exceeds the available context size"},
		{"/v1/completions", `{"prompt":"x","echo":true,"suffix":"y"}`, "'echo' is not supported together"},
		{"/v1/completions", `{"prompt":"x","suffix":"y"}`, "'suffix' cannot be used"},
		{chatRoute, `{` + hello + `,"tool_choice":"required"}`, "there are no tools"},
		{messagesRoute, `{"messages":[{"role":"user","content":[{"type":"image"}]}]}`, `'messages[0].content[0].type' is "image"`},
		{messagesRoute, `{"system":"s","messages":[]}`, "at least one"},
		{messagesRoute, `{"stream":true,"messages":[{"role":"user","content":` + long + `}]}`, "prompt is too long"},
	} {
		a := f.post(c.path, c.body)
		if a.expectError(t, 400, c.want); (a.field("type") == "error") != (c.path == messagesRoute) {
			t.Errorf("%s answered in the wrong shape: %s", c.path, a.parts)
		}
	}
	f.post(chatRoute, `{`+hello+`,"top_k":"x"}`).expect(t, 400, has{"error.param": "top_k"})
	f.post(messagesRoute+"/batches", `{}`).expect(t, 404, has{"type": "error", "error.type": "not_found_error"})
	f.post("/v1/embeddings", `{"input":"x"}`).expectError(t, http.StatusNotImplemented, "--embedding")
	f.post("/v1/rerank", `{}`).expectError(t, http.StatusNotImplemented, "--reranking")
}

func TestAStreamThatBreaksOffEndsInItsDialect(t *testing.T) {
	p := &parrot{says: "hello"}
	p.before = func(span backend.Span) error {
		if span.Rows == 1 && span.Start == p.end && p.said == 2 {
			return errors.New("device lost")
		}
		return nil
	}
	f := serve(t, p)
	const streamed = `,"stream":true,"cache_prompt":false}`
	f.post(chatRoute, `{`+hello+streamed).expect(t, 200, has{"choices.delta.content": "he", "error.type": "server_error", "choices.finish_reason": ""})
	f.post(messagesRoute, `{`+hello+streamed).expect(t, 200, has{"delta.text": "he", "error.type": "api_error"})
	f.post(responsesRoute, `{"input":"x"`+streamed).expect(t, 200, has{"delta": "he", "response.error.code": "server_error", "code": "server_error"})
	f.post(ollamaChat, `{`+hello+`,"options":{"cache_prompt":false}}`).expectOllamaError(t, 200, "device lost")
}
