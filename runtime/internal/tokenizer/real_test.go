//go:build full

package tokenizer

import (
	"testing"

	"mkbundle/internal/convert"
	"mkbundle/internal/gguf"
	"mkbundle/internal/hub"
	"mkbundle/internal/quant"
)

const smolLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

// published converts a real model's header, for which no weights are downloaded.
func published(t testing.TB, name string) (gguf.Metadata, *hub.Repository) {
	client, err := hub.FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	repository, err := client.Open(t.Context(), hub.Reference{Repository: name})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := convert.NewPlan(t.Context(), repository, convert.Options{Name: name, Type: quant.F16})
	if err != nil {
		t.Fatal(err)
	}
	file, err := gguf.ParseHeader(plan.Head, plan.Size)
	if err != nil {
		t.Fatal(err)
	}
	return file.Metadata, repository
}

func BenchmarkLoadSmolLM2(b *testing.B) {
	metadata, _ := published(b, smolLM2)
	for b.Loop() {
		mustLoad(b, metadata)
	}
}
