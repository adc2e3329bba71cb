package server

import (
	"encoding/json"
	"maps"
	"slices"
)

// A refusals table lists fields of other servers that would change the answer,
// with the values, as encoding/json writes them, at which they do nothing. Clients
// often send those. Fields that are not known to change the answer are ignored.
type refusals map[string][]string

// unsupported holds for every dialect. Each may refuse more.
var unsupported = refusals{
	"functions": {`[]`}, "function_call": {`"none"`, `"auto"`},
	"guided_json": nil, "guided_regex": nil, "guided_choice": nil, "guided_grammar": nil, "structured_outputs": nil,
	"grammar_lazy": {`false`}, "grammar_triggers": {`[]`}, "preserved_tokens": {`[]`},

	"best_of": {`1`}, "use_beam_search": {`false`}, "length_penalty": {`1`},
	"system_prompt": {`""`}, "response_fields": {`[]`}, "post_sampling_probs": {`false`}, "prompt_logprobs": nil,
	"include_stop_str_in_output": {`false`}, "skip_special_tokens": {`true`}, "truncate_prompt_tokens": nil,

	"image_data": {`[]`}, "audio": nil, "modalities": {`["text"]`}, "web_search_options": nil, "lora": {`[]`},
	"verbosity": {`"medium"`}, "chat_template": nil, "documents": {`[]`}, "think": nil, "enable_thinking": nil,
	"reasoning_budget_message": {`""`},

	"typical_p": {`1`}, "tfs_z": {`1`}, "top_a": {`0`}, "top_n_sigma": {`-1`, `0`}, "xtc_probability": {`0`},
	"mirostat": {`0`}, "dynatemp_range": {`0`}, "dry_multiplier": {`0`}, "adaptive_target": {`-1`},
	"min_keep": {`0`, `1`}, "repetition_penalty": {`1`}, "bad_words": {`[]`}, "allowed_token_ids": nil,
	"samplers": {
		`["penalties","dry","top_n_sigma","top_k","typ_p","top_p","min_p","xtc","temperature"]`,
		`["penalties","top_k","top_p","min_p","temperature"]`,
		`"edskypmxt"`,
	},

	"min_tokens": {`0`}, "stop_token_ids": {`[]`}, "n_indent": {`0`}, "t_max_predict_ms": {`-1`, `0`},
}

var (
	// chatOnly is refused where there is no template.
	chatOnly = refusals{
		"tools": {`[]`}, "tool_choice": {`"none"`, `"auto"`}, "chat_template_kwargs": {`{}`},
		"reasoning_effort": nil, "reasoning_budget_tokens": {`-1`}, "thinking_budget_tokens": {`-1`},
	}
	// textOnly is refused everywhere but on /v1/completions.
	textOnly = refusals{"echo": {`false`}, "suffix": {`""`}}
	// singleReply is refused by the dialects that have no place for a second reply or for log-probabilities.
	singleReply = refusals{"n": {`1`}, "n_cmpl": {`1`}, "n_probs": {`0`}, "logprobs": {`false`}, "top_logprobs": {`0`}}
)

func (r refusals) check(o *object) {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		neutral, listed := r[name]
		if !listed || !o.has(name) {
			continue
		}
		if value, _ := json.Marshal(o.value(name)); slices.Contains(neutral, string(value)) {
			continue
		}
		if len(neutral) == 0 {
			o.reject(name, "is not supported; leave it out")
		} else {
			o.reject(name, "is not supported; leave it out or set it to %s", neutral[0])
		}
	}
}
