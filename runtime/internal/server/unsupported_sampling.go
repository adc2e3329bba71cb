package server

// The settings of other servers' samplers and decoders that we do not have.
var (
	unsupportedSampling = refusals{
		"prompt_logprobs": nil, "include_stop_str_in_output": {`false`}, "skip_special_tokens": {`true`},
		"bad_words": {`[]`}, "allowed_token_ids": nil,
	}
	ignorableSampling = hints{
		"best_of": {`1`}, "use_beam_search": {`false`}, "length_penalty": {`1`}, "tfs_z": {`1`}, "top_a": {`0`},
	}
)
