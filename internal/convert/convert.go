// Package convert turns a Hugging Face model in safetensors into a GGUF file,
// with the names and layout that llama.cpp's converter gives it.
package convert

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
)

// Options chooses what to convert to.
type Options struct {
	Name string     // the model's general.name
	Type quant.Type // one of Types
}

// Types returns the weight types that a model can be converted to.
func Types() []quant.Type { return []quant.Type{quant.F16, quant.BF16, quant.Q8_0, quant.Q4_0} }

// fileTypes holds llama.cpp's numbers for general.file_type.
var fileTypes = map[quant.Type]uint32{quant.F16: 1, quant.Q4_0: 2, quant.Q8_0: 7, quant.BF16: 32}

// Plan is a conversion that is settled in all but the weights' values.
type Plan struct {
	// Head is the start of the GGUF file: its header and any computed tensors.
	Head []byte
	// Size is that of the whole GGUF file.
	Size int64
	// Notes are for the user: where the result differs from the original.
	Notes []string

	folder     Folder
	smallFiles []string
	shards     []*shard
	tensors    []tensor
	layout     *gguf.Layout
}

// NewPlan reads a model's small files and the headers of its weights.
func NewPlan(ctx context.Context, folder Folder, o Options) (*Plan, error) {
	fileType, ok := fileTypes[o.Type]
	if !ok {
		return nil, fmt.Errorf("cannot convert to %s", o.Type)
	}
	files := &reader{Folder: folder, ctx: ctx}
	config, err := readConfig(files)
	if err != nil {
		return nil, err
	}
	p := &Plan{folder: folder}
	if p.shards, err = readShards(files); err != nil {
		return nil, err
	}
	if p.tensors, err = llamaTensors(config, p.shards, o.Type); err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	metadata := gguf.Metadata{
		"general.name":                 o.Name,
		"general.type":                 "model",
		"general.file_type":            fileType,
		"general.quantization_version": uint32(2),
	}
	p.Notes = config.describe(metadata)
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
	p.smallFiles = files.paths
	return p, p.place(metadata)
}

func (p *Plan) place(metadata gguf.Metadata) (err error) {
	outputs := make([]gguf.Tensor, len(p.tensors))
	for i, t := range p.tensors {
		outputs[i] = t.Tensor
	}
	if p.layout, err = gguf.NewLayout(metadata, outputs); err != nil {
		return fmt.Errorf("%s: %w", p.folder, err)
	}
	// Only the first tensor can be a computed one.
	p.Head, p.Size = slices.Concat(p.layout.Header, outputs[0].Data), p.layout.Size
	return nil
}

// Fetch brings the weights to this machine. It returns the paths of all files
// that the conversion reads.
func (p *Plan) Fetch(ctx context.Context) ([]string, error) {
	paths := slices.Clone(p.smallFiles)
	for _, s := range p.shards {
		var err error
		if s.path, err = p.folder.Fetch(ctx, s.name); err != nil {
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
		if err := s.open(); err != nil {
			return err
		}
		defer s.file.Close()
	}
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
