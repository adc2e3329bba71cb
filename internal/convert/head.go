package convert

import "slices"

// An MTP head is one more block, which drafts. Only the first is kept, and only if it is whole.

// qwenHeadRoot returns what starts the names of a Qwen model's head, if it has one.
func (b *builder) qwenHeadRoot() (root string, found bool) {
	roots := []string{"mtp.", "model.mtp."}
	i := slices.IndexFunc(roots, func(root string) bool { return b.has(root + "pre_fc_norm_hidden.weight") })
	return roots[max(i, 0)], i >= 0
}

// qwenLayers returns the model's layers, and after them that of its head.
func (b *builder) qwenLayers() []layer {
	root, found := b.qwenHeadRoot()
	if !found {
		return b.layers("layers")
	}
	head := b.layer("layers", int(b.Layers))
	head.from = root
	head.addHead(plusOne, "fc", "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
	return append(b.layers("layers"), head.within("layers.0."))
}

// numberedLayers is qwenLayers for DeepSeek and GLM, which number their heads on from the last layer.
// A head's table of tokens and its output matrix are copies of the model's, and are left out.
func (b *builder) numberedLayers() []layer {
	var c struct {
		Count uint32 `json:"num_nextn_predict_layers"`
	}
	b.read(&c)
	layers := b.layers("layers")
	for i := range int(min(max(c.Count, 1), maxLayers)) {
		switch head := b.layer("layers", int(b.Layers)+i); {
		case i == 0 && b.has(head.from+"hnorm.weight"):
			head.addHead(traits{}, "eh_proj", "enorm", "hnorm", "shared_head.norm")
			b.ignoreAll(head.from + "embed_tokens.")
			b.ignoreAll(head.from + "shared_head.head.")
			layers = append(layers, head)
		case b.has(head.from + "eh_proj.weight"):
			b.ignoreAll(head.from)
		}
	}
	return layers
}

// addHead adds what a head has besides its block.
func (l layer) addHead(norm traits, projection, tokenNorm, hiddenNorm, lastNorm string) {
	l.set("block_count", l.Layers+1)
	l.set("nextn_predict_layers", uint32(1))
	l.module("nextn.eh_proj", projection, traits{}, l.Width, 2*l.Width)
	l.module("nextn.enorm", tokenNorm, norm, l.Width)
	l.module("nextn.hnorm", hiddenNorm, norm, l.Width)
	l.module("nextn.shared_head_norm", lastNorm, norm, l.Width)
}
