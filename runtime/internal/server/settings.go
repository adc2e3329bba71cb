package server

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/sample"
	"mkbundle/runtime/internal/tokenizer"
)

// readSettings reads the fields that every dialect shares, over the defaults.
func (m *Model) readSettings(body *object) job {
	rejectUnsupported(body)
	j := job{Request: m.Defaults}
	body.boolean("stream", &j.stream)
	body.boolean("ignore_eos", &j.IgnoreEOS)
	body.integer("n_probs", &j.Probabilities, 0)
	if cache := true; body.boolean("cache_prompt", &cache) {
		j.NoCache = !cache
	}
	limit := -1
	for _, name := range []string{"max_tokens", "max_completion_tokens", "n_predict"} {
		body.integer(name, &limit, -1)
	}
	if limit >= 0 {
		j.MaxTokens = limit
	}
	readStop(body, &j.Request)

	p := &j.Sampling
	body.number("temperature", &p.Temperature)
	body.integer("top_k", &p.TopK, -1)
	body.number("top_p", &p.TopP)
	body.number("min_p", &p.MinP)
	body.integer("repeat_last_n", &p.RepeatLastN, -1)
	body.number("repeat_penalty", &p.RepeatPenalty)
	body.number("presence_penalty", &p.PresencePenalty)
	body.number("frequency_penalty", &p.FrequencyPenalty)
	body.read("seed", &p.Seed, "an integer of at most 64 bits")
	if body.has("logit_bias") {
		p.Bias = m.readBias(body)
	}
	return j
}

func readStop(body *object, r *engine.Request) {
	var stops []string
	if one, ok := body.value("stop").(string); ok {
		stops = []string{one}
	} else {
		body.read("stop", &stops, "a string or an array of strings")
	}
	if len(stops) > 0 {
		r.Stop = stops
	}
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
		for _, token := range m.tokensOf(body, name, pair[:1], tokenizer.Options{}) {
			biases = append(biases, sample.Bias{Token: token, Add: float32(add)})
		}
	}
	// Every bias costs the other requests time at every step.
	if len(biases) > m.Tokenizer.Size() {
		body.reject(name, "has %d entries; the limit is the vocabulary's size, %d", len(biases), m.Tokenizer.Size())
	}
	return biases
}

// unsupported lists fields of other servers that would change the answer, with the
// values, as encoding/json writes them, at which they do nothing. Clients often
// send those. Fields that are not known to change the answer are ignored.
var unsupported = map[string][]string{
	"tools": {`[]`}, "functions": {`[]`}, "tool_choice": {`"none"`, `"auto"`}, "function_call": {`"none"`, `"auto"`},
	"grammar": {`""`}, "json_schema": nil, "response_format": {`{"type":"text"}`, `{}`},
	"guided_json": nil, "guided_regex": nil, "guided_choice": nil, "guided_grammar": nil, "structured_outputs": nil,

	"n": {`1`}, "n_cmpl": {`1`}, "best_of": {`1`}, "use_beam_search": {`false`},
	"echo": {`false`}, "suffix": {`""`}, "system_prompt": {`""`}, "response_fields": {`[]`}, "post_sampling_probs": {`false`},

	"image_data": {`[]`}, "audio": nil, "modalities": {`["text"]`}, "web_search_options": nil, "lora": {`[]`},
	"verbosity": {`"medium"`}, "chat_template": nil,
	"reasoning_effort": nil, "reasoning_budget_tokens": {`-1`}, "thinking_budget_tokens": {`-1`},

	"typical_p": {`1`}, "tfs_z": {`1`}, "top_a": {`0`}, "top_n_sigma": {`-1`, `0`}, "xtc_probability": {`0`},
	"mirostat": {`0`}, "dynatemp_range": {`0`}, "dry_multiplier": {`0`}, "adaptive_target": {`-1`},
	"min_keep": {`0`, `1`}, "repetition_penalty": {`1`},
	"samplers": {
		`["penalties","dry","top_n_sigma","top_k","typ_p","top_p","min_p","xtc","temperature"]`,
		`["penalties","top_k","top_p","min_p","temperature"]`,
		`"edskypmxt"`,
	},

	"min_tokens": {`0`}, "stop_token_ids": {`[]`}, "n_indent": {`0`}, "t_max_predict_ms": {`-1`, `0`},
}

func rejectUnsupported(body *object) {
	for _, name := range slices.Sorted(maps.Keys(body.fields)) {
		neutral, listed := unsupported[name]
		if !listed || !body.has(name) {
			continue
		}
		if value, _ := json.Marshal(body.value(name)); slices.Contains(neutral, string(value)) {
			continue
		}
		if len(neutral) == 0 {
			body.reject(name, "is not supported; leave it out")
		} else {
			body.reject(name, "is not supported; leave it out or set it to %s", neutral[0])
		}
	}
}
