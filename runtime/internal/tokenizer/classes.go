package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A class is a set of Unicode categories. Every character is in exactly one of
// the single-bit classes; a byte of invalid UTF-8 counts as a sign.
type class uint16

const (
	upper       class = 1 << iota // Lu, Lt
	lower                         // Ll
	caseless                      // Lm, Lo
	mark                          // M
	number                        // N
	punctuation                   // P
	sign                          // S
	newline                       // \r, \n
	blank                         // the rest of \s
	other

	letter   = upper | lower | caseless
	space    = newline | blank
	anything = other<<1 - 1
)

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classify(rune(r))
	}
	return classes
}()

func classify(r rune) class {
	switch {
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r), unicode.IsTitle(r):
		return upper
	case unicode.IsLetter(r):
		return caseless
	case r == '\r', r == '\n':
		return newline
	case unicode.IsSpace(r):
		return blank
	case unicode.IsMark(r):
		return mark
	case unicode.IsNumber(r):
		return number
	case unicode.IsPunct(r):
		return punctuation
	case unicode.IsSymbol(r):
		return sign
	}
	return other
}

func (c class) has(r rune) bool {
	if r < utf8.RuneSelf {
		return c&asciiClasses[r] != 0
	}
	return c&classify(r) != 0
}

// run returns where the characters of c that start at text[from] end.
func (c class) run(text string, from int) int {
	return from + c.upTo(text[from:], len(text))
}

// one returns the length of the first character of text if it is in c, or 0.
func (c class) one(text string) int { return c.upTo(text, 1) }

// upTo returns the length of at most count characters of c at the start of text.
func (c class) upTo(text string, count int) int {
	for i, r := range text {
		if count == 0 || !c.has(r) {
			return i
		}
		count--
	}
	return len(text)
}

// inRanges reports whether r is in one of the ranges, given as pairs of first and last.
func inRanges(r rune, bounds ...rune) bool {
	for i := 0; i < len(bounds); i += 2 {
		if bounds[i] <= r && r <= bounds[i+1] {
			return true
		}
	}
	return false
}

func isHanOrKana(r rune) bool { return inRanges(r, 0x4e00, 0x9fa5, 0x3040, 0x30ff) }

func isFalconPunctuation(r rune) bool {
	return punctuation.has(r) || strings.ContainsRune("$+<=>^~|`", r)
}

func isDeepSeekAsian(r rune) bool { return inRanges(r, 0x800, 0x9fa5, 0xac00, 0xd7ff) }

func isDeepSeekPunctuation(r rune) bool {
	return inRanges(r, '!', '/', ':', '~', 0xff01, 0xff0f, 0xff1a, 0xff5e, 0x2018, 0x201f, 0x3000, 0x3002)
}

// isDeepSeekLetter holds for the cased letters, but for the blocks that DeepSeek's list leaves out.
func isDeepSeekLetter(r rune) bool {
	return (upper | lower).has(r) && !inRanges(r, 0x560, 0x588, 0x10c7, 0x10ff, 0x1c80, 0x1c8f,
		0x2d00, 0x2d2d, 0xa790, 0xab68, 0x10570, 0x105bc, 0x10d40, 0x10d8f, 0x16e40, 0x1dfff)
}
