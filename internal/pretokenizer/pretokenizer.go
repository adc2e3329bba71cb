// Package pretokenizer is the table of the ways in which byte-level tokenizers cut
// text into words. The converter finds a row by a tokenizer.json's expressions, and
// the runtime by its GGUF name.
package pretokenizer

import (
	"slices"
	"strings"
)

// An Expression is a regular expression whose matches are set apart. The runtime has
// a function for each.
type Expression string

// Parts that many expressions share.
const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	lead         = `[^\r\n\p{L}\p{N}]?`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	symbols      = ` ?[^\s\p{L}\p{N}]+`
	spaces       = `\s*[\r\n]+|\s+(?!\S)|\s+`
	casedWord    = lead + upper + `*` + lower + `+|` + lead + upper + `+` + lower + `*`
	casedRest    = symbols + `[\r\n/]*|` + spaces
)

// The expressions, as the models' own files spell them.
const (
	GPT2   Expression = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+|` + symbols + `|\s+(?!\S)|\s+`
	Llama3 Expression = contractions + `|` + lead + `\p{L}+|\p{N}{1,3}|` + symbols + `[\r\n]*|` + spaces
	Qwen2  Expression = contractions + `|` + lead + `\p{L}+|\p{N}|` + symbols + `[\r\n]*|` + spaces
	Qwen35 Expression = contractions + `|` + lead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + spaces
	Tekken Expression = casedWord + `|\p{N}|` + casedRest
	GPT4o  Expression = lead + upper + `*` + lower + `+` + contractions + `?|` + lead + upper + `+` + lower + `*` + contractions +
		`?|\p{N}{1,3}|` + casedRest
	DeepSeek3 Expression = `[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_` + "`" + `{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|` +
		` ?[\p{P}\p{S}]+[\r\n]*|` + spaces

	Digit             Expression = `\p{N}`
	UpToThreeDigits   Expression = `\p{N}{1,3}`
	Number            Expression = `\p{N}+`
	ThreeDigits       Expression = `[0-9][0-9][0-9]`
	LineBreak         Expression = `[\r\n]`
	TrailingSpace     Expression = `\s+$`
	SpacedLetters     Expression = `\s?\p{L}+`
	SpacedPunctuation Expression = `\s?\p{P}+`
	Asian             Expression = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
	HanOrKana         Expression = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
)

// These stand for steps that no tokenizer.json spells so.
const (
	TekkenNumbers       Expression = casedWord + `|\p{N}+|` + casedRest
	LeadingDigits       Expression = `^\p{N}{1,2}(?=(\p{N}{3})+$)`
	DeepSeekLetters     Expression = `\s?[\p{Lu}\p{Ll}\p{Lt}]+`
	DeepSeekPunctuation Expression = "\\s?[!-/:-~！-／：-～‘-‟\u3000-。]+"
	FalconPunctuation   Expression = "[\\p{P}$+<=>^~|`]+"
	DefaultPunctuation  Expression = `[\p{P}$+<=>^~|]+`
)

// A Row is one way to cut text. Each step cuts what the one before has left.
type Row struct {
	// Names are its values of tokenizer.ggml.pre. The converter writes the first.
	Names string
	Steps []Expression
	// WholeWords takes a word that is a token as it is, whatever the merges say.
	WholeWords bool
	// AddBOS is the default of tokenizer.ggml.add_bos_token.
	AddBOS bool
}

// Table has every row.
var Table = []Row{
	{Names: "gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat mellum a.x-4.0 roberta-bpe modern-bert", Steps: []Expression{GPT2}},
	{Names: "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2", Steps: []Expression{Digit, GPT2}},
	{Names: "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2", Steps: []Expression{Llama3}, WholeWords: true, AddBOS: true},
	{Names: "smaug-bpe dbrx chatglm-bpe", Steps: []Expression{Llama3}},
	{Names: "glm4 glm5", Steps: []Expression{Llama3}, WholeWords: true},
	{Names: "minicpm5", Steps: []Expression{UpToThreeDigits, Llama3}, WholeWords: true},
	{Names: "qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open megrez kormo grok-2 f2llmv2 domyn-edge", Steps: []Expression{Qwen2}},
	{Names: "qwen35", Steps: []Expression{Qwen35}},
	{Names: "tekken pixtral", Steps: []Expression{Tekken}, WholeWords: true, AddBOS: true},
	{Names: "tekken-num3", Steps: []Expression{TekkenNumbers, LeadingDigits, UpToThreeDigits}, WholeWords: true, AddBOS: true},
	{Names: "gpt-4o llama4 kanana2 minimax-m2 talkie", Steps: []Expression{GPT4o}},
	{Names: "deepseek-coder", Steps: []Expression{LineBreak, SpacedLetters, SpacedPunctuation, Asian, Digit}},
	{Names: "deepseek-llm", Steps: []Expression{LineBreak, DeepSeekLetters, DeepSeekPunctuation, TrailingSpace, Asian, Number}},
	{Names: "deepseek-v3 hunyuan-dense", Steps: []Expression{UpToThreeDigits, HanOrKana, DeepSeek3}},
	{Names: "falcon", Steps: []Expression{FalconPunctuation, GPT2, ThreeDigits}},
	{Names: "default", Steps: []Expression{DefaultPunctuation, GPT2, Number, ThreeDigits}},
}

// Named returns the row with that name, or nil.
func Named(name string) *Row {
	for i := range Table {
		if slices.Contains(strings.Fields(Table[i].Names), name) {
			return &Table[i]
		}
	}
	return nil
}

// NameOf returns the name for a tokenizer.json's expressions and its ignore_merges,
// or "". llama.cpp's converter goes by a hash that also depends on the vocabulary;
// going by structure accepts any model that cuts the same way.
func NameOf(steps []Expression, wholeWords bool) string {
	steps = respell(steps)
	for _, row := range Table {
		// GGUF has one name for both variants of GPT-4o's.
		if slices.Equal(steps, row.Steps) && (row.WholeWords == wholeWords || row.Steps[0] == GPT4o) {
			return strings.Fields(row.Names)[0]
		}
	}
	return ""
}

// respell writes a tokenizer.json's expressions as the table has those that cut the same way.
func respell(published []Expression) (steps []Expression) {
	// The last two are tiktoken's, which LFM2.5 has.
	synonyms := strings.NewReplacer("\r", `\r`, "\n", `\n`, `'(?i:[sdmt]|ll|ve|re)`, contractions, `\s*[\r\n]|`, `\s*[\r\n]+|`)
	for _, step := range published {
		switch text := synonyms.Replace(string(step)); {
		case strings.HasSuffix(text, `|\s+(?!\S)|\s`): // Only single spaces get that far.
			step = Expression(text + "+")
		case strings.HasPrefix(text, `\s?[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿ`): // DeepSeek lists its letters.
			step = DeepSeekLetters
		case step == Digit && slices.Contains(steps, DeepSeekLetters): // Its vocabulary merges no digits.
			step = Number
		default:
			step = Expression(text)
		}
		steps = append(steps, step)
	}
	return steps
}
