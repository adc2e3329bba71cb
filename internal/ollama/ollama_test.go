package ollama

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/ollama/ollamatest"
)

func newStore(t *testing.T) ollamatest.Store {
	folder := t.TempDir()
	t.Setenv("OLLAMA_MODELS", folder)
	return ollamatest.Store(folder)
}

func TestNamesAndLayouts(t *testing.T) {
	s := newStore(t)
	s.Add(t, "tiny/latest", "model", "a")
	s.Add(t, "tiny/1B-q4", "model", "b")
	s.Write(t, "manifests/hf.co/owner/Repo/Q4_K_M", s.Manifest(t, "model", "c"))
	s.Add(t, "moved/latest", "model", "stale")
	s.Write(t, "manifests-v2/ollama.com/library/moved/latest", s.Manifest(t, "model", "d"))
	s.Write(t, "manifests-v2/host%3A5000/me/mine/latest", s.Manifest(t, "model", "e"))
	variant := s.Manifest(t, "model", "f")
	s.Write(t, ollamatest.BlobName(variant), variant)
	s.Write(t, "manifests-v2/ollama.com/me/list/latest", fmt.Sprintf(`{"manifests": [{"runner": "mlx", "digest": "sha256:%x"},
		{"runner": "llamacpp", "digest": "sha256:%[1]x"}, {"runner": "ggml", "digest": "sha256:%x"}]}`, sha256.Sum256(nil), sha256.Sum256([]byte(variant))))
	for name, want := range map[string]string{
		"tiny": "a", "tiny:latest": "a", "registry.ollama.ai/library/tiny": "a", "TINY:1b-Q4": "b", "hf.co/owner/Repo:Q4_K_M": "c",
		"moved": "d", "host:5000/me/mine": "e", "me/list": "f",
	} {
		if m, err := Open(t.Context(), name); err != nil || m.Weights[0].Path != filepath.Join(string(s), ollamatest.BlobName(want)) {
			t.Errorf("%s: %+v, %v", name, m, err)
		}
	}
}

func TestSettings(t *testing.T) {
	newStore(t).Add(t, "tiny/1b", "model", "a", "system", "Be brief.", "license", "One.", "license", "Two.", "projector", "b", "embed", "d", "adapter", "c",
		"params", `{"stop": ["<a>", "", "-b"], "temperature": 0, "num_ctx": 131072, "top_p": 0.9, "num_gpu": 1, "mirostat": 2}`)
	m, err := Open(t.Context(), "tiny:1b")
	if err != nil {
		t.Fatal(err)
	}
	if m.Name != "tiny:1b" || m.System != "Be brief." || m.License != "One.\nTwo." || len(m.Adapters) != 1 || m.Projector == nil ||
		strings.Join(m.Arguments, " ") != "-c 131072 -r <a> -r -b --temp 0 --top-p 0.9" ||
		!slices.Equal(m.Notes, []string{"Its embed layer is left out", "These parameters are left out: mirostat, num_gpu"}) {
		t.Errorf("%+v", m)
	}
}

func TestBadStoresAreRefused(t *testing.T) {
	s := newStore(t)
	if _, err := Open(t.Context(), "tiny"); err == nil || !strings.Contains(err.Error(), "set OLLAMA_MODELS") {
		t.Errorf("an empty store: %v", err)
	}
	s.Add(t, "mlx/latest", "tensor", "a")
	s.Add(t, "cloud/latest")
	s.Add(t, "params/latest", "model", "a", "params", `{"top_k": "many"}`)
	s.Add(t, "short/latest", "model", "short")
	s.Write(t, ollamatest.BlobName("short"), "s")
	s.Add(t, "changed/latest", "model", "a", "system", "old")
	s.Write(t, ollamatest.BlobName("old"), "new")
	s.Add(t, "gone/latest", "model", "gone")
	if err := os.Remove(filepath.Join(string(s), ollamatest.BlobName("gone"))); err != nil {
		t.Fatal(err)
	}
	s.Write(t, "manifests/ollama.com/library/cut/latest", `{"layers": [`)
	s.Write(t, "manifests/ollama.com/library/digest/latest", `{"config": {"digest": "../x"}}`)
	for name, want := range map[string]string{
		"absent": "which has changed, cloud", "../library/mlx": "not in Ollama's store", "": "not in Ollama's store",
		"mlx": "no GGUF weights", "cloud": "no GGUF weights", "params": "top_k has the unexpected value", "short": "is damaged",
		"changed": "is damaged", "gone": "fetches the model again", "cut": "is damaged", "digest": "malformed digest",
	} {
		if _, err := Open(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestChoiceOfTemplate(t *testing.T) {
	const plain, rich, theirs, beyondUs = "{{ messages }}", "{{ tools }}", "<{{ .Prompt }}>", "{{ toTypeScriptType . }}"
	for _, c := range []struct {
		model     Model
		own, want string // want is "" for the own one, or else in the template or the error
	}{
		{Model{template: theirs}, "", "last_exchange"},
		{Model{template: theirs}, plain, "last_exchange"},
		{Model{template: theirs}, rich, ""},
		{Model{template: "{{ .Prompt }}"}, plain, ""},
		{Model{template: "{{ .Prompt }}"}, "", "last_exchange"},
		{Model{template: beyondUs}, plain, ""},
		{Model{template: beyondUs}, "", "is not supported"},
		{Model{template: "{{ if }}"}, "", "missing value for if"},
		{Model{template: theirs, renderer: "novel"}, plain, ""},
		{Model{template: theirs, renderer: "novel"}, "", `renderer "novel"`},
		{Model{examples: []example{{"user", "Hi"}}}, rich, "'Hi'}] + messages[lead:] %}\n" + rich},
		{Model{}, "", ""},
	} {
		got, err := c.model.Template(c.own)
		if err != nil {
			got = err.Error()
		}
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v with %q: got %q, want %q", c.model, c.own, got, c.want)
		}
	}
}

// Package template has the tests of what a translation renders.
func FuzzTranslate(f *testing.F) {
	files, _ := filepath.Glob("testdata/*.gotmpl")
	for _, file := range files {
		source, _ := os.ReadFile(file)
		f.Add(string(source))
	}
	f.Add(`{{ define "a" }}{{ end }}{{ template "a" . }}{{ (1).Role | print }}`)
	f.Add(`{{ define "template" }}a{{ end }}`)
	f.Fuzz(func(t *testing.T, source string) {
		if jinja, err := Translate(source); err == nil && strings.Count(jinja, "{% if ") > strings.Count(jinja, "endif")+strings.Count(source, "if") {
			t.Errorf("an if is not closed in %s", jinja)
		}
	})
}
