package tokenizer

import (
	"strconv"
	"strings"

	"mkbundle/internal/gguf"
)

const (
	keyModel  = "tokenizer.ggml.model"
	keyPre    = "tokenizer.ggml.pre"
	keyTokens = "tokenizer.ggml.tokens"
	keyTypes  = "tokenizer.ggml.token_type"
	keyScores = "tokenizer.ggml.scores"
	keyMerges = "tokenizer.ggml.merges"

	keyPairTemplate = "tokenizer.chat_template.rerank"
	keyCharsMap     = "tokenizer.ggml.precompiled_charsmap"

	// The limits are many times what the largest vocabularies need.
	maxEntries    = 1 << 22
	maxListBytes  = 1 << 27
	maxTokenBytes = 1 << 12

	damaged = "the file is damaged, so download or convert it again"
)

// A vocabulary is what the metadata says, checked.
type vocabulary struct {
	tokens []string
	kinds  []kind
	scores []float32    // SentencePiece and Unigram only
	merges []string     // in place of scores
	pre    preTokenizer // byte-level only

	lowercase, stripAccents bool // WordPiece only

	// Unigram only
	charsMap                            charsMap
	collapsesSpaces, keepsTrailingSpace bool

	bos, eos, unknown int32
	declaredEndings   []int32
	infill            Infill
	addBOS, addEOS    bool
	doubleSeparator   bool
	spacePrefix       bool
	compose           bool
	isPhi3            bool // GGUF has no key for Phi-3's tokens that take up the space after them
}

// Load builds the tokenizer that a GGUF file's metadata describes. It keeps no reference to the file.
func Load(metadata gguf.Metadata) (*Tokenizer, error) {
	r := &reader{metadata: metadata}
	name := read(r, keyModel, "a string", metadata.String)
	var v *vocabulary
	switch {
	case r.err != nil:
	case name == "llama":
		v = r.sentencePiece()
	case name == "gpt2":
		v = r.byteLevel()
	case name == "gemma4":
		v = r.characterLevel()
	case name == "bert":
		v = r.wordPiece()
	case name == "t5":
		v = r.unigram()
	default:
		r.fail("the tokenizer %.40q is not supported; use a model whose tokenizer is llama, gpt2, gemma4, bert or t5", name)
	}
	if r.err != nil {
		return nil, r.err
	}
	t := &Tokenizer{
		kinds: v.kinds, bos: v.bos, eos: v.eos, addBOS: v.addBOS, addEOS: v.addEOS,
		spacePrefix: v.spacePrefix, compose: v.compose, doubleSeparator: v.doubleSeparator,
	}
	t.endsOfGeneration, t.infill = v.markEndings(), v.markInfill()
	var err error
	switch name {
	case "gpt2":
		t.model, t.spellings, err = newByteLevel(v)
	case "bert":
		t.model, t.spellings = newWordPiece(v)
	case "t5":
		t.model, t.spellings = newUnigram(v)
	default:
		t.model, t.spellings, err = newSentencePiece(v)
	}
	if err != nil {
		return nil, err
	}
	t.specials = newSpecials(v, t.spellings)
	t.prompts = readPrompts(metadata)
	t.pairTemplate, _ = metadata.String(keyPairTemplate)
	return t, nil
}

func (r *reader) sentencePiece() *vocabulary {
	v := &vocabulary{bos: 1, eos: 2, unknown: 0, addBOS: true, spacePrefix: true}
	r.common(v)
	v.scores = r.scores(len(v.tokens))
	// A fine-tune of Phi-3 may have any name.
	architecture, _ := r.metadata.String("general.architecture")
	v.isPhi3 = v.isPhi3 || architecture == "phi3"
	return v
}

func (r *reader) characterLevel() *vocabulary {
	v := &vocabulary{bos: none, eos: none, unknown: none}
	r.common(v)
	v.addBOS = v.bos != none // Early files say false, but Gemma needs it.
	v.merges = r.strings(keyMerges)
	return v
}

