package main

import (
	"strings"
	"testing"

	"mkbundle/internal/testkit/testmodel"
)

func TestAdviceSuitsTheModel(t *testing.T) {
	w := newWorkspace(t)
	w.write("embedder.gguf", testmodel.Bytes(testmodel.Options{Architecture: "bert"}))
	w.write("reranker.gguf", testmodel.Bytes(testmodel.Options{Architecture: "bert", Rerank: true}))
	for _, c := range [][2]string{
		{"create model.gguf -o chat.gguf", "chat.gguf chat\n"},
		{"create reranker.gguf -o rank.gguf", "rank.gguf --server\n"},
		{"create embedder.gguf -o embed.bin", "embed.bin embed -p Hello\n"},
		{"create embed.bin -o again.bin", "again.bin embed -p Hello\n"},
		{"create embed.bin -o again.gguf", "again.gguf embed -p Hello\n"},
	} {
		line, want := c[0], c[1]
		command := w.command(w.packer, words(line)...)
		if _, stdout, stderr := w.finish(command, command.Run()); !strings.HasSuffix(stdout+stderr, want) {
			t.Errorf("%s said %q, want it to end in %q", line, stdout+stderr, want)
		}
	}
	w.succeeds(w.path("embed.bin"), words("embed -p Hello")...)
}
