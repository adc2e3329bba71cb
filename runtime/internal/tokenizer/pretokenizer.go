package tokenizer

import (
	"math"

	pre "mkbundle/internal/pretokenizer"
)

// A preTokenizer cuts text into the words that byte-level BPE merges one by one.
type preTokenizer struct {
	stages     []stage
	wholeWords bool // a word that is a token is taken as it is, whatever the merges say
	addBOS     bool // the default of tokenizer.ggml.add_bos_token
}

// A stage returns the first match in text, or an empty range at its end. Both
// the matches and the gaps between them go on to the next stage.
type stage func(text string) (start, end int)

// A pattern returns the length of its match at the start of text, or 0.
type pattern func(text string) int

// findPreTokenizer knows the values of tokenizer.ggml.pre.
func findPreTokenizer(name string) (preTokenizer, bool) {
	row := pre.Named(name)
	if row == nil {
		return preTokenizer{}, false
	}
	p := preTokenizer{wholeWords: row.WholeWords, addBOS: row.AddBOS}
	for _, step := range row.Steps {
		p.stages = append(p.stages, stages[step])
	}
	return p, true
}

// stages has the function for each expression.
var stages = map[pre.Expression]stage{
	pre.GPT2:          search(gpt2),
	pre.Llama3:        search(wordPattern{letters: letter, digits: 3}.match),
	pre.Qwen2:         search(wordPattern{letters: letter, digits: 1}.match),
	pre.Qwen35:        search(wordPattern{letters: letter | mark, digits: 1}.match),
	pre.Tekken:        search(casedPattern{digits: 1}.match),
	pre.TekkenNumbers: search(casedPattern{digits: math.MaxInt}.match),
	pre.GPT4o:         search(casedPattern{digits: 3, contractions: true}.match),
	pre.DeepSeek3:     search(deepSeek3),

	pre.Digit:           search(digits(1)),
	pre.UpToThreeDigits: search(digits(3)),
	pre.Number:          search(runOf(number.has)),
	pre.ThreeDigits:     search(threeDigits),
	pre.LeadingDigits:   oddDigits,
	pre.LineBreak:       search(lineBreak),
	pre.TrailingSpace:   trailingSpace,
	pre.Asian:           search(runOf(isDeepSeekAsian)),
	pre.HanOrKana:       search(runOf(isHanOrKana)),

	pre.SpacedLetters:       search(spaced(letter.has)),
	pre.SpacedPunctuation:   search(spaced(punctuation.has)),
	pre.DeepSeekLetters:     search(spaced(isDeepSeekLetter)),
	pre.DeepSeekPunctuation: search(spaced(isDeepSeekPunctuation)),
	pre.FalconPunctuation:   search(runOf(isFalconPunctuation)),
	pre.DefaultPunctuation:  search(runOf(func(r rune) bool { return r != '`' && isFalconPunctuation(r) })),
}

func search(p pattern) stage {
	return func(text string) (start, end int) {
		for start := range text {
			if length := p(text[start:]); length > 0 {
				return start, start + length
			}
		}
		return len(text), len(text)
	}
}

// split calls emit with each word of text, in order, for as long as it returns
// true. The words add up to text.
func split(text string, stages []stage, emit func(word string) bool) bool {
	for text != "" {
		if len(stages) == 0 {
			return emit(text)
		}
		start, end := stages[0](text)
		if !split(text[:start], stages[1:], emit) || !split(text[start:end], stages[1:], emit) {
			return false
		}
		text = text[end:]
	}
	return true
}
