package convert

import "slices"

// An MTP head is one more block, which drafts. Only the first is kept, and only if it is whole.

// qwenHeadRoots may start the names of a Qwen model's head.
var qwenHeadRoots = []string{"mtp.", "model.mtp."}

// qwenHeadRoot returns the one that does, if the model has a head.
func (b *builder) qwenHeadRoot() (root string, found bool) {
	i := slices.IndexFunc(qwenHeadRoots, func(root string) bool { return b.has(root + "pre_fc_norm_hidden.weight") })
	return qwenHeadRoots[max(i, 0)], i >= 0
}

// qwenBlocks adds the model's blocks and then that of its head, and reports whether there is one.
func (b *builder) qwenBlocks(addBlock func(layer)) (hasHead bool) {
	for _, l := range b.layers("layers") {
		addBlock(l)
	}
	head := b.layer("layers", int(b.Layers))
	if head.from, hasHead = b.qwenHeadRoot(); !hasHead {
		return false
	}
	defer b.ignoreAll(head.from)
	return b.keepHead(func() {
		head.addHead(plusOne, "fc", "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
		addBlock(head.within("layers.0."))
	})
}

// numberedBlocks is qwenBlocks for DeepSeek and GLM, which number their heads on from the last layer.
// A head's table of tokens and its output matrix are copies of the model's, and are left out.
func (b *builder) numberedBlocks(addBlock func(layer)) {
	var c struct {
		Count uint32 `json:"num_nextn_predict_layers"`
	}
	b.read(&c)
	for _, l := range b.layers("layers") {
		addBlock(l)
	}
	for i := range int(min(max(c.Count, 1), maxLayers)) {
		head := b.layer("layers", int(b.Layers)+i)
		if !b.has(head.from + "eh_proj.weight") {
			continue
		}
		if i == 0 && b.has(head.from+"hnorm.weight") {
			b.keepHead(func() {
				head.addHead(traits{}, "eh_proj", "enorm", "hnorm", "shared_head.norm")
				addBlock(head)
			})
		}
		b.ignoreAll(head.from)
	}
}

// keepHead reports whether add could convert the head. The model is the same without one, so a failure is only a note.
func (b *builder) keepHead(add func()) bool {
	if b.err != nil {
		return false
	}
	before := len(b.tensors)
	if add(); b.err != nil {
		b.notef("The MTP head is left out, since %v", b.err)
		b.tensors, b.err = b.tensors[:before], nil
		return false
	}
	b.set("block_count", b.Layers+1)
	b.set("nextn_predict_layers", uint32(1))
	return true
}

// addHead adds what a head has besides its block.
func (l layer) addHead(norm traits, projection, tokenNorm, hiddenNorm, lastNorm string) {
	l.module("nextn.eh_proj", projection, traits{}, l.Width, 2*l.Width)
	l.module("nextn.enorm", tokenNorm, norm, l.Width)
	l.module("nextn.hnorm", hiddenNorm, norm, l.Width)
	l.module("nextn.shared_head_norm", lastNorm, norm, l.Width)
}
