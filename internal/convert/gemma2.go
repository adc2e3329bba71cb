package convert

import "slices"

const gemma2Defaults = `{` + gemmaDefaults + `, "max_position_embeddings":8192, "rope_theta":1e4, "num_hidden_layers":26, "vocab_size":256000,
	"sliding_window":4096, "query_pre_attn_scalar":256, "final_logit_softcapping":30, "attn_logit_softcapping":50}`

func gemma2(b *builder) {
	b.set("attn_logit_softcapping", b.beginAnyGemma())
	b.describeHeadWidth(b.HeadWidth, "")
	b.requireQueryScalar(46)
	b.require(slices.Equal(b.isLocal(2), periodic(b.Layers, 2)), "layer_types must give every other layer a window, from the first on")
	b.wholeRope("linear", "yarn")
	for _, l := range b.layers("layers") {
		l.gemmaNorms(plusOne)
		l.attention(traits{})
		l.feedForward(b.FeedForward)
	}
	b.endDecoder(plusOne)
}
