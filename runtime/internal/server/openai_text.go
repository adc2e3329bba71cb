package server

import (
	"unicode/utf8"

	"mkbundle/runtime/internal/tokenizer"
)

// textCompletion is OpenAI's older Completions dialect.
type textCompletion struct {
	openAI
	model         *Model
	echo, hideTop bool
	offsets       map[*reply]int // characters so far, for text_offset
}

func completeText(m *Model, body *object, out *response) error {
	j := m.readSettings(body)
	c := &textCompletion{openAI: newOpenAI(m, body, "cmpl-", "text_completion"), model: m, offsets: map[*reply]int{}}
	if top := 0; body.has("logprobs") {
		body.integer("logprobs", &top, 0)
		j.Probabilities, c.hideTop = max(top, 1), top == 0
	}
	body.boolean("echo", &c.echo)
	suffix := body.optionalText("suffix")
	if c.echo && (j.Probabilities > 0 || suffix != "") {
		body.reject("echo", "is not supported together with 'logprobs' or 'suffix'")
	}

	if suffix == "" {
		j.prompts = m.promptsOf(body, "prompt", maxReplies)
	} else if _, ok := m.Tokenizer.Infill(); !ok {
		body.reject("suffix", "cannot be used: %v", errNoInfill)
	} else {
		encode := func(text string) []int32 { return m.Tokenizer.Encode(text, tokenizer.Options{}) }
		j.prompts = [][]int32{m.infillPrompt(nil, encode(body.requiredText("prompt")), encode(suffix))}
	}
	return m.continueText(j, body, c, out)
}

func (c *textCompletion) whole(replies []*reply) any {
	return c.answer("text_completion", replies, func(r *reply) fields {
		return c.choice(r, c.opening(r)+r.Text, r.probabilities, finishReason(r))
	})
}

func (c *textCompletion) step(r *reply, s step) []any {
	var text string
	if s.first {
		text = c.opening(r)
	}
	if s.token != nil {
		text += s.token.Text
	}
	if text == "" && s.probabilities == nil {
		return nil
	}
	return []any{c.chunk(c.choice(r, text, s.probabilities, nil))}
}

func (c *textCompletion) last(replies []*reply) []any {
	return c.closing(replies, func(r *reply) fields { return c.choice(r, "", nil, finishReason(r)) })
}

// opening returns the prompt if it is to be echoed.
func (c *textCompletion) opening(r *reply) string {
	if !c.echo {
		return ""
	}
	t, prompt := c.model.Tokenizer, r.prompt
	if t.AddsBOS() && prompt[0] == t.BOS() {
		prompt = prompt[1:]
	}
	return t.Decode(prompt)
}

func (c *textCompletion) choice(r *reply, text string, probabilities []tokenProbability, finishReason any) fields {
	return fields{"index": r.index, "text": text, "logprobs": c.logProbabilities(r, probabilities), "finish_reason": finishReason}
}

// logProbabilities has OpenAI's parallel arrays, and llama.cpp's "content".
func (c *textCompletion) logProbabilities(r *reply, probabilities []tokenProbability) fields {
	if probabilities == nil {
		return nil
	}
	if c.hideTop {
		probabilities = withoutTop(probabilities)
	}
	var tokens, chosen, tops, offsets []any
	for _, p := range probabilities {
		top := map[string]float32{p.Token: p.LogProbability}
		for _, other := range p.Top {
			if _, taken := top[other.Token]; !taken { // parts of characters share the empty text
				top[other.Token] = other.LogProbability
			}
		}
		tokens, chosen, tops = append(tokens, p.Token), append(chosen, p.LogProbability), append(tops, top)
		offsets = append(offsets, c.offsets[r])
		for i := range len(p.Bytes) {
			if utf8.RuneStart(p.Bytes[i]) {
				c.offsets[r]++
			}
		}
	}
	return fields{"tokens": tokens, "token_logprobs": chosen, "top_logprobs": tops, "text_offset": offsets, "content": probabilities}
}
