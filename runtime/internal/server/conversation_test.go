package server

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
)

// richRequests has, for each route that reads a conversation, a request with much of what it takes.
var richRequests = []struct{ path, body string }{
	{chatRoute, `{"messages":[{"role":"system","content":"s"},{"role":"user","content":[{"type":"file","file":{"file_data":"data:text/plain;base64,YQ=="}},{"type":"image_url"}]},
		{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{"}},{"type":"custom","custom":{"name":"g","input":"x"}}]},{"role":"tool","content":"r"}],
		"tools":[{"type":"web_search"},{"function":{"name":"f"}}],"tool_choice":{"type":"allowed_tools","allowed_tools":{"tools":[{"type":"function","function":{"name":"f"}}]}},
		"thinking":{"type":"enabled","budget_tokens":2},"structured_outputs":{"choice":["a"]}}`},
	{responsesRoute, `{"instructions":"s","input":[{"role":"user","content":[{"type":"input_file"}]},{"type":"reasoning","summary":[]},{"type":"web_search_call"},
		{"type":"custom_tool_call","call_id":"1","namespace":"n","name":"c","input":"x"},{"type":"custom_tool_call_output","call_id":"1","output":"r"}],
		"tools":[{"type":"namespace","name":"n","description":"d","tools":[{"type":"custom","name":"c","format":{"type":"grammar","definition":"g"}}]}],
		"truncation":"auto","extra_params":{"seed":1},"stream":true}`},
	{messagesRoute, `{"system":[{"type":"text","text":"s"}],"messages":[{"role":"user","content":[{"type":"document","source":{"type":"content","content":[{"type":"text","text":"d"}]}}]},
		{"role":"assistant","content":[{"type":"thinking","thinking":"t"},{"type":"tool_use","id":"1","name":"f","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"tool_reference","tool_name":"g"}]}]}],
		"tools":[{"name":"f"},{"name":"g","defer_loading":true}],"context_management":{"edits":[{"type":"clear_thinking_20251015","keep":{"value":0}},
		{"type":"clear_tool_uses_20250919","trigger":{"type":"tool_uses","value":0},"keep":{"value":0},"clear_tool_inputs":["f"]}]}}`},
	{ollamaChat, `{"messages":[{"role":"user","images":["x"]},{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":{}}}]},{"role":"tool","tool_name":"f"}],
		"think":"low","format":"json","options":{"num_predict":2,"stop":["x"]},"logprobs":true}`},
	{ollamaGenerate, `{"prompt":"p","system":"s","context":[100],"template":"","raw":false,"suffix":"","keep_alive":0,"truncate":true,"options":{"num_predict":2}}`},
}

func serveBriefly(t *testing.T) *fixture {
	m, f := (&parrot{says: "ok", context: 2048}).model(t), listen(t, Options{})
	m.Defaults.MaxTokens = 4
	f.Ready(m)
	return f
}

// checkAnswered demands an answer in JSON that is either a reply or the client's mistake.
func checkAnswered(f *fixture, path, body string) {
	f.t.Helper()
	a := f.post(path, body)
	broken := func(part string) bool { return part != "[DONE]" && !json.Valid([]byte(part)) }
	if a.status >= http.StatusInternalServerError || slices.ContainsFunc(a.parts, broken) {
		f.t.Fatalf("%s %s: got %d %.300s", path, body, a.status, a.parts)
	}
}

// mutate replaces one value within a decoded request.
func mutate(random *rand.Rand, value any) any {
	odd := []any{nil, true, -1, 1.5, "", "x", []any{}, []any{nil}, []any{map[string]any{}}, map[string]any{}}
	switch v := value.(type) {
	case map[string]any:
		if names := slices.Sorted(maps.Keys(v)); len(names) > 0 && random.IntN(6) > 0 {
			name := names[random.IntN(len(names))]
			v[name] = mutate(random, v[name])
			return v
		}
	case []any:
		if len(v) > 0 && random.IntN(6) > 0 {
			i := random.IntN(len(v))
			v[i] = mutate(random, v[i])
			return v
		}
	}
	return odd[random.IntN(len(odd))]
}

func TestMangledConversationsAreAnswered(t *testing.T) {
	f, random := serveBriefly(t), rand.New(rand.NewPCG(1, 2))
	for _, r := range richRequests {
		f.post(r.path, r.body).expect(t, 200, nil)
		for range 150 {
			var request any
			must(t, json.Unmarshal([]byte(r.body), &request))
			body, err := json.Marshal(mutate(random, request))
			must(t, err)
			checkAnswered(f, r.path, string(body))
		}
	}
}

func FuzzConversations(f *testing.F) {
	for i, r := range richRequests {
		f.Add(uint8(i), r.body)
	}
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		checkAnswered(serveBriefly(t), richRequests[int(route)%len(richRequests)].path, body)
	})
}
