package server

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"mkbundle/runtime/internal/engine"
)

// The parts of an answer that several dialects have in common.

type timings struct {
	Cached              int     `json:"cache_n"`
	Prompt              int     `json:"prompt_n"`
	PromptMS            float64 `json:"prompt_ms"`
	PromptPerTokenMS    float64 `json:"prompt_per_token_ms"`
	PromptPerSecond     float64 `json:"prompt_per_second"`
	Predicted           int     `json:"predicted_n"`
	PredictedMS         float64 `json:"predicted_ms"`
	PredictedPerTokenMS float64 `json:"predicted_per_token_ms"`
	PredictedPerSecond  float64 `json:"predicted_per_second"`
	Drafted             int     `json:"draft_n,omitempty"`
	Accepted            int     `json:"draft_n_accepted,omitempty"`
}

func describeTimings(from engine.Timings) *timings {
	t := &timings{Cached: from.Cached, Prompt: from.Prompt, Predicted: from.Generated, Drafted: from.Drafted, Accepted: from.Accepted}
	t.PromptMS, t.PromptPerTokenMS, t.PromptPerSecond = rates(from.PromptTime, from.Prompt)
	// The first token comes with the prompt.
	t.PredictedMS, t.PredictedPerTokenMS, t.PredictedPerSecond = rates(from.GenerateTime, from.Generated-1)
	return t
}

// byName lets a client pick some of the timings.
func (t *timings) byName() (named fields) {
	data, _ := json.Marshal(t) // its numbers are finite
	_ = json.Unmarshal(data, &named)
	return named
}

func rates(elapsed time.Duration, tokens int) (milliseconds, perToken, perSecond float64) {
	milliseconds = float64(elapsed) / float64(time.Millisecond)
	if tokens <= 0 || elapsed <= 0 {
		return milliseconds, 0, 0
	}
	return milliseconds, milliseconds / float64(tokens), float64(tokens) / elapsed.Seconds()
}

// A candidate has a log-probability, or after sampling, as in llama.cpp, a probability.
type candidate struct {
	ID             int32     `json:"id"`
	Token          string    `json:"token"`
	Bytes          byteArray `json:"bytes"`
	LogProbability *float32  `json:"logprob,omitempty"`
	Probability    *float32  `json:"prob,omitempty"`
}

type tokenProbability struct {
	candidate
	Top      []candidate `json:"top_logprobs,omitzero"`
	TopAfter []candidate `json:"top_probs,omitzero"`
}

func (m *Model) describeToken(token engine.Token, afterSampling bool) tokenProbability {
	describe := func(id int32, score float32) candidate {
		piece := m.Tokenizer.Piece(id)
		c := candidate{ID: id, Token: strings.ToValidUTF8(piece, ""), Bytes: byteArray(piece), LogProbability: &score}
		if afterSampling {
			score, c.LogProbability, c.Probability = float32(math.Exp(float64(score))), nil, &score
		}
		return c
	}
	p := tokenProbability{candidate: describe(token.ID, token.LogProbability), Top: make([]candidate, len(token.Top))}
	for i, c := range token.Top {
		p.Top[i] = describe(c.Token, c.Score)
	}
	if afterSampling {
		p.Top, p.TopAfter = nil, p.Top
	}
	return p
}

// A byteArray is written as numbers, since it may be part of a character.
type byteArray string

func (b byteArray) MarshalJSON() ([]byte, error) {
	data := []byte{'['}
	for i := range len(b) {
		if i > 0 {
			data = append(data, ',')
		}
		data = strconv.AppendUint(data, uint64(b[i]), 10)
	}
	return append(data, ']'), nil
}
