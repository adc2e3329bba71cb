package server

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/chat"
)

// A witness is a server that remembers the last prompt that its model read.
type witness struct {
	*fixture
	mutex  sync.Mutex
	tokens []int32
	model  *Model
}

func watch(t *testing.T, p *parrot) *witness {
	t.Helper()
	w := &witness{}
	p.context = cmp.Or(p.context, 2048)
	p.reads = func(start int, tokens []int32) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.tokens = append(w.tokens[:start], tokens...)
	}
	w.model, w.fixture = p.model(t), listen(t, Options{})
	w.model.Defaults.NoCache = true
	w.Ready(w.model)
	return w
}

// saw checks the last prompt and its reply. A part that starts with ! must not be there.
func (w *witness) saw(parts ...string) {
	w.t.Helper()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	prompt := w.model.spell(w.tokens)
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(prompt, text) == absent {
			w.t.Errorf("want %q of:\n%s", part, prompt)
		}
	}
}

func (a answer) expectIgnored(t *testing.T, want string) {
	t.Helper()
	if got := a.header.Get(ignoredHeader); a.status != 200 || got != want {
		t.Errorf("got %d and ignores %q, want %q: %.300s", a.status, got, want, a.parts)
	}
}

func calling(name, arguments string) *parrot {
	return &parrot{says: fmt.Sprintf(`<tool_call>{"name": %q, "arguments": %s}</tool_call>`, name, arguments), context: 2048}
}

func TestHintsAndHostedToolsAreLeftOutAndNamed(t *testing.T) {
	w := watch(t, &parrot{})
	hosted := func(tools, more string) string { return strings.Replace(tools, "[", "["+more+",", 1) }
	for _, c := range []struct{ path, body, want string }{
		{chatRoute, hello + `,"verbosity":"medium","unheard_of":1,` + chatTools, ""},
		{chatRoute, hello + `,"format":"markdown","thinking":{"type":"auto"},` + chatTools, "format, thinking.type"},
		{chatRoute, hello + `,"verbosity":"low","web_search_options":{},"stream":true,` + chatTools, "verbosity, web_search_options"},
		{chatRoute, hello + `,` + hosted(chatTools, `{"type":"web\r\nsearch, é"}`), "web%0D%0Asearch%2C+%C3%A9"},
		{responsesRoute, `"input":"x","text":{"verbosity":"low"},` + hosted(responsesTools, `{"type":"web_search"},{"type":"web_search"}`), "text.verbosity, web_search"},
		{messagesRoute, hello + `,"container":"c",` + hosted(anthropicTools, `{"type":"web_search_20250305","name":"web_search"}`), "container, web_search_20250305"},
	} {
		w.post(c.path, `{`+c.body+`}`).expectIgnored(t, c.want)
		w.saw(`"find"`, "!search")
	}
	w.post("/completion", `{"prompt":"x","reasoning_effort":"low"}`).expectIgnored(t, "reasoning_effort")
	w.post(responsesRoute, `{"input":"x","tools":[{"type":"web_search"}],"tool_choice":"required"}`).expectError(t, 400, "there are no tools")
	w.post(responsesRoute, `{"input":"x","tool_choice":{"type":"web_search"}}`).expectError(t, 400, "'tool_choice.type' is")
	w.post(responsesRoute, `{"input":"x","conversation":"c"}`).expectError(t, 400, "'conversation' is not supported")
}

