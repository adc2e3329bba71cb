//go:build full

package convert

import (
	"testing"

	"mkbundle/internal/hub"
)

func TestSmolLM2MatchesLlamaCpp(t *testing.T) {
	client, err := hub.FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	repository, err := client.Open(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		t.Fatal(err)
	}
	compareWithGolden(t, "smollm2", repository)
}
