package server

import (
	"crypto/rand"
	"time"
)

// An envelope is an answer or a chunk of OpenAI's two completion dialects, with
// llama.cpp's timings.
type envelope struct {
	ID          string   `json:"id"`
	Object      string   `json:"object"`
	Created     int64    `json:"created"`
	Model       string   `json:"model"`
	Fingerprint string   `json:"system_fingerprint"`
	Choices     []fields `json:"choices"`
	Usage       fields   `json:"usage,omitempty"`
	Timings     *timings `json:"timings,omitempty"`
	Progress    fields   `json:"prompt_progress,omitempty"`
}

func (e *envelope) fields() fields {
	return fields{
		"id": e.ID, "object": e.Object, "created": e.Created, "model": e.Model, "system_fingerprint": e.Fingerprint,
		"choices": e.Choices, "usage": e.Usage, "timings": e.Timings,
	}
}

// with adds the timings so far, which may be nil.
func (e *envelope) with(t *timings) *envelope {
	e.Timings = t
	return e
}

// openAI is what those dialects share.
type openAI struct {
	blank        envelope
	includeUsage bool
}

func newOpenAI(m *Model, body *object, idPrefix, chunkObject string) openAI {
	o := openAI{blank: envelope{
		ID: idPrefix + rand.Text(), Object: chunkObject, Created: time.Now().Unix(), Model: m.Name, Fingerprint: m.fingerprint(),
	}}
	body.child("stream_options").boolean("include_usage", &o.includeUsage)
	return o
}

func (o *openAI) chunk(choices ...fields) *envelope {
	chunk := o.blank
	chunk.Choices = append([]fields{}, choices...)
	return &chunk
}

func (o *openAI) progressChunk(choice, progress fields) *envelope {
	chunk := o.chunk(choice)
	chunk.Progress = progress
	return chunk
}

// answer returns a whole answer, with a choice for each reply.
func (o *openAI) answer(object string, replies []*reply, choice func(*reply) fields) *envelope {
	answer := o.chunk()
	for _, r := range replies {
		answer.Choices = append(answer.Choices, choice(r))
	}
	answer.Object, answer.Usage, answer.Timings = object, openAIUsage(replies), describeTimings(replies[0].Timings)
	return answer
}

// closing returns the end of a stream: each reply's last choice, the usage and [DONE].
func (o *openAI) closing(replies []*reply, choice func(*reply) fields) (events []any) {
	var final *envelope
	for _, r := range replies {
		final = o.chunk(choice(r))
		events = append(events, final)
	}
	if o.includeUsage {
		final = o.chunk()
		final.Usage = openAIUsage(replies)
		events = append(events, final)
	}
	final.Timings = describeTimings(replies[0].Timings)
	return append(events, doneEvent)
}

func (*openAI) ping() []any { return []any{commentEvent} }

func (*openAI) failure(e *apiError) []any { return []any{fields{"error": e}} }

func openAIUsage(replies []*reply) fields {
	u := usageOf(replies)
	return fields{
		"prompt_tokens": u.prompt, "completion_tokens": u.generated, "total_tokens": u.prompt + u.generated,
		"prompt_tokens_details": fields{"cached_tokens": u.cached},
	}
}

func finishReason(r *reply) string {
	switch {
	case r.wasCut():
		return "length"
	case r.callsTools():
		return "tool_calls"
	}
	return "stop"
}

// withoutTop serves a request for the chosen tokens' log-probabilities alone,
// for which the engine is asked to list one.
func withoutTop(probabilities []tokenProbability) []tokenProbability {
	for i := range probabilities {
		if p := &probabilities[i]; p.Top != nil {
			p.Top = []candidate{}
		}
	}
	return probabilities
}
