package testmodel

import (
	"encoding/binary"
	"hash/crc32"
	"io"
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
