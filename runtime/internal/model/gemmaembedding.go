package model

// gemmaEmbedding is EmbeddingGemma: gemma3 attending both ways, and two dense layers.
func gemmaEmbedding(b *builder) {
	b.model.Bidirectional = true
	if !b.has("dense_2.weight") {
		b.fail("this EmbeddingGemma was converted without its dense layers (dense_2.weight) and would give wrong vectors; pack it from its safetensors")
	}
	x := b.norm(gemma3Layers(b, b.twoSidedWindow()), "output_norm")
	b.ignore("output")
	b.result(x, b.pooling(MeanPooling))
}
