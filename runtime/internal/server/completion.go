package server

import (
	"maps"
	"strings"
	"sync"

	"mkbundle/runtime/internal/engine"
)

// completion is llama.cpp's own dialect. Its stream has neither [DONE] nor pings,
// because LangChain reads every line of it as JSON.
type completion struct {
	model        *Model
	job          *job
	returnTokens bool
	only         []string // the fields of the last event, as paths; all if there are none
	cut          bool     // the prompt was
	settings     func() fields
}

func complete(m *Model, body *object, out *response) error {
	j := m.readSettings(body)
	j.prompts = m.promptsOf(body, "prompt", maxReplies)
	return m.continueText(j, body, newCompletion(m, j, body), out)
}

func newCompletion(m *Model, j *job, body *object) *completion {
	c := &completion{model: m, job: j, only: readTexts(body, "response_fields")}
	c.settings = sync.OnceValue(func() fields { return describeSettings(j) })
	if len(c.only) > maxResponseFields {
		body.reject("response_fields", "has %d items; the limit is %d", len(c.only), maxResponseFields)
	}
	textOnly.check(body)
	body.boolean("return_tokens", &c.returnTokens)
	if !body.has("n_probs") {
		body.integer("logprobs", &j.Probabilities, 0)
	}
	return c
}

const maxResponseFields = 256

// noSlot is llama.cpp's id for "any slot": here all requests share one pool.
const noSlot = -1

var stopTypes = map[engine.Finish]string{
	engine.FinishEnd: "eos", engine.FinishStop: "word", engine.FinishLength: "limit", engine.FinishContext: "limit",
}

// whole is an array only if there are several replies.
func (c *completion) whole(replies []*reply) any {
	ends := make([]fields, len(replies))
	for i, r := range replies {
		var tokens []int32
		if c.returnTokens {
			tokens = r.Tokens
		}
		ends[i] = c.end(r, completionEvent(r, r.Text, tokens, r.probabilities))
	}
	if len(ends) == 1 {
		return ends[0]
	}
	return ends
}

func (c *completion) step(r *reply, s step) []any {
	if s.token == nil {
		return []any{c.end(r, completionEvent(r, "", nil, nil))}
	}
	event := completionEvent(r, s.token.Text, []int32{s.token.ID}, s.probabilities)
	if s.timings != nil {
		event["timings"] = s.timings
	}
	return []any{event}
}

func (*completion) progress(r *reply, progress fields) any {
	event := completionEvent(r, "", nil, nil)
	event["prompt_progress"] = progress
	return event
}

func (*completion) last([]*reply) []any { return nil }

func (*completion) ping() []any { return nil }

func (*completion) failure(e *apiError) []any { return []any{fields{"error": e}} }

func completionEvent(r *reply, text string, tokens []int32, probabilities []tokenProbability) fields {
	event := fields{
		"index": r.index, "content": text, "tokens": append([]int32{}, tokens...), "stop": false, "id_slot": noSlot,
		"tokens_predicted": r.generated, "tokens_evaluated": len(r.prompt),
	}
	if len(probabilities) > 0 {
		event["completion_probabilities"] = probabilities
	}
	return event
}

// end makes an event the last of its reply.
func (c *completion) end(r *reply, event fields) fields {
	maps.Copy(event, fields{
		"stop":                true,
		"model":               c.model.Name,
		"generation_settings": c.settings(),
		"prompt":              deferred(func() any { return c.model.spell(r.prompt) }),
		"has_new_line":        strings.Contains(r.Text, "\n"),
		"truncated":           c.cut || r.Finish == engine.FinishContext,
		"stop_type":           stopTypes[r.Finish],
		"stopping_word":       r.StopString,
		"tokens_cached":       len(r.prompt) + max(0, r.generated-1), // what the cache holds now, not what was reused
		"timings":             describeTimings(r.Timings).byName(),
	})
	if len(c.only) == 0 {
		return event
	}
	return pick(event, c.only)
}

// pick returns the values that there are at paths such as "timings/prompt_n", by their paths.
func pick(from fields, paths []string) fields {
	picked := fields{}
	for _, path := range paths {
		var value any = from
		for name := range strings.SplitSeq(path, "/") {
			parent, _ := value.(fields)
			value = parent[name]
		}
		if value != nil {
			picked[path] = value
		}
	}
	return picked
}
