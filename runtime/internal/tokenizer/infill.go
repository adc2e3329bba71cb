package tokenizer

// Infill holds the tokens with which a code model fills in the middle of a
// text. Those that the vocabulary lacks are -1.
type Infill struct {
	Prefix, Suffix, Middle int32
	// Repository and File start a repository's name and each of its files, in the context before the prefix.
	Repository, File int32
}

// Infill returns the model's tokens for filling in the middle, and whether it has the three that are needed.
func (t *Tokenizer) Infill() (Infill, bool) {
	return t.infill, t.infill.Prefix != none && t.infill.Suffix != none && t.infill.Middle != none
}

// infill reads the tokens that the file declares, under today's keys or older ones.
func (r *reader) infill(size int) Infill {
	return Infill{
		Prefix:     r.id("fim_pre", r.id("prefix", none, size), size),
		Suffix:     r.id("fim_suf", r.id("suffix", none, size), size),
		Middle:     r.id("fim_mid", r.id("middle", none, size), size),
		Repository: r.id("fim_rep", none, size),
		File:       r.id("fim_sep", none, size),
	}
}

// markInfill finds the tokens that the file does not declare by their
// spellings, as llama.cpp does, and makes control tokens of them.
func (v *vocabulary) markInfill() Infill {
	found := v.infill
	for id, token := range v.tokens {
		if role := found.role(token); role != nil && *role == none {
			*role, v.kinds[id] = int32(id), kindControl
		}
	}
	return found
}

func (i *Infill) role(token string) *int32 {
	switch token {
	case "<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>", "<|code_prefix|>", "<|prefix|>":
		return &i.Prefix
	case "<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>", "<|code_suffix|>", "<|suffix|>":
		return &i.Suffix
	case "<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>", "<|code_middle|>", "<|middle|>":
		return &i.Middle
	case "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>":
		return &i.Repository
	case "<|file_sep|>":
		return &i.File
	}
	return nil
}
