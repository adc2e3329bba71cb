package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/testkit/testmodel"
)

var longPrompt = strings.Repeat("The cache keeps what the model has read. ", 8)

func TestAPromptCacheCarriesStateToTheNextRun(t *testing.T) {
	t.Parallel()
	for _, architecture := range []string{"llama", "gemma3", "qwen35", "granitehybrid", "lfm3", "deepseek2"} {
		t.Run(architecture, func(t *testing.T) {
			bundle := harness.Bundle(t, testmodel.Options{Architecture: architecture, Width: 128}, with(greedy, "-n", "20")...)
			cache := filepath.Join(t.TempDir(), "prompt.cache")
			for i, prompt := range []string{longPrompt, longPrompt, longPrompt + "And more."} {
				want := harness.Run(t, bundle, "-p", prompt, "--no-speculation").OK(t)
				got := harness.Run(t, bundle, "-p", prompt, "--prompt-cache", cache, "-v")
				if got.OK(t) != want || strings.Contains(got.Stderr, "prompt.cache: loaded") != (i > 0) {
					t.Errorf("run %d gave %+v, want %q", i, got, want)
				}
			}
		})
	}
}

func TestLearnedPositionsEndAConversation(t *testing.T) {
	t.Parallel()
	bundle := harness.Bundle(t, testmodel.Options{Architecture: "gpt2", Width: 64, Context: 40}, greedy...)
	got := harness.Run(t, bundle, "-c", "256", "-p", "Once", "-n", "100", "--ignore-eos")
	if got.OK(t) == "" || !strings.Contains(got.Stderr, "knows only 40 positions") {
		t.Errorf("got %+v", got)
	}
}

func TestABadPromptCacheIsOnlyANote(t *testing.T) {
	t.Parallel()
	pack := func(seed uint64) string {
		return harness.Bundle(t, testmodel.Options{Seed: seed, Width: 128}, with(greedy, "-n", "20")...)
	}
	bundle, sibling := pack(1), pack(2)
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	made := func(bundle string, args ...string) string {
		path := filepath.Join(t.TempDir(), "made")
		harness.Run(t, bundle, with(args, "-p", longPrompt, "--prompt-cache", path)...).OK(t)
		return read(path)
	}
	want, good := harness.Run(t, bundle, "-p", longPrompt).OK(t), made(bundle)
	for _, c := range []struct {
		name, content, note string
		flags               []string
		kept                bool
	}{
		{"other weights", made(sibling), "another model", nil, false},
		{"other settings", made(bundle, "-ctk", "q8_0"), "another model, version or settings", nil, false},
		{"cut short", good[:len(good)/2], "damaged", nil, false},
		{"overwritten", good[:2000] + "garbage" + good[2007:], "damaged", nil, false},
		{"read-only", good[:100], "damaged", []string{"--prompt-cache-ro"}, true},
		{"someone's notes", "Buy milk.\n", "not a prompt cache", nil, true},
	} {
		path := harness.File(t, "cache", []byte(c.content))
		got := harness.Run(t, bundle, with(c.flags, "-p", longPrompt, "--prompt-cache", path)...)
		if got.OK(t) != want || !strings.Contains(got.Stderr, c.note) || (read(path) == c.content) != c.kept {
			t.Errorf("%s: got %+v; want %q, a note on %q, and the file kept: %v", c.name, got, want, c.note, c.kept)
		}
	}
	got := harness.Run(t, bundle, "-p", longPrompt, "--prompt-cache", filepath.Join(t.TempDir(), "no", "folder"))
	if got.OK(t) != want || !strings.Contains(got.Stderr, "was not saved") {
		t.Errorf("without a folder: got %+v", got)
	}
}

func TestEngineFlagRefusals(t *testing.T) {
	t.Parallel()
	llama := harness.Bundle(t, tiny)
	reranker := harness.Bundle(t, testmodel.Options{Architecture: "bert", Rerank: true, Width: 128})
	serve := []string{"--server", "--port", "0"}
	harness.Run(t, llama, "-p", "a", "-ctv", "q4_0").Refused(t, 2, "f16 or q8_0")
	harness.Run(t, llama, with(serve, "--pooling", "max")...).Refused(t, 2, "mean")
	harness.Run(t, llama, with(serve, "--reranking")...).Refused(t, 1, "needs a reranker")
	harness.Run(t, reranker, with(serve, "--pooling", "mean")...).Refused(t, 1, "is a reranker")
}