func TestContentThatIsNotText(t *testing.T) {
	w := watch(t, &parrot{})
	result := func(blocks string) string {
		return `"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[` + blocks + `]}]}]`
	}
	asking := func(field, parts string) string { return `"` + field + `":[{"role":"user","content":[` + parts + `]}` }
	const later = `,{"role":"assistant","content":"a"},{"role":"user","content":"b"}]`
	for _, c := range []struct{ path, body, seen, ignored string }{
		{messagesRoute, result(`{"type":"text","text":"a"},{"type":"image","source":{}}`), "a\n[image omitted", "image"},
		{messagesRoute, result(`{"type":"document","source":{"type":"base64"}}`), "[document omitted", "document"},
		{messagesRoute, result(`{"type":"tool_reference","tool_name":"find"}`), "The tool find can now be called.", ""},
		{messagesRoute, result(`{"type":"search_result","title":"T","source":"S","content":[{"type":"text","text":"a"}]}`), "T\nS\na", ""},
		{messagesRoute, asking("messages", `{"type":"document","title":"T","source":{"type":"text","data":"a"}}`) + `]`, "T\na", ""},
		{messagesRoute, asking("messages", `{"type":"document","source":{"type":"content","content":"inner"}}`) + `]`, "inner", ""},
		{messagesRoute, `"messages":[{"role":"assistant","content":[{"type":"server_tool_use"}]},{"role":"user","content":"b"}]`, "[server_tool_use omitted", "server_tool_use"},
		{chatRoute, asking("messages", `{"type":"image_url"},{"type":"input_audio"}`) + later, "[input_audio omitted", "image_url, input_audio"},
		{chatRoute, asking("messages", `{"type":"file","file":{"filename":"f.txt","file_data":"data:text/plain;base64,w6k="}}`) + `]`, "f.txt\né", ""},
		{responsesRoute, `"input":[{"type":"function_call_output","call_id":"1","output":[{"type":"input_image"}]}]`, "[input_image omitted", "input_image"},
		{responsesRoute, `"input":[{"type":"web_search_call"},{"role":"assistant","content":[{"type":"refusal","refusal":"No."}]}]`, "No.", "web_search_call"},
	} {
		w.post(c.path, `{`+c.body+`}`).expectIgnored(t, c.ignored)
		w.saw(c.seen)
	}
	w.post(responsesRoute, `{`+asking("input", `{"type":"input_image"}`)+`]}`).expectError(t, 400, `'input[0].content[0].type' is "input_image"`)
}

func TestOtherNamesForReasoning(t *testing.T) {
	for text, want := range map[string]string{
		`"enable_thinking":false`: chat.EffortOff, `"enable_thinking":true`: chat.EffortOn,
		`"think":false`: chat.EffortOff, `"think":true`: chat.EffortOn, `"think":"low"`: "low",
		`"thinking":false`: chat.EffortOff, `"thinking":{"type":"auto"}`: "",
		`"thinking":{"type":"disabled"}`: chat.EffortOff, `"reasoning":{"enabled":false}`: chat.EffortOff,
		`"enable_thinking":true,"reasoning_effort":"high"`: "high", `"thinking_budget":0`: chat.EffortOff,
	} {
		body := parse(t, `{`+hello+`,`+text+`}`)
		if got := readChat(body).Effort; got != want || body.err != nil {
			t.Errorf("%s: got %q and %v, want %q", text, got, body.err, want)
		}
	}
}

