package tokenizer

import (
	"fmt"
	"strings"
)

// byteLevel is GPT-2's BPE: a pre-tokenizer cuts the text into words, and a
// ranked list of merges joins the bytes of each.
type byteLevel struct {
	pre    preTokenizer
	tokens table
	merges table // a merge's index is its rank
	bytes  [256]int32

	longestToken int // in bytes
}

// alphabet maps the printable characters in which the file spells tokens to the bytes they stand for.
var alphabet = func() (bytes [256 + 68]int16) {
	next := 256
	for b := range 256 {
		bytes[b] = int16(b)
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			bytes[b], bytes[next] = -1, int16(b)
			next++
		}
	}
	return bytes
}()

// appendUnescaped appends the bytes that token spells. A token with a character
// outside the alphabet stands for itself, as in Hugging Face's decoder, but no
// merge can make it: then reachable is false.
func appendUnescaped(text []byte, token string) (_ []byte, reachable bool) {
	start := len(text)
	for _, r := range token {
		if int(r) >= len(alphabet) || alphabet[r] < 0 {
			return append(text[:start], token...), false
		}
		text = append(text, byte(alphabet[r]))
	}
	return text, true
}

// newByteLevel returns the model and the spelling of each token.
func newByteLevel(v *vocabulary) (*byteLevel, stringList, error) {
	b := &byteLevel{pre: v.pre}
	// The two tables are most of the time that loading takes, and neither needs the other.
	merged := make(chan error)
	go func() {
		var err error
		b.merges, err = newMerges(v.merges, appendUnescaped)
		merged <- err
	}()
	reachable := make([]bool, len(v.tokens))
	spellings := buildList(len(v.tokens), func(text []byte, i int) []byte {
		if v.kinds[i] != kindNormal {
			return v.appendVerbatim(text, i)
		}
		text, reachable[i] = appendUnescaped(text, v.tokens[i])
		return text
	})
	b.tokens = newTable(spellings, nil, func(id int32) bool { return reachable[id] })
	b.longestToken = spellings.longest()
	for value := range b.bytes {
		b.bytes[value] = b.tokens.find(string([]byte{byte(value)}), 0)
	}
	return b, spellings, <-merged
}

// newMerges indexes pairs of tokens, as spell appends them.
func newMerges(merges []string, spell func(text []byte, token string) (_ []byte, reachable bool)) (table, error) {
	var err error
	cuts, reachable := make([]uint16, len(merges)), make([]bool, len(merges))
	pairs := buildList(len(merges), func(text []byte, i int) []byte {
		left, right, _ := strings.Cut(merges[i], " ")
		if (left == "" || right == "") && err == nil {
			err = fmt.Errorf("%s: entry %d (%.40q) is not two tokens and a space; %s", keyMerges, i, merges[i], damaged)
		}
		start := len(text)
		text, leftReachable := spell(text, left)
		cuts[i] = uint16(len(text) - start)
		text, rightReachable := spell(text, right)
		reachable[i] = leftReachable && rightReachable
		return text
	})
	if err != nil {
		return table{}, err
	}
	return newTable(pairs, cuts, func(i int32) bool { return reachable[i] }), nil
}

func (b *byteLevel) rank(pair string, cut int) int32 { return b.merges.find(pair, cut) }

func (b *byteLevel) encode(e *encoding, text string) {
	split(text, b.pre.stages, func(word string) bool {
		b.encodeWord(e, word)
		return !e.full()
	})
}

func (b *byteLevel) encodeWord(e *encoding, word string) {
	if b.pre.wholeWords {
		if id := b.tokens.find(word, 0); id != none {
			e.add(id)
			return
		}
	}
	e.merge(e.clip(b.withoutUnknownBytes(word), b.longestToken), func(string) int { return 1 }, b)
	for piece := range e.pieces() {
		if id := b.tokens.find(piece, 0); id != none {
			e.add(id)
			continue
		}
		// The merges made something that is no ordinary token: a control token, perhaps.
		for i := range len(piece) {
			e.add(b.bytes[piece[i]])
		}
	}
}

// withoutUnknownBytes drops the bytes that have no token (SmolLM2 lacks 21 of
// them). Hugging Face does so before merging, which lets their neighbours join.
func (b *byteLevel) withoutUnknownBytes(word string) string {
	known := 0
	for known < len(word) && b.bytes[word[known]] != none {
		known++
	}
	if known == len(word) {
		return word
	}
	kept := []byte(word[:known])
	for _, value := range []byte(word[known:]) {
		if b.bytes[value] != none {
			kept = append(kept, value)
		}
	}
	return string(kept)
}
