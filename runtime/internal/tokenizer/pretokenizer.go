package tokenizer

import "math"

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
	var p preTokenizer
	llama3 := wordPattern{letters: letter, digits: 3}.match
	switch name {
	case "gpt-2", "phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling", "exaone4", "gigachat", "mellum", "a.x-4.0":
		p.stages = stages(gpt2)
	case "smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", "mellum2":
		p.stages = stages(digits(1), gpt2)
	case "llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2":
		p = preTokenizer{stages: stages(llama3), wholeWords: true, addBOS: true}
	case "dbrx", "smaug-bpe", "chatglm-bpe":
		p.stages = stages(llama3)
	case "glm4", "glm5":
		p = preTokenizer{stages: stages(llama3), wholeWords: true}
	case "minicpm5":
		p = preTokenizer{stages: stages(digits(3), llama3), wholeWords: true}
	case "qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "solar-open", "megrez", "kormo", "grok-2", "f2llmv2", "domyn-edge":
		p.stages = stages(wordPattern{letters: letter, digits: 1}.match)
	case "qwen35":
		p.stages = stages(wordPattern{letters: letter | mark, digits: 1}.match)
	case "tekken", "pixtral":
		p = preTokenizer{stages: stages(casedPattern{digits: 1}.match), wholeWords: true, addBOS: true}
	case "tekken-num3":
		p = preTokenizer{stages: []stage{search(casedPattern{digits: math.MaxInt}.match), oddDigits, search(digits(3))}, wholeWords: true, addBOS: true}
	case "gpt-4o", "llama4", "kanana2", "minimax-m2", "talkie":
		p.stages = stages(casedPattern{digits: 3, contractions: true}.match)
	case "deepseek-coder":
		p.stages = stages(lineBreak, spaced(letter.has), spaced(punctuation.has), runOf(isDeepSeekAsian), digits(1))
	case "deepseek-llm":
		p.stages = stages(lineBreak, spaced(isDeepSeekLetter), spaced(isDeepSeekPunctuation))
		p.stages = append(p.stages, trailingSpace, search(runOf(isDeepSeekAsian)), search(runOf(number.has)))
	case "deepseek-v3", "hunyuan-dense":
		p.stages = stages(digits(3), runOf(isHanOrKana), deepSeek3)
	case "falcon":
		p.stages = stages(runOf(isFalconPunctuation), gpt2, threeDigits)
	case "default":
		p.stages = stages(runOf(func(r rune) bool { return r != '`' && isFalconPunctuation(r) }), gpt2, runOf(number.has), threeDigits)
	default:
		return p, false
	}
	return p, true
}

func stages(patterns ...pattern) []stage {
	list := make([]stage, len(patterns))
	for i, p := range patterns {
		list[i] = search(p)
	}
	return list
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
