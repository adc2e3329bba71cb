package hub

import (
	"testing"

	"pgregory.net/rapid"
)

var references = map[string]Reference{
	"hf:o/r":                        {"o/r", "", "", ""},
	"hf://o/r/":                     {"o/r", "", "", ""},
	"hf:o/r@main:Q4_0":              {"o/r", "", "", "Q4_0"},
	"hf:o/r:Q4_0@v1.0":              {"o/r", "v1.0", "", "Q4_0"},
	"hf:o/r@a%2Fb/dir/x%20y.gguf":   {"o/r", "a/b", "dir/x%20y.gguf", ""},
	"hf:o/r@refs/pr/12/x.gguf":      {"o/r", "refs/pr/12", "x.gguf", ""},
	"hf:o/r/x.llamafile@small.gguf": {"o/r", "", "x.llamafile@small.gguf", ""},

	"hf.co/o/r:Q8_0":                                          {"o/r", "", "", "Q8_0"},
	"hf.co/o/r:latest":                                        {"o/r", "", "", ""},
	"hf:https://huggingface.co/o/r#use":                       {"o/r", "", "", ""},
	"https://huggingface.co/o/r/tree/step-1000":               {"o/r", "step-1000", "", ""},
	"https://huggingface.co/o/r/tree/main/Q4_K_M":             {"o/r", "", "Q4_K_M", ""},
	"https://huggingface.co/o/r/blob/refs%2Fpr%2F3/x%20.gguf": {"o/r", "refs/pr/3", "x .gguf", ""},
	"https://huggingface.co/o/r/resolve/v2/x.gguf?download=1": {"o/r", "v2", "x.gguf", ""},
	"https://huggingface.co/o/r?show_file_info=d%2Fx.gguf":    {"o/r", "", "d/x.gguf", ""},
}

func TestReferences(t *testing.T) {
	for text, want := range references {
		if got, err := ParseReference(text); got != want || err != nil || !IsReference(text) {
			t.Errorf("%s: got %#v, %v", text, got, err)
		}
	}
	for _, text := range []string{"hf:", "hf:tiny", "hf:../tiny", "hf:o/..", "hf:o/r?x", "hf:o/r@", "hf:o/r@..", "hf:o/r@%2E%2E", "hf:o/r@%", "hf:o/r@a:b@c", "o/r"} {
		_, err := ParseReference(text)
		wantError(t, err, "hf:OWNER/REPO")
	}
}

func TestWrittenReferencesReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Reference{
			Repository: "o/r", Revision: rapid.StringMatching(`[a-c/:@% é]{0,6}`).Draw(t, "revision"),
			Path: rapid.StringMatching(`([a-c:@% ]{1,4}(/[a-c@]+)?)?`).Draw(t, "path"), Tag: rapid.StringMatching(`[Q4_K]{0,4}`).Draw(t, "tag"),
		}
		if got, err := ParseReference(want.String()); got != want || err != nil {
			t.Fatalf("%s: got %#v, %v", want, got, err)
		}
	})
}

func FuzzParseReference(f *testing.F) {
	for text := range references {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ParseReference(text)
		if err != nil {
			return
		}
		if again, err := ParseReference(first.String()); err != nil || again.Repository != first.Repository || again.Revision != first.Revision {
			t.Errorf("%q gives %#v, and then %#v, %v", text, first, again, err)
		}
	})
}
