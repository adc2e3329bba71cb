package testmodel

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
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

// weights lists the tensors. A matrix with gain 1 keeps the size of its input.
// The gains make attention pick out a few tokens, let the layers outweigh the
// embedding, and spread the logits, so that output depends on context.
func (o Options) weights() []weight {
	var list []weight
	matrix := func(name string, layer, columns, rows int, gain float64) {
		tensor := gguf.Tensor{Name: name + ".weight", Type: o.Type, Shape: []int{columns, rows}}
		if o.TypeOf != nil {
			tensor.Type = o.TypeOf(tensor.Name, layer, o.Layers)
		}
		list = append(list, weight{Tensor: tensor, deviation: float32(gain / math.Sqrt(float64(columns)))})
	}
	vector := func(name string, length int, value func(*rand.Rand, int) float32) {
		list = append(list, weight{Tensor: gguf.Tensor{Name: name + ".weight", Type: quant.F32, Shape: []int{length}}, value: value})
	}
	norm := func(rng *rand.Rand, _ int) float32 { return 0.75 + rng.Float32()/2 }

	if o.RopeFrequencies {
		pairs := o.HeadWidth / 2
		// As in Llama 3: fast pairs are left alone and slow ones stretched eightfold.
		vector("rope_freqs", pairs, func(_ *rand.Rand, i int) float32 {
			return min(max(float32(28*i)/float32(pairs)-6, 1), 8)
		})
	}
	matrix("token_embd", -1, o.Width, o.Vocab, 2)
	queries, keys := o.Heads*o.HeadWidth, o.KVHeads*o.HeadWidth
	for layer := range o.Layers {
		prefix := fmt.Sprintf("blk.%d.", layer)
		vector(prefix+"attn_norm", o.Width, norm)
		matrix(prefix+"attn_q", layer, o.Width, queries, 1.25)
		matrix(prefix+"attn_k", layer, o.Width, keys, 1.25)
		matrix(prefix+"attn_v", layer, o.Width, keys, 1)
		matrix(prefix+"attn_output", layer, queries, o.Width, 0.5)
		vector(prefix+"ffn_norm", o.Width, norm)
		matrix(prefix+"ffn_gate", layer, o.Width, o.FeedForward, 1)
		matrix(prefix+"ffn_up", layer, o.Width, o.FeedForward, 1)
		matrix(prefix+"ffn_down", layer, o.FeedForward, o.Width, 0.5)
	}
	if o.TiedOutput {
		// Random signs keep a tied model from predicting its own input for ever.
		vector("output_norm", o.Width, func(rng *rand.Rand, i int) float32 { return norm(rng, i) * float32(rng.IntN(2)*2-1) })
		return list
	}
	vector("output_norm", o.Width, norm)
	matrix("output", -1, o.Width, o.Vocab, 2)
	return list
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
