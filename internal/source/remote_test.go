package source

import (
	"bytes"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
)

func TestPickingAFile(t *testing.T) {
	const many = "a-imatrix-Q4_K_M.gguf mmproj-F16.gguf t-BF16.gguf t-IQ4_XS.gguf t-Q4_K_M.gguf t-Q8_0.gguf t-UD-Q4_K_XL.gguf t.f16.gguf"
	for _, c := range []struct{ files, tag, want, refusal string }{
		{files: many, want: "t-Q4_K_M.gguf"},
		{files: many, tag: ":q8_0", want: "t-Q8_0.gguf"},
		{files: many, tag: ":F16", want: "t.f16.gguf"},
		{files: many, tag: ":Q4_K_XL", want: "t-UD-Q4_K_XL.gguf"},
		{files: many, tag: ":UD-Q4_K_XL", want: "t-UD-Q4_K_XL.gguf"},
		{files: many, tag: ":Q4_K", refusal: `no GGUF file tagged "Q4_K"; it has t-BF16.gguf, t-IQ4_XS.gguf`},
		{files: many, tag: ":.*", refusal: "no GGUF file tagged"},
		{files: "t-F16.gguf t-Q8_0.gguf", want: "t-Q8_0.gguf"},
		{files: "mmproj.gguf t.gguf", want: "t.gguf"},
		{files: "t-F16.gguf t-Q4_0.gguf", refusal: "several GGUF files"},
		{files: "model.safetensors t-Q4_0.gguf", tag: ":Q4_0", want: "t-Q4_0.gguf"},
		{files: "model.safetensors", tag: ":Q4_0", refusal: "--quant"},
		{files: "README.md", refusal: "neither"},
	} {
		files := map[string][]byte{}
		for name := range strings.FieldsSeq(c.files) {
			files[name] = encode(t, gguf.Metadata{"general.name": name}, "a")
		}
		serve(t, files)
		got, err := load(t, "hf:owner/tiny"+c.tag)
		if !bytes.Equal(got, files[c.want]) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q of %s: got %q, %v; want %s%s", c.tag, c.files, got, err, c.want, c.refusal)
		}
	}
}
