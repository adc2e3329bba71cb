package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mkbundle/internal/testkit/testmodel"
)

const (
	ollamaChat     = "/api/chat"
	ollamaGenerate = "/api/generate"
)

func (a answer) expectOllamaError(t *testing.T, status int, words string) {
	t.Helper()
	var body struct{ Error string }
	if err := json.Unmarshal([]byte(a.parts[len(a.parts)-1]), &body); err != nil || a.status != status || !strings.Contains(body.Error, words) {
		t.Errorf("got %d %.300s, want %d about %q", a.status, a.parts, status, words)
	}
}

func TestOllamaChat(t *testing.T) {
	f := serve(t, agent())
	const request = `{"model":"mine:latest",` + hello + `,` + chatTools
	f.post(ollamaChat, request+`,"stream":false}`).expect(t, 200, has{
		"model": "mine:latest", "message.thinking": "Hm.", "message.content": "On it.", "done": "true", "done_reason": "stop",
		"message.tool_calls.0.function.arguments": `{"z":"é"}`, "message.tool_calls.1.function.index": "1",
	})
	stream := f.post(ollamaChat, request+`}`)
	stream.expect(t, 200, has{
		"message.thinking": "Hm.", "message.content": "On it.", "message.tool_calls.function.arguments": `{"z":"é"}{"z":"b"}`,
		"message.role": strings.Repeat("assistant", len(stream.parts)), "done": strings.Repeat("false", len(stream.parts)-1) + "true",
		"eval_count": fmt.Sprint(len(agent().says) + 1),
	})
	for _, end := range []string{`}`, `,"stream":false}`} {
		cut := f.post(ollamaChat, request+`,"options":{"num_predict":72,"num_ctx":8}`+end)
		cut.expect(t, 200, has{"message.tool_calls": "", "done_reason": "length", "eval_count": "72"})
		cut.expectIgnored(t, "options.num_ctx")
	}
	f.post(ollamaChat, `{`+hello+`,"options":{"num_predict":0,"stop":[" it"],"seed":null}}`).expect(t, 200, has{"message.content": "On"})
	f.post(ollamaChat, `{`+hello+`,"format":{"const":7}}`).expect(t, 200, has{"message.content": "7"})
	f.post(ollamaChat, `{`+hello+`,"logprobs":true,"options":{"num_predict":2}}`).expect(t, 200, has{"logprobs.token": "<t", "logprobs.top_logprobs": "[][]"})
}

func TestOllamaHistories(t *testing.T) {
	w := watch(t, &parrot{template: "{{ enable_thinking }} {{ tools|tojson }}{% for m in messages %}{{ m.name }}={{ m.content }}{{ m.thinking }};" +
		"{% for c in m.tool_calls or [] %}<tool_call>{{ c.function|tojson }}</tool_call>{% endfor %}{% endfor %}", context: testContext})
	w.post(ollamaChat, `{"think":false,"messages":[{"role":"user","images":["AAAA"]},
		{"role":"assistant","thinking":"Hm.","tool_calls":[{"function":{"name":"f","arguments":{"z":1}}},{"function":{"name":"g","arguments":{}}}]},
		{"role":"tool","content":"one"},{"role":"tool"}]}`).expectIgnored(t, "images")
	w.saw("False", "[images omitted", "Hm.", `{"z": 1}`, "f=one;g=;")

	long := `{"messages":[{"role":"user","content":"` + strings.Repeat("7", testContext) + `"},{"role":"assistant"},{"role":"user","content":"last"}]`
	w.post(ollamaChat, long+`}`).expectIgnored(t, "oldest_messages")
	w.saw("last", "!7")
	w.post(ollamaChat, long+`,"truncate":false}`).expectOllamaError(t, 400, "exceeds the available context size")
}

