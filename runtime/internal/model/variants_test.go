package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Each change gives another file of the same model, which must give the same answers.
func TestOtherLayoutsGiveTheSameAnswers(t *testing.T) {
	device := newCPU(t)
	for _, c := range []struct {
		golden, layout string
		changes        []change
	}{
		{"qwen3", "fused", []change{fuse("attn_qkv.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight")}},
		{"gemma4", "fused", []change{fuse("attn_qkv.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight")}},
		{"qwen35", "fused attention", []change{fuse("attn_qkv.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight")}},
		{"bert", "fused, with separate biases", []change{fuse("attn_qkv.weight", "attn_q.weight", "attn_k.weight", "attn_v.weight")}},
		{"qwen35", "separate", []change{split("attn_qkv_gate", 128, "attn_qkv", "attn_gate"), split("ssm_beta_alpha", 4, "ssm_beta", "ssm_alpha")}},
		{"gemma4-moe", "separate experts", []change{split("ffn_gate_up_exps", 32, "ffn_gate_exps", "ffn_up_exps")}},
		{"gpt-oss", "fused experts", []change{
			fuse("ffn_gate_up_exps.weight", "ffn_gate_exps.weight", "ffn_up_exps.weight"),
			fuse("ffn_gate_up_exps.bias", "ffn_gate_exps.bias", "ffn_up_exps.bias"),
		}},
		{"qwen2", "scaled", []change{scaled("attn_qkv", "attn_output", "ffn_gate", "ffn_up", "ffn_down")}},
		{"gpt-oss", "scaled", []change{scaled("attn_q", "attn_v", "output", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")}},
		{"qwen35moe", "scaled", []change{scaled("attn_qkv", "ssm_out", "ffn_gate_up_exps", "ffn_up_shexp")}},
		{"qwen35", "a draft layer", []change{
			setKey("block_count", 5), setKey("nextn_predict_layers", 1), setKey("attention.recurrent_layers", nil),
			addTensor("blk.4.nextn.enorm.weight", 64), addTensor("blk.4.attn_norm.weight", 64),
		}},
		{"gemma4", "leftovers in shared layers", []change{
			addTensor("blk.4.attn_k.weight", 64, 32), addTensor("blk.4.attn_v.weight", 64, 32), addTensor("blk.5.attn_k_norm.weight", 32),
		}},
		{"qwen3next", "the first files", []change{groupDeltaInputs}},
		{"deepseek3", "the first files", []change{
			joinLatentMaps, setKey("attention.head_count_kv", 4), setKey("attention.key_length", 32), setKey("attention.value_length", 16),
			setKey("attention.key_length_mla", nil), setKey("attention.value_length_mla", nil),
		}},
		{"glm4", "reordered for M-RoPE", []change{setKey("rope.dimension_sections", []int32{2, 3, 3, 0}), pairsToHalves("attn_q"), pairsToHalves("attn_k")}},
		{"gpt-oss", "early metadata", []change{setKey("rope.scaling.yarn_truncate", nil)}},
		{"qwen2", "vLLM's attn_factor, as in DeepSeek-R1-0528-Qwen3", []change{setKey("rope.scaling.yarn_attn_factor", 0.87824886)}},
		{"qwen2", "transformers' attention_factor", []change{setKey("rope.scaling.yarn_attn_factor", 2*1.1386294), setKey("rope.scaling.attn_factor", 0.5)}},
		{"qwen3", "scaling that is all zeros", []change{setKey("rope.scaling.type", "yarn"), setKey("rope.scaling.factor", 0.0), setKey("rope.scaling.original_context_length", 0)}},
		{"llama", "features that are off", []change{
			setKey("expert_count", 0), setKey("logit_scale", 1.0), setKey("attention.max_alibi_bias", 0.0), setKey("attention.causal", true),
		}},
	} {
		t.Run(c.golden+"/"+c.layout, func(t *testing.T) {
			g := readGolden(c.golden)
			g.check(t, c.layout, g.answer(t, g.load(t, g.changed(c.changes...)), device, cached))
		})
	}
}

// A change edits a file. Those that look for tensors panic if they find none.
type change func(*gguf.File)

func (g *golden) changed(changes ...change) *gguf.File {
	f := g.file()
	for _, c := range changes {
		c(f)
	}
	return f
}

// setKey sets a key of the architecture, or with nil removes it.
func setKey(name string, value any) change {
	return func(f *gguf.File) {
		key := fmt.Sprint(f.Metadata["general.architecture"], ".", name)
		if f.Metadata[key] = value; value == nil {
			delete(f.Metadata, key)
		}
	}
}

func addTensor(name string, shape ...int) change {
	return func(f *gguf.File) { f.Tensors = append(f.Tensors, recipe{Shape: shape}.tensor(name)) }
}

func removeTensor(name string) change { return func(f *gguf.File) { take(f, name) } }

func take(f *gguf.File, name string) gguf.Tensor {
	i := slices.IndexFunc(f.Tensors, func(t gguf.Tensor) bool { return t.Name == name })
	t := f.Tensors[i]
	f.Tensors = slices.Delete(f.Tensors, i, i+1)
	t.Shape = slices.Clone(t.Shape)
	return t
}

// prefixesOf returns "blk.0." and so on for the layers that have a tensor, or "" if it is outside them.
func prefixesOf(f *gguf.File, name string) (prefixes []string) {
	for _, t := range f.Tensors {
		if layerPrefix.ReplaceAllString(t.Name, "") == name {
			prefixes = append(prefixes, strings.TrimSuffix(t.Name, name))
		}
	}
	if prefixes == nil {
		panic("no tensor is named " + name)
	}
	return prefixes
}

// expertsOf returns the number of experts in a tensor, or 1.
func expertsOf(t gguf.Tensor) int {
	if strings.Contains(t.Name, "_exps") {
		return t.Shape[len(t.Shape)-1]
	}
	return 1
}

// fuse joins the rows of tensors, expert by expert, in the layers that have the last of them.
func fuse(name string, parts ...string) change {
	return func(f *gguf.File) {
		rows := 1 // the dimension that counts them
		if strings.HasSuffix(name, ".bias") {
			rows = 0
		}
		for _, prefix := range prefixesOf(f, parts[len(parts)-1]) {
			whole := take(f, prefix+parts[0])
			experts := slices.Collect(slices.Chunk(whole.Data, len(whole.Data)/expertsOf(whole)))
			for _, part := range parts[1:] {
				t := take(f, prefix+part)
				whole.Shape[rows] += t.Shape[rows]
				for e, size := 0, len(t.Data)/len(experts); e < len(experts); e++ {
					experts[e] = append(experts[e], t.Data[e*size:(e+1)*size]...)
				}
			}
			whole.Name, whole.Data = prefix+name, slices.Concat(experts...)
			f.Tensors = append(f.Tensors, whole)
		}
	}
}

// split cuts a matrix, or each expert's, after that many rows.
func split(name string, rows int, first, second string) change {
	return func(f *gguf.File) {
		for _, prefix := range prefixesOf(f, name+".weight") {
			whole := take(f, prefix+name+".weight")
			a := gguf.Tensor{Name: prefix + first + ".weight", Type: whole.Type, Shape: slices.Clone(whole.Shape)}
			b := gguf.Tensor{Name: prefix + second + ".weight", Type: whole.Type, Shape: slices.Clone(whole.Shape)}
			a.Shape[1], b.Shape[1] = rows, whole.Shape[1]-rows
			cut := rows * whole.Type.RowBytes(whole.Shape[0])
			for expert := range slices.Chunk(whole.Data, len(whole.Data)/expertsOf(whole)) {
				a.Data, b.Data = append(a.Data, expert[:cut]...), append(b.Data, expert[cut:]...)
			}
			f.Tensors = append(f.Tensors, a, b)
		}
	}
}

// scaled divides matrices by a factor, another for each expert, and keeps the factor beside them.
func scaled(names ...string) change {
	return func(f *gguf.File) {
		for _, name := range names {
			for _, prefix := range prefixesOf(f, name+".weight") {
				t := take(f, prefix+name+".weight")
				factors, values := []float32{4, 0.5, 2, 0.25}[:expertsOf(t)], make([]float32, t.Values())
				quant.Decode(t.Type, values, t.Data)
				for i := range values {
					values[i] /= factors[i*len(factors)/len(values)]
				}
				scale := recipe{Shape: []int{len(factors)}, Values: factors}
				f.Tensors = append(f.Tensors, filled(t, values), scale.tensor(prefix+name+".scale"), scale.tensor(prefix+name+".input_scale"))
			}
		}
	}
}
