package convert

import (
	"fmt"
	"slices"
	"strings"
)

// Parts that the patterns of many tokenizers share.
const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	lead         = `[^\r\n\p{L}\p{N}]?`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	symbols      = ` ?[^\s\p{L}\p{N}]+`
	spaces       = `\s*[\r\n]+|\s+(?!\S)|\s+`

	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+|` + symbols + `|\s+(?!\S)|\s+`
	llama3Pattern = contractions + `|` + lead + `\p{L}+|\p{N}{1,3}|` + symbols + `[\r\n]*|` + spaces
	qwen2Pattern  = contractions + `|` + lead + `\p{L}+|\p{N}|` + symbols + `[\r\n]*|` + spaces
	qwen35Pattern = contractions + `|` + lead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + spaces
	tekkenPattern = lead + upper + `*` + lower + `+|` + lead + upper + `+` + lower + `*|\p{N}|` + symbols + `[\r\n/]*|` + spaces
	gpt4oPattern  = lead + upper + `*` + lower + `+` + contractions + `?|` + lead + upper + `+` + lower + `*` + contractions +
		`?|\p{N}{1,3}|` + symbols + `[\r\n/]*|` + spaces
)

// preTokenizers gives GGUF's name for each way of cutting text. llama.cpp's
// converter knows them by a hash that also depends on the vocabulary; going by
// structure accepts any model that cuts the same way.
var preTokenizers = []struct {
	patterns       []string
	name           string
	wholeWordsName string // with ignore_merges, if that has a name
}{
	{[]string{gpt2Pattern}, "gpt-2", ""},
	{[]string{`\p{N}`, gpt2Pattern}, "smollm", ""},
	{[]string{llama3Pattern}, "smaug-bpe", "llama-bpe"},
	{[]string{qwen2Pattern}, "qwen2", ""},
	{[]string{qwen35Pattern}, "qwen35", ""},
	{[]string{tekkenPattern}, "", "tekken"},
	// GGUF has one name for both variants of this one.
	{[]string{gpt4oPattern}, "gpt-4o", "gpt-4o"},
	{[]string{"[\r\n]", `\s?\p{L}+`, `\s?\p{P}+`, "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", `\p{N}`}, "deepseek-coder", ""},
}

func preTokenizerName(steps []*step, wholeWords bool) (string, error) {
	var patterns, types []string
	for _, s := range steps {
		patterns, types = append(patterns, s.patterns()...), append(types, s.Type)
	}
	for _, known := range preTokenizers {
		name := known.name
		if wholeWords {
			name = known.wholeWordsName
		}
		if name != "" && slices.Equal(patterns, known.patterns) {
			return name, nil
		}
	}
	return "", fmt.Errorf("the pre-tokenizer %.80q cuts text in an unknown way; use a GGUF of this model instead", strings.Join(types, ", "))
}

// patterns returns the regular expressions whose matches the step sets apart.
func (s *step) patterns() []string {
	switch {
	case s.Type == "ByteLevel" && !s.AddPrefixSpace && s.UseRegex != nil && !*s.UseRegex:
		return nil
	case s.Type == "ByteLevel" && !s.AddPrefixSpace:
		return []string{gpt2Pattern}
	case s.Type == "Digits" && s.IndividualDigits:
		return []string{`\p{N}`}
	// Keeping only the matches is the same, for patterns that match everything.
	case s.Type == "Split" && (s.Behavior == "Isolated" && !s.Invert || s.Behavior == "Removed" && s.Invert && strings.HasSuffix(s.Pattern.Regex, `|\s+`)):
		return []string{s.Pattern.Regex}
	}
	return []string{"unknown"}
}
