// Package lookup guesses how a text goes on, by finding where its last tokens
// occurred before. Such guesses are good while a model quotes or edits its input.
//
// Every guess at the next token is compared with the token that comes, whether
// or not anyone used it. So the chances follow the text at no cost to the model.
package lookup

import (
	"math/bits"
	"slices"
)

const (
	// A match has at least the two tokens that are hashed. Beyond longestMatch it gets no likelier.
	shortestMatch, longestMatch = 2, 18
	// candidates bounds the earlier occurrences that are compared at each token.
	candidates = 32
	hashBits   = 13
	// After a match of quotation tokens, an edit of up to editTokens does not lose the place.
	quotation, editTokens = 10, 6
	// A chance counts as firstWeight tokens to begin with, and follows about the last memory ones.
	firstWeight, memory = 4, 32
)

// firstChances are by class of match: 2 tokens, 3, 4 to 5, 6 to 9, 10 to 17, and more.
var firstChances = [...]float64{0.2, 0.35, 0.5, 0.65, 0.8, 0.92}

func class(match int) int { return bits.Len(uint(min(match, longestMatch) - shortestMatch)) }

// A Guess is a token, and the chance that it and all the guesses before it are right.
type Guess struct {
	Token  int32
	Chance float64
}

// An Index follows one growing text.
type Index struct {
	text []int32
	// newest is, by the hash of two tokens, the last position that they came
	// before, and older leads from each such position to the one before. Zero ends a chain.
	newest [1 << hashBits]int32
	older  []int32

	// The match tokens before source equal the text's last ones.
	source, match int
	// The last quotation broke off at lostSource, when the text had lostAt tokens.
	lostSource, lostAt int

	chances [len(firstChances)]float64
	trials  [len(firstChances)]int
}

// New returns the index of a prompt.
func New(prompt []int32) *Index {
	x := &Index{chances: firstChances}
	for _, token := range prompt {
		x.push(token)
	}
	x.search()
	return x
}

// Add appends the token that came next, and learns whether it was the one guessed.
func (x *Index) Add(token int32) {
	right := x.match > 0 && x.text[x.source] == token
	if x.match > 0 {
		c, outcome := class(x.match), 0.0
		if right {
			outcome = 1
		}
		x.trials[c]++
		x.chances[c] += (outcome - x.chances[c]) / float64(min(firstWeight+x.trials[c], memory))
	}
	x.push(token)
	if right {
		x.source, x.match = x.source+1, x.match+1
	} else {
		if x.match >= quotation {
			x.lostSource, x.lostAt = x.source, len(x.text)
		}
		x.match = 0
		x.resume()
	}
	x.search()
}

// resume looks for the last token just beyond where a quotation broke off, since
// an edit replaces a few tokens and then goes on.
func (x *Index) resume() {
	last := len(x.text) - 1
	if x.lostAt == 0 || last-x.lostAt >= editTokens {
		return
	}
	ahead := x.text[x.lostSource:min(x.lostSource+editTokens, last)]
	if i := slices.Index(ahead, x.text[last]); i >= 0 {
		x.source, x.match = x.lostSource+i+1, quotation
	}
}

func (x *Index) push(token int32) {
	position, older := len(x.text), int32(0)
	if position >= shortestMatch {
		newest := &x.newest[x.hash()]
		older, *newest = *newest, int32(position)
	}
	x.text, x.older = append(x.text, token), append(x.older, older)
}

func (x *Index) hash() uint32 {
	last := x.text[len(x.text)-shortestMatch:]
	return (uint32(last[0])*0x85ebca6b + uint32(last[1])) * 0x9e3779b1 >> (32 - hashBits)
}

// search looks for a longer match than the one that the text is following.
func (x *Index) search() {
	if len(x.text) < shortestMatch || x.match >= longestMatch {
		return
	}
	source := int(x.newest[x.hash()])
	for tried := 0; source > 0 && tried < candidates; tried, source = tried+1, int(x.older[source]) {
		match := 0
		for match < min(source, 2*longestMatch) && x.text[source-1-match] == x.text[len(x.text)-1-match] {
			match++
		}
		if match > x.match && match >= shortestMatch {
			x.source, x.match = source, match
		}
	}
}

// Guesses returns up to n guesses at the next tokens, in the memory of buffer.
func (x *Index) Guesses(buffer []Guess, n int) []Guess {
	guesses, chance := buffer[:0], 1.0
	for i := 0; x.match > 0 && i < n; i++ {
		chance *= x.chances[class(x.match+i)]
		// A match that runs into the end of the text goes on repeating itself.
		token := x.text[x.source+i%(len(x.text)-x.source)]
		guesses = append(guesses, Guess{token, chance})
	}
	return guesses
}
