package server

import (
	"crypto/rand"
	"slices"
	"time"

	"mkbundle/runtime/internal/engine"
)

// chatCompletion is OpenAI's Chat Completions dialect, with llama.cpp's timings.
type chatCompletion struct {
	envelope     chatAnswer // what every answer and chunk repeats
	includeUsage bool
	hideTop      bool // log-probabilities are wanted for the chosen tokens only
	begun        bool
}

func completeChat(m *Model, body *object, out *response) error {
	j := m.readSettings(body)
	c := &chatCompletion{envelope: chatAnswer{
		ID:          "chatcmpl-" + rand.Text(),
		Object:      "chat.completion.chunk",
		Created:     time.Now().Unix(),
		Model:       m.Name,
		Fingerprint: "mkbundle-" + m.Version,
	}}
	body.nested("stream_options", body.fields["stream_options"]).boolean("include_usage", &c.includeUsage)

	logProbabilities, top := false, usualProbabilities
	body.boolean("logprobs", &logProbabilities)
	body.integer("top_logprobs", &top, 0)
	if logProbabilities {
		j.Probabilities, c.hideTop = max(top, 1), top == 0
	} else if body.has("top_logprobs") && top > 0 {
		body.reject("top_logprobs", "needs 'logprobs' to be true")
	}

	conversation := readConversation(body)
	if body.err != nil {
		return body.err
	}
	if m.Chat == nil {
		return invalid("this model cannot chat: %v; use /completion, or give it a template with --chat-template", m.ChatError)
	}
	var err error
	if j.Prompt, err = m.Chat.Encode(conversation); err != nil {
		return invalid("%v", err)
	}
	j.Stop = slices.Concat(j.Stop, m.Chat.Stops())
	return m.run(&j, c, out)
}

type chatAnswer struct {
	ID          string       `json:"id"`
	Object      string       `json:"object"`
	Created     int64        `json:"created"`
	Model       string       `json:"model"`
	Fingerprint string       `json:"system_fingerprint"`
	Choices     []chatChoice `json:"choices"`
	Usage       *chatUsage   `json:"usage,omitempty"`
	Timings     *timings     `json:"timings,omitempty"`
}

type chatChoice struct {
	Index            int                           `json:"index"`
	Message          map[string]any                `json:"message,omitzero"`
	Delta            map[string]any                `json:"delta,omitzero"`
	LogProbabilities map[string][]tokenProbability `json:"logprobs,omitzero"`
	FinishReason     *string                       `json:"finish_reason"`
}

type chatUsage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (c *chatCompletion) whole(result *engine.Result, probabilities []tokenProbability) any {
	answer := c.answer(chatChoice{
		Message:          map[string]any{"role": "assistant", "content": result.Text},
		LogProbabilities: c.logProbabilities(probabilities),
		FinishReason:     finishReason(result),
	})
	answer.Object, answer.Usage, answer.Timings = "chat.completion", usage(result), describeTimings(result.Timings)
	return answer
}

func (c *chatCompletion) step(token engine.Token, probabilities []tokenProbability) []any {
	events := c.begin()
	if token.Text == "" && probabilities == nil {
		return events
	}
	return append(events, c.answer(chatChoice{Delta: map[string]any{"content": token.Text}, LogProbabilities: c.logProbabilities(probabilities)}))
}

func (c *chatCompletion) last(result *engine.Result) []any {
	final := c.answer(chatChoice{Delta: map[string]any{}, FinishReason: finishReason(result)})
	events := append(c.begin(), final)
	if c.includeUsage {
		final = c.answer()
		final.Usage = usage(result)
		events = append(events, final)
	}
	final.Timings = describeTimings(result.Timings)
	return append(events, rawEvent("[DONE]"))
}

// begin returns the chunk that opens a stream, the first time.
func (c *chatCompletion) begin() []any {
	if c.begun {
		return nil
	}
	c.begun = true
	return []any{c.answer(chatChoice{Delta: map[string]any{"role": "assistant", "content": nil}})}
}

func (c *chatCompletion) answer(choices ...chatChoice) *chatAnswer {
	answer := c.envelope
	answer.Choices = append([]chatChoice{}, choices...)
	return &answer
}

func (c *chatCompletion) logProbabilities(probabilities []tokenProbability) map[string][]tokenProbability {
	if probabilities == nil {
		return nil
	}
	if c.hideTop {
		for i := range probabilities {
			probabilities[i].Top = []candidate{}
		}
	}
	return map[string][]tokenProbability{"content": probabilities}
}

func finishReason(result *engine.Result) *string {
	if result.Finish == engine.FinishLength || result.Finish == engine.FinishContext {
		return new("length")
	}
	return new("stop")
}

func usage(result *engine.Result) *chatUsage {
	t := result.Timings
	u := &chatUsage{Prompt: t.Cached + t.Prompt, Completion: t.Generated, Total: t.Cached + t.Prompt + t.Generated}
	u.Details.Cached = t.Cached
	return u
}
