package server

import (
	"fmt"
	"strings"
	"testing"

	"mkbundle/runtime/internal/chat"
)

func TestNamespaceTools(t *testing.T) {
	w := watch(t, calling("notes__find", `{"z": "b"}`))
	const request = `{"tools":[{"type":"function","name":"find"},{"type":"namespace","name":"notes","description":"Of notes.","tools":[{"type":"function","name":"find","parameters":` + schema + `}]}],
		"input":[{"type":"function_call","namespace":"notes","name":"find","call_id":"1","arguments":"{}"}]`
	w.post(responsesRoute, request+`}`).expect(t, 200, has{"output.namespace": "notes", "output.name": "find", "output.arguments": `{"z": "b"}`})
	w.saw("Of notes.", `{"name": "notes__find", "arguments": {}}`)
	w.post(responsesRoute, request+`,"stream":true}`).expect(t, 200, has{"item.namespace": "notesnotes", "name": "find"})
}

func TestCustomTools(t *testing.T) {
	w := watch(t, calling("patch", `{"input": "a\n\"b\""}`))
	const request = `{"tools":[{"type":"custom","name":"patch","format":{"type":"grammar","syntax":"lark","definition":"start: /.+/"}}],
		"input":[{"type":"custom_tool_call","name":"patch","call_id":"1","input":"x\ny"},{"type":"custom_tool_call_output","call_id":"1","output":"patched"}]`
	const input = "a\n\"b\""
	a := w.post(responsesRoute, request+`}`)
	a.expect(t, 200, has{"output.type": "custom_tool_call", "output.name": "patch", "output.input": input, "output.arguments": ""})
	a.expectIgnored(t, "tools.format")
	w.saw("start: /.+/", `{"input": "x\ny"}`, "<tool_response>\npatched")
	stream := w.post(responsesRoute, request+`,"stream":true}`)
	stream.expect(t, 200, has{"delta": input, "input": input, "item.input": input})
	const want = "created in_progress output_item.added custom_tool_call_input.delta custom_tool_call_input.done output_item.done completed"
	if got := strings.ReplaceAll(stream.sequence(), "response.", ""); got != want {
		t.Errorf("the events are %s", got)
	}
}

func TestStoredResponses(t *testing.T) {
	w := watch(t, agent())
	first := w.post(responsesRoute, `{"instructions":"Once.","input":"first",`+responsesTools+`}`)
	result := fmt.Sprintf(`{"type":"function_call_output","call_id":%q,"output":"found"}`, first.field("output.2.call_id"))
	history := []string{"first", "On it.", `{"z": "é"}`, "<tool_response>\nfound", "!Once."}

	second := w.post(responsesRoute, fmt.Sprintf(`{"previous_response_id":%q,"input":[%s],"stream":true}`, first.field("id"), result))
	w.saw(history...)
	last := answer{parts: second.parts[len(second.parts)-1:]}
	w.post(responsesRoute, fmt.Sprintf(`{"previous_response_id":%q,"input":"third"}`, last.field("response.id"))).expect(t, 200, has{"store": "true"})
	w.saw(append(history, "third")...)

	w.post(responsesRoute, fmt.Sprintf(`{"input":[{"role":"user","content":"first"},{"type":"item_reference","id":%q},{"id":%q},%s],"max_tokens":1}`,
		first.field("output.1.id"), first.field("output.2.id"), result)).expect(t, 200, nil)
	w.saw(append(history, `!{"z": "b"}`)...)

	unkept := w.post(responsesRoute, `{"input":"x","store":false}`)
	w.post(responsesRoute, fmt.Sprintf(`{"previous_response_id":%q,"input":"x"}`, unkept.field("id"))).expectError(t, 400, "set 'store': false")
	w.post(responsesRoute, fmt.Sprintf(`{"input":[{"type":"item_reference","id":%q}]}`, unkept.field("output.id"))).expectError(t, 400, "'input[0].id' is")
}

func TestTheStoreIsBounded(t *testing.T) {
	store, large := &responseStore{}, chat.Message{Role: "user", Content: strings.Repeat("a", 1<<20)}
	for i := range 100 {
		store.put(fmt.Sprint(i), large)
		store.get("0")
	}
	for id, want := range map[string]bool{"0": true, "1": false, "68": false, "70": true, "99": true} {
		if _, _, found := store.get(id); found != want {
			t.Errorf("%s is kept: %v", id, found)
		}
	}
	body := parse(t, `{"input":[`+strings.Repeat(`{"id":"0"},`, 9)+`{"id":"0"}]}`)
	if store.readInput(body); body.err == nil || !strings.Contains(body.err.Error(), "the limit of 8 MiB") {
		t.Errorf("ten references to a MiB give %v", body.err)
	}
}

func TestResponsesTruncateWhenAsked(t *testing.T) {
	w := watch(t, &parrot{says: "ok", context: testContext})
	request := `{"instructions":"Rules.","input":[{"role":"user","content":"` + strings.Repeat("7", testContext) + `"},{"role":"assistant","content":"a"},{"role":"user","content":"last"}]`
	w.post(responsesRoute, request+`}`).expectError(t, 400, overflowCode)
	w.post(responsesRoute, request+`,"truncation":"auto"}`).expectIgnored(t, "oldest_messages")
	w.saw("Rules.", "last", "!7")
}

func TestARecalledConversationCountsAsABody(t *testing.T) {
	store := &responseStore{intake: newIntake()}
	store.put("long", chat.Message{Role: "user", Content: strings.Repeat("a", largeBodyBytes)})
	out := &response{ctx: t.Context(), prepared: func() {}, account: &account{budget: &store.intake.budget}}
	must(t, store.admit(store.readInput(parse(t, `{"previous_response_id":"long"}`)), out))
	if held := store.intake.budget.bytes(); held < largeBodyBytes || len(store.intake.large) != 1 {
		t.Errorf("it holds %d bytes, and %d places among the large requests", held, len(store.intake.large))
	}
}
