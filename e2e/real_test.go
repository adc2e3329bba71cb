//go:build full

package e2e

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"mkbundle/e2e/internal/harness"
)

// tool runs a program that .ci/install has put in an environment of its own.
func tool(t *testing.T, environment, program string, args ...string) harness.Result {
	t.Helper()
	result := toolCommand(t, environment, program, args...).Run(t)
	result.OK(t)
	return result
}

func toolCommand(t *testing.T, environment, program string, args ...string) harness.Command {
	t.Helper()
	tools := cmp.Or(os.Getenv("MKBUNDLE_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "mkbundle-ci"))
	path := filepath.Join(tools, environment, "bin", program)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; .ci/run installs it", err)
	}
	return harness.Command{Path: path, Args: args, Env: os.Environ(), Timeout: 15 * time.Minute}
}

// absolute returns a path that holds in the folders where commands run.
func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// realWeights returns the GGUF that mkbundle converts the real model to.
func realWeights(t *testing.T, quant string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), quant+".gguf")
	harness.Extract(t, harness.RealBundle(t, quant), path)
	return path
}

// number returns the figure that a pattern's group matches.
func number(t *testing.T, text, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %q in:\n%s", pattern, text)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestRealChat(t *testing.T) {
	bundle := harness.RealBundle(t, "q8_0")
	// The second question can only be answered from the first.
	got := chat(t, bundle, "What is the capital of France?\nAnd of Italy?\n", "--temp", "0", "-n", "200", "-v")
	first, second, _ := strings.Cut(got.OK(t), "\n")
	if !strings.Contains(first, "Paris") || !strings.Contains(second, "Rome") || strings.Contains(got.Stdout, "<|im_") {
		t.Errorf("the chat said %q", got.Stdout)
	}
	if strings.Contains(got.Stderr, "200 written") {
		t.Errorf("a reply did not end by itself:\n%s", got.Stdout)
	}
}

func TestRealCompletionEqualsLlamaCpp(t *testing.T) {
	args := []string{"-p", "The three largest planets are", "-n", "24", "--temp", "0"}
	want := tool(t, "llama.cpp", "llama-completion", with(args, "-m", realWeights(t, "f16"), "-c", "256", "-no-cnv", "--no-display-prompt")...).Stdout
	got := harness.Run(t, harness.RealBundle(t, "f16"), args...).OK(t)
	if strings.TrimSpace(got) != strings.TrimSpace(want) || !strings.Contains(got, "Jupiter") {
		t.Errorf("got %q, and llama.cpp %q", got, want)
	}
}

func TestRealPerplexityEqualsLlamaCpp(t *testing.T) {
	args := []string{"-f", absolute(t, "testdata/canal.txt"), "-c", "128", "--chunks", "3"}
	// Floats leave only rounding. Quantized weights make each engine round its
	// activations to 8 bits in its own way.
	for quant, tolerance := range map[string]float64{"f16": 0.001, "q8_0": 0.01} {
		theirs := tool(t, "llama.cpp", "llama-perplexity", with(args, "-m", realWeights(t, quant))...)
		ours := harness.Run(t, harness.RealBundle(t, quant), with(args, "perplexity")...).OK(t)
		for _, pattern := range []string{`PPL = ([\d.]+)`, `PPL = [\d.]+ \+/- ([\d.]+)`} {
			got, want := number(t, ours, pattern), number(t, theirs.Stdout+theirs.Stderr, pattern)
			t.Logf("%s: %g, and llama.cpp %g", quant, got, want)
			if near := math.Abs(got/want-1) < tolerance; !near {
				t.Errorf("%s: more than %g apart", quant, tolerance)
			}
		}
	}
}
