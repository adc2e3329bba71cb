package server

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"mkbundle/runtime/internal/sample"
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
	limit := -1
	for _, name := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens"} {
		body.integer(name, &limit, -1)
	}
	body.integer("n_predict", &limit, -2) // llama.cpp's -2 is "until the context is full"
	if limit >= 0 {
		j.MaxTokens = limit
	}
	if stops := readStop(body); len(stops) > 0 {
		j.Stop = stops
	}

	p := &j.Sampling
	body.number("temperature", &p.Temperature)
	body.integer("top_k", &p.TopK, -1)
	body.number("top_p", &p.TopP)
	body.number("min_p", &p.MinP)
	body.integer("repeat_last_n", &p.RepeatLastN, -1)
	body.number("repeat_penalty", &p.RepeatPenalty)
	body.number("presence_penalty", &p.PresencePenalty)
	body.number("frequency_penalty", &p.FrequencyPenalty)
	readSeed(body, &p.Seed)
	if body.has("logit_bias") {
		p.Bias = m.readBias(body)
	}
	return j
}

// readSeed keeps all 64 bits, which a float would not, and still takes 42.0.
func readSeed(body *object, seed *int64) {
	if body.has("seed") {
		var err error
		if *seed, err = strconv.ParseInt(strings.TrimSuffix(string(body.fields["seed"]), ".0"), 10, 64); err != nil {
			body.reject("seed", "must be an integer of at most 64 bits")
		}
	}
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

// readBias takes OpenAI's {"token": bias} and llama.cpp's [[token, bias]]. A token
// may also be text, which biases each of its tokens, and false bans it.
func (m *Model) readBias(body *object) []sample.Bias {
	const name, forms = "logit_bias", `{"token": bias} or [[token, bias]], where a bias is a number or false`
	var pairs [][]any
	if byToken, ok := body.value(name).(map[string]any); ok {
		for _, key := range slices.Sorted(maps.Keys(byToken)) {
			var token any = key
			if id, err := strconv.Atoi(key); err == nil {
				token = float64(id)
			}
			pairs = append(pairs, []any{token, byToken[key]})
		}
	} else {
		body.read(name, &pairs, forms)
	}

	var biases []sample.Bias
	for _, pair := range pairs {
		if len(pair) != 2 {
			body.reject(name, "must be %s", forms)
			return nil
		}
		add, isNumber := pair[1].(float64)
		if pair[1] == false {
			add = math.Inf(-1)
		} else if !isNumber {
			body.reject(name, "must be %s", forms)
		}
		token, _ := json.Marshal(pair[:1])
		for _, token := range m.promptReader(body, name, "").tokens(token, tokenizer.Options{}) {
			biases = append(biases, sample.Bias{Token: token, Add: float32(add)})
		}
	}
	return biases
}

// describeSettings words a job's settings as llama.cpp does.
func describeSettings(j *job) fields {
	p := &j.Sampling
	seed := p.Seed
	if !p.Seeded() {
		seed = math.MaxUint32
	}
	biases := []fields{}
	for _, bias := range p.Bias {
		var add any // JSON has no infinity, so a ban is null
		if bias != sample.Ban(bias.Token) {
			add = bias.Add
		}
		biases = append(biases, fields{"token": bias.Token, "bias": add})
	}
	return fields{
		"seed": seed, "temperature": p.Temperature, "top_k": p.TopK, "top_p": p.TopP, "min_p": p.MinP,
		"repeat_last_n": p.RepeatLastN, "repeat_penalty": p.RepeatPenalty,
		"presence_penalty": p.PresencePenalty, "frequency_penalty": p.FrequencyPenalty,
		"logit_bias": biases, "samplers": []string{"penalties", "top_k", "top_p", "min_p", "temperature"},
		"stop": append([]string{}, j.Stop...), "max_tokens": j.MaxTokens, "n_predict": j.MaxTokens,
		"ignore_eos": j.IgnoreEOS, "stream": j.stream, "n_probs": j.Probabilities, "grammar": j.format.GBNF,
	}
}
