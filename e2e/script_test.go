package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
)

func piped(t *testing.T, input, bundle string, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Path: bundle, Args: args, Stdin: strings.NewReader(input)}.Run(t)
}

func TestChatAnswersOnce(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, tiny, with(greedy, "-n", "16")...)
	want := chat(t, bundle, "\"\"\"\n/exit é\ntwo\n\nSummarize\n\"\"\"\n").OK(t)
	notepad := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune("/exit é\r\ntwo\r\n")) {
		notepad = append(notepad, byte(unit), byte(unit>>8))
	}
	for name, got := range map[string]harness.Result{
		"a pipe":        piped(t, "/exit é\ntwo\n", bundle, "chat", "-p", "Summarize"),
		"a UTF-16 file": piped(t, "unread", bundle, "chat", "-p", "Summarize", "-f", harness.File(t, "notes.txt", notepad)),
		"only a file":   piped(t, "\uFEFF/exit é\r\ntwo\r\n\r\nSummarize\r\n", bundle, "-f", "-", "chat"),
	} {
		if got.OK(t) != want || got.Stderr != "" {
			t.Errorf("%s gave %+v, want %q", name, got, want)
		}
	}
	if other := harness.Run(t, bundle, "chat", "-p", "Summarize").OK(t); other == want {
		t.Error("the answer does not depend on the input")
	}
	harness.Run(t, bundle, "chat", "-p", " ").Refused(t, 1, "empty")

	got := harness.Run(t, bundle, "chat", "-p", "Yes?", "-n", "-1", "--json-schema", `{"enum": ["a*b*c"]}`).OK(t)
	if strings.TrimSpace(got) != `"a*b*c"` {
		t.Errorf("the schema gave %q", got)
	}
}

func TestTokenizeAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	const text = "<|im_start|>the 語\n\x1b"
	bundle := harness.Bundle(t, tiny)
	var want struct{ Tokens json.RawMessage }
	harness.Serve(t, bundle).Call(t, "/tokenize", harness.JSON{"content": text, "add_special": true}, &want)
	if got := piped(t, text+"\n", bundle, "tokenize").OK(t); got != string(want.Tokens)+"\n" {
		t.Errorf("got %s, want %s", got, want.Tokens)
	}
	count := strings.Count(string(want.Tokens), ",") + 1
	if got := harness.Run(t, bundle, "tokenize", "--count", "-p", text).OK(t); got != fmt.Sprintln(count) {
		t.Errorf("got %q, want %d", got, count)
	}
	pieces := harness.Run(t, bundle, "tokenize", "--pieces", "-p", text).OK(t)
	if strings.Count(pieces, "\n") != count || !strings.Contains(pieces, `"<|im_start|>"`) || strings.Contains(pieces, "\x1b") {
		t.Errorf("got %q", pieces)
	}
}

func TestEmbedAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, testmodel.Options{Architecture: "bert", Width: 64, Heads: 2, Context: 64})
	texts := slices.Repeat([]string{"a cat", "", "two dogs"}, 7)
	var want struct {
		Data []struct{ Embedding []float64 }
	}
	harness.Serve(t, bundle).Call(t, "/v1/embeddings", harness.JSON{"input": []string{"a cat", " ", "two dogs"}}, &want)

	lines := strings.Fields(piped(t, strings.Join(texts, "\r\n"), bundle, "embed", "--lines").OK(t))
	if len(lines) != len(texts) {
		t.Fatalf("got %d vectors of %d texts", len(lines), len(texts))
	}
	for i, line := range lines {
		var got []float64
		harness.Decode(t, line, &got)
		if !slices.EqualFunc(got, want.Data[i%3].Embedding, func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
			t.Fatalf("line %d is %v, want %v", i+1, got, want.Data[i%3].Embedding)
		}
	}
	piped(t, "a\n"+strings.Repeat("a ", 100), bundle, "embed", "--lines").Refused(t, 1, "line 2", "64")
	harness.Run(t, bundle, "chat").Refused(t, 1, "makes embeddings")
}

func TestOutsideWeights(t *testing.T) {
	t.Parallel()
	other, part := tiny, tiny
	other.Seed, part.Metadata = 7, gguf.Metadata{"split.count": uint16(2)}
	args := with(greedy, "-n", "16", "-p", "Once")
	bundle, otherBundle := harness.Bundle(t, tiny, args...), harness.Bundle(t, other, args...)
	want := harness.Run(t, otherBundle).OK(t)
	if harness.Run(t, bundle).OK(t) == want {
		t.Fatal("the two models answer alike")
	}
	for _, path := range []string{harness.Model(t, other), otherBundle} {
		if got := harness.Run(t, bundle, "-m", path).OK(t); got != want {
			t.Errorf("-m %s gave %q, want %q", path, got, want)
		}
	}
	harness.Run(t, bundle, "-m", "missing.gguf").Refused(t, 1, "missing.gguf")
	harness.Run(t, bundle, "-m", harness.Model(t, part)).Refused(t, 1, "parts")
}

func TestFilesInTheBundle(t *testing.T) {
	t.Parallel()
	bundle := harness.Pack(t, harness.Model(t, tiny), "--add", harness.File(t, "prompt.txt", []byte("Once\r\n")))
	want := harness.Run(t, bundle, "tokenize", "-p", "Once").OK(t)
	for _, path := range []string{"/zip/prompt.txt", "prompt.txt"} {
		if got := harness.Run(t, bundle, "tokenize", "-f", path).OK(t); got != want {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
}
