package convert

const smolLM3Defaults = `{"max_position_embeddings":32768, "num_key_value_heads":4, "rope_theta":2e6, "tie_word_embeddings":true,
	"no_rope_layer_interval":4}`

func smolLM3(b *builder) {
	var c struct {
		Rotates  []int  `json:"no_rope_layers"` // 1 stands for RoPE, despite the name.
		Interval uint32 `json:"no_rope_layer_interval"`
		Slides   bool   `json:"use_sliding_window"`
	}
	b.read(&c)
	b.require(c.Rotates == nil || len(c.Rotates) >= int(b.Layers), "no_rope_layers lists %d layers of %d", len(c.Rotates), b.Layers)
	rotates := periodic(b.Layers, c.Interval)
	for i := range min(len(c.Rotates), len(rotates)) {
		rotates[i] = c.Rotates[i] != 0
	}
	b.beginLlama()
	b.describeUnusualHeadWidth()
	b.set("attention.rope_pattern", rotates)
	if c.Slides {
		b.endContextAtWindow()
	}
	for _, l := range b.layers("layers") {
		l.llamaBlock(neighbourPairs(int(b.HeadWidth)))
	}
	b.endDecoder(traits{})
}
