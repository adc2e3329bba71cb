package server

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// ollama is the dialect of Ollama's chat and generate routes. Its stream is lines of
// JSON, each of which clients parse as a part of the reply.
type ollama struct {
	model   string // as the request names it
	start   time.Time
	chat    bool
	hideTop bool
	// returnsContext is set where a client may continue from the reply's tokens.
	returnsContext bool
}

func newOllama(m *Model, body *object, out *response) *ollama {
	out.ndjson = true
	return &ollama{model: requestedName(m, body), start: out.start}
}

func requestedName(m *Model, body *object) string {
	return cmp.Or(ollamaName(body), m.Name)
}

// An ollamaPart is what one object has of a reply.
type ollamaPart struct {
	text, thinking string
	calls          []fields
	probabilities  []tokenProbability
}

func (p *ollamaPart) isEmpty() bool {
	return p.text == "" && p.thinking == "" && p.calls == nil && p.probabilities == nil
}

// addCall leaves out a call that was cut off, since arguments are an object here.
func (p *ollamaPart) addCall(b *block) {
	if arguments := json.RawMessage(b.text.String()); b.kind == callBlock && json.Valid(arguments) {
		p.calls = append(p.calls, fields{"id": b.id, "function": fields{"index": b.call, "name": b.name, "arguments": arguments}})
	}
}

func (o *ollama) object(p ollamaPart) fields {
	object := fields{"model": o.model, "created_at": time.Now().UTC().Format(time.RFC3339Nano), "done": false}
	message := object
	if o.chat {
		message = fields{"role": "assistant", "content": p.text}
		object["message"] = message
	} else {
		object["response"] = p.text
	}
	if p.thinking != "" {
		message["thinking"] = p.thinking
	}
	if p.calls != nil {
		message["tool_calls"] = p.calls
	}
	if o.hideTop {
		p.probabilities = withoutTop(p.probabilities)
	}
	if p.probabilities != nil {
		object["logprobs"] = p.probabilities
	}
	return object
}

// final returns the object that ends an answer. Durations are in nanoseconds.
func (o *ollama) final(r *reply, p ollamaPart) fields {
	object, t := o.object(p), r.Timings
	object["done"], object["done_reason"] = true, "stop"
	if r.wasCut() {
		object["done_reason"] = "length"
	}
	object["total_duration"], object["load_duration"] = time.Since(o.start), t.QueueTime
	object["prompt_eval_count"], object["prompt_eval_cached_count"], object["prompt_eval_duration"] = len(r.prompt), t.Cached, t.PromptTime
	// Clients divide by the duration, which is zero for one token.
	object["eval_count"], object["eval_duration"] = t.Generated, max(t.GenerateTime, 1)
	if o.returnsContext {
		object["context"] = slices.Concat(r.prompt, r.Tokens)
	}
	return object
}

func (o *ollama) whole(replies []*reply) any {
	r := replies[0]
	p := ollamaPart{text: r.joined(textBlock), thinking: r.joined(reasoningBlock), probabilities: r.probabilities}
	if r.parser == nil {
		p.text = r.Text
	}
	for _, b := range r.blocks {
		p.addCall(b)
	}
	return o.final(r, p)
}

// step holds a call back until it is whole.
func (o *ollama) step(r *reply, s step) []any {
	p := ollamaPart{probabilities: s.probabilities}
	if r.parser == nil && s.token != nil {
		p.text = s.token.Text
	}
	for _, piece := range s.pieces {
		if piece.opens && piece.index > 0 {
			p.addCall(r.blocks[piece.index-1])
		}
		switch piece.kind {
		case textBlock:
			p.text += piece.added
		case reasoningBlock:
			p.thinking += piece.added
		case callBlock:
		}
	}
	if last := r.lastBlock(); s.token == nil && last != nil {
		p.addCall(last)
	}
	if p.isEmpty() {
		return nil
	}
	return []any{o.object(p)}
}

func (o *ollama) last(replies []*reply) []any { return []any{o.final(replies[0], ollamaPart{})} }

func (o *ollama) ping() []any { return []any{o.object(ollamaPart{})} }

func (*ollama) failure(e *apiError) []any { return []any{ollamaError(e)} }

func ollamaError(e *apiError) fields { return fields{"error": e.Message} }
