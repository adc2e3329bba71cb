package testmodel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Q4KM is a TypeOf with the mix of llama-quantize's Q4_K_M.
func Q4KM(name string, layer, layers int) quant.Type {
	sensitive := strings.Contains(name, "attn_v") || strings.Contains(name, "ffn_down")
	favoured := layer < layers/8 || layer >= 7*layers/8 || (layer-layers/8)%3 == 2
	if name == "output.weight" || sensitive && favoured {
		return quant.Q6_K
	}
	return quant.Q4_K
}

// EveryType is a TypeOf that uses all supported types in any five layers in a row.
func EveryType(name string, layer, _ int) quant.Type {
	types := quant.Types()
	for i, matrix := range layerMatrices {
		if strings.HasSuffix(name, "."+matrix+".weight") {
			return types[(layer*len(layerMatrices)+i)%len(types)]
		}
	}
	return types[int(crc32.ChecksumIEEE([]byte(name)))%len(types)]
}

var layerMatrices = []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}

// weight is a tensor and the way to fill it.
type weight struct {
	gguf.Tensor
	deviation float32                             // of a matrix
	value     func(rng *rand.Rand, i int) float32 // of a vector
}

// gains are how much the matrices multiply the size of their input, where that is not 1. They make attention pick
// out a few tokens, let the layers outweigh the embedding, and spread the logits, so that output depends on context.
var gains = map[string]float64{
	"token_embd": 2, "output": 2, "cls.output": 4, "attn_q": 1.25, "attn_k": 1.25, "ffn_gate_inp": 2,
	"attn_output": 0.5, "ssm_out": 0.5, "ffn_down": 0.5, "ffn_down_exps": 0.5, "ffn_down_shexp": 0.5,
}

// unquantized are the matrices that stay F32.
var unquantized = []string{
	"ffn_gate_inp", "ffn_gate_inp_shexp", "ssm_conv1d", "shortconv.conv", "cls.output",
	"token_types", "position_embd", "per_layer_token_embd", "per_layer_model_proj", "proj",
}

// weightFor takes a tensor as the model builder lists it.
func (m *model) weightFor(t gguf.Tensor) weight {
	layer, name := -1, t.Name
	_, _ = fmt.Sscanf(t.Name, "blk.%d.%s", &layer, &name) // Other names leave both as they are.
	name = strings.TrimSuffix(name, ".weight")
	switch {
	case slices.Contains(unquantized, name):
		t.Type = quant.F32
	case t.Type == quant.F32:
		return weight{Tensor: t, value: m.valuesOf(name)}
	case m.TypeOf == nil:
		t.Type = m.Type
	default:
		t.Type = m.TypeOf(t.Name, layer, m.Layers)
	}
	if name == "attn_k_b" && t.Shape[0]%t.Type.BlockValues() != 0 {
		t.Type = quant.Q5_0 // as llama-quantize falls back from Q4_K
	}
	return weight{Tensor: t, deviation: float32(cmp.Or(gains[name], 1) / math.Sqrt(float64(t.Shape[0])))}
}

func gain(rng *rand.Rand, _ int) float32 { return 0.75 + rng.Float32()/2 }

// valuesOf returns what fills a vector.
func (m *model) valuesOf(name string) func(*rand.Rand, int) float32 {
	switch {
	case name == "rope_freqs": // As in Llama 3: fast pairs are left alone and slow ones stretched eightfold.
		return func(_ *rand.Rand, i int) float32 { return min(max(float32(28*i)/float32(m.HeadWidth/2)-6, 1), 8) }
	case name == "ssm_a": // Slow decays make the state matter many tokens later.
		return func(rng *rand.Rand, _ int) float32 { return -0.005 - rng.Float32()/20 }
	case name == "output_norm" && m.TiedOutput: // Random signs keep a tied model from predicting its own input for ever.
		return func(rng *rand.Rand, i int) float32 { return gain(rng, i) * float32(rng.IntN(2)*2-1) }
	case name == "attn_q_norm" && m.Architecture == "gemma4": // It does not scale its scores, so the gains must.
		return func(rng *rand.Rand, i int) float32 { return gain(rng, i) / 6 }
	case strings.HasSuffix(name, ".bias") && name != "ssm_dt.bias":
		return func(rng *rand.Rand, _ int) float32 { return (rng.Float32() - 0.5) / 2 }
	}
	return gain
}

func (t weight) write(w io.Writer, rng *rand.Rand, scratch []byte) error {
	if t.value != nil {
		values := make([]float32, t.Values())
		for i := range values {
			values[i] = t.value(rng, i)
		}
		return binary.Write(w, binary.LittleEndian, values)
	}
	scratch = scratch[:len(scratch)-len(scratch)%t.Type.BlockBytes()]
	for left := t.Bytes(); left > 0; left -= len(scratch) {
		chunk := scratch[:min(left, len(scratch))]
		quant.Random(t.Type, rng, chunk, t.deviation)
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
