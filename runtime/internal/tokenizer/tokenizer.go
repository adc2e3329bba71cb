// Package tokenizer turns text into token ids and back, with the SentencePiece
// or byte-level BPE vocabulary of a GGUF file.
package tokenizer

import (
	"slices"
	"strings"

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

	bos, eos         int32
	addBOS, addEOS   bool
	endsOfGeneration []int32 // sorted
	spacePrefix      bool    // a space goes before each stretch of ordinary text
	compose          bool    // ordinary text is normalized to NFC
}

// A model encodes text that holds no special token.
type model interface {
	encode(ids []int32, text string, m *merger) []int32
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
}

// Encode returns the tokens of text, which need not be valid UTF-8.
func (t *Tokenizer) Encode(text string, o Options) []int32 {
	ids := make([]int32, 0, len(text)/4+2)
	if o.AddSpecial && t.addBOS {
		ids = append(ids, t.bos)
	}
	var m merger
	for position := 0; position < len(text); {
		id, start, end := t.specials.next(text, position, o)
		if ordinary := text[position:start]; ordinary != "" {
			if t.compose {
				ordinary = norm.NFC.String(ordinary)
			}
			if t.spacePrefix {
				ordinary = " " + ordinary
			}
			ids = t.model.encode(ids, ordinary, &m)
		}
		if id != none {
			ids = append(ids, id)
		}
		position = end
	}
	if o.AddSpecial && t.addEOS {
		ids = append(ids, t.eos)
	}
	return ids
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
