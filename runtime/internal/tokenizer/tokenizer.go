// Package tokenizer turns text into token ids and back, with the SentencePiece,
// BPE, Unigram or WordPiece vocabulary of a GGUF file.
package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// none stands for a token that the vocabulary lacks.
const none int32 = -1

// kind is a token's type, numbered as in tokenizer.ggml.token_type.
type kind uint8

const (
	kindUndefined   kind = iota
	kindNormal           // made by merging
	kindUnknown          // stands for text that has no token
	kindControl          // gives a prompt its structure; ordinary text never yields it
	kindUserDefined      // found in the text before any merging
	kindUnused           // pads the vocabulary
	kindByte             // one byte of a character that has no token
)

// A Tokenizer is immutable, and so safe for concurrent use.
type Tokenizer struct {
	spellings stringList // the bytes that each token stands for
	kinds     []kind
	model     model
	specials  specials
	infill    Infill

	bos, eos         int32
	addBOS, addEOS   bool
	prompts          Prompts
	pairTemplate     string  // of a decoder that reranks
	doubleSeparator  bool    // two EOS tokens stand between the texts of a pair
	endsOfGeneration []int32 // sorted
	spacePrefix      bool    // a space goes before each stretch of ordinary text
	compose          bool    // ordinary text is normalized to NFC
}

// A model encodes text that holds no special token.
type model interface {
	encode(e *encoding, text string)
}

// Options says how Encode treats special tokens.
type Options struct {
	// AddSpecial adds the BOS and EOS tokens, if the model asks for them.
	AddSpecial bool
	// ParseSpecial lets the spelling of a control token, such as <|im_end|>, become that token.
	ParseSpecial bool
	// Untrusted, if not nil, reports whether any byte of text[start:end] is
	// barred from being part of a control token.
	Untrusted func(start, end int) bool
	// Limit, if positive, lets Encode stop early in a text of more tokens than
	// that. The result is then longer than Limit too, and tells nothing more.
	Limit int
}

// Encode returns the tokens of text. Each byte that is not valid UTF-8 counts as
// U+FFFD, as in SentencePiece and llama.cpp's BPE.
func (t *Tokenizer) Encode(text string, o Options) []int32 {
	const largestGuess = 1 << 16
	e := &encoding{ids: make([]int32, 0, min(len(text)/4+2, largestGuess)), limit: o.Limit}
	if o.AddSpecial && t.addBOS {
		e.add(t.bos)
	}
	for position := 0; position < len(text) && !e.full(); {
		id, start, end := t.specials.next(text, position, o)
		if ordinary := text[position:start]; ordinary != "" {
			t.model.encode(e, t.normalize(ordinary))
		}
		if id != none {
			e.add(id)
		}
		position = end
	}
	if o.AddSpecial && t.addEOS {
		e.add(t.eos)
	}
	return e.ids
}

func (t *Tokenizer) normalize(text string) string {
	if !utf8.ValidString(text) {
		text = strings.Map(func(r rune) rune { return r }, text) // ToValidUTF8 would replace a run at once.
	}
	if t.compose {
		text = norm.NFC.String(text)
	}
	if t.spacePrefix {
		text = " " + text
	}
	return text
}

// Decode returns the text of ids, with control tokens spelled out and without
// the space that SentencePiece puts at the start.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(t.Spelling(id))
	}
	if t.spacePrefix {
		return strings.TrimPrefix(text.String(), " ")
	}
	return text.String()
}

// Spelling returns the bytes of a token, which may be part of a character.
// It is empty for padding tokens and for ids outside the vocabulary.
func (t *Tokenizer) Spelling(id int32) string {
	if k := t.kind(id); k == kindUndefined || k == kindUnused {
		return ""
	}
	return t.spellings.at(id)
}

// Piece returns what a token adds to a reply: its spelling, or nothing for a control token.
func (t *Tokenizer) Piece(id int32) string {
	if t.IsControl(id) {
		return ""
	}
	return t.Spelling(id)
}

// IsControl reports whether a token is structure rather than text.
func (t *Tokenizer) IsControl(id int32) bool {
	k := t.kind(id)
	return k == kindControl || k == kindUnknown
}

// IsEndOfGeneration reports whether a token ends a reply.
func (t *Tokenizer) IsEndOfGeneration(id int32) bool {
	return slices.Contains(t.endsOfGeneration, id)
}

// EndOfGeneration returns the tokens that end a reply, in ascending order.
func (t *Tokenizer) EndOfGeneration() []int32 { return slices.Clone(t.endsOfGeneration) }

// Size returns the number of tokens.
func (t *Tokenizer) Size() int { return len(t.kinds) }

// BOS returns the beginning-of-sequence token, or -1.
func (t *Tokenizer) BOS() int32 { return t.bos }

// EOS returns the end-of-sequence token, or -1.
func (t *Tokenizer) EOS() int32 { return t.eos }

// AddsBOS reports whether the model expects every sequence to start with BOS.
func (t *Tokenizer) AddsBOS() bool { return t.addBOS }

func (t *Tokenizer) kind(id int32) kind {
	if id < 0 || int(id) >= len(t.kinds) {
		return kindUndefined
	}
	return t.kinds[id]
}
