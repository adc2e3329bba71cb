//go:build full

package tokenizer

import (
	"testing"

	"mkbundle/internal/convert"
	"mkbundle/internal/gguf"
	"mkbundle/internal/hub"
	"mkbundle/internal/quant"
)

// smolLM2 converts the real model's header, for which no weights are downloaded.
func smolLM2(t testing.TB) gguf.Metadata {
	client, err := hub.FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	repository, err := client.Open(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := convert.NewPlan(t.Context(), repository, convert.Options{Name: "SmolLM2", Type: quant.F16})
	if err != nil {
		t.Fatal(err)
	}
	file, err := gguf.ParseHeader(plan.Head, plan.Size)
	if err != nil {
		t.Fatal(err)
	}
	return file.Metadata
}

func TestSmolLM2MatchesHuggingFace(t *testing.T) {
	checkIDs(t, smolLM2(t), readGolden[[][]int32](t, "smollm2"))
}

func BenchmarkLoadSmolLM2(b *testing.B) {
	metadata := smolLM2(b)
	for b.Loop() {
		mustLoad(b, metadata)
	}
}
