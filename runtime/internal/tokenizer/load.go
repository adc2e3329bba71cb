package tokenizer

import (
	"fmt"
	"math"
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
	scores []float32    // SentencePiece only
	merges []string     // byte-level only
	pre    preTokenizer // byte-level only

	bos, eos, unknown int32
	declaredEndings   []int32
	addBOS, addEOS    bool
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
	default:
		r.fail("the tokenizer %.40q is not supported; use a model with SentencePiece (llama) or byte-level BPE (gpt2)", name)
	}
	if r.err != nil {
		return nil, r.err
	}
	t := &Tokenizer{
		kinds: v.kinds, bos: v.bos, eos: v.eos, addBOS: v.addBOS, addEOS: v.addEOS,
		spacePrefix: v.spacePrefix, compose: v.compose,
	}
	t.endsOfGeneration = v.markEndings()
	if name == "llama" {
		t.model, t.spellings = newSentencePiece(v)
	} else {
		var err error
		if t.model, t.spellings, err = newByteLevel(v); err != nil {
			return nil, err
		}
	}
	t.specials = newSpecials(v, t.spellings)
	return t, nil
}

// A reader keeps the first fault that it finds in the metadata.
type reader struct {
	metadata gguf.Metadata
	err      error
}

func (r *reader) fail(format string, arguments ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, arguments...)
	}
}

// read returns the value of a key that must be there.
func read[T any](r *reader, key, want string, get func(string) (T, bool)) T {
	value, ok := get(key)
	if !r.metadata.Has(key) {
		r.fail("%s is missing; %s", key, damaged)
	} else if !ok {
		r.fail("%s is not %s; %s", key, want, damaged)
	}
	return value
}

func (r *reader) sentencePiece() *vocabulary {
	v := &vocabulary{bos: 1, eos: 2, unknown: 0, addBOS: true, spacePrefix: true}
	r.common(v)
	v.scores = r.scores(len(v.tokens))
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

// common reads what both kinds of vocabulary have, over the defaults in v.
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
	if v.eos != none {
		v.declaredEndings = append(v.declaredEndings, v.eos)
	}
	v.addBOS = r.flag("add_bos_token", v.addBOS) && v.bos != none
	v.addEOS = r.flag("add_eos_token", false) && v.eos != none
	v.spacePrefix = v.spacePrefix && r.flag("add_space_prefix", true)
	v.compose = r.flag("normalizer.nfc", false)

	name, _ := r.metadata.String("general.name")
	name = strings.ToLower(name)
	v.isPhi3 = strings.Contains(name, "phi-3") || strings.Contains(name, "phi3")
}

func (r *reader) strings(key string) []string {
	list := read(r, key, "a list of strings", r.metadata.Strings)
	total := 0
	for i, entry := range list {
		total += len(entry)
		if len(entry) > maxTokenBytes {
			r.fail("%s: entry %d has %d bytes, and the limit is %d; %s", key, i, len(entry), maxTokenBytes, damaged)
			return nil
		}
	}
	if len(list) > maxEntries || total > maxListBytes {
		r.fail("%s has %d entries in %d bytes, and the limits are %d and %d; %s", key, len(list), total, maxEntries, maxListBytes, damaged)
		return nil
	}
	return list
}

func (r *reader) kinds(size int) []kind {
	kinds := make([]kind, size)
	if !r.metadata.Has(keyTypes) {
		for id := range kinds {
			kinds[id] = kindNormal
		}
		return kinds
	}
	types := read(r, keyTypes, "a list of integers", r.metadata.Ints)
	if !r.covers(keyTypes, len(types), size) {
		return nil
	}
	for id := range kinds {
		if types[id] < 0 || types[id] > int32(kindByte) {
			r.fail("%s: token %d has the unknown type %d; %s", keyTypes, id, types[id], damaged)
		}
		kinds[id] = kind(types[id])
	}
	return kinds
}

func (r *reader) scores(size int) []float32 {
	var scores []float32
	if whole, ok := r.metadata.Ints(keyScores); ok {
		for _, score := range whole {
			scores = append(scores, float32(score))
		}
	} else {
		scores = read(r, keyScores, "a list of numbers", r.metadata.Floats)
	}
	if !r.covers(keyScores, len(scores), size) {
		return nil
	}
	for id, score := range scores[:size] {
		if math.IsNaN(float64(score)) {
			r.fail("%s: the score of token %d is not a number; %s", keyScores, id, damaged)
		}
	}
	return scores[:size]
}

func (r *reader) covers(key string, entries, size int) bool {
	if entries < size {
		r.fail("%s has %d entries for %d tokens; %s", key, entries, size, damaged)
	}
	return entries >= size
}

func (r *reader) id(name string, fallback int32, size int) int32 {
	key := "tokenizer.ggml." + name + "_token_id"
	if !r.metadata.Has(key) {
		if int(fallback) >= size {
			return none
		}
		return fallback
	}
	id := read(r, key, "an integer", r.metadata.Int)
	if id == -1 || id == math.MaxUint32 { // how some converters write "no such token"
		return none
	}
	if id < 0 || id >= size {
		r.fail("%s is %d, but there are %d tokens; %s", key, id, size, damaged)
	}
	return int32(id)
}

func (r *reader) flag(name string, fallback bool) bool {
	key := "tokenizer.ggml." + name
	if !r.metadata.Has(key) {
		return fallback
	}
	return read(r, key, "true or false", r.metadata.Bool)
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
