package runtime_test

import (
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/testkit/testmodel"
	"mkbundle/runtime"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		metadata gguf.Metadata
		defaults []string
		want     string
	}{
		{defaults: []string{"--server", "-c", "512", "--chat-template-file", "only-where-it-runs.jinja"}},
		{defaults: []string{"--cli", "-n", "5"}},
		{metadata: gguf.Metadata{"tokenizer.chat_template": "{% broken"}},
		{metadata: gguf.Metadata{"general.architecture": "mamba"}, want: "mamba"},
		{metadata: gguf.Metadata{"tokenizer.ggml.pre": "novel"}, want: "novel"},
		{defaults: []string{"--prot", "80"}, want: `unknown flag "--prot"`},
		{defaults: []string{"--help"}, want: "ever running"},
		{defaults: []string{"--chat-template", "{% broken"}, want: "template"},
	} {
		model := testmodel.Bytes(testmodel.Options{Metadata: c.metadata})
		for _, length := range []int{len(model), 64 << 10} {
			err := runtime.Check(model[:length], int64(len(model)), c.defaults)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%v with %q, from %d bytes: got %v, want %q", c.metadata, c.defaults, length, err, c.want)
			}
		}
	}
}
