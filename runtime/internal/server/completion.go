package server

import (
	"strings"

	"mkbundle/runtime/internal/engine"
)

// completion is llama.cpp's own dialect. Its stream has neither [DONE] nor pings,
// because LangChain reads every line of it as JSON.
type completion struct {
	model        *Model
	job          *job
	returnTokens bool
}

func complete(m *Model, body *object, out *response) error {
	return m.completePrompts(m.promptsOf(body, "prompt", maxReplies), body, out)
}

func (m *Model) completePrompts(prompts [][]int32, body *object, out *response) error {
	j := m.readSettings(body)
	j.prompts = prompts
	c := &completion{model: m, job: j}
	textOnly.check(body)
	body.boolean("return_tokens", &c.returnTokens)
	if !body.has("n_probs") {
		body.integer("logprobs", &j.Probabilities, 0)
	}
	return m.continueText(j, body, c, out)
}

type completionStep struct {
	Index         int                `json:"index"`
	Content       string             `json:"content"`
	Tokens        []int32            `json:"tokens"`
	Stop          bool               `json:"stop"`
	Slot          int                `json:"id_slot"`
	Predicted     int                `json:"tokens_predicted"`
	Evaluated     int                `json:"tokens_evaluated"`
	Probabilities []tokenProbability `json:"completion_probabilities,omitempty"`
}

type completionEnd struct {
	completionStep
	Model        string   `json:"model"`
	Settings     fields   `json:"generation_settings"`
	Prompt       string   `json:"prompt"`
	HasNewLine   bool     `json:"has_new_line"`
	Truncated    bool     `json:"truncated"`
	StopType     string   `json:"stop_type"`
	StoppingWord string   `json:"stopping_word"`
	Cached       int      `json:"tokens_cached"`
	Timings      *timings `json:"timings"`
}

// noSlot is llama.cpp's id for "any slot": here all requests share one pool.
const noSlot = -1

var stopTypes = map[engine.Finish]string{
	engine.FinishEnd: "eos", engine.FinishStop: "word", engine.FinishLength: "limit", engine.FinishContext: "limit",
}

// whole is an array only if there are several replies.
func (c *completion) whole(replies []*reply) any {
	ends := make([]completionEnd, len(replies))
	for i, r := range replies {
		ends[i] = c.end(r)
		ends[i].Content, ends[i].Probabilities = r.Text, r.probabilities
		if c.returnTokens {
			ends[i].Tokens = append(ends[i].Tokens, r.Tokens...)
		}
	}
	if len(ends) == 1 {
		return ends[0]
	}
	return ends
}

func (c *completion) step(r *reply, s step) []any {
	if s.token == nil {
		return []any{c.end(r)}
	}
	event := progressOf(r)
	event.Content, event.Tokens, event.Probabilities = s.token.Text, []int32{s.token.ID}, s.probabilities
	return []any{event}
}

func (*completion) last([]*reply) []any { return nil }

func (*completion) ping() []any { return nil }

func (*completion) failure(e *apiError) []any { return []any{fields{"error": e}} }

func progressOf(r *reply) completionStep {
	return completionStep{Index: r.index, Tokens: []int32{}, Slot: noSlot, Predicted: r.generated, Evaluated: len(r.prompt)}
}

func (c *completion) end(r *reply) completionEnd {
	end := completionEnd{
		completionStep: progressOf(r),
		Model:          c.model.Name,
		Settings:       describeSettings(c.job),
		Prompt:         c.model.spell(r.prompt),
		HasNewLine:     strings.Contains(r.Text, "\n"),
		Truncated:      r.Finish == engine.FinishContext,
		StopType:       stopTypes[r.Finish],
		StoppingWord:   r.StopString,
		Cached:         len(r.prompt) + max(0, r.generated-1), // what the cache holds now, not what was reused
		Timings:        describeTimings(r.Timings),
	}
	end.Stop = true
	return end
}
