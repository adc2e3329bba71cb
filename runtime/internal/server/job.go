package server

import (
	"mkbundle/runtime/internal/engine"
)

// A reply's log-probabilities are held in memory, so a request for more than the
// usual number for each token is limited in total.
const (
	usualProbabilities = 20
	maxProbabilities   = 1 << 22
)

// A job is a request to generate, whatever dialect it came in.
type job struct {
	engine.Request
	stream bool
}

// A dialect words the answer to one job. Probabilities are nil unless it asks for them.
type dialect interface {
	// whole returns the body of an answer that is not streamed.
	whole(result *engine.Result, probabilities []tokenProbability) any
	// step returns the events for a token, and last those that end the stream.
	step(token engine.Token, probabilities []tokenProbability) []any
	last(result *engine.Result) []any
}

func (m *Model) run(j *job, d dialect, out *response) error {
	tokens := m.Engine.Context() - len(j.Prompt)
	if j.MaxTokens >= 0 {
		tokens = min(tokens, j.MaxTokens)
	}
	if each := min(j.Probabilities, m.Tokenizer.Size()); each > usualProbabilities && each*tokens > maxProbabilities {
		return invalid("%d log-probabilities for each of %d tokens are over the limit of %d in all; ask for fewer of either", each, tokens, maxProbabilities)
	}

	out.prepared()
	var probabilities []tokenProbability
	result, err := m.Engine.Generate(out.ctx, j.Request, func(token engine.Token) error {
		if j.stream {
			probabilities = nil
		}
		if j.Probabilities > 0 {
			probabilities = append(probabilities, m.describeToken(token))
		}
		if j.stream {
			return out.sendEvents(d.step(token, probabilities)...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if j.stream {
		return out.sendEvents(d.last(&result)...)
	}
	return out.send(d.whole(&result, probabilities))
}
