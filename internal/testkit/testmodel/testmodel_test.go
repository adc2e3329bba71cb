package testmodel

import (
	"bytes"
	"slices"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

func TestSeedDecidesTheBytes(t *testing.T) {
	o := Options{Type: quant.Q4_0}
	first, again := Bytes(o), Bytes(o)
	o.Seed++
	if !bytes.Equal(first, again) || bytes.Equal(first, Bytes(o)) {
		t.Error("equal seeds must give equal models, and others different ones")
	}
}

func TestEveryTypeUsesEveryType(t *testing.T) {
	tensors := File(Options{TypeOf: EveryType, Layers: 5}).Tensors
	for _, want := range quant.Types() {
		if !slices.ContainsFunc(tensors, func(t gguf.Tensor) bool { return t.Type == want && len(t.Shape) == 2 }) {
			t.Errorf("no matrix is %s", want)
		}
	}
}

func TestOptionsShapeTheFile(t *testing.T) {
	file := File(Options{
		Width: 64, Vocab: 3000, TiedOutput: true, RopeFrequencies: true, RopeScaling: "yarn", SentencePiece: true,
		Metadata: gguf.Metadata{"general.name": nil},
	})
	_, hasOutput := file.Tensor("output.weight")
	_, hasFrequencies := file.Tensor("rope_freqs.weight")
	original, _ := file.Metadata.Int("llama.rope.scaling.original_context_length")
	if hasOutput || !hasFrequencies || original != 512 || file.Metadata.Has("general.name") {
		t.Errorf("output %v, frequencies %v, original context %d", hasOutput, hasFrequencies, original)
	}
	tokens, _ := file.Metadata.Strings("tokenizer.ggml.tokens")
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(tokens)))); distinct != 3000 {
		t.Errorf("%d distinct tokens", distinct)
	}
}

// The published file has 8.03 billion weights in 4.58 GiB.
func TestLlama8BHasTheRealSize(t *testing.T) {
	var values, size int
	m, err := Llama8B().describe()
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range m.weights {
		values, size = values+w.Values(), size+w.Bytes()
	}
	if values/1e7 != 803 || (size*100+1<<29)>>30 != 458 {
		t.Errorf("%d weights in %d bytes", values, size)
	}
}
