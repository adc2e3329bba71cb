// Package testmodel makes llama models with seeded random weights, for tests
// and benchmarks. They load in llama.cpp too.
package testmodel

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"hash/fnv"
	"io"
	"maps"
	"math/rand/v2"
	"os"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Options describes a model. The zero value is a small F32 model, wide enough
// for every weight type. Equal options give equal bytes.
type Options struct {
	Seed uint64

	Layers      int // 2 by default
	Width       int // 256
	Heads       int // 4
	KVHeads     int // 2 with the default Heads, otherwise Heads
	HeadWidth   int // Width / Heads
	FeedForward int // 2 * Width
	Vocab       int // 512; at least 260
	Context     int // the trained length; 2048

	// Type is that of every matrix, unless TypeOf is set.
	Type quant.Type
	// TypeOf chooses each matrix's type by its name, such as "blk.0.attn_q.weight".
	// layer is -1 outside the layers. See Q4KM and EveryType.
	TypeOf func(name string, layer, layers int) quant.Type

	TiedOutput bool // no output.weight

	RopeBase            float32 // 10000
	RopeScaling         string  // "linear" or "yarn"
	RopeFactor          float32 // with RopeScaling; 4
	RopeOriginalContext int     // with "yarn"; Context / RopeFactor
	RopeFrequencies     bool    // Llama 3's rope_freqs.weight

	SentencePiece bool // in place of byte-level BPE

	// Metadata is applied last. A nil value removes its key.
	Metadata gguf.Metadata
}

// Llama8B has the shapes and types of Llama 3.1 8B in Q4_K_M: 4.6 GiB.
func Llama8B() Options {
	return Options{
		Layers: 32, Width: 4096, Heads: 32, KVHeads: 8, FeedForward: 14336, Vocab: 128256, Context: 131072,
		TypeOf: Q4KM, RopeBase: 500000, RopeFrequencies: true,
	}
}

func (o Options) withDefaults() Options {
	o.Layers = cmp.Or(o.Layers, 2)
	o.Width = cmp.Or(o.Width, 256)
	o.KVHeads = cmp.Or(o.KVHeads, o.Heads, 2)
	o.Heads = cmp.Or(o.Heads, 4)
	o.HeadWidth = cmp.Or(o.HeadWidth, o.Width/o.Heads)
	o.FeedForward = cmp.Or(o.FeedForward, 2*o.Width)
	o.Vocab = cmp.Or(o.Vocab, 512)
	o.Context = cmp.Or(o.Context, 2048)
	o.RopeBase = cmp.Or(o.RopeBase, 10000)
	o.RopeFactor = cmp.Or(o.RopeFactor, 4)
	o.RopeOriginalContext = cmp.Or(o.RopeOriginalContext, int(float32(o.Context)/o.RopeFactor))
	return o
}

// Bytes returns the model as a GGUF file. It panics on impossible options.
func Bytes(o Options) []byte {
	var buffer bytes.Buffer
	if err := Write(&buffer, o); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

// File returns the model parsed. It panics on impossible options.
func File(o Options) *gguf.File {
	file, err := gguf.Parse(Bytes(o))
	if err != nil {
		panic(err)
	}
	return file
}

// WriteFile streams the model to a file.
func WriteFile(path string, o Options) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(Write(buffered, o), buffered.Flush(), file.Close())
}

// Write streams the model, holding about a megabyte of weights at a time.
func Write(w io.Writer, o Options) error {
	o = o.withDefaults()
	metadata, err := o.metadata()
	if err != nil {
		return err
	}
	weights := o.weights()
	tensors := make([]gguf.Tensor, len(weights))
	for i := range weights {
		tensors[i] = weights[i].Tensor
	}
	layout, err := gguf.NewLayout(metadata, tensors)
	if err != nil {
		return err
	}
	scratch := make([]byte, min(1<<20, layout.Size))
	return layout.Write(w, func(w io.Writer, index int) error {
		// Seeding by name keeps a tensor the same when others come or go.
		name := fnv.New64a()
		name.Write([]byte(tensors[index].Name))
		return weights[index].write(w, rand.New(rand.NewPCG(o.Seed, name.Sum64())), scratch)
	})
}

func (o Options) metadata() (gguf.Metadata, error) {
	metadata, err := vocabulary(o.Vocab, o.SentencePiece)
	if err != nil {
		return nil, err
	}
	maps.Copy(metadata, gguf.Metadata{
		"general.architecture":                   "llama",
		"general.name":                           "Random Llama",
		"llama.block_count":                      uint32(o.Layers),
		"llama.context_length":                   uint32(o.Context),
		"llama.embedding_length":                 uint32(o.Width),
		"llama.feed_forward_length":              uint32(o.FeedForward),
		"llama.vocab_size":                       uint32(o.Vocab),
		"llama.attention.head_count":             uint32(o.Heads),
		"llama.attention.head_count_kv":          uint32(o.KVHeads),
		"llama.attention.key_length":             uint32(o.HeadWidth),
		"llama.attention.value_length":           uint32(o.HeadWidth),
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5),
		"llama.rope.dimension_count":             uint32(o.HeadWidth),
		"llama.rope.freq_base":                   o.RopeBase,
	})
	if o.RopeScaling != "" {
		metadata["llama.rope.scaling.type"] = o.RopeScaling
		metadata["llama.rope.scaling.factor"] = o.RopeFactor
	}
	if o.RopeScaling == "yarn" {
		metadata["llama.rope.scaling.original_context_length"] = uint32(o.RopeOriginalContext)
	}
	maps.Copy(metadata, o.Metadata)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	return metadata, nil
}
