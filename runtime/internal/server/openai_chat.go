package server

// chatCompletion is OpenAI's Chat Completions dialect.
type chatCompletion struct {
	openAI
	hideTop bool
}

func completeChat(m *Model, body *object, out *response) error {
	j := m.readSettings(body)
	c := &chatCompletion{openAI: newOpenAI(m, body, "chatcmpl-", "chat.completion.chunk")}
	logProbabilities, top := false, usualProbabilities
	body.boolean("logprobs", &logProbabilities)
	body.integer("top_logprobs", &top, 0)
	if logProbabilities {
		j.Probabilities, c.hideTop = max(top, 1), top == 0
	} else if body.has("top_logprobs") && top > 0 {
		body.reject("top_logprobs", "needs 'logprobs' to be true")
	}
	return m.converse(j, body, readChat(body), c, out)
}

func (c *chatCompletion) whole(replies []*reply) any {
	return c.answer("chat.completion", replies, func(r *reply) fields {
		choice := fields{"index": r.index, "message": chatMessage(r), "finish_reason": finishReason(r)}
		c.addProbabilities(choice, r.probabilities)
		return choice
	})
}

func chatMessage(r *reply) fields {
	message := fields{"role": "assistant", "content": r.joined(textBlock)}
	if reasoning := r.joined(reasoningBlock); reasoning != "" {
		message["reasoning_content"] = reasoning
	}
	var calls []fields
	for _, b := range r.blocks {
		if b.kind == callBlock {
			calls = append(calls, chatCall(b, b.text.String()))
		}
	}
	if calls != nil {
		message["tool_calls"] = calls
		if message["content"] == "" {
			message["content"] = nil
		}
	}
	return message
}

func chatCall(b *block, arguments string) fields {
	return fields{"id": b.id, "type": "function", "function": fields{"name": b.name, "arguments": arguments}}
}

func (c *chatCompletion) step(r *reply, s step) (events []any) {
	var choice fields
	add := func(delta fields) {
		choice = fields{"index": r.index, "delta": delta, "finish_reason": nil}
		events = append(events, c.chunk(choice).with(s.timings))
	}
	if s.first {
		add(fields{"role": "assistant", "content": nil})
	}
	for _, p := range s.pieces {
		add(chatDelta(p))
	}
	if len(s.pieces) == 0 && s.probabilities != nil {
		add(fields{"content": ""})
	}
	c.addProbabilities(choice, s.probabilities)
	return events
}

func (c *chatCompletion) progress(r *reply, progress fields) any {
	return c.progressChunk(fields{"index": r.index, "delta": fields{"role": "assistant", "content": nil}, "finish_reason": nil}, progress)
}

func chatDelta(p piece) fields {
	switch p.kind {
	case textBlock:
		return fields{"content": p.added}
	case reasoningBlock:
		return fields{"reasoning_content": p.added}
	}
	call := fields{"function": fields{"arguments": p.added}}
	if p.opens {
		call = chatCall(p.block, p.added)
	}
	call["index"] = p.call
	return fields{"tool_calls": []fields{call}}
}

// ping is a chunk, since SDKs drop a comment before a timer that waits for chunks sees it.
func (c *chatCompletion) ping() []any {
	return []any{c.chunk(fields{"index": 0, "delta": fields{}, "finish_reason": nil})}
}

func (c *chatCompletion) last(replies []*reply) []any {
	return c.closing(replies, func(r *reply) fields {
		return fields{"index": r.index, "delta": fields{}, "finish_reason": finishReason(r)}
	})
}

func (c *chatCompletion) addProbabilities(choice fields, probabilities []tokenProbability) {
	if c.hideTop {
		probabilities = withoutTop(probabilities)
	}
	if probabilities != nil {
		choice["logprobs"] = fields{"content": probabilities}
	}
}
