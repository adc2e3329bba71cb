package loader

import (
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/internal/mmap"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/plan"
)

// Weights are used where they are mapped, so writing to their file changes a running model.

// A watchedRunner fails a batch whose weights may not have been the ones that were loaded.
type watchedRunner struct {
	*plan.Runner
	header *Header
}

func (r watchedRunner) Run(b *backend.Batch, in, out [][]float32) error {
	return mmap.Use(r.header.weights, func() error { return r.Runner.Run(b, in, out) })
}

func (r watchedRunner) RunPass(pass int, b *backend.Batch, in, out [][]float32) error {
	return r.header.use(func() error { return r.Runner.RunPass(pass, b, in, out) })
}

// use is mmap.Use of the model's file and its drafter's.
func (h *Header) use(read func() error) error {
	return mmap.Use(h.weights, func() error { return mmap.Use(h.Config.Draft, read) })
}

// detach copies the keys and strings, such as the template, that point into the file.
// Lists still do: they are large, and only a load reads them.
func detach(metadata gguf.Metadata) gguf.Metadata {
	copied := make(gguf.Metadata, len(metadata))
	for key, value := range metadata {
		if text, isText := value.(string); isText {
			value = strings.Clone(text)
		}
		copied[strings.Clone(key)] = value
	}
	return copied
}
