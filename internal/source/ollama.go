package source

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/gguf"
	"mkbundle/internal/ollama"
)

const ollamaPrefix = "ollama:"

// IsOllama reports whether the argument names a model in Ollama's store.
func IsOllama(argument string) bool { return strings.HasPrefix(argument, ollamaPrefix) }

// Configured is a model that comes with settings.
type Configured struct {
	Model
	System, License string
	Arguments       []string
	// Template is in Jinja, and empty if the model's own is right. If there is
	// none that would work, NoTemplate says why.
	Template   string
	NoTemplate error
}

// stored is a model in Ollama's store.
type stored struct {
	Model
	name  string
	blobs []ollama.Blob
}

func (s *stored) Name() string { return s.name }

func (s *stored) Fetch(ctx context.Context) ([]string, error) {
	for _, blob := range s.blobs {
		if err := blob.Verify(ctx); err != nil {
			return nil, err
		}
	}
	return s.Model.Fetch(ctx)
}

func fileOf(blob ollama.Blob) *file {
	return &file{folder: convert.Directory(filepath.Dir(blob.Path)), name: filepath.Base(blob.Path), label: blob.Path}
}

func openOllama(ctx context.Context, argument string, o Options) (Model, error) {
	m, err := ollama.Open(ctx, strings.TrimPrefix(argument, ollamaPrefix))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", argument, err)
	}
	name := strings.ReplaceAll(m.Name, ":", "-")
	joined := &split{name: name, log: o.Log}
	for _, blob := range m.Weights {
		joined.parts = append(joined.parts, fileOf(blob))
	}
	base := &stored{joined, name, slices.Concat(m.Weights, m.Adapters)}
	if len(joined.parts) == 1 {
		base.Model = joined.parts[0]
	}
	for _, blob := range slices.Backward(m.Adapters) {
		o.Adapters = append([]string{blob.Path}, o.Adapters...)
	}
	c := &Configured{System: m.System, License: m.License, Arguments: m.Arguments}
	if c.Model, err = Rewrite(ctx, base, argument, o); err != nil {
		return nil, err
	}
	if blob := m.Projector; blob != nil {
		projector := &stored{fileOf(*blob), "mmproj-" + name, []ollama.Blob{*blob}}
		c.Model = &fromFolder{c.Model, nil, func(context.Context) (Model, error) { return projector, nil }}
	}
	head, size, err := c.Head(ctx)
	if err != nil {
		return nil, err
	}
	file, err := gguf.ParseHeader(head, size)
	if err != nil {
		return nil, err
	}
	// A model that embeds has no conversations.
	if architecture, _ := file.Metadata.String("general.architecture"); !file.Metadata.Has(architecture + ".pooling_type") {
		own, _ := file.Metadata.String("tokenizer.chat_template")
		c.Template, c.NoTemplate = m.Template(own)
	}
	for _, note := range m.Notes {
		o.log([]string{argument + ": " + note})
	}
	return c, nil
}
