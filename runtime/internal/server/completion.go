package server

import (
	"math"
	"slices"
	"strings"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// completion is llama.cpp's own dialect. Its stream has neither [DONE] nor pings,
// because LangChain reads every line of it as JSON.
type completion struct {
	model        *Model
	job          job
	returnTokens bool
	predicted    int
}

func complete(m *Model, body *object, out *response) error {
	c := &completion{model: m, job: m.readSettings(body)}
	body.boolean("return_tokens", &c.returnTokens)
	if !body.has("n_probs") {
		body.integer("logprobs", &c.job.Probabilities, 0)
	}
	body.require("prompt")
	prompt := body.value("prompt")
	// An array without token ids is a list of prompts.
	if list, _ := prompt.([]any); len(list) > 0 && !slices.ContainsFunc(list, func(part any) bool { _, isID := part.(float64); return isID }) {
		if prompt = list[0]; len(list) > 1 {
			body.reject("prompt", "lists %d prompts, which is not supported; send a request for each", len(list))
		}
	}
	c.job.Prompt = m.tokensOf(body, "prompt", prompt, tokenizer.Options{AddSpecial: true, ParseSpecial: true})
	if body.err != nil {
		return body.err
	}
	return m.run(&c.job, c, out)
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
	Model        string         `json:"model"`
	Settings     map[string]any `json:"generation_settings"`
	Prompt       string         `json:"prompt"`
	HasNewLine   bool           `json:"has_new_line"`
	Truncated    bool           `json:"truncated"`
	StopType     string         `json:"stop_type"`
	StoppingWord string         `json:"stopping_word"`
	Cached       int            `json:"tokens_cached"`
	Timings      *timings       `json:"timings"`
}

// noSlot is llama.cpp's id for "any slot": here all requests share one pool.
const noSlot = -1

var stopTypes = map[engine.Finish]string{
	engine.FinishEnd: "eos", engine.FinishStop: "word", engine.FinishLength: "limit", engine.FinishContext: "limit",
}

func (c *completion) step(token engine.Token, probabilities []tokenProbability) []any {
	c.predicted++
	return []any{completionStep{
		Content:       token.Text,
		Tokens:        []int32{token.ID},
		Slot:          noSlot,
		Predicted:     c.predicted,
		Evaluated:     len(c.job.Prompt),
		Probabilities: probabilities,
	}}
}

func (c *completion) last(result *engine.Result) []any { return []any{c.end(result)} }

func (c *completion) whole(result *engine.Result, probabilities []tokenProbability) any {
	end := c.end(result)
	end.Content, end.Probabilities = result.Text, probabilities
	if c.returnTokens {
		end.Tokens = append(end.Tokens, result.Tokens...)
	}
	return end
}

func (c *completion) end(result *engine.Result) completionEnd {
	prompt, predicted := len(c.job.Prompt), len(result.Tokens)
	return completionEnd{
		completionStep: completionStep{Tokens: []int32{}, Stop: true, Slot: noSlot, Predicted: predicted, Evaluated: prompt},
		Model:          c.model.Name,
		Settings:       c.settings(),
		Prompt:         c.model.spell(c.job.Prompt),
		HasNewLine:     strings.Contains(result.Text, "\n"),
		Truncated:      result.Finish == engine.FinishContext,
		StopType:       stopTypes[result.Finish],
		StoppingWord:   result.StopString,
		Cached:         prompt + max(0, predicted-1), // what the cache holds now, not what was reused
		Timings:        describeTimings(result.Timings),
	}
}

func (c *completion) settings() map[string]any {
	j, p := &c.job, &c.job.Sampling
	seed := p.Seed
	if seed == sample.RandomSeed {
		seed = math.MaxUint32
	}
	biases := []map[string]any{}
	for _, bias := range p.Bias {
		var add any // JSON has no infinity, so a ban is null
		if bias != sample.Ban(bias.Token) {
			add = bias.Add
		}
		biases = append(biases, map[string]any{"token": bias.Token, "bias": add})
	}
	return map[string]any{
		"seed": seed, "temperature": p.Temperature, "top_k": p.TopK, "top_p": p.TopP, "min_p": p.MinP,
		"repeat_last_n": p.RepeatLastN, "repeat_penalty": p.RepeatPenalty,
		"presence_penalty": p.PresencePenalty, "frequency_penalty": p.FrequencyPenalty,
		"logit_bias": biases, "samplers": []string{"penalties", "top_k", "top_p", "min_p", "temperature"},
		"stop": append([]string{}, j.Stop...), "max_tokens": j.MaxTokens, "n_predict": j.MaxTokens,
		"ignore_eos": j.IgnoreEOS, "stream": j.stream, "n_probs": j.Probabilities,
	}
}
