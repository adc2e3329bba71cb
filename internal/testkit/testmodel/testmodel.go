// Package testmodel makes models with seeded random weights, for tests
// and benchmarks. They load in llama.cpp too.
package testmodel

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"os"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Options describes a model. The zero value is a small F32 model, wide enough
// for every weight type. Equal options give equal bytes.
type Options struct {
	Seed uint64
	// Architecture is one of Architectures, by default "llama".
	Architecture string

	Layers      int // 2 by default, and 4 in gemma4, whose second half shares the caches of the first; 3 in Nemotron
	Width       int // 256
	Heads       int // 4
	KVHeads     int // 2 with the default Heads, otherwise Heads
	HeadWidth   int // Width / Heads
	FeedForward int // 2 * Width
	Vocab       int // 512; at least 260
	Context     int // the trained length; 2048

	Window int // of the sliding layers of gemma3, gemma4, gpt-oss and lfm3; 40
	// Period makes every so many layers one of full attention, among sliding or recurrent ones; 2.
	Period int

	Experts, UsedExperts int // 4 and 2 where the architecture needs them; llama has them if asked

	Rerank bool // gives bert a classifier
	Head   bool // gives qwen35 an MTP head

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

	// Keys override the architecture's, and are named without its prefix. The tensors follow them.
	Keys map[string]any
	// Metadata is applied last, and changes no tensor. A nil value removes its key.
	Metadata gguf.Metadata
}

func (o Options) withDefaults() Options {
	o.Architecture = cmp.Or(o.Architecture, "llama")
	switch o.Architecture {
	case "gemma4":
		o.Layers = cmp.Or(o.Layers, 4)
	case "nemotron_h_moe":
		o.Layers, o.Experts = cmp.Or(o.Layers, 3), cmp.Or(o.Experts, 4)
	case "deepseek2", "gpt-oss", "qwen3moe", "qwen35moe":
		o.Experts = cmp.Or(o.Experts, 4)
	}
	o.Layers = cmp.Or(o.Layers, 2)
	o.Width = cmp.Or(o.Width, 256)
	o.KVHeads = cmp.Or(o.KVHeads, o.Heads, 2)
	o.Heads = cmp.Or(o.Heads, 4)
	o.HeadWidth = cmp.Or(o.HeadWidth, o.Width/o.Heads)
	o.FeedForward = cmp.Or(o.FeedForward, 2*o.Width)
	o.Vocab = cmp.Or(o.Vocab, 512)
	o.Context = cmp.Or(o.Context, 2048)
	o.Window, o.Period, o.UsedExperts = cmp.Or(o.Window, 40), cmp.Or(o.Period, 2), cmp.Or(o.UsedExperts, 2)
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
	m, err := o.describe()
	if err != nil {
		return err
	}
	metadata, weights := m.metadata, m.weights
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
