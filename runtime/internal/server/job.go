package server

import (
	"cmp"
	"time"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
)

const (
	maxReplies = 128 // of one request: its prompts times its choices
	// Every bias costs the other requests time at every step.
	maxBiases = 1 << 18

	// Up to the usual number for each token, log-probabilities pile up no faster than the model generates.
	usualProbabilities    = 20
	maxUsualProbabilities = 1 << 22
	maxProbabilities      = 1 << 19
)

// A job is a request to generate, whatever dialect it came in.
type job struct {
	engine.Request // the settings of every reply

	// A job continues either a conversation, or raw prompts in an optional format.
	turn    *chat.Turn
	prompts [][]int32
	format  grammar.Source
	// With triggers, the format holds only from where the reply first has one.
	triggers *grammar.Triggers

	choices      int // replies to each prompt
	stream       bool
	pingInterval time.Duration

	scorePrompts                    bool
	timingsPerToken, returnProgress bool
}

// A dialect words the answer to one job.
type dialect interface {
	// whole returns the body of an answer that is not streamed.
	whole(replies []*reply) any
	// step returns the events for what a reply has gained. Every reply has at
	// least one step before last returns the events that end the stream.
	step(r *reply, s step) []any
	last(replies []*reply) []any
	// ping returns events that add nothing, and that the idle timers of the dialect's clients count.
	ping() []any
	// failure returns the events that end a stream that broke off.
	failure(e *apiError) []any
}

// A progressReporter is a dialect that has llama.cpp's events for a prompt that is being read.
type progressReporter interface {
	progress(r *reply, progress fields) any
}

// continueText runs a job on raw prompts that were read from body.
func (m *Model) continueText(j *job, body *object, d dialect, out *response) error {
	if m.LockSystem {
		return errSystemLocked
	}
	chatOnly.check(body)
	chatHints.check(body)
	j.pingInterval = readPingInterval(body)
	if j.format = readFormat(body); j.format.IsZero() {
		j.format = m.Format
	}
	m.readTriggers(body, j)
	if body.err != nil {
		return body.err
	}
	return m.run(j, d, out)
}

// produce generates a job's replies. It sends only the steps of one that is streamed.
func (m *Model) produce(j *job, d dialect, out *response) ([]*reply, error) {
	if err := m.checkSize(j); err != nil {
		return nil, err
	}
	compiled, err := m.compile(j.format)
	if err == nil {
		err = m.holdJob(j, compiled, out.account)
	}
	if err != nil {
		return nil, err
	}
	requests, replies := j.expand(compiled)
	out.prepared()
	return replies, m.generate(j, requests, replies, d, out)
}

func (m *Model) run(j *job, d dialect, out *response) error {
	replies, err := m.produce(j, d, out)
	switch {
	case err == nil && j.stream:
		return out.sendEvents(d.last(replies)...)
	case err == nil:
		return out.send(d.whole(replies))
	case out.begun:
		_ = out.sendEvents(d.failure(out.explain(err))...) // or there is nobody left to tell
	}
	return err
}

func (m *Model) checkSize(j *job) error {
	if m.Engine.Embeds() {
		return unable("this model is running for %s, and generates no text", m.capability())
	}
	replies := len(j.prompts) * j.choices
	if replies > maxReplies {
		return invalid("the request asks for %d replies, counting 'n' for each prompt; the limit is %d", replies, maxReplies)
	}
	if biases := replies * len(j.Sampling.Bias); biases > maxBiases {
		return invalid("'logit_bias' has %d entries, counted for each reply; the limit is %d", biases, maxBiases)
	}
	tokens, limit := m.Engine.Context(), maxUsualProbabilities
	if j.Probabilities > usualProbabilities {
		limit = maxProbabilities
	}
	if j.MaxTokens >= 0 {
		tokens = min(tokens, j.MaxTokens)
	}
	if each := replies * min(j.Probabilities, m.Tokenizer.Size()); each > usualProbabilities && each*tokens > limit {
		return invalid("%d log-probabilities for each of %d tokens are over the limit of %d in all; ask for fewer of either", each, tokens, limit)
	}
	return nil
}

// compile returns nil for no format.
func (m *Model) compile(format grammar.Source) (*grammar.Grammar, error) {
	if format.IsZero() {
		return nil, nil
	}
	compiled, err := m.Grammars.Compile(format)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return compiled, nil
}

// expand returns the engine's request for each reply, prompt by prompt.
func (j *job) expand(compiled *grammar.Grammar) (requests []engine.Request, replies []*reply) {
	for _, prompt := range j.prompts {
		for choice := range j.choices {
			request, r := j.Request, &reply{index: len(replies), choice: choice, prompt: prompt}
			request.Prompt, request.Sampling = prompt, j.Sampling.ForChoice(choice)
			if j.turn != nil {
				request, r.parser = j.turn.Request(request), j.turn.NewParser()
			} else if compiled != nil && j.triggers != nil {
				request.Constraint = compiled.StartAt(j.triggers)
			} else if compiled != nil {
				request.Constraint = compiled.Start()
			}
			requests, replies = append(requests, request), append(replies, r)
		}
	}
	return requests, replies
}

// generate fills the replies, and sends their steps if the job is streamed.
func (m *Model) generate(j *job, requests []engine.Request, replies []*reply, d dialect, out *response) error {
	account := out.account
	meter := func(token engine.Token) error {
		unread, kept := j.tokenCost(token)
		return account.grow(unread + kept)
	}
	for i, r := range replies {
		requests[i].Meter = meter
		requests[i].Progress = func(p engine.Progress) {
			r.Timings.Cached, r.Timings.Prompt, r.Timings.PromptTime = p.Cached, p.Total-p.Cached, p.Elapsed
			if reporter, can := d.(progressReporter); can && j.stream && j.returnProgress {
				progress := fields{"total": p.Total, "cache": p.Cached, "processed": p.Done, "time_ms": p.Elapsed.Milliseconds()}
				if p.Encoding {
					progress["images_encoded"] = p.Encoded
				}
				_ = out.sendEvents(reporter.progress(r, progress)) // a failed write cancels the request's context
			}
		}
		if j.scorePrompts {
			requests[i].Scored = func(scores []engine.Token) { r.promptScores = scores }
		}
	}
	if j.stream {
		requests[0].Heartbeat = out.keepAlive(j.pingInterval, d)
	}
	send := func(r *reply, s step) error {
		if j.stream {
			return out.sendEvents(d.step(r, s)...)
		}
		r.probabilities = append(r.probabilities, s.probabilities...)
		return nil
	}
	results, err := m.Engine.GenerateAll(out.ctx, requests, func(index int, token engine.Token) error {
		unread, _ := j.tokenCost(token)
		defer account.release(unread)
		out.firstToken = cmp.Or(out.firstToken, time.Since(out.start))
		s := replies[index].add(token)
		if j.timingsPerToken {
			s.timings = replies[index].timingsSoFar()
		}
		if j.Probabilities > 0 {
			s.probabilities = []tokenProbability{m.describeToken(token, j.AfterSampling)}
		}
		return send(replies[index], s)
	})
	for i, result := range results {
		replies[i].Result = result
	}
	out.usage = usageOf(replies)
	for _, r := range replies {
		if err == nil {
			err = send(r, r.finish())
		}
	}
	return err
}