func TestOllamaGenerate(t *testing.T) {
	marks := map[string]any{}
	for role, mark := range map[string]byte{"pre": '(', "suf": '|', "mid": ')'} {
		marks["tokenizer.ggml.fim_"+role+"_token_id"] = uint32(testmodel.FirstByte + mark)
	}
	w := watch(t, &parrot{says: "ok", metadata: marks, context: testContext})
	first := w.post(ollamaGenerate, `{"system":"Rules.","prompt":"first"}`)
	first.expect(t, 200, has{"response": "ok", "done_reason": "stop"})
	w.saw("system\nRules.", "user\nfirst")
	w.post(ollamaGenerate, `{"prompt":"second","stream":false,"context":`+first.field("context")+`}`).expect(t, 200, has{"response": "ok"})
	w.saw("first", "assistant\nok<|im_end|><|im_start|>user\nsecond")
	w.post(ollamaGenerate, `{"prompt":"x","context":[`+strings.Repeat("100,", testContext)+`100]}`).expectIgnored(t, "oldest_messages")

	for request, prompt := range map[string]string{
		`"raw":true,"think":false`: "PPok", `"template":"{{ .Prompt }}","stream":false`: "PPok", `"suffix":"S","raw":true`: "(PP|S)ok",
	} {
		w.post(ollamaGenerate, `{"prompt":"PP",`+request+`}`).expect(t, 200, has{"response": "ok", "context": ""})
		w.saw(prompt, "!user")
	}
	w.post("/api/show", `{"name":"x"}`).expect(t, 200, has{"capabilities": `["completion","tools","insert"]`, "template": "{{ .Prompt }}{{ .Suffix }}"})

	for request, reason := range map[string]string{
		`{}`: "load", `{"keep_alive":"5m"}`: "load", `{"keep_alive":-1,"prompt":"","messages":[]}`: "load",
		`{"keep_alive":0}`: "unload", `{"keep_alive":0.0}`: "unload", `{"keep_alive":"0s"}`: "unload",
	} {
		w.post(ollamaGenerate, request).expect(t, 200, has{"done_reason": reason})
		w.post(ollamaChat, request).expect(t, 200, has{"done_reason": reason, "message.role": "assistant"})
	}
}

func TestOllamaFindsTheModel(t *testing.T) {
	f := serve(t, agent())
	f.get("/api/version").expect(t, 200, has{"version": ollamaVersion})
	f.get("/api/tags").expect(t, 200, has{"models.model": "parrot.gguf", "models.details.family": "llama", "models.capabilities": `["completion","tools","thinking"]`})
	f.get("/api/ps").expect(t, 200, has{"models.name": "parrot.gguf", "models.context_length": "2048"})
	show := f.post("/api/show", `{"model":"parrot.gguf"}`)
	if info := show.field("model_info"); !strings.Contains(info, `"llama.context_length":2048`) || strings.Contains(info, "tokenizer") {
		t.Errorf("model_info is %.300s", info)
	}
	f.post("/api/pull", `{"model":"parrot.gguf:latest"}`).expect(t, 200, has{"status": "success"})

	for _, f := range []*fixture{f, listen(t, Options{NoPage: true})} {
		r := f.request(http.MethodGet, "/", "")
		if r.Header.Set("Accept", "*/*"); f.do(r).parts[0] != "Ollama is running" {
			t.Errorf("the root says %.100s", f.do(r).parts)
		}
	}
}

func TestOllamaErrors(t *testing.T) {
	f := serve(t, &parrot{})
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{ollamaChat, `{` + hello + `,"options":{"top_k":"x"}}`, 400, "'options.top_k' must be"},
		{ollamaChat, `{` + hello + `,"options":{"n":2}}`, 400, "'options.n' is not supported"},
		{ollamaChat, `{"messages":[{"role":"user","content":"x","images":["AAAA"]}]}`, 400, "'messages[0].images' cannot be taken"},
		{ollamaGenerate, `{"images":["AAAA"]}`, 400, "'images' cannot be taken"},
		{ollamaGenerate, `{"prompt":"x","template":"{{ .System }}"}`, 400, "'template' is not supported"},
		{ollamaGenerate, `{"prompt":"x","suffix":"y"}`, 400, "filling in the middle"},
		{ollamaGenerate, `{"prompt":"x","context":[9999]}`, 400, "token 9999"},
		{"/api/embed", `{"input":"x"}`, 501, "--embedding"},
		{"/api/pull", `{"model":"other"}`, 404, "downloads nothing"},
		{"/api/create", `{}`, 501, "no store"},
		{"/api/other", `{}`, 404, "no route"},
	} {
		f.post(c.path, c.body).expectOllamaError(t, c.status, c.want)
	}
}

func TestOllamasContextCannotPassALockedSystemPrompt(t *testing.T) {
	m, f := (&parrot{says: "ok"}).model(t), listen(t, Options{})
	m.System, m.LockSystem = "Rules.", true
	f.Ready(m)
	f.post(ollamaGenerate, `{"prompt":"x"}`).expect(t, 200, has{"response": "ok", "context": ""})
	f.post(ollamaGenerate, `{"prompt":"x","context":[100]}`).expectOllamaError(t, 403, "locked")
}
