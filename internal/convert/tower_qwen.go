package convert

import (
	"fmt"
	"math"
	"slices"
)

const qwenTowerDefaults = `{"depth":27, "hidden_size":1152, "intermediate_size":4304, "num_heads":16, "patch_size":16,
	"spatial_merge_size":2, "num_position_embeddings":2304, "layer_norm_eps":1e-6, "hidden_act":"gelu_pytorch_tanh"}`

func qwenTower(b *towerBuilder) {
	var c struct {
		Layers    uint32 `json:"depth"`
		Heads     uint32 `json:"num_heads"`
		Merge     uint32 `json:"spatial_merge_size"`
		Positions uint32 `json:"num_position_embeddings"`
		Deepstack []int  `json:"deepstack_visual_indexes"`
	}
	b.readVision(qwenTowerDefaults, &c)
	v := &b.vision
	v.Layers, v.Heads, v.ImageSize = c.Layers, c.Heads, uint32(math.Sqrt(float64(c.Positions)))*v.PatchSize
	b.check(checkSize("spatial_merge_size", c.Merge, 1<<6))
	b.require(slices.IsSorted(c.Deepstack), "deepstack_visual_indexes must ascend")
	if !b.begin("qwen3vl_merger") {
		return
	}
	b.describeActivation()
	b.set("spatial_merge_size", c.Merge)
	b.findRoot("pos_embed.weight", "model.visual.", "visual.")
	b.qwenPatches()
	b.module("v.position_embd", b.root+"pos_embed", traits{exact: true}, c.Positions, v.Width)

	merged := v.Width * c.Merge * c.Merge
	isDeepstack := make([]bool, v.Layers)
	for _, l := range b.blocks("blocks") {
		l.module("ln1", "norm1", traits{}, v.Width)
		l.module("attn_qkv", "attn.qkv", traits{}, 3*v.Width, v.Width)
		l.module("attn_out", "attn.proj", traits{}, v.Width, v.Width)
		l.module("ln2", "norm2", traits{}, v.Width)
		l.module("ffn_up", "mlp.linear_fc1", traits{}, v.FeedForward, v.Width)
		l.module("ffn_down", "mlp.linear_fc2", traits{}, v.Width, v.FeedForward)
		if i := slices.Index(c.Deepstack, l.index); i >= 0 {
			isDeepstack[l.index] = true
			l.to, l.from = fmt.Sprintf("v.deepstack.%d.", l.index), fmt.Sprintf("%sdeepstack_merger_list.%d.", b.root, i)
			l.module("norm", "norm", traits{}, merged)
			l.module("fc1", "linear_fc1", traits{}, merged, merged)
			l.module("fc2", "linear_fc2", traits{}, b.Width, merged)
		}
	}
	b.set("is_deepstack_layers", isDeepstack)
	b.module("v.post_ln", b.root+"merger.norm", traits{}, v.Width)
	b.module("mm.0", b.root+"merger.linear_fc1", traits{}, merged, merged)
	b.module("mm.2", b.root+"merger.linear_fc2", traits{}, b.Width, merged)
}

// qwenPatches parts the convolution over two frames into one for each.
func (b *towerBuilder) qwenPatches() {
	v, source := b.vision, b.root+"patch_embed.proj.weight"
	both := b.unused[source]
	for frame, name := range []string{"v.patch_embd.weight", "v.patch_embd.weight.1"} {
		t := b.unquantized()
		t.rowLength, t.sourceRow = int(v.PatchSize*v.PatchSize), func(row int) int { return 2*row + frame }
		if frame > 0 {
			b.unused[source] = both
		}
		b.add(name, source, t, v.Width, 3, 2, v.PatchSize, v.PatchSize)
		b.reshape(v.Width, 3, v.PatchSize, v.PatchSize)
	}
	b.add("v.patch_embd.bias", b.root+"patch_embed.proj.bias", traits{}, v.Width)
}
