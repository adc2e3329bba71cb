package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// spaceMark is how SentencePiece spells a space.
const spaceMark = "▁"

// sentencePiece is SentencePiece's BPE: neighbours join whenever the result is
// a token, the one with the highest score first, and what is left without a
// token falls back to bytes. Gemma 4 has a ranked list of merges for the scores.
type sentencePiece struct {
	tokens  table
	ranks   []int32 // by token; equal scores have equal ranks
	merges  table   // if there are no ranks
	bytes   [256]int32
	unknown int32

	longestToken int       // in bytes
	losesNothing bool      // every byte has a token
	beforeSpace  [256]bool // the bytes that come before a space in some token
}

// newSentencePiece returns the model and the spelling of each token.
func newSentencePiece(v *vocabulary) (*sentencePiece, stringList, error) {
	s := &sentencePiece{unknown: v.unknown}
	ranked := make(chan error)
	go func() {
		var err error
		if v.scores != nil {
			s.ranks = rankScores(v.scores)
		} else {
			s.merges, err = newMerges(v.merges, func(text []byte, token string) ([]byte, bool) { return append(text, token...), true })
		}
		ranked <- err
	}()
	stored := buildList(len(v.tokens), func(text []byte, i int) []byte { return append(text, v.tokens[i]...) })
	s.tokens = newTable(stored, nil, func(id int32) bool {
		return v.kinds[id] == kindNormal || v.kinds[id] == kindUserDefined && !looksLikeControl(v.tokens[id])
	})
	for value := range s.bytes {
		s.bytes[value] = none
	}
	spellings := buildList(len(v.tokens), func(text []byte, i int) []byte {
		if value, ok := byteValue(v.tokens[i]); ok && v.kinds[i] == kindByte {
			s.bytes[value] = int32(i)
		}
		if v.kinds[i] != kindNormal {
			return v.appendVerbatim(text, i)
		}
		return appendWithSpaces(text, v.tokens[i])
	})
	s.longestToken, s.losesNothing = stored.longest(), !slices.Contains(s.bytes[:], none)
	s.findBytesBeforeSpace(stored)
	return s, spellings, <-ranked
}

func appendWithSpaces(text []byte, token string) []byte {
	for part := range strings.SplitSeq(token, spaceMark) {
		text = append(append(text, part...), ' ')
	}
	return text[:len(text)-1]
}

func (s *sentencePiece) findBytesBeforeSpace(tokens stringList) {
	for id := range tokens.len() {
		for token := tokens.at(id); token != ""; {
			at := strings.Index(token[1:], spaceMark)
			if at < 0 {
				break
			}
			s.beforeSpace[token[at]], token = true, token[at+1:]
		}
	}
	s.beforeSpace[' '] = s.beforeSpace[spaceMark[len(spaceMark)-1]]
}

// rankScores numbers the distinct scores from the highest down.
func rankScores(scores []float32) []int32 {
	order := make([]int32, len(scores))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(scores[b], scores[a]) })
	ranks := make([]int32, len(scores))
	for i := 1; i < len(order); i++ {
		ranks[order[i]] = ranks[order[i-1]]
		if scores[order[i]] != scores[order[i-1]] {
			ranks[order[i]]++
		}
	}
	return ranks
}

func (s *sentencePiece) rank(pair string, cut int) int32 {
	if s.ranks == nil {
		return s.merges.find(pair, cut)
	}
	if id := s.tokens.find(pair, 0); id != none {
		return s.ranks[id]
	}
	return none
}

func (s *sentencePiece) encode(e *encoding, text string) {
	// No token reaches across these cuts, so they change nothing but the work.
	for text != "" && !e.full() {
		end := 1
		for end < len(text) && (text[end] != ' ' || s.beforeSpace[text[end-1]]) {
			end++
		}
		s.encodeWord(e, text[:end])
		text = text[end:]
	}
}

func (s *sentencePiece) encodeWord(e *encoding, word string) {
	if s.losesNothing {
		word = e.clip(word, s.longestToken)
	}
	e.merge(strings.ReplaceAll(word, " ", spaceMark), characterWidth, s)
	for piece := range e.pieces() {
		if id := s.tokens.find(piece, 0); id != none {
			e.add(id)
		} else {
			e.ids = s.appendBytes(e.ids, piece)
		}
	}
}

// appendBytes encodes a character that has no token of its own.
func (s *sentencePiece) appendBytes(ids []int32, character string) []int32 {
	start := len(ids)
	for i := range len(character) {
		ids = append(ids, s.bytes[character[i]])
	}
	if !slices.Contains(ids[start:], none) {
		return ids
	}
	// Without byte tokens, one unknown token stands for a whole run of such characters.
	if s.unknown == none || start > 0 && ids[start-1] == s.unknown {
		return ids[:start]
	}
	return append(ids[:start], s.unknown)
}

func characterWidth(text string) int {
	_, width := utf8.DecodeRuneInString(text)
	return width
}
