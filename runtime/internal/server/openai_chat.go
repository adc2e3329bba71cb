package server

// chatCompletion is OpenAI's Chat Completions dialect.
type chatCompletion struct {
	openAI
	hideTop   bool
	functions bool // the request is in the older form, which has one call and no ids
}

func completeChat(m *Model, body *object, out *response) error {
	j := m.readSettings(body)
	c := &chatCompletion{openAI: newOpenAI(m, body, "chatcmpl-", "chat.completion.chunk"), functions: usesFunctions(body)}
	c.hideTop = readLogProbabilities(body, j, usualProbabilities)
	return m.converse(j, body, readChat(body), c, out)
}

// readLogProbabilities reports whether only the chosen tokens' are wanted. top is the default.
func readLogProbabilities(body *object, j *job, top int) (hideTop bool) {
	logProbabilities := false
	body.boolean("logprobs", &logProbabilities)
	body.integer("top_logprobs", &top, 0)
	if logProbabilities {
		j.Probabilities = max(top, 1)
	} else if body.has("top_logprobs") && top > 0 {
		body.reject("top_logprobs", "needs 'logprobs' to be true")
	}
	return logProbabilities && top == 0
}

// inRequestsForm returns a message or a delta with its call in the form that the request has.
func (c *chatCompletion) inRequestsForm(message fields) fields {
	if calls, ok := message["tool_calls"].([]fields); ok && c.functions {
		message["function_call"] = calls[0]["function"]
		delete(message, "tool_calls")
	}
	return message
}

func (c *chatCompletion) finishReason(r *reply) string {
	if c.functions && !r.wasCut() && r.callsTools() {
		return "function_call"
	}
	return finishReason(r)
}

func (c *chatCompletion) whole(replies []*reply) any {
	return c.answer("chat.completion", replies, func(r *reply) fields {
		choice := fields{"index": r.index, "message": c.inRequestsForm(chatMessage(r)), "finish_reason": c.finishReason(r)}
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
		add(c.inRequestsForm(chatDelta(p)))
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
		return fields{"index": r.index, "delta": fields{}, "finish_reason": c.finishReason(r)}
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
