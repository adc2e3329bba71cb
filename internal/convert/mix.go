package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Types returns the weight types that a model can be converted to. Each stands
// for llama-quantize's mix, in which most matrices have that type.
func Types() []quant.Type {
	return []quant.Type{quant.F16, quant.BF16, quant.Q8_0, quant.Q6_K, quant.Q5_K, quant.Q4_K, quant.Q4_0}
}

// MixName returns what users call the mix that one of Types stands for.
func MixName(t quant.Type) string {
	if t == quant.Q4_K || t == quant.Q5_K {
		return strings.ToLower(t.String()) + "_m"
	}
	return strings.ToLower(t.String())
}

// fileTypes holds llama.cpp's numbers for general.file_type.
var fileTypes = map[quant.Type]uint32{quant.F16: 1, quant.Q4_0: 2, quant.Q8_0: 7, quant.Q4_K: 15, quant.Q5_K: 17, quant.Q6_K: 18, quant.BF16: 32}

// mxfp4FileType is that of floats beside experts in MXFP4.
const mxfp4FileType = uint32(38)

// mix gives more bits to the matrices that lose most by few.
type mix struct {
	base quant.Type
	// output names the tensors that give the logits.
	output []string
	// values and downs list the value and down projections, by depth.
	values, downs   []string
	layers, experts int
	// narrowValues says that the value projections are a very small part of the model.
	narrowValues bool
}

// chooseTypes sets the type of each matrix, and that of the file.
func chooseTypes(tensors []tensor, base quant.Type, metadata gguf.Metadata) {
	m := mix{base: base, output: []string{embeddingTensor, "per_layer_token_embd.weight"}}
	architecture, _ := metadata.String("general.architecture")
	m.layers, _ = metadata.Int(architecture + ".block_count")
	m.experts, _ = metadata.Int(architecture + ".expert_count")
	heads, _ := metadata.Int(architecture + ".attention.head_count")
	kvHeads, _ := metadata.Int(architecture + ".attention.head_count_kv")
	m.narrowValues = m.layers == 80 && (architecture == "qwen2" || architecture == "llama" && kvHeads < heads)
	for _, t := range tensors {
		switch {
		case !t.isMixed():
		case t.Name == outputTensor:
			m.output = []string{t.Name}
		case t.is("attn_v", "attn_qkv", "attn_qkv_gate", "attn_kv_b"):
			m.values = append(m.values, t.Name)
		case t.is("ffn_down", "ffn_down_exps", "ffn_down_shexp"):
			m.downs = append(m.downs, t.Name)
		}
	}
	slices.SortStableFunc(m.values, byDepth)
	slices.SortStableFunc(m.downs, byDepth)
	metadata["general.file_type"] = fileTypes[base]
	for i := range tensors {
		switch t := &tensors[i]; {
		case isMXFP4Experts(t.Name, t.kind):
			if t.Type = t.kind; !base.Quantized() {
				metadata["general.file_type"] = mxfp4FileType
			}
		case t.isMixed():
			t.Type = fitting(m.wanted(t), t.Shape[0])
		}
	}
}

// isMXFP4Experts holds for weights that were trained in that type, which no other would improve.
func isMXFP4Experts(name string, kind quant.Type) bool {
	return kind == quant.MXFP4 && strings.HasSuffix(name, "_exps.weight")
}

// is holds for the matrices of a layer's named modules.
func (t *tensor) is(modules ...string) bool {
	return slices.ContainsFunc(modules, func(module string) bool { return strings.HasSuffix(t.Name, "."+module+".weight") })
}

// isMixed holds for the tensors whose type a mix chooses.
func (t *tensor) isMixed() bool { return len(t.Shape) > 1 && !t.exact }

func depth(name string) (layer int) {
	_, _ = fmt.Sscanf(name, "blk.%d.", &layer) // It stays zero outside the layers.
	return layer
}

func byDepth(a, b string) int { return cmp.Compare(depth(a), depth(b)) }

func (m mix) wanted(t *tensor) quant.Type {
	value, down := slices.Index(m.values, t.Name), slices.Index(m.downs, t.Name)
	if down >= 0 && m.experts > 1 {
		down = depth(t.Name)
	}
	isMixtral := m.experts == 8 // Its attention is a very small part of it.
	switch {
	case !m.base.Quantized() || m.base == quant.Q8_0:
		return m.base
	case t.delicate:
		return t.kind
	case slices.Contains(m.output, t.Name):
		return quant.Q6_K
	case isMixtral && (value >= 0 || t.is("attn_k")):
		return quant.Q8_0
	case m.base == quant.Q4_0:
		return m.base
	case favoured(value, len(m.values)), favoured(down, m.layers):
		return quant.Q6_K
	case m.base == quant.Q4_K && (m.narrowValues && value >= 0 || isMixtral && t.is("attn_output")):
		return quant.Q5_K
	}
	return m.base
}

// favoured holds for the first and last eighth of n places, and every third between.
func favoured(i, n int) bool { return i >= 0 && (i < n/8 || i >= 7*n/8 || (i-n/8)%3 == 2) }

// fitting returns a type at least as good whose blocks divide a row.
func fitting(t quant.Type, rowLength int) quant.Type {
	switch {
	case rowLength%t.BlockValues() == 0:
		return t
	case t == quant.Q4_K:
		return fitting(quant.Q5_0, rowLength)
	case t == quant.Q5_K:
		return fitting(quant.Q5_1, rowLength)
	case t == quant.Q6_K:
		return fitting(quant.Q8_0, rowLength)
	}
	return quant.F16
}
