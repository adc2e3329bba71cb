package source

import (
	"strings"
	"testing"
)

func TestPickProjector(t *testing.T) {
	const usual = "README.md mmproj-t-BF16.gguf mmproj-t-Q8_0.gguf mmproj-t-f16.gguf t-Q4_K_M.gguf"
	for _, c := range []struct{ files, model, want string }{
		{usual, "t-Q4_K_M.gguf", "mmproj-t-Q8_0.gguf"},
		{usual, "t-BF16.gguf", "mmproj-t-f16.gguf"},
		{usual, "Q6_K/t-00001-of-00002.gguf", "mmproj-t-Q8_0.gguf"},
		{usual, "mmproj-t-f16.gguf", ""},
		{usual + " old/t.MMPROJ.gguf", "old/t.gguf", "old/t.MMPROJ.gguf"},
		{"t.gguf mmproj.txt", "t.gguf", ""},
	} {
		if got := pickProjector(strings.Fields(c.files), c.model); got != c.want {
			t.Errorf("for %s among %s: got %q, want %q", c.model, c.files, got, c.want)
		}
	}
}
