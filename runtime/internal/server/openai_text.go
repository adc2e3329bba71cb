package server

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"mkbundle/runtime/internal/tokenizer"
)

// textCompletion is OpenAI's older Completions dialect.
type textCompletion struct {
	openAI
	model                 *Model
	echo, scored, hideTop bool
	offsets               map[*reply]int // characters so far, for text_offset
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
	if c.echo && suffix != "" {
		body.reject("echo", "is not supported together with 'suffix'")
	}
	c.scored = c.echo && j.Probabilities > 0
	if j.scorePrompts = c.scored; c.scored && j.AfterSampling {
		body.reject("post_sampling_probs", "cannot be had for the prompt that 'echo' scores, which is not sampled")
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
		choice := c.choice(r, "", finishReason(r))
		choice["text"] = deferred(func() any { return c.opening(r) + r.Text })
		choice["logprobs"] = deferred(func() any { return c.logProbabilities(r, true, r.probabilities) })
		return choice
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
	choice := c.choice(r, text, nil)
	if described := c.logProbabilities(r, s.first, s.probabilities); described != nil {
		choice["logprobs"] = described
	} else if text == "" {
		return nil
	}
	return []any{c.chunk(choice).with(s.timings)}
}

func (c *textCompletion) progress(r *reply, progress fields) any {
	return c.progressChunk(c.choice(r, "", nil), progress)
}

func (c *textCompletion) last(replies []*reply) []any {
	return c.closing(replies, func(r *reply) fields { return c.choice(r, "", finishReason(r)) })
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

func (*textCompletion) choice(r *reply, text string, finishReason any) fields {
	return fields{"index": r.index, "text": text, "logprobs": nil, "finish_reason": finishReason}
}

// echoed returns the probabilities of a prompt. Its first token has none, since nothing comes before it.
func (c *textCompletion) echoed(r *reply) []tokenProbability {
	probabilities, spelled := make([]tokenProbability, len(r.prompt)), 0
	for i, id := range r.prompt {
		p := &probabilities[i]
		if i > 0 {
			*p = c.model.describeToken(r.promptScores[i-1], false)
		}
		spelling := c.model.Tokenizer.Spelling(id) // as the echo has it, if it is a control token
		p.ID, p.Token, p.Bytes = id, strings.ToValidUTF8(spelling, ""), byteArray(spelling)
		spelled += characters(spelling)
	}
	c.offsets[r] = characters(c.opening(r)) - spelled // the echo leaves out BOS, and SentencePiece's first space
	return probabilities
}

// logProbabilities has OpenAI's parallel arrays, and llama.cpp's "content". Those of a scored prompt open a reply.
func (c *textCompletion) logProbabilities(r *reply, opens bool, probabilities []tokenProbability) fields {
	if opens && c.scored {
		probabilities = append(c.echoed(r), probabilities...)
	}
	if probabilities == nil {
		return nil
	}
	if c.hideTop {
		probabilities = withoutTop(probabilities)
	}
	var tokens, chosen, tops, offsets []any
	for i, p := range probabilities {
		tokens, chosen = append(tokens, p.Token), append(chosen, p.LogProbability)
		tops = append(tops, deferred(func() any { return topByText(&probabilities[i]) }))
		offsets = append(offsets, max(c.offsets[r], 0))
		c.offsets[r] += characters(string(p.Bytes))
	}
	return fields{"tokens": tokens, "token_logprobs": chosen, "top_logprobs": tops, "text_offset": offsets, "content": probabilities}
}

// topByText names a token by its id, as vLLM does, if another has its text: parts of characters share the empty one.
func topByText(p *tokenProbability) map[string]*float32 {
	if p.LogProbability == nil {
		return nil
	}
	top := map[string]*float32{p.Token: p.LogProbability}
	for _, other := range p.Top {
		if top[other.Token] == nil {
			top[other.Token] = other.LogProbability
		} else if other.ID != p.ID {
			top[fmt.Sprint("token_id:", other.ID)] = other.LogProbability
		}
	}
	return top
}

// characters counts those that start in text, which may begin or end inside one.
func characters(text string) (count int) {
	for i := range len(text) {
		if utf8.RuneStart(text[i]) {
			count++
		}
	}
	return count
}
