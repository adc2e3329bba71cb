package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
)

const (
	tokenizerFile     = "tokenizer.json"
	sentencePieceFile = "tokenizer.model"
	tokenizerPrefix   = "tokenizer.ggml."
)

// settings is tokenizer_config.json.
type settings struct {
	Begin          tokenText          `json:"bos_token"`
	End            tokenText          `json:"eos_token"`
	Unknown        tokenText          `json:"unk_token"`
	Padding        tokenText          `json:"pad_token"`
	Separator      tokenText          `json:"sep_token"`
	Mask           tokenText          `json:"mask_token"`
	AddBegin       *bool              `json:"add_bos_token"`
	AddEnd         *bool              `json:"add_eos_token"`
	AddPrefixSpace *bool              `json:"add_prefix_space"`
	CleanSpaces    *bool              `json:"clean_up_tokenization_spaces"`
	Added          map[int]addedToken `json:"added_tokens_decoder"`
	ChatTemplate   templates          `json:"chat_template"`

	// doubleSeparator is set if two tokens stand between the texts of a pair.
	doubleSeparator bool
}

// tokenText is written as a string or as an added token.
type tokenText string

func (t *tokenText) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return json.Unmarshal(text, (*string)(t))
	}
	var token addedToken
	err := json.Unmarshal(text, &token)
	*t = tokenText(token.Content)
	return err
}

// readTokenizer returns all the tokenizer.* keys. endTokens are the ids that
// end generation.
func readTokenizer(files *reader, c *config, endTokens []int) (gguf.Metadata, error) {
	var s settings
	var p pipeline
	var legacyAdded map[string]int
	if err := files.json("tokenizer_config.json", &s); err != nil {
		return nil, err
	}
	if err := files.json(tokenizerFile, &p); err != nil {
		return nil, err
	}
	if err := files.json("added_tokens.json", &legacyAdded); err != nil {
		return nil, err
	}
	v, metadata := newVocabulary(int(c.Vocab)), gguf.Metadata{}
	if err := readModel(files, &p, v, metadata, c.family.name == "gemma4"); err != nil {
		return nil, err
	}
	// Newer files come later, and have the last word.
	for _, text := range slices.Sorted(maps.Keys(legacyAdded)) {
		v.add(addedToken{ID: legacyAdded[text], Content: text})
	}
	for id, token := range s.Added {
		token.ID = id
		v.add(token)
	}
	for _, token := range p.Added {
		v.add(token)
	}
	metadata[tokenizerPrefix+"tokens"], metadata[tokenizerPrefix+"token_type"] = v.tokens, v.types
	if kind := metadata[tokenizerPrefix+"model"]; kind == "llama" || kind == "t5" {
		metadata[tokenizerPrefix+"scores"] = v.scores
	}
	if !p.isUnigram() {
		setIfGiven(metadata, tokenizerPrefix+"add_space_prefix", s.AddPrefixSpace)
	}
	setIfGiven(metadata, tokenizerPrefix+"clean_spaces", s.CleanSpaces)
	s.adopt(p.PostProcessor)
	s.describeSpecials(metadata, v, c)
	if strings.HasPrefix(c.family.name, "gemma") { // Its class in transformers ignores the settings.
		metadata[tokenizerPrefix+"add_space_prefix"] = false
	}
	if c.family.name == "gemma4" && !p.isByteLevel() {
		p.describeGemma4(v, metadata)
	}
	describeEndings(metadata, v, slices.Concat(endTokens, c.End))
	return metadata, readTemplates(files, s.ChatTemplate, metadata)
}

// readModel fills in the vocabulary, and the keys that say how to apply it.
func readModel(files *reader, p *pipeline, v *vocabulary, metadata gguf.Metadata, needsMerges bool) error {
	// Byte-level models sometimes have a tokenizer.model too, in tiktoken's format.
	if files.has(sentencePieceFile) && !p.isByteLevel() && !p.isUnigram() && !needsMerges {
		data, err := files.bytes(sentencePieceFile)
		if err != nil {
			return err
		}
		if err := describeSentencePiece(data, v, metadata); err != nil {
			return files.errorf(sentencePieceFile, "%w", err)
		}
		return nil
	}
	if !files.has(tokenizerFile) {
		return fmt.Errorf("%s has no %s or %s; copy the model's tokenizer files there", files, tokenizerFile, sentencePieceFile)
	}
	if err := p.describe(v, metadata); err != nil {
		return files.errorf(tokenizerFile, "%w", err)
	}
	return nil
}

// adopt lets the template that really adds tokens to a text overrule the settings.
func (s *settings) adopt(postProcessor *step) {
	for _, step := range postProcessor.flatten() {
		if len(step.CLS) > 0 && len(step.SEP) > 0 {
			s.Begin, s.End = tokenText(fmt.Sprint(step.CLS[0])), tokenText(fmt.Sprint(step.SEP[0]))
			s.AddBegin, s.AddEnd, s.doubleSeparator = new(true), new(true), step.Type == "RobertaProcessing"
		}
		if step.Type != "TemplateProcessing" || len(step.Single) == 0 {
			continue
		}
		first, last := step.Single[0].Special.ID, step.Single[len(step.Single)-1].Special.ID
		s.Begin, s.AddBegin = cmp.Or(first, s.Begin), new(first != "")
		// Qwen3-Embedding's ends with another token than its settings name, and is pooled there.
		s.End, s.AddEnd = cmp.Or(last, s.End), new(last != "")
		s.doubleSeparator = len(step.Pair) == len(step.Single)+3
	}
}

func (s *settings) describeSpecials(metadata gguf.Metadata, v *vocabulary, c *config) {
	setIfGiven(metadata, tokenizerPrefix+"add_bos_token", s.AddBegin)
	setIfGiven(metadata, tokenizerPrefix+"add_eos_token", s.AddEnd)
	if s.doubleSeparator || metadata[tokenizerPrefix+"model"] == "t5" {
		metadata[tokenizerPrefix+"add_sep_token"] = s.doubleSeparator
	}
	for _, special := range []struct {
		name     string
		text     tokenText
		fallback tokenIDs
	}{
		{"bos", s.Begin, c.Begin}, {"eos", s.End, c.End}, {"unknown", s.Unknown, nil}, {"padding", s.Padding, c.Padding},
		{"seperator", s.Separator, nil}, {"mask", s.Mask, nil}, //nolint:misspell // GGUF spells it so.
	} {
		id := slices.Index(v.tokens, string(special.text))
		if id < 0 && len(special.fallback) > 0 {
			id = special.fallback[0]
		}
		if v.holds(id) {
			metadata[tokenizerPrefix+special.name+"_token_id"] = uint32(id)
		}
	}
}

// describeEndings records ending tokens that no runtime would know by their
// spelling. GGUF has no list for them, only two keys beside EOS.
func describeEndings(metadata gguf.Metadata, v *vocabulary, ids []int) {
	known := []string{"</s>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>",
		"<eos>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>"}
	if id, ok := metadata.Int(tokenizerPrefix + "eos_token_id"); ok {
		known = append(known, v.tokens[id])
	}
	keys := []string{"eot_token_id", "eom_token_id"}
	for _, id := range ids {
		if len(keys) > 0 && v.holds(id) && !slices.Contains(known, v.tokens[id]) {
			metadata[tokenizerPrefix+keys[0]] = uint32(id)
			keys, known = keys[1:], append(known, v.tokens[id])
		}
	}
}
