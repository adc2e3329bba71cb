package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

// pipeline is tokenizer.json.
type pipeline struct {
	Added         []addedToken `json:"added_tokens"`
	Normalizer    *step        `json:"normalizer"`
	PreTokenizer  *step        `json:"pre_tokenizer"`
	PostProcessor *step        `json:"post_processor"`
	Model         struct {
		Type         string          `json:"type"`
		Vocab        json.RawMessage `json:"vocab"` // Its shape depends on Type.
		Merges       []merge         `json:"merges"`
		Unknown      string          `json:"unk_token"`
		UnknownID    *int            `json:"unk_id"`
		ByteFallback bool            `json:"byte_fallback"`
		WholeWords   bool            `json:"ignore_merges"`
		Prefix       string          `json:"continuing_subword_prefix"`
		Suffix       string          `json:"end_of_word_suffix"`
		LongestWord  int             `json:"max_input_chars_per_word"`
	} `json:"model"`
}

// step is a normalizer, pre-tokenizer or post-processor, or a sequence of them.
type step struct {
	Type string `json:"type"`

	Normalizers   []*step `json:"normalizers"`
	PreTokenizers []*step `json:"pretokenizers"`
	Processors    []*step `json:"processors"`

	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`
	PrependScheme    string                         `json:"prepend_scheme"`
	Split            *bool                          `json:"split"`
	StripRight       bool                           `json:"strip_right"`
	CharsMap         []byte                         `json:"precompiled_charsmap"`

	Lowercase     bool  `json:"lowercase"`
	StripAccents  *bool `json:"strip_accents"`
	CleanText     bool  `json:"clean_text"`
	SplitsChinese bool  `json:"handle_chinese_chars"`

	Single, Pair []struct {
		Special struct{ ID tokenText } `json:"SpecialToken"`
	}
	// CLS and SEP are a token's text and id.
	CLS, SEP []any
}

func (s *step) flatten() []*step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*step{s}
	}
	var steps []*step
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		steps = append(steps, inner.flatten()...)
	}
	return steps
}

// merge is two tokens with a space between. Newer files write it as a pair.
type merge string

func (m *merge) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, (*string)(m))
	}
	var pair []string
	err := json.Unmarshal(text, &pair)
	for i, token := range pair {
		pair[i] = strings.ReplaceAll(token, " ", "Ġ")
	}
	*m = merge(strings.Join(pair, " "))
	return err
}

func (p *pipeline) isByteLevel() bool {
	return slices.ContainsFunc(p.PreTokenizer.flatten(), func(s *step) bool { return s.Type == "ByteLevel" })
}

func (p *pipeline) describe(v *vocabulary, metadata gguf.Metadata) error {
	if p.isUnigram() {
		return p.describeUnigram(v, metadata)
	}
	model := &p.Model
	isBPE := (model.Type == "BPE" || model.Type == "") && model.Prefix == "" && model.Suffix == "" && (p.isByteLevel() || model.ByteFallback)
	if !isBPE && !p.isWordPiece() {
		return fmt.Errorf("this %.40q tokenizer is not supported; byte-level BPE, SentencePiece BPE, Unigram and WordPiece are", model.Type)
	}
	var ids map[string]int
	if json.Unmarshal(model.Vocab, &ids) != nil || len(ids) == 0 {
		return errors.New("the vocabulary is missing or damaged")
	}
	for _, text := range slices.Sorted(maps.Keys(ids)) {
		id := ids[text]
		if !v.holds(id) || v.types[id] != unusedToken {
			return fmt.Errorf("token %d is listed twice or is beyond the model's %d; is this another model's tokenizer?", id, len(v.tokens))
		}
		v.set(id, text, normalToken, -float32(len(model.Merges)))
	}
	switch {
	case p.isWordPiece():
		return p.describeWordPiece(v, metadata)
	case p.isByteLevel():
		return p.describeByteLevel(metadata)
	}
	return p.describeAsSentencePiece(v, ids, metadata)
}

func (p *pipeline) merges() []string {
	merges := make([]string, len(p.Model.Merges))
	for i, m := range p.Model.Merges {
		merges[i] = string(m)
	}
	return merges
}

func (p *pipeline) describeByteLevel(metadata gguf.Metadata) error {
	for _, s := range p.Normalizer.flatten() {
		if s.Type != "NFC" {
			return fmt.Errorf("the normalizer %.40q is not supported", s.Type)
		}
		metadata[tokenizerPrefix+"normalizer.nfc"] = true
	}
	name, err := preTokenizerName(p.PreTokenizer.flatten(), p.Model.WholeWords)
	if err != nil {
		return err
	}
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"pre"] = "gpt2", name
	metadata[tokenizerPrefix+"merges"] = p.merges()
	// Runtimes would otherwise guess this from the pre-tokenizer's name.
	metadata[tokenizerPrefix+"add_bos_token"] = false
	return nil
}

// describeAsSentencePiece undoes the conversion that made a tokenizer.json of a
// tokenizer.model, which transformers 5 no longer saves. That conversion lists
// merges in the order of their results' scores.
func (p *pipeline) describeAsSentencePiece(v *vocabulary, ids map[string]int, metadata gguf.Metadata) error {
	addsSpace := false
	for _, s := range slices.Concat(p.Normalizer.flatten(), p.PreTokenizer.flatten()) {
		switch {
		case s.Type == "Prepend", s.Type == "Metaspace":
			addsSpace = addsSpace || s.PrependScheme != "never"
		case s.Type == "Replace" && (s.Pattern.String == " " || s.Pattern.Regex == `\A▁`):
			// Spaces become ▁, and one at the start does not stand in for the added one.
		case s.Type == "Split" && s.Pattern.String == " " && p.Normalizer != nil:
			// Gemma cuts at spaces, after its normalizer has replaced them all.
		default:
			return fmt.Errorf("the normalizer or pre-tokenizer %.40q is not supported with SentencePiece", s.Type)
		}
	}
	for rank, m := range slices.Backward(p.Model.Merges) {
		if id, ok := ids[strings.Replace(string(m), " ", "", 1)]; ok {
			v.scores[id] = -float32(rank)
		}
	}
	for value := range 256 {
		if id, ok := ids[fmt.Sprintf("<0x%02X>", value)]; ok {
			v.types[id] = byteToken
		}
	}
	if id, ok := ids[p.Model.Unknown]; ok {
		v.types[id] = unknownToken
	}
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"pre"] = "llama", "default"
	metadata[tokenizerPrefix+"add_space_prefix"] = addsSpace
	return nil
}
