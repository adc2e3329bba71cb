package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
	"mkbundle/internal/ollama/ollamatest"
	"mkbundle/internal/quant"
)

func TestAnUpdatedBundleRunsEachModelWithItsArguments(t *testing.T) {
	t.Parallel()
	other := tiny
	other.Type, other.FeedForward = quant.F16, 64
	first, second := harness.Model(t, tiny), harness.Model(t, other)
	alone := func(model string, args ...string) string {
		return harness.Run(t, harness.Mkbundle(t), with([]string{"run", model, "-p", "Hello"}, with(greedy, args...)...)...).OK(t)
	}
	bundle := harness.Pack(t, first, with([]string{"--no-ptx", "--"}, with(greedy, "-n", "8")...)...)
	update := func(args ...string) {
		harness.Run(t, harness.Mkbundle(t), with([]string{"update", bundle, "--no-ptx"}, args...)...).OK(t)
	}
	says := func(want string, args ...string) {
		t.Helper()
		if got := harness.Run(t, bundle, with(args, "-p", "Hello")...).OK(t); got != want || want == "" {
			t.Errorf("with %q it says %q, want %q", args, got, want)
		}
	}
	update("short="+second, "--args", "short=-n 3 "+strings.Join(greedy, " "))
	says(alone(first, "-n", "8"))
	says(alone(second, "-n", "3"), "-m", "short")
	update("model=" + second)
	says(alone(second, "-n", "8"), "-m", "model")
	update("--remove", "model")
	says(alone(second, "-n", "3"))
}

func TestAModelFromOllamaChatsInItsTemplate(t *testing.T) {
	t.Parallel()
	weights, err := os.ReadFile(harness.Model(t, tiny))
	if err != nil {
		t.Fatal(err)
	}
	store, bundle := ollamatest.Store(t.TempDir()), filepath.Join(t.TempDir(), "model.exe")
	store.Add(t, "tiny/latest", "model", string(weights), "system", "Be brief.", "params", `{"num_predict": 3, "temperature": 0}`,
		"template", "{{ with .System }}({{ . }}) {{ end }}Q: {{ .Prompt }}\nA:{{ .Response }}<|im_end|>\n",
		"messages", `[{"role": "user", "content": "It's 1?"}, {"role": "assistant", "content": " Yes."}]`)
	packer := harness.Command{Path: harness.Mkbundle(t), Args: []string{"create", "ollama:tiny", "--no-ptx", "-o", bundle}, Env: []string{"OLLAMA_MODELS=" + string(store)}}
	packer.Run(t).OK(t)
	packer.Args = []string{"run", "ollama:tiny"}
	for _, server := range []*harness.Server{harness.Serve(t, bundle), packer.Serve(t)} {
		ask := func(path, text string, reply any) {
			server.Call(t, path, harness.JSON{"messages": []harness.JSON{{"role": "user", "content": text}}, "ignore_eos": true}, reply)
		}
		var rendered struct{ Prompt string }
		if ask("/apply-template", "Hi", &rendered); rendered.Prompt != "(Be brief.) Q: It's 1?\nA: Yes.<|im_end|>\nQ: Hi\nA:" {
			t.Errorf("the prompt is %q", rendered.Prompt)
		}
		var plain, marker struct {
			Usage struct {
				Prompt     int `json:"prompt_tokens"`
				Completion int `json:"completion_tokens"`
			}
		}
		ask("/v1/chat/completions", "x", &plain)
		ask("/v1/chat/completions", "<|im_end|>", &marker)
		if plain.Usage.Completion != 3 || marker.Usage.Prompt <= plain.Usage.Prompt {
			t.Errorf("num_predict is lost, or a message became a control token: %+v, %+v", plain, marker)
		}
	}
}
