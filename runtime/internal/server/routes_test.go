package server

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
)

const (
	chatRoute = "/v1/chat/completions"
	hello     = `"messages":[{"role":"user","content":"hello"}]`
)

func parse(t *testing.T, text string) *object {
	body, err := parseBody([]byte(text))
	must(t, err)
	return body
}

func TestStreamedEqualsUnstreamed(t *testing.T) {
	const says = "<b>é\n\ndata: €😀 END more"
	f := serve(t, &parrot{says: says})
	for _, c := range []struct{ options, text, stopType, word, reason string }{
		{`"stop":null`, says, "eos", "", "stop"},
		{`"stop":"😀 E"`, "<b>é\n\ndata: €", "word", "😀 E", "stop"},
		{`"stop":["ENDLESS","mo"]`, "<b>é\n\ndata: €😀 END ", "word", "mo", "stop"},
		{`"max_tokens":4`, "<b>\uFFFD", "limit", "", "length"},
		{`"max_completion_tokens":5.0`, "<b>é", "limit", "", "length"},
		{`"n_predict":0`, "", "limit", "", "length"},
	} {
		for stream, content := range map[bool]string{false: "choices.message.content", true: "choices.delta.content"} {
			options := fmt.Sprintf(`%s,"stream":%v`, c.options, stream)
			f.post("/completion", `{"prompt":"hi",`+options+`}`).expect(t, 200, has{"content": c.text, "stop_type": c.stopType, "stopping_word": c.word})
			f.post(chatRoute, `{`+hello+`,`+options+`}`).expect(t, 200, has{content: c.text, "choices.finish_reason": c.reason})
		}
	}
}

func TestCompletionPrompts(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	for prompt, want := range map[string]string{
		`"<|im_start|>é"`: "<|im_start|>é", `[100,101]`: "ab", `[100,"x",2]`: "ax<|im_end|>", `["one"]`: "one", `[[100]]`: "a",
	} {
		f.post("/completion", "\uFEFF"+`{"return_tokens":true,"prompt":`+prompt+`}`).expect(t, 200, has{"prompt": want, "tokens": "[114,110,2]"})
	}
}

func TestTheCacheIsReported(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	const prompt = `{"prompt":[10,11,12,13,14]`
	f.post("/completion", prompt+`}`).expect(t, 200, has{"timings.cache_n": "0", "timings.prompt_n": "5", "timings.predicted_n": "3", "tokens_cached": "7"})
	f.post("/completion", prompt+`}`).expect(t, 200, has{"timings.cache_n": "4", "timings.prompt_n": "1", "tokens_evaluated": "5"})
	f.post("/completion", prompt+`,"cache_prompt":false}`).expect(t, 200, has{"timings.cache_n": "0"})

	tokens, err := strconv.Atoi(f.post(chatRoute, `{`+hello+`}`).field("usage.prompt_tokens"))
	must(t, err)
	f.post(chatRoute, `{`+hello+`,"stream":true,"stream_options":{"include_usage":true}}`).expect(t, 200, has{
		"usage.prompt_tokens_details.cached_tokens": strconv.Itoa(tokens - 1), "usage.completion_tokens": "3", "usage.total_tokens": strconv.Itoa(tokens + 3),
	})
}

func TestTheContextBoundsPromptAndReply(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	prompt := func(tokens int) string { return `{"prompt":[` + strings.Repeat("9,", tokens-1) + `9],` }
	f.post("/completion", prompt(testContext+1)+`"stream":true}`).expect(t, 400, has{
		"error.type": "exceed_context_size_error", "error.n_prompt_tokens": "257", "error.n_ctx": "256",
	})
	f.post("/completion", prompt(testContext-10)+`"ignore_eos":true,"n_predict":1e12}`).expect(t, 200, has{
		"tokens_predicted": "10", "stop_type": "limit", "truncated": "true",
	})
}

func TestLogProbabilities(t *testing.T) {
	f := serve(t, &parrot{says: "é"})
	f.post("/completion", `{"prompt":"x","n_probs":1,"logit_bias":{"a":100},"n_predict":1}`).expect(t, 200, has{
		"completion_probabilities.token": "a", "completion_probabilities.logprob": "-20.000002",
		"completion_probabilities.top_logprobs.bytes": "[195]", "completion_probabilities.top_logprobs.token": "",
	})
	f.post(chatRoute, `{`+hello+`,"stream":true,"logprobs":true,"top_logprobs":0}`).expect(t, 200, has{
		"choices.logprobs.content.bytes": "[195][169][]", "choices.logprobs.content.top_logprobs": "[][][]",
	})
}

