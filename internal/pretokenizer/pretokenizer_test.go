package pretokenizer

import "testing"

func TestNamesOfPublishedExpressions(t *testing.T) {
	const tiktoken = `'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s`
	for _, c := range []struct {
		want       string
		wholeWords bool
		steps      []Expression
	}{
		{"llama-bpe", true, []Expression{tiktoken}},
		{"smaug-bpe", false, []Expression{tiktoken + "+"}},
		{"", false, []Expression{tiktoken + "?"}},
		{"deepseek-llm", false, []Expression{"[\r\n]", `\s?[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓ]+`, DeepSeekPunctuation, `\s+$`, Asian, Digit}},
		{"deepseek-coder", false, []Expression{"[\r\n]", `\s?\p{L}+`, `\s?\p{P}+`, Asian, Digit}},
	} {
		if got := NameOf(c.steps, c.wholeWords); got != c.want {
			t.Errorf("%q is named %q, want %q", c.steps, got, c.want)
		}
	}
}
