package convert

import "slices"

const pixtralDefaults = `{"num_hidden_layers":24, "hidden_size":1024, "intermediate_size":4096, "num_attention_heads":16,
	"image_size":1024, "patch_size":16, "layer_norm_eps":1e-5, "hidden_act":"gelu"}`

func pixtralTower(b *towerBuilder) {
	c := struct {
		Merge uint32 `json:"spatial_merge_size"`
	}{2}
	b.read(&c)
	b.check(checkSize("spatial_merge_size", c.Merge, 1<<6))
	if !b.begin("pixtral") {
		return
	}
	v := b.vision
	b.require(v.Width%(4*v.Heads) == 0, "the tower's heads cannot be rotated by row and column")
	b.describeActivation()
	b.findRoot("patch_conv.weight", "vision_tower.", "model.vision_tower.")
	b.module("v.patch_embd", b.root+"patch_conv", b.unquantized(), v.Width, 3, v.PatchSize, v.PatchSize)
	b.module("v.pre_ln", b.root+"ln_pre", traits{}, v.Width)
	rotary := neighbourPairs(int(v.Width / v.Heads))
	for _, l := range b.blocks("transformer.layers") {
		l.module("ln1", "attention_norm", traits{}, v.Width)
		l.module("attn_q", "attention.q_proj", rotary, v.Width, v.Width)
		l.module("attn_k", "attention.k_proj", rotary, v.Width, v.Width)
		l.module("attn_v", "attention.v_proj", traits{}, v.Width, v.Width)
		l.module("attn_out", "attention.o_proj", traits{}, v.Width, v.Width)
		l.module("ln2", "ffn_norm", traits{}, v.Width)
		l.module("ffn_gate", "feed_forward.gate_proj", traits{}, v.FeedForward, v.Width)
		l.module("ffn_up", "feed_forward.up_proj", traits{}, v.FeedForward, v.Width)
		l.module("ffn_down", "feed_forward.down_proj", traits{}, v.Width, v.FeedForward)
	}
	projector := b.outer("multi_modal_projector.")
	if b.has(projector + "norm.weight") { // Mistral 3
		b.set("spatial_merge_size", c.Merge)
		b.module("mm.input_norm", projector+"norm", traits{}, v.Width)
		b.module("mm.patch_merger", projector+"patch_merger.merging_layer", b.unquantized(), v.Width, v.Width*c.Merge*c.Merge)
	}
	b.module("mm.1", projector+"linear_1", traits{}, b.Width, v.Width)
	b.module("mm.2", projector+"linear_2", traits{}, b.Width, b.Width)
	b.rowBreak()
}

// rowBreak copies the embedding of the token that ends a picture's rows.
func (b *towerBuilder) rowBreak() {
	const spelling = "[IMG_BREAK]"
	tokenizer, err := readTokenizer(b.files, b.config, nil)
	tokens, _ := tokenizer[tokenizerPrefix+"tokens"].([]string)
	id := slices.Index(tokens, spelling)
	if err != nil {
		b.fail("%w", err)
	} else if id < 0 {
		b.fail("the tokenizer has no %s", spelling)
	}
	b.findRoot("embed_tokens.weight", decoderRoots...)
	b.add("v.token_embd.img_break", b.root+"embed_tokens.weight", traits{}, b.Vocab, b.Width)
	b.reshape(b.Width)
	if row := b.last(); b.err == nil {
		row.offset += int64(id) * int64(row.kind.RowBytes(int(b.Width)))
	}
}