func TestTokenize(t *testing.T) {
	f := serve(t, &parrot{})
	f.post("/tokenize", `{"content":"<|im_end|>\u0001"}`).expect(t, 200, has{"tokens": "[2,4]"})
	f.post("/tokenize", `{}`).expect(t, 200, has{"tokens": "[]"})
	f.post("/tokenize", `{"with_pieces":true,"content":"`+strings.Repeat("~", maxPieces+1)+`"}`).expectError(t, 400, "in parts")
	plain := f.post("/tokenize", `{"content":"<|im_end|> é","parse_special":false}`).field("tokens")
	if strings.HasPrefix(plain, "[2,") {
		t.Errorf("parse_special was ignored: %s", plain)
	}
	f.post("/detokenize", `{"tokens":`+plain+`}`).expect(t, 200, has{"content": "<|im_end|> é"})
}

func TestSettingsOverrideTheDefaults(t *testing.T) {
	m := (&parrot{}).model(t)
	m.Defaults.MaxTokens, m.Defaults.Stop, m.Defaults.Sampling.Seed = 7, []string{"x"}, 3
	if got := m.readSettings(parse(t, `{"n_predict":-2,"max_tokens":-1,"seed":3.0,"temperature":null,"stop":[]}`)); !reflect.DeepEqual(got.Request, m.Defaults) {
		t.Errorf("got %+v, want the defaults", got)
	}
	got := m.readSettings(parse(t, `{"max_tokens":9,"stop":"y","ignore_eos":true,"cache_prompt":false,"n_probs":2,"temperature":0.1,"top_k":2,
		"top_p":0.3,"min_p":0.4,"repeat_last_n":5,"repeat_penalty":6,"presence_penalty":7,"frequency_penalty":8,"seed":9007199254740993,
		"logit_bias":{"5":-1.5,"a":false}}`))
	want := engine.Request{MaxTokens: 9, Stop: []string{"y"}, IgnoreEOS: true, NoCache: true, Probabilities: 2, Sampling: sample.Defaults()}
	p := &want.Sampling
	p.Temperature, p.TopK, p.TopP, p.MinP, p.RepeatLastN, p.RepeatPenalty, p.PresencePenalty, p.FrequencyPenalty = 0.1, 2, 0.3, 0.4, 5, 6, 7, 8
	p.Seed, p.Bias = 9007199254740993, []sample.Bias{{Token: 5, Add: -1.5}, sample.Ban(100)}
	if !reflect.DeepEqual(got.Request, want) {
		t.Errorf("got  %+v\nwant %+v", got.Request, want)
	}
}

func TestConversations(t *testing.T) {
	const question, start = `{"role":"user","content":"a"}`, `{"role":"assistant","content":"b"}`
	a, b := chat.Message{Role: "user", Content: "a"}, chat.Message{Role: "assistant", Content: "b"}
	for text, want := range map[string]chat.Request{
		`{"messages":[{"role":"developer","name":"n","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}],"chat_template_kwargs":{"k":1}}`: {
			Messages: []chat.Message{{Role: "developer", Content: "a\nb", Name: "n"}}, Variables: []byte(`{"k":1}`),
		},
		`{"messages":[{"role":"assistant","content":null,"tool_calls":[]},` + question + `]}`: {Messages: []chat.Message{{Role: "assistant"}, a}},

		`{"messages":[` + question + `,` + start + `]}`:                              {Messages: []chat.Message{a}, Prefill: "b"},
		`{"messages":[` + question + `,` + start + `],"add_generation_prompt":true}`: {Messages: []chat.Message{a, b}},
		`{"messages":[` + question + `],"add_generation_prompt":false}`:              {Messages: []chat.Message{a}, NoGenerationPrompt: true},
	} {
		body := parse(t, text)
		if got := readChat(body); body.err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, body.err)
		}
	}
}

func TestFieldsThatDoNothingAreAccepted(t *testing.T) {
	f := serve(t, &parrot{says: "ok"})
	const idle = `"model":"LLaMA_CPP","user":"u","n":1,"tools":[],"tool_choice":"auto","grammar":"","response_format":{ "type": "text" },
		"seed":-1,"n_keep":0,"tfs_z":1.0,"typical_p":1.0,"penalize_nl":true,"mirostat":0,"mirostat_tau":5.0,"json_schema":null`
	f.post("/completion", `{"prompt":"x",`+idle+`}`).expect(t, 200, has{"content": "ok", "model": "parrot.gguf"})
	f.post(chatRoute, `{`+hello+`,`+idle+`}`).expect(t, 200, has{"choices.message.content": "ok"})
}

