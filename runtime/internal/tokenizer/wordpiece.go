package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// wordPiece is BERT's tokenizer: it normalizes the text, cuts it at spaces and
// around punctuation, and covers each word greedily with the longest tokens.
type wordPiece struct {
	tokens                  table // the cut says whether a token starts a word
	longestToken            int   // in bytes
	unknown                 int32
	lowercase, stripAccents bool
}

const (
	continuesWord = iota
	startsWord

	// maxWordCharacters is the length beyond which BERT takes a word as unknown.
	maxWordCharacters = 100
)

// newWordPiece returns the model and the spelling of each token. GGUF marks the
// tokens that start a word, where BERT's own files mark the others.
func newWordPiece(v *vocabulary) (*wordPiece, stringList) {
	places := make([]uint16, len(v.tokens))
	bare := buildList(len(v.tokens), func(text []byte, i int) []byte {
		if rest, marked := strings.CutPrefix(v.tokens[i], spaceMark); marked && rest != "" {
			places[i] = startsWord
			return append(text, rest...)
		}
		return append(text, v.tokens[i]...)
	})
	spellings := buildList(len(v.tokens), func(text []byte, i int) []byte {
		if places[i] == startsWord && v.kinds[i] == kindNormal {
			text = append(text, ' ')
		}
		return append(text, bare.at(int32(i))...)
	})
	tokens := newTable(bare, places, func(id int32) bool { return v.kinds[id] == kindNormal })
	return &wordPiece{tokens, bare.longest(), v.unknown, v.lowercase, v.stripAccents}, spellings
}

func (w *wordPiece) encode(e *encoding, text string) {
	text = w.normalize(text)
	start := 0
	for at, r := range text {
		if r != ' ' && !standsAlone(r) {
			continue
		}
		e.ids, start = w.encodeWord(e.ids, text[start:at]), at+utf8.RuneLen(r)
		if r != ' ' {
			e.ids = w.encodeWord(e.ids, text[at:start])
		}
		if e.full() {
			return
		}
	}
	e.ids = w.encodeWord(e.ids, text[start:])
}

// normalize returns valid UTF-8 whose only white space is the space.
func (w *wordPiece) normalize(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case ' ' <= r && r <= '~':
			return r
		case r == '\t', r == '\n', r == '\r', unicode.Is(unicode.Z, r):
			return ' '
		case r == utf8.RuneError, unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co):
			return -1
		}
		return r
	}, text)
	if w.stripAccents {
		text = strings.Map(func(r rune) rune {
			if r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r) {
				return -1
			}
			return r
		}, norm.NFD.String(text))
	}
	if w.lowercase {
		// This is the one letter whose lower case is two characters.
		text = strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
	}
	return text
}

// standsAlone holds for punctuation and for what Hugging Face counts as Chinese.
func standsAlone(r rune) bool {
	if r < utf8.RuneSelf {
		return (punctuation | sign).has(r)
	}
	return inRanges(r, 0x4e00, 0x9fff, 0x3400, 0x4dbf, 0xf900, 0xfaff,
		0x20000, 0x2a6df, 0x2a700, 0x2b81f, 0x2b920, 0x2ceaf, 0x2f800, 0x2fa1f) || unicode.IsPunct(r)
}

func (w *wordPiece) encodeWord(ids []int32, word string) []int32 {
	if utf8.RuneCountInString(word) > maxWordCharacters {
		return append(ids, w.unknown)
	}
	before := len(ids)
	for place := startsWord; word != ""; place = continuesWord {
		id, end := w.longest(word, place)
		if id == none {
			return append(ids[:before], w.unknown)
		}
		ids, word = append(ids, id), word[end:]
	}
	return ids
}

// longest returns the longest token that text starts with, and its length.
func (w *wordPiece) longest(text string, place int) (id int32, length int) {
	for length = min(len(text), w.longestToken); length > 0; length-- {
		if id := w.tokens.find(text[:length], place); id != none {
			return id, length
		}
	}
	return none, 0
}
