package server

// The settings of other servers' samplers and decoders that we do not have.
var (
	unsupportedSampling = refusals{
		"response_fields": {`[]`}, "post_sampling_probs": {`false`}, "prompt_logprobs": nil,
		"include_stop_str_in_output": {`false`}, "skip_special_tokens": {`true`},
		"bad_words": {`[]`}, "allowed_token_ids": nil,

		"typical_p": {`1`}, "top_n_sigma": {`-1`, `0`}, "xtc_probability": {`0`},
		"mirostat": {`0`}, "dynatemp_range": {`0`}, "dry_multiplier": {`0`}, "adaptive_target": {`-1`},
		"min_keep": {`0`, `1`}, "repetition_penalty": {`1`},
		"samplers": {
			`["penalties","dry","top_n_sigma","top_k","typ_p","top_p","min_p","xtc","temperature"]`,
			`["penalties","top_k","top_p","min_p","temperature"]`,
			`"edskypmxt"`,
		},
		"min_tokens": {`0`}, "stop_token_ids": {`[]`}, "n_indent": {`0`}, "t_max_predict_ms": {`-1`, `0`},
	}
	ignorableSampling = hints{
		"best_of": {`1`}, "use_beam_search": {`false`}, "length_penalty": {`1`}, "tfs_z": {`1`}, "top_a": {`0`},
	}
)
