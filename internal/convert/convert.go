// Package convert turns a Hugging Face model in safetensors into a GGUF file,
// with the names and layout that llama.cpp's converter gives it. It also quantizes
// a GGUF file, and merges LoRA adapters into either.
package convert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/internal/quant"
)

// Options chooses what to convert to.
type Options struct {
	Name     string     // the model's general.name
	Type     quant.Type // one of Types
	Adapters []*Adapter // merged before quantizing
}

// Plan is a conversion that is settled in all but the weights' values.
type Plan struct {
	// Head is the start of the GGUF file: its header and any computed tensors.
	Head []byte
	// Size is that of the whole GGUF file.
	Size int64
	// Notes are for the user: where the result differs from the original.
	Notes []string

	label      string  // in messages
	base       *replay // the GGUF file that is rewritten, if any
	smallFiles []string
	shards     []*shard
	tensors    []tensor
	layout     *gguf.Layout
}

// NewPlan reads a model's small files and the headers of its weights.
func NewPlan(ctx context.Context, folder Folder, o Options) (*Plan, error) {
	if !slices.Contains(Types(), o.Type) {
		return nil, fmt.Errorf("cannot convert to %s", o.Type)
	}
	files := &reader{Folder: folder, ctx: ctx}
	config, err := readConfig(files)
	if err != nil {
		return nil, err
	}
	p := &Plan{label: folder.String()}
	if p.shards, err = readShards(files); err != nil {
		return nil, err
	}
	metadata := gguf.Metadata{
		"general.architecture":         config.family.name,
		"general.name":                 o.Name,
		"general.type":                 "model",
		"general.quantization_version": uint32(2),
	}
	b := &builder{mapper: newMapper(p.shards), config: config, files: files, metadata: metadata}
	if err := describePooling(files, b); err != nil {
		return nil, err
	}
	config.family.build(b)
	if _, err = b.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	p.Notes, p.shards = b.notes, append(p.shards, b.denseShards...)
	generation, err := readGeneration(files)
	if err != nil {
		return nil, err
	}
	generation.describe(metadata)
	tokenizer, err := readTokenizer(files, config, generation.EndTokens)
	if err != nil {
		return nil, err
	}
	maps.Copy(metadata, tokenizer)
	if b.isQwen3Reranker(o.Name, path.Base(filepath.ToSlash(folder.String()))) {
		b.classifyByYesAndNo()
	}
	if p.tensors, err = b.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	p.smallFiles = files.paths
	m := merger{p, metadata, sourceCounterparts(p.tensors)}
	if err := m.merge(o.Adapters); err != nil {
		return nil, err
	}
	chooseTypes(p.tensors, o.Type, metadata)
	return p, p.place(metadata)
}

func (p *Plan) place(metadata gguf.Metadata) (err error) {
	outputs := make([]gguf.Tensor, len(p.tensors))
	for i, t := range p.tensors {
		outputs[i] = t.Tensor
	}
	if p.layout, err = gguf.NewLayout(metadata, outputs); err != nil {
		return fmt.Errorf("%s: %w", p.label, err)
	}
	// The head ends where the first tensor that is not computed begins.
	var head bytes.Buffer
	err = p.layout.Write(&head, func(w io.Writer, index int) error {
		if outputs[index].Data == nil {
			return io.EOF
		}
		_, err := w.Write(outputs[index].Data)
		return err
	})
	if !errors.Is(err, io.EOF) {
		return err
	}
	p.Head, p.Size = mmap.Spill(head.Bytes()), p.layout.Size
	p.layout.Header = p.Head[:len(p.layout.Header)] // One copy is enough.
	return nil
}

// Fetch brings the weights to this machine. It returns the paths of all files
// that the conversion reads.
func (p *Plan) Fetch(ctx context.Context) ([]string, error) {
	paths := slices.Clone(p.smallFiles)
	for _, s := range p.shards {
		if err := s.fetch(ctx); err != nil {
			return nil, err
		}
		paths = append(paths, s.path)
	}
	return paths, nil
}

// Write streams the GGUF file, using all cores and a few megabytes on each. It
// stops at w's first error. Fetch must have succeeded.
func (p *Plan) Write(w io.Writer) error {
	for _, s := range p.shards {
		file, err := s.open()
		if err != nil {
			return err
		}
		defer file.Close()
		s.data = file
	}
	if p.base != nil {
		defer p.base.close()
	}
	defer mmap.Evict(p.Head)
	window := newWindow()
	return p.layout.Write(w, func(w io.Writer, index int) error {
		t := &p.tensors[index]
		if t.shard == nil {
			_, err := w.Write(t.Data)
			return err
		}
		return window.convert(w, t)
	})
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
