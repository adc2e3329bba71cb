package convert

import "math"

const qwen35Defaults = `{"max_position_embeddings":32768, "head_dim":256, "partial_rotary_factor":0.25, "full_attention_interval":4, "norm_topk_prob":true,
	"linear_conv_kernel_dim":4, "linear_key_head_dim":128, "linear_value_head_dim":128, "linear_num_key_heads":16, "linear_num_value_heads":32}`

// deltaNet is the shape of Qwen3.5's recurrent layers.
type deltaNet struct {
	Interval   uint32 `json:"full_attention_interval"`
	Kernel     uint32 `json:"linear_conv_kernel_dim"`
	KeyHeads   uint32 `json:"linear_num_key_heads"`
	KeyWidth   uint32 `json:"linear_key_head_dim"`
	ValueHeads uint32 `json:"linear_num_value_heads"`
	ValueWidth uint32 `json:"linear_value_head_dim"`
}

func qwen35(b *builder) {
	b.describeSections(11, 11, 10)
	b.qwenHybrid(deltaNet.add)
}

func qwen3Next(b *builder) { b.qwenHybrid(deltaNet.addGrouped) }

func (b *builder) qwenHybrid(addRecurrent func(deltaNet, layer)) {
	var d deltaNet
	b.read(&d)
	d.describe(b)
	b.beginQwen()
	b.describeHeadWidth(b.HeadWidth, "")
	b.partialRope("linear", "yarn")
	feedForward := b.qwenFeedForward()
	recurrent := append(b.isLocal(d.Interval), false) // The last is the head's.
	hasHead := b.qwenBlocks(func(l layer) {
		l.module("attn_norm", "input_layernorm", plusOne, b.Width)
		if recurrent[l.index] {
			addRecurrent(d, l.within("linear_attn."))
		} else {
			l.gatedAttention()
		}
		l.module("post_attention_norm", "post_attention_layernorm", plusOne, b.Width)
		feedForward(l)
	})
	if !hasHead {
		recurrent = recurrent[:len(recurrent)-1]
	}
	b.set("attention.recurrent_layers", recurrent)
	b.endDecoder(plusOne)
}

// gatedAttention has each head's gate after its query.
func (l layer) gatedAttention() {
	queries, keys := l.Heads*l.HeadWidth, l.KVHeads*l.HeadWidth
	l.module("attn_q", "self_attn.q_proj", traits{}, 2*queries, l.Width)
	l.module("attn_k", "self_attn.k_proj", traits{}, keys, l.Width)
	l.module("attn_v", "self_attn.v_proj", traits{}, keys, l.Width)
	l.module("attn_output", "self_attn.o_proj", traits{}, l.Width, queries)
	l.headNorms(plusOne)
}

func (d deltaNet) describe(b *builder) {
	b.check(checkSize("linear_num_key_heads", d.KeyHeads, maxHeads))
	b.check(checkSize("linear_num_value_heads", d.ValueHeads, maxHeads))
	b.check(checkSize("linear_key_head_dim", d.KeyWidth, maxHeadWidth))
	b.check(checkSize("linear_value_head_dim", d.ValueWidth, maxHeadWidth))
	b.require(d.ValueHeads%max(d.KeyHeads, 1) == 0, "%d value heads cannot share %d key heads", d.ValueHeads, d.KeyHeads)
	b.set("full_attention_interval", d.Interval)
	b.set("ssm.conv_kernel", d.Kernel)
	b.set("ssm.state_size", d.KeyWidth)
	b.set("ssm.group_count", d.KeyHeads)
	b.set("ssm.time_step_rank", d.ValueHeads)
	b.set("ssm.inner_size", d.ValueHeads*d.ValueWidth)
}

func (d deltaNet) add(l layer) {
	start, values := 2*d.KeyHeads*d.KeyWidth, d.ValueHeads*d.ValueWidth // Queries and keys come before the values.
	channels, heads := d.tiled(start, d.ValueWidth), d.tiled(0, 1)
	l.module("attn_qkv", "in_proj_qkv", traits{sourceRow: channels}, start+values, l.Width)
	l.module("attn_gate", "in_proj_z", traits{sourceRow: d.tiled(0, d.ValueWidth)}, values, l.Width)
	l.module("ssm_beta", "in_proj_b", traits{sourceRow: heads}, d.ValueHeads, l.Width)
	l.module("ssm_alpha", "in_proj_a", traits{sourceRow: heads}, d.ValueHeads, l.Width)
	l.module("ssm_conv1d", "conv1d", traits{sourceRow: channels, exact: true}, start+values, 1, d.Kernel)
	l.add("ssm_dt.bias", "dt_bias", traits{sourceRow: heads}, d.ValueHeads)
	l.add("ssm_a", "A_log", traits{sourceRow: heads, adjust: negatedExp}, d.ValueHeads)
	l.module("ssm_norm", "norm", traits{}, d.ValueWidth)
	l.module("ssm_out", "out_proj", traits{sourceColumn: d.tiled(0, d.ValueWidth)}, l.Width, values)
}

// addGrouped is Qwen3-Next's layer. Its value heads keep their order, and one matrix has,
// for each key head, the rows of a query, a key, its values and their gates.
func (d deltaNet) addGrouped(l layer) {
	keys, values := d.KeyHeads*d.KeyWidth, d.ValueHeads*d.ValueWidth
	own := values / max(d.KeyHeads, 1)
	period, rows := 2*d.KeyWidth+2*own, 2*keys+2*values
	query, key, value := runs(0, d.KeyWidth, period), runs(d.KeyWidth, d.KeyWidth, period), runs(2*d.KeyWidth, own, period)
	channels := func(row int) int {
		switch keys := int(keys); {
		case row < keys:
			return query.sourceRow(row)
		case row < 2*keys:
			return key.sourceRow(row - keys)
		default:
			return value.sourceRow(row - 2*keys)
		}
	}
	fused := l.take(l.from+"in_proj_qkvz.weight", rows, l.Width)
	l.putPart(l.to+"attn_qkv.weight", fused, traits{sourceRow: channels}, 2*keys+values, rows, l.Width)
	l.putPart(l.to+"attn_gate.weight", fused, runs(period-own, own, period), values, rows, l.Width)
	l.module("ssm_ba", "in_proj_ba", traits{}, 2*d.ValueHeads, l.Width)
	l.module("ssm_conv1d", "conv1d", traits{exact: true}, 2*keys+values, 1, d.Kernel)
	l.add("ssm_dt.bias", "dt_bias", traits{}, d.ValueHeads)
	l.add("ssm_a", "A_log", traits{adjust: negatedExp}, d.ValueHeads)
	l.module("ssm_norm", "norm", traits{}, d.ValueWidth)
	l.module("ssm_out", "out_proj", traits{}, l.Width, values)
}

// tiled finds the source of each index, where value heads of the given width
// begin at start. transformers keeps together those that share a key head; in
// GGUF value head h has key head h modulo their count.
func (d deltaNet) tiled(start, width uint32) func(int) int {
	return func(index int) int {
		if index < int(start) {
			return index
		}
		head, within := (uint32(index)-start)/width, (uint32(index)-start)%width
		grouped := head%d.KeyHeads*(d.ValueHeads/d.KeyHeads) + head/d.KeyHeads
		return int(start + grouped*width + within)
	}
}

func negatedExp(logarithm float32) float32 { return -float32(math.Exp(float64(logarithm))) }
