package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The models define their words by regular expressions, quoted above each
// pattern. They are written out here because Go's regexp has no lookahead, and
// a backtracking engine is slow, can take quadratic time and loses invalid UTF-8.

// gpt2 matches
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func gpt2(text string) int {
	if n := contraction(text, func(a, b string) bool { return a == b }); n > 0 {
		return n
	}
	start := leadingSpace(text)
	for _, c := range [...]class{letter, number, anything &^ (space | letter | number)} {
		if end := c.run(text, start); end > start {
			return end
		}
	}
	return spaceBeforeWord(text)
}

// A wordPattern matches Llama 3's expression, of which Qwen's are variants:
//
//	(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
type wordPattern struct {
	letters class
	digits  int
}

func (p wordPattern) match(text string) int {
	if n := contraction(text, strings.EqualFold); n > 0 {
		return n
	}
	start := (anything &^ (newline | p.letters | number)).one(text)
	if end := p.letters.run(text, start); end > start {
		return end
	}
	if n := number.upTo(text, p.digits); n > 0 {
		return n
	}
	return signsOrSpace(text, anything&^(space|p.letters|number), "\r\n")
}

// A casedPattern matches GPT-4o's expression, or without the contractions Tekken's. With
// U for [\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}], L for [\p{Ll}\p{Lm}\p{Lo}\p{M}] and C for the contractions:
//
//	[^\r\n\p{L}\p{N}]?U*L+C?|[^\r\n\p{L}\p{N}]?U+L*C?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+
type casedPattern struct {
	digits       int
	contractions bool
}

func (p casedPattern) match(text string) int {
	if end := casedWord(text); end > 0 {
		if p.contractions {
			end += contraction(text[end:], strings.EqualFold)
		}
		return end
	}
	if n := number.upTo(text, p.digits); n > 0 {
		return n
	}
	return signsOrSpace(text, anything&^(space|letter|number), "\r\n/")
}

func casedWord(text string) int {
	const either = caseless | mark
	start := (anything &^ (newline | letter | mark | number)).one(text)
	capitals := (upper | either).run(text, start)
	if end := (lower | either).run(text, capitals); end > capitals {
		return end
	}
	// L+ needs a character, so U* gives back everything from the last one that is in both classes.
	if last := strings.LastIndexFunc(text[start:capitals], either.has); last >= 0 {
		return start + last + characterWidth(text[start+last:])
	}
	if capitals > start {
		return capitals
	}
	return 0
}

// deepSeek3 matches
//
//	[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
func deepSeek3(text string) int {
	if text[0] < utf8.RuneSelf && (punctuation | sign).has(rune(text[0])) {
		if n := runLength(text[1:], func(r rune) bool { return r < utf8.RuneSelf && letter.has(r) }); n > 0 {
			return 1 + n
		}
	}
	start := (anything &^ (newline | letter | mark | punctuation | sign)).one(text)
	if end := (letter | mark).run(text, start); end > start {
		return end
	}
	return signsOrSpace(text, punctuation|sign, "\r\n")
}

// contraction matches 's|'t|'re|'ve|'m|'ll|'d.
func contraction(text string, equal func(a, b string) bool) int {
	if !strings.HasPrefix(text, "'") {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		end := 1 + anything.upTo(text[1:], len(ending))
		if equal(text[1:end], ending) {
			return end
		}
	}
	return 0
}

// signsOrSpace matches the alternatives that most expressions end with:
//
//	[ ]?[signs]+[trailing]*|\s*[\r\n]+|\s+(?!\S)|\s+
func signsOrSpace(text string, signs class, trailing string) int {
	start := leadingSpace(text)
	if end := signs.run(text, start); end > start {
		return len(text) - len(strings.TrimLeft(text[end:], trailing))
	}
	if last := strings.LastIndexAny(text[:space.run(text, 0)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaceBeforeWord(text)
}

// spaceBeforeWord matches \s+(?!\S)|\s+, which leaves the last space to the word that follows.
func spaceBeforeWord(text string) int {
	end := space.run(text, 0)
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}

func leadingSpace(text string) int {
	if text[0] == ' ' {
		return 1
	}
	return 0
}

// digits matches \p{N}{1,most}.
func digits(most int) pattern {
	return func(text string) int { return number.upTo(text, most) }
}

// threeDigits matches [0-9]{3}.
func threeDigits(text string) int {
	if len(text) >= 3 && strings.Trim(text[:3], "0123456789") == "" {
		return 3
	}
	return 0
}

// oddDigits finds the first digits of a number, which leave it whole groups of three.
func oddDigits(word string) (start, end int) {
	if odd := utf8.RuneCountInString(word) % 3; odd > 0 && number.one(word) > 0 {
		return 0, number.upTo(word, odd)
	}
	return len(word), len(word)
}

// lineBreak matches [\r\n].
func lineBreak(text string) int { return newline.one(text) }

// runOf matches [in]+.
func runOf(in func(rune) bool) pattern {
	return func(text string) int { return runLength(text, in) }
}

// spaced matches \s?[in]+.
func spaced(in func(rune) bool) pattern {
	return func(text string) int {
		if start := space.one(text); start > 0 {
			if n := runLength(text[start:], in); n > 0 {
				return start + n
			}
		}
		return runLength(text, in)
	}
}

// trailingSpace finds \s+$.
func trailingSpace(text string) (start, end int) {
	return len(strings.TrimRightFunc(text, unicode.IsSpace)), len(text)
}

func runLength(text string, in func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, in))
}