func TestOtherNamesForConstraints(t *testing.T) {
	f := serve(t, &parrot{says: "{}"})
	const set = `"schema":{"type":"array","items":{"const":7},"minItems":1,"maxItems":1,"uniqueItems":true,"not":{"const":1}}`
	for text, want := range map[string]string{
		`"guided_json":{"const":7}`: "7", `"guided_json":"{\"const\":7}"`: "7", `"structured_outputs":{"json":{"const":7}}`: "7",
		`"guided_choice":["a\"\\\n"]`: "a\"\\\n", `"structured_outputs":{"grammar":"root ::= \"a\""}`: "a",
		`"response_format":{"type":"json_schema","json_schema":{"strict":false,` + set + `}}`:            "[7]",
		`"response_format":{"type":"json_schema","json_schema":{"strict":false,"schema":{"type":"no"}}}`: "{}",
	} {
		if got := f.post(chatRoute, `{`+hello+`,"temperature":0,`+text+`}`).field("choices.message.content"); got != want && strings.Join(strings.Fields(got), "") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	f.post(responsesRoute, `{"input":"x","text":{"format":{"type":"json_schema","strict":true,`+set+`}}}`).expectError(t, 400, "uniqueItems")
	f.post(chatRoute, `{`+hello+`,"guided_regex":"a"}`).expectError(t, 400, "'guided_regex' is not supported")
	const extra = `"extra_params":{"grammar":"root ::= \"zz\""}}`
	f.post(responsesRoute, `{"input":"x",`+extra).expect(t, 200, has{"output.content.text": "zz"})
	f.post(messagesRoute, `{`+hello+`,`+extra).expect(t, 200, has{"content.text": "zz"})
}

func TestFunctionsAreToolsInAnOlderForm(t *testing.T) {
	w := watch(t, calling("find", `{"z": "b"}`))
	const request = `{"functions":[{"name":"find","parameters":` + schema + `}],"messages":[{"role":"user","content":"q"},
		{"role":"assistant","function_call":{"name":"find","arguments":"{\"z\":\"a\"}"}},{"role":"function","name":"find","content":"found"}]`
	w.post(chatRoute, request+`}`).expect(t, 200, has{
		"choices.message.function_call.arguments": `{"z": "b"}`, "choices.message.tool_calls": "", "choices.finish_reason": "function_call",
	})
	w.saw(`{"z":"a"}`, "<tool_response>\nfound")
	w.post(chatRoute, request+`,"stream":true}`).expect(t, 200, has{"choices.delta.function_call.name": "find", "choices.delta.function_call.arguments": `{"z": "b"}`})
}

func TestAllowedToolsNarrowTheList(t *testing.T) {
	w := watch(t, &parrot{})
	w.post(chatRoute, `{`+hello+`,"tools":[{"function":{"name":"one"}},{"function":{"name":"two"}}],
		"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"type":"function","function":{"name":"two"}}]}}}`).expect(t, 200, nil)
	w.saw(`"two"`, `!"one"`)
	w.post(responsesRoute, `{"input":"x","tools":[{"name":"one"},{"name":"two"}],
		"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"type":"function","name":"one"},{"type":"web_search"}]}}`).expect(t, 200, nil)
	w.saw(`"one"`, `!"two"`)
}

// A reply may be cut anywhere, and comes back as it was given.
func TestEveryReplyIsTakenBackAsHistory(t *testing.T) {
	p := agent()
	p.template = "{{ tools|tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}<tool_call>{{ c.function|tojson }}</tool_call>{% endfor %}{% endfor %}{# </think> #}"
	f := serve(t, p)
	const question = `{"role":"user","content":"q"}`
	for limit := 1; limit < len(p.says); limit += 7 {
		ask := func(path, field, tools, history string) answer {
			return f.post(path, fmt.Sprintf(`{%q:[%s%s],%s,"max_tokens":%d}`, field, question, history, tools, limit))
		}
		for _, then := range []string{"", "," + question} {
			message := ask(chatRoute, "messages", chatTools, "").field("choices.message")
			ask(chatRoute, "messages", chatTools, ","+message+then).expect(t, 200, nil)
			blocks := ask(messagesRoute, "messages", anthropicTools, "").field("content")
			ask(messagesRoute, "messages", anthropicTools, `,{"role":"assistant","content":`+blocks+`}`+then).expect(t, 200, nil)
			items := ask(responsesRoute, "input", responsesTools, "").field("output")
			ask(responsesRoute, "input", responsesTools, strings.TrimSuffix(","+items[1:len(items)-1], ",")+then).expect(t, 200, nil)
		}
	}
}

func TestOverflowIsWordedAsAgentsKnowIt(t *testing.T) {
	f := serve(t, &parrot{says: strings.Repeat("a", testContext)})
	long := `"messages":[{"role":"user","content":"` + strings.Repeat("7", testContext) + `"}],"stream":true`
	a := f.post(chatRoute, `{`+long+`}`)
	a.expectError(t, 400, "exceeds the available context size")
	f.post(messagesRoute, `{`+long+`}`).expectError(t, 400, fmt.Sprintf("prompt is too long: %s tokens > %d", a.field("error.n_prompt_tokens"), testContext))
	stream := f.post(responsesRoute, `{`+strings.Replace(long, "messages", "input", 1)+`}`)
	if stream.expect(t, 200, has{"response.error.code": overflowCode, "error.code": overflowCode}); !strings.HasSuffix(stream.sequence(), "response.failed error") {
		t.Errorf("the events are %s", stream.sequence())
	}
	f.post(messagesRoute, `{`+hello+`,"max_tokens":1000}`).expect(t, 200, has{"stop_reason": "model_context_window_exceeded"})
}

func TestAQueuedStreamBeginsAndStaysAlive(t *testing.T) {
	release := make(chan struct{})
	f := serve(t, &parrot{says: "ok", before: func(backend.Span) error { <-release; return nil }})
	finish := sync.OnceFunc(func() { close(release) })
	defer finish()
	type stream struct {
		path, input, ping, end string
		lines                  *bufio.Scanner
	}
	streams := []stream{
		{path: chatRoute, input: hello, ping: `"delta":{}`, end: "[DONE]"},
		{path: messagesRoute, input: hello, ping: "event: ping", end: "event: message_stop"},
		{path: responsesRoute, input: `"input":"x"`, ping: "event: response.in_progress", end: "event: response.completed"},
		{path: "/v1/completions", input: `"prompt":"x"`, ping: ": ping", end: "[DONE]"},
		{path: ollamaChat, input: hello, ping: `"content":""`, end: `"done":true`},
		{path: "/completion", input: `"prompt":"x"`, end: `"stop":true`},
	}
	for i, s := range streams {
		response, err := http.DefaultClient.Do(f.request(http.MethodPost, s.path, `{`+s.input+`,"stream":true,"sse_ping_interval":1}`))
		must(t, err)
		defer response.Body.Close()
		streams[i].lines = bufio.NewScanner(response.Body)
	}
	await := func(s stream, text string) {
		for s.lines.Scan() {
			if strings.Contains(s.lines.Text(), text) {
				return
			}
		}
		t.Errorf("%s ended without %s", s.path, text)
	}
	for _, s := range streams {
		if s.ping != "" {
			await(s, s.ping)
		}
	}
	finish()
	for _, s := range streams {
		await(s, s.end)
	}
}

func TestAgentsKeepTheirCache(t *testing.T) {
	f := serve(t, &parrot{context: 2048, template: "{{ raise_exception('no') if messages[1:]|selectattr('role', 'eq', 'system')|list }}" + testmodel.ChatML})
	request := func(version, more, tools string) answer {
		return f.post(messagesRoute, `{"system":[{"type":"text","text":"x-anthropic-billing-header: cc_version=`+version+`;"},{"type":"text","text":"Be brief."}],
			"messages":[{"role":"user","content":"Go on."}`+more+`],`+strings.Replace(anthropicTools, "[", "["+tools, 1)+`}`)
	}
	length := request("1", "", "").field("usage.input_tokens")
	const done = `,{"role":"assistant","content":"Done."}`
	for i, c := range []struct{ more, tools string }{
		{done + `,{"role":"user","content":"a"},{"role":"system","content":"It is late."}`, ""},
		{done + `,{"role":"user","content":[{"type":"tool_reference","tool_name":"later"}]}`, `{"name":"later","defer_loading":true},`},
	} {
		var want, cached int
		_, err := fmt.Sscan(length+" "+request(fmt.Sprint(i+2), c.more, c.tools).field("usage.cache_read_input_tokens"), &want, &cached)
		if must(t, err); cached < want {
			t.Errorf("%s: %d of %d tokens were reused", c.more, cached, want)
		}
	}
}