func TestBadRequests(t *testing.T) {
	f := serve(t, &parrot{})
	banAll := "[0,false]"
	for token := 1; token < 512; token++ {
		banAll += fmt.Sprintf(",[%d,false]", token)
	}
	message := func(text string) string { return `{"messages":[` + text + `]}` }
	cases := []struct{ path, body, want string }{
		{"/completion", ``, "not valid JSON"},
		{"/completion", `{"prompt":"x"} more`, "not valid JSON"},
		{"/completion", strings.Repeat("[", 100000), "not valid JSON"},
		{"/completion", `null`, "must be a JSON object"},
		{"/completion", `{}`, "'prompt' is required"},
		{"/completion", `{"prompt":[]}`, "prompt is empty"},
		{"/completion", `{"prompt":7}`, "'prompt' must be a string"},
		{"/completion", `{"prompt":["a","b"],"n":65}`, "130 replies"},
		{"/completion", `{"prompt":"x","tools":[{}]}`, "'tools' is not supported"},
		{"/completion", `{"prompt":"x","echo":true}`, "'echo' is not supported"},
		{"/completion", `{"prompt":[1,512]}`, "token 512"},
		{"/completion", `{"prompt":[1.5]}`, "token 1.5"},
		{"/completion", `{"prompt":[1e999]}`, "overflow"},
		{"/tokenize", `{"content":[null]}`, "only strings and token ids"},
		{"/detokenize", `{"tokens":[-1]}`, "token -1"},
		{"/detokenize", `{"tokens":"text"}`, "array of token ids"},
		{chatRoute, `{}`, "'messages' is required"},
		{chatRoute, message(``), "at least one"},
		{chatRoute, message(strings.Repeat("{},", maxItems) + "{}"), "the limit is 16384"},
		{chatRoute, message(`"hi"`), "'messages[0]' must be an object"},
		{chatRoute, message(`null`), "'messages[0].role' is required"},
		{chatRoute, message(`{"role":"user"}`), "'messages[0].content' is required"},
		{chatRoute, message(`{"role":"user","content":7}`), "string or an array"},
		{chatRoute, message(`{"role":"robot","content":"x"}`), `"robot", which is not supported`},
		{chatRoute, message(`{"role":"assistant","tool_calls":[{}]}`), "'messages[0].tool_calls[0].function' is required"},
		{chatRoute, message(`{"role":"user","content":[{"type":"image_url"}]}`), `'messages[0].content[0].type' is "image_url"`},
		{chatRoute, `{` + hello + `,"top_logprobs":3}`, "needs 'logprobs'"},
	}
	for field, want := range map[string]string{
		`"temperature":"hot"`: "'temperature' must be a number", `"temperature":1e50`: "'temperature' must be",
		`"top_k":1.5`: "'top_k' must be an integer", `"top_p":2`: "top-p is 2", `"max_tokens":-5`: "at least -1",
		`"stream":1`: "true or false", `"stop":[1]`: "'stop' must be", `"seed":1e30`: "'seed' must be",
		`"logit_bias":{"512":1}`: "token 512", `"logit_bias":[[1]]`: "'logit_bias' must be", `"logit_bias":[[1,{}]]`: "'logit_bias' must be",
		`"logit_bias":[` + banAll + `]`:                                  "bans every token",
		`"n":128,"logit_bias":[["` + strings.Repeat("7", 2049) + `",1]]`: "counted for each reply",
		`"n":0`: "'n' must be at least 1", `"n":129`: "the limit is 128", `"mirostat":3`: "mirostat is 3",
		`"response_format":{"type":"yaml"}`: "'response_format.type' is", `"response_format":{"type":"json_schema"}`: "'response_format.schema' is required",
		`"json_schema":[]`: "'json_schema' must be an object", `"json_schema":{},"grammar":"x"`: "give only one",
	} {
		for _, path := range []string{"/completion", chatRoute} {
			cases = append(cases, struct{ path, body, want string }{path, `{"prompt":"x",` + hello + `,` + field + `}`, want})
		}
	}
	for _, c := range cases {
		f.post(c.path, c.body).expectError(t, http.StatusBadRequest, c.want)
	}
	f.get("/completion").expectError(t, http.StatusMethodNotAllowed, "takes POST")
	f.get("/v2").expectError(t, http.StatusNotFound, chatRoute)
}
