package server

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"time"

	"mkbundle/runtime/internal/chat"
)

// responses is OpenAI's Responses dialect. Each block of the reply is an output item.
type responses struct {
	id       string
	settings fields // what every response object repeats
	origins  map[string]toolOrigin
	sequence int
	stepped  bool

	store   *responseStore // nil if the response is not to be kept
	history []chat.Message
}

func (s *responseStore) respond(m *Model, body *object, out *response) error {
	mergeExtraParams(body)
	j := m.readSettings(body)
	singleReply.check(body)
	in, keep := s.readInput(body), true
	if err := s.admit(in, out); err != nil {
		return err
	}
	if body.oneOf("truncation", "auto", "disabled", "") == "auto" {
		in.MaxPrompt = m.promptRoom(j)
	}
	body.boolean("store", &keep)
	d := &responses{id: rand.Text(), origins: in.origins, settings: fields{
		"object": "response", "created_at": time.Now().Unix(), "model": m.Name, "store": keep,
		"temperature": j.Sampling.Temperature, "top_p": j.Sampling.TopP, "error": nil, "incomplete_details": nil,
	}}
	if keep {
		d.store, d.history = s, in.history
	}
	for name, absent := range map[string]any{
		"instructions": nil, "max_output_tokens": nil, "metadata": fields{}, "reasoning": nil, "previous_response_id": nil, "truncation": "disabled",
		"tools": []any{}, "tool_choice": "auto", "parallel_tool_calls": true, "text": fields{"format": fields{"type": "text"}},
	} {
		if d.settings[name] = absent; body.has(name) {
			d.settings[name] = body.fields[name]
		}
	}
	err := m.converse(j, body, in.Request, d, out)
	// Codex knows an overflow only as an event.
	if err != nil && j.stream && !out.begun {
		if e := out.explain(err); e.isOverflow() {
			_ = out.sendEvents(d.failure(e)...) // or there is nobody left to tell
			return e                            // even if the client leaves at once
		}
	}
	return err
}

func (d *responses) response(status string) fields {
	response := maps.Clone(d.settings)
	response["id"], response["status"], response["output"] = "resp_"+d.id, status, []fields{}
	return response
}

// keep stores a response and each of its items, before the client can refer to them.
func (d *responses) keep(r *reply) {
	var output []chat.Message
	for _, b := range r.blocks {
		item := chat.Message{Role: "assistant"}
		switch text := strings.Clone(b.text.String()); b.kind {
		case textBlock:
			item.Content = text
		case reasoningBlock:
			item.Reasoning = text
		case callBlock:
			item.ToolCalls = []chat.ToolCall{{ID: b.id, Name: b.name, Arguments: text}}
		}
		d.store.put(d.itemID(b), item)
		output = addItems(output, item)
	}
	d.store.put("resp_"+d.id, append(d.history, output...)...)
}

func (d *responses) whole(replies []*reply) any {
	r, u := replies[0], usageOf(replies)
	if d.store != nil {
		d.keep(r)
	}
	response, output := d.response(finalStatus(r)), []fields{}
	for _, b := range r.blocks {
		output = append(output, d.item(b, statusOf(r, b)))
	}
	if r.wasCut() {
		response["incomplete_details"] = fields{"reason": "max_output_tokens"}
	}
	response["output"], response["usage"] = output, fields{
		"input_tokens": u.prompt, "output_tokens": u.generated, "total_tokens": u.prompt + u.generated,
		"input_tokens_details":  fields{"cached_tokens": u.cached, "cache_write_tokens": 0},
		"output_tokens_details": fields{"reasoning_tokens": r.reasoned},
	}
	return response
}

const inProgress = "in_progress"

func finalStatus(r *reply) string {
	if r.wasCut() {
		return "incomplete"
	}
	return "completed"
}

func statusOf(r *reply, b *block) string {
	if b == r.lastBlock() {
		return finalStatus(r)
	}
	return "completed"
}

// An itemKind names a kind of block as an item, and its text in events.
type itemKind struct{ idPrefix, item, text string }

var (
	itemKinds = map[blockKind]itemKind{
		textBlock:      {"msg", "message", "output_text"},
		reasoningBlock: {"rs", "reasoning", "reasoning_text"},
		callBlock:      {"fc", "function_call", "function_call_arguments"},
	}
	customCall = itemKind{"ctc", "custom_tool_call", "custom_tool_call_input"}
)

func (d *responses) kindOf(b *block) itemKind {
	if d.origins[b.name].custom {
		return customCall
	}
	return itemKinds[b.kind]
}

func (d *responses) itemID(b *block) string {
	return fmt.Sprintf("%s_%s%d", d.kindOf(b).idPrefix, d.id, b.index)
}

