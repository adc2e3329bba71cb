package main

import (
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/internal/testkit/testmodel"
)

func TestAFileInOllamasDialectPacksAndRuns(t *testing.T) {
	w := newWorkspace(t)
	options := testmodel.Options{Architecture: "gemma3", Width: 64}
	w.write("standard.gguf", testmodel.Bytes(options))
	f := testmodel.File(options)
	f.Metadata["gemma3.rope.global.freq_base"] = f.Metadata["gemma3.rope.freq_base"]
	delete(f.Metadata, "gemma3.rope.freq_base")
	f.Tensors = append(f.Tensors, gguf.Tensor{Name: "v.post_layernorm.bias", Type: quant.F32, Shape: []int{8}, Data: make([]byte, 32)})
	blob, err := f.Encode()
	if err != nil {
		t.Fatal(err)
	}
	w.write("sha256-0123abcd", blob)
	w.succeeds(w.packer, words("create sha256-0123abcd -o blob.bin")...)
	const complete = " -p Hello -n 16 --temp 0 --ignore-eos"
	got, want := w.succeeds(w.path("blob.bin"), words(complete)...), w.succeeds(w.packer, words("run standard.gguf"+complete)...)
	if got != want || got == "" {
		t.Errorf("got %q, want %q", got, want)
	}
}
