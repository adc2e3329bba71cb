package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"mkbundle/internal/gguf"
)

// isUnigram also knows the old files that name no type.
func (p *pipeline) isUnigram() bool {
	return p.Model.Type == "Unigram" || p.Model.Type == "" && p.Model.UnknownID != nil
}

// A scoredToken is written as a list of its text and its score.
type scoredToken struct {
	text  string
	score float32
}

func (t *scoredToken) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&t.text, &t.score})
}

func (p *pipeline) describeUnigram(v *vocabulary, metadata gguf.Metadata) error {
	var tokens []scoredToken
	switch unknown := p.Model.UnknownID; {
	case json.Unmarshal(p.Model.Vocab, &tokens) != nil || unknown == nil || *unknown < 0 || *unknown >= len(tokens):
		return errors.New("the vocabulary is missing or damaged")
	case len(tokens) > len(v.tokens):
		return fmt.Errorf("it has more tokens than the model's %d; is this another model's tokenizer?", len(v.tokens))
	case p.Model.ByteFallback:
		return errors.New("a Unigram tokenizer with byte fallback is not supported")
	}
	for id, token := range tokens {
		v.set(id, token.text, normalToken, token.score)
	}
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"pre"] = "t5", "default"
	metadata[tokenizerPrefix+"unknown_token_id"] = uint32(*p.Model.UnknownID)

	var marked, collapses, trims bool
	for _, s := range slices.Concat(p.Normalizer.flatten(), p.PreTokenizer.flatten()) {
		switch {
		case s.Type == "Precompiled":
			metadata[tokenizerPrefix+"precompiled_charsmap"] = s.CharsMap
		case s.Type == "Replace" && s.Pattern.Regex == " {2,}":
			collapses = true
		case s.Type == "Strip":
			trims = s.StripRight
		case s.Type == "WhitespaceSplit":
			collapses, trims = true, true
		case s.Type == "Metaspace" && (s.Split == nil || *s.Split):
			marked = true
			metadata[tokenizerPrefix+"add_space_prefix"] = s.AddPrefixSpace || s.PrependScheme == "always" || s.PrependScheme == "first"
		default:
			return fmt.Errorf("the normalizer or pre-tokenizer %.40q is not supported with Unigram", s.Type)
		}
	}
	if !marked || trims && !collapses {
		return errors.New("this Unigram tokenizer treats spaces otherwise than SentencePiece, which is not supported")
	}
	metadata[tokenizerPrefix+"remove_extra_whitespaces"] = collapses
	if collapses && !trims {
		metadata[tokenizerPrefix+"keep_trailing_space"] = true
	}
	return nil
}
