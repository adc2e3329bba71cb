package tokenizer

import (
	"math"
	"slices"
	"strings"
	"unicode"
)

// unigram is SentencePiece's Unigram model, as in XLM-R: of all the ways to cover a
// word with tokens, a Viterbi search finds the one with the highest sum of scores.
type unigram struct {
	tokens       table
	scores       []float32
	longestToken int // in bytes
	unknown      int32
	unknownScore float64

	charsMap charsMap
	// spacePrefix starts the first word with a space, as all others do.
	spacePrefix, collapsesSpaces, keepsTrailingSpace bool
}

// newUnigram returns the model and the spelling of each token, which is also its key.
func newUnigram(v *vocabulary) (*unigram, stringList) {
	spellings := buildList(len(v.tokens), func(text []byte, i int) []byte {
		if v.kinds[i] != kindNormal {
			return v.appendVerbatim(text, i)
		}
		return appendWithSpaces(text, v.tokens[i])
	})
	u := &unigram{
		scores: v.scores, longestToken: spellings.longest(), unknown: v.unknown, charsMap: v.charsMap,
		spacePrefix: v.spacePrefix, collapsesSpaces: v.collapsesSpaces, keepsTrailingSpace: v.keepsTrailingSpace,
	}
	u.tokens = newTable(spellings, nil, func(id int32) bool {
		if v.kinds[id] == kindNormal {
			const unknownPenalty = 10
			u.unknownScore = min(u.unknownScore, float64(v.scores[id])-unknownPenalty)
		}
		return v.kinds[id] == kindNormal
	})
	return u, spellings
}

func (u *unigram) encode(e *encoding, text string) {
	if u.spacePrefix {
		text = text[1:] // The normalizer must not see it: a mark would join it.
	}
	text = strings.Map(func(r rune) rune {
		if r == '▁' || u.collapsesSpaces && !u.keepsTrailingSpace && unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, u.charsMap.apply(text)) // Map also mends what a damaged normalizer gives.
	if u.spacePrefix && text != "" && text[0] != ' ' {
		text = " " + text
	}
	for text != "" && !e.full() {
		end := len(text)
		if space := strings.IndexByte(text[1:], ' '); space >= 0 {
			end = 1 + space
		}
		if text[:end] != " " || !u.collapsesSpaces || u.keepsTrailingSpace && end == len(text) {
			u.encodeWord(e, text[:end])
		}
		text = text[end:]
	}
}

// A pathEnd is the last token of the best way to some place in a word.
type pathEnd struct {
	score      float64
	id, length int32
}

func (u *unigram) encodeWord(e *encoding, word string) {
	first, score := len(e.ids), 0.0
	for word != "" && !e.full() {
		end := u.search(e, e.clip(word, u.longestToken), score)
		start := len(e.ids)
		for at := end; at > 0; at -= int(e.path[at].length) {
			e.add(e.path[at].id)
		}
		slices.Reverse(e.ids[start:])
		// One unknown token stands for a run of characters that have none.
		start = max(start-1, first)
		e.ids = e.ids[:start+len(slices.CompactFunc(e.ids[start:], func(a, b int32) bool { return a == u.unknown && b == u.unknown }))]
		word, score = word[end:], e.path[end].score
	}
}

// search fills e.path up to the first place that no token reaches across, and returns it.
func (u *unigram) search(e *encoding, word string, score float64) (end int) {
	e.path = append(e.path[:0], pathEnd{score: score})
	offer := func(start, end int, id int32, score float64) {
		for len(e.path) <= end {
			e.path = append(e.path, pathEnd{score: math.Inf(-1)})
		}
		if sum := e.path[start].score + score; sum > e.path[end].score || e.path[end].length == 0 {
			e.path[end] = pathEnd{sum, id, int32(end - start)}
		}
	}
	for start := 0; start == 0 || start < len(e.path)-1; {
		next := start + characterWidth(word[start:])
		for end := next; end-start <= u.longestToken || end == next; end += characterWidth(word[end:]) {
			if id := u.tokens.find(word[start:end], 0); id != none {
				offer(start, end, id, float64(u.scores[id]))
			} else if end == next {
				offer(start, end, u.unknown, u.unknownScore)
			}
			if end == len(word) {
				break
			}
		}
		start = next
	}
	return len(e.path) - 1
}
