package convert

const gemma4TowerDefaults = `{"num_hidden_layers":16, "hidden_size":768, "intermediate_size":3072, "num_attention_heads":12, "head_dim":64,
	"patch_size":16, "position_embedding_size":10240, "pooling_kernel_size":3, "rms_norm_eps":1e-6, "hidden_activation":"gelu_pytorch_tanh"}`

func gemma4Tower(b *towerBuilder) {
	var c struct {
		HeadWidth   uint32  `json:"head_dim"`
		Positions   uint32  `json:"position_embedding_size"`
		Pool        uint32  `json:"pooling_kernel_size"`
		Epsilon     float32 `json:"rms_norm_eps"`
		Activation  string  `json:"hidden_activation"`
		Clamps      bool    `json:"use_clipped_linears"`
		Standardize bool    `json:"standardize"`
	}
	b.readVision(gemma4TowerDefaults, &c)
	v := &b.vision
	v.ImageSize, v.Epsilon, v.Activation = 224, c.Epsilon, c.Activation // Nothing uses the size, but readers want one.
	if !b.begin("gemma4v") {
		return
	}
	// llama.cpp's file may hold an audio encoder too, so it has a key for each.
	b.set("projector_type", b.metadata["clip.projector_type"])
	delete(b.metadata, "clip.projector_type")
	b.describeActivation()
	if c.Pool != 3 {
		b.set("projector.scale_factor", c.Pool)
	}
	b.findRoot("patch_embedder.input_proj.weight", "model.vision_tower.", "vision_tower.")

	// transformers has a patch pixel by pixel, and a convolution has it channel by channel.
	patches, pixels := b.unquantized(), int(v.PatchSize*v.PatchSize)
	patches.rowLength, patches.sourceColumn = 3*pixels, func(column int) int { return column%pixels*3 + column/pixels }
	b.add("v.patch_embd.weight", b.root+"patch_embedder.input_proj.weight", patches, v.Width, uint32(3*pixels))
	b.reshape(v.Width, 3, v.PatchSize, v.PatchSize)
	b.add("v.position_embd.weight", b.root+"patch_embedder.position_embedding_table", traits{exact: true}, 2, c.Positions, v.Width)

	for _, l := range b.blocks("encoder.layers") {
		product := func(name, source string, rows, columns uint32) {
			l.module(name, source+".linear", traits{}, rows, columns)
			for _, limit := range []string{".input_min", ".input_max", ".output_min", ".output_max"} {
				if c.Clamps {
					l.add(name+limit, source+limit, traits{})
					l.reshape(1)
				}
			}
		}
		l.module("ln1", "input_layernorm", traits{}, v.Width)
		for _, name := range []string{"q", "k", "v"} {
			product("attn_"+name, "self_attn."+name+"_proj", v.Heads*c.HeadWidth, v.Width)
		}
		l.module("attn_q_norm", "self_attn.q_norm", traits{}, c.HeadWidth)
		l.module("attn_k_norm", "self_attn.k_norm", traits{}, c.HeadWidth)
		product("attn_out", "self_attn.o_proj", v.Width, v.Heads*c.HeadWidth)
		l.module("attn_post_norm", "post_attention_layernorm", traits{}, v.Width)
		l.module("ln2", "pre_feedforward_layernorm", traits{}, v.Width)
		product("ffn_gate", "mlp.gate_proj", v.FeedForward, v.Width)
		product("ffn_up", "mlp.up_proj", v.FeedForward, v.Width)
		product("ffn_down", "mlp.down_proj", v.Width, v.FeedForward)
		l.module("ffn_post_norm", "post_feedforward_layernorm", traits{}, v.Width)
	}
	if c.Standardize {
		b.add("v.std_bias", b.root+"std_bias", traits{}, v.Width)
		b.add("v.std_scale", b.root+"std_scale", traits{}, v.Width)
	}
	b.module("mm.input_projection", b.outer("embed_vision.embedding_projection"), traits{}, b.Width, v.Width)
}
