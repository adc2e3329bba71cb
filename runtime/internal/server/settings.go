package server

import (
	"maps"
	"time"

	"mkbundle/runtime/internal/tokenizer"
)

// readSettings reads the fields that every dialect shares, over the defaults.
func (m *Model) readSettings(body *object) *job {
	checkSupport(body)
	j := &job{Request: m.Defaults, choices: 1}
	body.integer("n", &j.choices, 1)
	body.integer("n_cmpl", &j.choices, 1)
	body.boolean("stream", &j.stream)
	body.boolean("ignore_eos", &j.IgnoreEOS)
	body.integer("n_probs", &j.Probabilities, 0)
	if cache := true; body.boolean("cache_prompt", &cache) {
		j.NoCache = !cache
	}
	drafts := -1
	body.integer("speculative.n_max", &drafts, 0)
	j.NoDraft = j.NoDraft || drafts == 0
	body.boolean("post_sampling_probs", &j.AfterSampling)
	body.boolean("timings_per_token", &j.timingsPerToken)
	body.boolean("return_progress", &j.returnProgress)
	m.readEndings(body, j)
	m.readSampling(body, &j.Sampling)
	return j
}

// readEndings reads what ends a reply, or keeps it from ending.
func (m *Model) readEndings(body *object, j *job) {
	limit := -1
	for _, name := range []string{"max_new_tokens", "max_tokens", "max_completion_tokens", "max_output_tokens"} {
		body.integer(name, &limit, -1)
	}
	body.integer("n_predict", &limit, -2) // llama.cpp's -2 is "until the context is full"
	if limit >= 0 {
		j.MaxTokens = limit
	}
	j.MaxTokens = j.MostTokens()
	body.integer("min_tokens", &j.MinTokens, 0)
	if stops := readStop(body); len(stops) > 0 {
		j.Stop = stops
	}
	if name := "stop_token_ids"; body.hasIDs(name) {
		j.StopTokens = m.tokensOf(body, name, tokenizer.Options{})
	}
	body.integer("n_indent", &j.MinIndent, 0)
	milliseconds := 0
	body.integer("t_max_predict_ms", &milliseconds, -1)
	j.TimeLimit = time.Duration(max(milliseconds, 0)) * time.Millisecond
}

func readStop(body *object) []string {
	stops := readTexts(body, "stop")
	return append(stops, readTexts(body, "stop_sequences")...)
}

// readTexts reads an array of strings, or one alone.
func readTexts(o *object, name string) []string {
	if o.isText(name) {
		return []string{o.optionalText(name)}
	}
	var texts []string
	o.read(name, &texts, "a string or an array of strings")
	return texts
}

// describeSettings words a job's settings as llama.cpp does.
func describeSettings(j *job) fields {
	settings := fields{
		"stop": append([]string{}, j.Stop...), "max_tokens": j.MaxTokens, "n_predict": j.MaxTokens,
		"ignore_eos": j.IgnoreEOS, "stream": j.stream, "grammar": j.format.GBNF,
		"n_probs": j.Probabilities, "post_sampling_probs": j.AfterSampling, "timings_per_token": j.timingsPerToken,
	}
	maps.Copy(settings, describeSampling(&j.Sampling))
	return settings
}