// unigram has XLM-R's defaults, since T5 itself does not run.
func (r *reader) unigram() *vocabulary {
	v := &vocabulary{bos: 0, eos: 2, unknown: 3, addBOS: true, addEOS: true, doubleSeparator: true, spacePrefix: true}
	r.common(v)
	v.scores = r.scores(len(v.tokens))
	v.collapsesSpaces = r.flag("remove_extra_whitespaces", true)
	v.keepsTrailingSpace = r.flag("keep_trailing_space", false)
	if v.unknown == none {
		r.fail("the Unigram vocabulary lacks an unknown token; %s", damaged)
	}
	var err error
	if v.charsMap, err = parseCharsMap(r.bytes(keyCharsMap)); err != nil {
		r.fail("%s: %w; %s", keyCharsMap, err, damaged)
	}
	return v
}

// wordPiece has BERT's [CLS] as BOS and [SEP] as EOS.
func (r *reader) wordPiece() *vocabulary {
	v := &vocabulary{bos: 101, eos: 102, unknown: 100}
	r.common(v)
	v.bos = r.id("cls", v.bos, len(v.tokens))
	v.eos = r.id("seperator", v.eos, len(v.tokens)) //nolint:misspell // GGUF spells it so.
	if v.bos == none || v.eos == none || v.unknown == none {
		r.fail("the WordPiece vocabulary lacks [CLS], [SEP] or [UNK]; %s", damaged)
	}
	v.addBOS, v.addEOS, v.spacePrefix = true, true, true
	v.lowercase = r.flag("normalizer.lowercase", true)
	v.stripAccents = r.flag("normalizer.strip_accents", v.lowercase)
	return v
}

func (r *reader) byteLevel() *vocabulary {
	if !r.metadata.Has(keyPre) {
		r.fail("%s is missing, so the pre-tokenizer is unknown; convert the model again with a current converter", keyPre)
	}
	name := read(r, keyPre, "a string", r.metadata.String)
	pre, ok := findPreTokenizer(name)
	if !ok {
		r.fail("the pre-tokenizer %.40q is not supported; use a model with one that is, such as llama-bpe, smollm, qwen2 or tekken", name)
	}
	v := &vocabulary{pre: pre, bos: none, eos: none, unknown: none, addBOS: pre.addBOS}
	r.common(v)
	v.merges = r.strings(keyMerges)
	return v
}

// common reads what all kinds of vocabulary have, over the defaults in v.
func (r *reader) common(v *vocabulary) {
	v.tokens = r.strings(keyTokens)
	size := len(v.tokens)
	if size == 0 {
		r.fail("%s is empty; %s", keyTokens, damaged)
	}
	v.kinds = r.kinds(size)
	v.bos = r.id("bos", v.bos, size)
	v.eos = r.id("eos", v.eos, size)
	v.unknown = r.id("unknown", v.unknown, size)
	for _, name := range []string{"eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		if id := r.id(name, none, size); id != none {
			v.declaredEndings = append(v.declaredEndings, id)
		}
	}
	v.infill = r.infill(size)
	if v.eos != none {
		v.declaredEndings = append(v.declaredEndings, v.eos)
	}
	v.addBOS = r.flag("add_bos_token", v.addBOS) && v.bos != none
	v.addEOS = r.flag("add_eos_token", v.addEOS) && v.eos != none
	// Files of BERT and ModernBERT set this too, and mean their one separator by it.
	v.doubleSeparator = r.flag("add_sep_token", v.doubleSeparator) && v.addEOS && r.err == nil && v.tokens[v.eos] == "</s>"
	v.spacePrefix = v.spacePrefix && r.flag("add_space_prefix", true)
	v.compose = r.flag("normalizer.nfc", false)

	name, _ := r.metadata.String("general.name")
	name = strings.ToLower(name)
	v.isPhi3 = strings.Contains(name, "phi-3") || strings.Contains(name, "phi3")
}

// appendVerbatim appends the spelling of a token that the file does not escape.
func (v *vocabulary) appendVerbatim(text []byte, id int) []byte {
	if value, ok := byteValue(v.tokens[id]); ok && v.kinds[id] == kindByte {
		return append(text, value)
	}
	return append(text, v.tokens[id]...)
}

// byteValue reads a token such as <0x0A>.
func byteValue(token string) (byte, bool) {
	if len(token) != len("<0x0A>") || !strings.HasPrefix(token, "<0x") || !strings.HasSuffix(token, ">") {
		return 0, false
	}
	value, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(value), err == nil
}
