package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"mkbundle/runtime/internal/engine"
)

// anthropic is Anthropic's Messages dialect. Each block of the reply is a content block.
type anthropic struct {
	id, model string
	stops     []string // the request's own, without the template's
	edits     []fields // that were applied to the context
}

func createMessage(m *Model, body *object, out *response) error {
	mergeExtraParams(body)
	j := m.readSettings(body)
	singleReply.check(body)
	edited := m.editContext(body, readAnthropicInput(body))
	a := &anthropic{id: "msg_" + rand.Text(), model: m.Name, stops: j.Stop, edits: edited.applied}
	return m.converse(j, body, edited.conversation, a, out)
}

// message returns a reply's message as it is before any content.
func (a *anthropic) message(r *reply) fields {
	return fields{
		"id": a.id, "type": "message", "role": "assistant", "model": a.model,
		"content": []fields{}, "stop_reason": nil, "stop_sequence": nil, "usage": anthropicUsage(r),
	}
}

func (a *anthropic) whole(replies []*reply) any {
	r := replies[0]
	message, content := a.message(r), []fields{}
	for _, b := range r.blocks {
		content = append(content, contentBlock(b, b.text.String()))
	}
	message["content"] = content
	message["stop_reason"], message["stop_sequence"] = a.stopReason(r)
	return a.withEdits(message)
}

func (a *anthropic) withEdits(message fields) fields {
	if a.edits != nil {
		message["context_management"] = fields{"applied_edits": a.edits}
	}
	return message
}

func contentBlock(b *block, text string) fields {
	switch b.kind {
	case textBlock:
		return fields{"type": "text", "text": text}
	case reasoningBlock:
		return fields{"type": "thinking", "thinking": text, "signature": ""}
	}
	input := json.RawMessage(text)
	if !json.Valid(input) { // the call has only begun, or was cut off
		input = json.RawMessage("{}")
	}
	return fields{"type": "tool_use", "id": b.id, "name": b.name, "input": input}
}

func (a *anthropic) stopReason(r *reply) (reason string, sequence any) {
	switch {
	case r.Finish == engine.FinishContext:
		return "model_context_window_exceeded", nil
	case r.wasCut():
		return "max_tokens", nil
	case r.Finish == engine.FinishStop && slices.Contains(a.stops, r.StopString):
		return "stop_sequence", r.StopString
	case r.callsTools():
		return "tool_use", nil
	}
	return "end_turn", nil
}

// anthropicUsage leaves the cached tokens out of input_tokens, unlike OpenAI's.
func anthropicUsage(r *reply) fields {
	cached := r.Timings.Cached
	return fields{
		"input_tokens": len(r.prompt) - cached, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0,
		"output_tokens": r.generated,
	}
}

func (a *anthropic) step(r *reply, s step) (events []any) {
	if s.first {
		events = append(events, typedEvent{"type": "message_start", "message": a.message(r)})
	}
	for _, p := range s.pieces {
		if p.opens && p.index > 0 {
			events = append(events, blockStop(p.index-1))
		}
		if p.opens {
			events = append(events, typedEvent{"type": "content_block_start", "index": p.index, "content_block": contentBlock(p.block, "")})
		}
		if p.added != "" {
			events = append(events, typedEvent{"type": "content_block_delta", "index": p.index, "delta": blockDelta(p)})
		}
	}
	return events
}

func blockDelta(p piece) fields {
	switch p.kind {
	case textBlock:
		return fields{"type": "text_delta", "text": p.added}
	case reasoningBlock:
		return fields{"type": "thinking_delta", "thinking": p.added}
	}
	return fields{"type": "input_json_delta", "partial_json": p.added}
}

func blockStop(index int) typedEvent { return typedEvent{"type": "content_block_stop", "index": index} }

func (a *anthropic) last(replies []*reply) (events []any) {
	r := replies[0]
	if b := r.lastBlock(); b != nil {
		events = append(events, blockStop(b.index))
	}
	reason, sequence := a.stopReason(r)
	return append(events,
		typedEvent(a.withEdits(fields{"type": "message_delta", "delta": fields{"stop_reason": reason, "stop_sequence": sequence}, "usage": anthropicUsage(r)})),
		typedEvent{"type": "message_stop"})
}

func (*anthropic) ping() []any { return []any{typedEvent{"type": "ping"}} }

func (*anthropic) failure(e *apiError) []any { return []any{anthropicError(e)} }

var anthropicErrorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusInternalServerError:   "api_error",
	http.StatusServiceUnavailable:    "overloaded_error",
}

func anthropicError(e *apiError) typedEvent {
	message := e.Message
	if e.isOverflow() {
		// Anthropic's clients shorten a conversation on these words, by the difference of these numbers.
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum; shorten it or raise -c", e.PromptTokens, e.Context)
	}
	return typedEvent{"type": "error", "error": fields{"type": cmp.Or(anthropicErrorTypes[e.Code], "invalid_request_error"), "message": message}}
}
