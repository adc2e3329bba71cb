//go:build full

package convert

import (
	"testing"

	"mkbundle/internal/hub"
	"mkbundle/internal/quant"
)

func openRepository(t *testing.T, name string) Folder {
	t.Helper()
	client, err := hub.FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	repository, err := client.Open(t.Context(), hub.Reference{Repository: name})
	if err != nil {
		t.Fatal(err)
	}
	return repository
}

func TestSmolLM2MatchesLlamaCpp(t *testing.T) {
	compareWithGolden(t, "smollm2", openRepository(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), quant.BF16, quant.Q8_0, quant.Q4_K, quant.Q5_K)
}

func TestMiniLMMatchesLlamaCpp(t *testing.T) {
	compareWithGolden(t, "minilm", openRepository(t, "sentence-transformers/all-MiniLM-L6-v2"), quant.F16, quant.Q8_0, quant.Q4_K)
}

func TestSmolVLMMatchesLlamaCpp(t *testing.T) {
	compareProjector(t, "smolvlm-projector", openRepository(t, "HuggingFaceTB/SmolVLM-256M-Instruct"))
}
