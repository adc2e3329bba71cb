package tokenizer

import "slices"

// namesEnding reports whether a token ends a reply in the models that have it.
// A GGUF names one EOS token, but chat models stop at several, so engines go by
// their spellings as well; most of these are llama.cpp's.
func namesEnding(token string) bool {
	switch token {
	case "<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>",
		"<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>", "[EOS]",
		"<end_of_turn>", "<end_of_utterance>", "<turn|>", "<EOT>", "_<EOT>", "[EOT]", "[e~[",
		"<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>":
		return true
	case "<|observation|>", "<|tools_suffix|>":
		return true // GLM and Apertus wait here for a tool's result, which llama.cpp's files do not all say.
	case "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|file_sep|>",
		"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>":
		return true // what follows an infilled stretch of code
	}
	return false
}

// markEndings returns the tokens that end a reply, sorted, and makes control
// tokens of those that a converter left as text.
func (v *vocabulary) markEndings() []int32 {
	named := map[string]int32{}
	for id, token := range v.tokens {
		if !namesEnding(token) {
			continue
		}
		// An HTML tag is text unless the file says otherwise: Qwen and Gemma both have this one.
		if token == "</s>" && v.kinds[id] != kindControl && int32(id) != v.eos {
			continue
		}
		named[token] = int32(id)
		v.kinds[id] = kindControl
	}
	endings := slices.Clone(v.declaredEndings)
	for _, id := range named {
		endings = append(endings, id)
	}
	has := func(token string) bool { _, ok := named[token]; return ok }
	// In Harmony and its kin <|end|> closes one message, and the reply goes on with the next.
	if has("<|end|>") && (has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>")) {
		endings = slices.DeleteFunc(endings, func(id int32) bool { return id == named["<|end|>"] })
	}
	slices.Sort(endings)
	return slices.Compact(endings)
}
