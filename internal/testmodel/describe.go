package testmodel

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// A model collects the keys and tensors of a file.
type model struct {
	Options
	metadata gguf.Metadata
	weights  []weight
	layer    int // of the tensors being added, or -1
}

func (o Options) describe() (*model, error) {
	m := &model{Options: o.withDefaults(), layer: -1}
	describe, ok := architectures[m.Architecture]
	if !ok {
		return nil, fmt.Errorf("there is no test model of the architecture %q", m.Architecture)
	}
	var err error
	if m.metadata, err = vocabulary(m.Vocab, m.SentencePiece); err != nil {
		return nil, err
	}
	describe(m)
	maps.Copy(m.metadata, o.Metadata)
	maps.DeleteFunc(m.metadata, func(_ string, value any) bool { return value == nil })
	return m, nil
}

// set adds a key of the architecture. An int becomes GGUF's usual uint32.
func (m *model) set(key string, value any) {
	if n, ok := value.(int); ok {
		value = uint32(n)
	}
	m.metadata[m.Architecture+"."+key] = value
}

// start adds the keys that all architectures have, and the table of tokens.
func (m *model) start(name string) {
	m.metadata["general.architecture"], m.metadata["general.name"] = m.Architecture, "Random "+name
	for key, value := range map[string]any{
		"block_count": m.Layers, "context_length": m.Context, "vocab_size": m.Vocab,
		"embedding_length": m.Width, "feed_forward_length": m.FeedForward,
		"attention.head_count": m.Heads, "attention.head_count_kv": m.KVHeads,
		"attention.key_length": m.HeadWidth, "attention.value_length": m.HeadWidth,
		"attention.layer_norm_rms_epsilon": float32(1e-5),
		"rope.dimension_count":             m.HeadWidth, "rope.freq_base": m.RopeBase,
	} {
		m.set(key, value)
	}
	if m.RopeScaling != "" {
		m.set("rope.scaling.type", m.RopeScaling)
		m.set("rope.scaling.factor", m.RopeFactor)
	}
	if m.RopeScaling == "yarn" {
		m.set("rope.scaling.original_context_length", m.RopeOriginalContext)
	}
	if m.RopeFrequencies {
		pairs := m.HeadWidth / 2
		// As in Llama 3: fast pairs are left alone and slow ones stretched eightfold.
		m.floats("rope_freqs.weight", func(_ *rand.Rand, i int) float32 { return min(max(float32(28*i)/float32(pairs)-6, 1), 8) }, pairs)
	}
	m.matrix("token_embd", 2, m.Width, m.Vocab)
}

// eachLayer calls add with the tensors' names under each layer's prefix.
func (m *model) eachLayer(add func()) {
	for m.layer = 0; m.layer < m.Layers; m.layer++ {
		add()
	}
	m.layer = -1
}

func (m *model) isFullAttention() bool { return (m.layer+1)%m.Period == 0 }

// finish adds the last tensors of a decoder.
func (m *model) finish() {
	if m.TiedOutput {
		// Random signs keep a tied model from predicting its own input for ever.
		m.floats("output_norm.weight", func(rng *rand.Rand, i int) float32 { return gain(rng, i) * float32(rng.IntN(2)*2-1) }, m.Width)
		return
	}
	m.norms(m.Width, "output_norm")
	m.matrix("output", 2, m.Width, m.Vocab)
}

func (m *model) tensor(name string, shape []int) gguf.Tensor {
	if m.layer >= 0 {
		name = fmt.Sprintf("blk.%d.%s", m.layer, name)
	}
	return gguf.Tensor{Name: name, Type: quant.F32, Shape: shape}
}

// matrix adds weights that multiply the size of their input by the gain. The
// gains make attention pick out a few tokens, let the layers outweigh the
// embedding, and spread the logits, so that output depends on context.
func (m *model) matrix(name string, gain float64, shape ...int) {
	m.floatMatrix(name, gain, shape...)
	w := &m.weights[len(m.weights)-1]
	if w.Type = m.Type; m.TypeOf != nil {
		w.Type = m.TypeOf(w.Name, m.layer, m.Layers)
	}
}

// floatMatrix adds a matrix that quantizers leave alone.
func (m *model) floatMatrix(name string, gain float64, shape ...int) {
	m.weights = append(m.weights, weight{Tensor: m.tensor(name+".weight", shape), deviation: float32(gain / math.Sqrt(float64(shape[0])))})
}

func (m *model) floats(name string, value func(*rand.Rand, int) float32, shape ...int) {
	m.weights = append(m.weights, weight{Tensor: m.tensor(name, shape), value: value})
}

func gain(rng *rand.Rand, _ int) float32 { return 0.75 + rng.Float32()/2 }

func (m *model) norms(width int, names ...string) {
	for _, name := range names {
		m.floats(name+".weight", gain, width)
	}
}

// biases gives each of the layer's tensors so named a bias for every row, or for every gain.
func (m *model) biases(names ...string) {
	for _, name := range names {
		for _, w := range m.weights {
			if w.Name == m.tensor(name+".weight", nil).Name {
				m.floats(name+".bias", func(rng *rand.Rand, _ int) float32 { return (rng.Float32() - 0.5) / 2 }, w.Shape[min(1, len(w.Shape)-1):]...)
			}
		}
	}
}