// item describes a block. One that is in progress is empty, and filled by later events.
func (d *responses) item(b *block, status string) fields {
	item := fields{"id": d.itemID(b), "type": d.kindOf(b).item, "status": status}
	text, parts := "", []fields{}
	if status != inProgress {
		text = b.text.String()
		parts = append(parts, contentPart(b, text))
	}
	switch b.kind {
	case textBlock:
		item["role"], item["content"] = "assistant", parts
	case reasoningBlock:
		item["summary"], item["content"] = []any{}, parts
	case callBlock:
		origin := d.origins[b.name]
		item["call_id"], item["name"] = b.id, origin.name
		if origin.namespace != "" {
			item["namespace"] = origin.namespace
		}
		if origin.custom {
			item["input"] = customInput(text)
		} else {
			item["arguments"] = text
		}
	}
	return item
}

func contentPart(b *block, text string) fields {
	part := fields{"type": itemKinds[b.kind].text, "text": text}
	if b.kind == textBlock {
		part["annotations"], part["logprobs"] = []any{}, []any{}
	}
	return part
}

func (d *responses) event(name string, event typedEvent) typedEvent {
	event["type"], event["sequence_number"] = name, d.sequence
	d.sequence++
	return event
}

// blockEvent returns an event about a block's text.
func (d *responses) blockEvent(name string, b *block, event typedEvent) typedEvent {
	event["item_id"], event["output_index"] = d.itemID(b), b.index
	if b.kind != callBlock {
		event["content_index"] = 0
	}
	if b.kind == textBlock && event["part"] == nil {
		event["logprobs"] = []any{}
	}
	return d.event("response."+name, event)
}

// opening returns the first events of a stream, unless it has had them.
func (d *responses) opening() (events []any) {
	if d.sequence == 0 {
		for _, name := range []string{"response.created", "response.in_progress"} {
			events = append(events, d.event(name, typedEvent{"response": d.response(inProgress)}))
		}
	}
	return events
}

// ping is an event, since Codex's idle timer counts no comments.
func (d *responses) ping() []any {
	switch {
	case d.sequence == 0:
		return d.opening()
	case d.stepped: // SDKs would replace what they have gathered by the empty response
		return []any{d.event("keepalive", typedEvent{})}
	}
	return []any{d.event("response.in_progress", typedEvent{"response": d.response(inProgress)})}
}

func (d *responses) step(r *reply, s step) []any {
	events := d.opening()
	d.stepped = true
	for _, p := range s.pieces {
		if p.opens && p.index > 0 {
			events = append(events, d.closeItem(r.blocks[p.index-1], "completed")...)
		}
		if p.opens {
			events = append(events, d.openItem(p.block)...)
		}
		if p.added != "" && d.kindOf(p.block) != customCall {
			events = append(events, d.blockEvent(itemKinds[p.kind].text+".delta", p.block, typedEvent{"delta": p.added}))
		}
	}
	return events
}

func (d *responses) openItem(b *block) []any {
	events := []any{d.event("response.output_item.added", typedEvent{"output_index": b.index, "item": d.item(b, inProgress)})}
	if b.kind == callBlock {
		return events
	}
	return append(events, d.blockEvent("content_part.added", b, typedEvent{"part": contentPart(b, "")}))
}

func (d *responses) closeItem(b *block, status string) (events []any) {
	text, done := b.text.String(), d.kindOf(b).text+".done"
	switch {
	case d.kindOf(b) == customCall: // its input is known only now, as a string within the arguments
		input := customInput(text)
		events = append(events, d.blockEvent(customCall.text+".delta", b, typedEvent{"delta": input}))
		events = append(events, d.blockEvent(done, b, typedEvent{"input": input}))
	case b.kind == callBlock:
		events = append(events, d.blockEvent(done, b, typedEvent{"name": d.origins[b.name].name, "arguments": text}))
	default:
		events = append(events, d.blockEvent(done, b, typedEvent{"text": text}))
		events = append(events, d.blockEvent("content_part.done", b, typedEvent{"part": contentPart(b, text)}))
	}
	return append(events, d.event("response.output_item.done", typedEvent{"output_index": b.index, "item": d.item(b, status)}))
}

func (d *responses) last(replies []*reply) (events []any) {
	r := replies[0]
	if b := r.lastBlock(); b != nil {
		events = d.closeItem(b, finalStatus(r))
	}
	return append(events, d.event("response."+finalStatus(r), typedEvent{"response": d.whole(replies), "timings": describeTimings(r.Timings)}))
}

// failure repeats the error under "error", which is what makes the SDKs raise it.
func (d *responses) failure(e *apiError) []any {
	response, code := d.response("failed"), "server_error"
	if e.isOverflow() {
		code = overflowCode
	}
	response["error"] = fields{"code": code, "message": e.Message}
	cause := fields{"type": e.Type, "code": code, "message": e.Message, "param": nil}
	return append(d.opening(),
		d.event("response.failed", typedEvent{"response": response}),
		d.event("error", typedEvent{"code": code, "message": e.Message, "param": nil, "error": cause}))
}
