// Package model turns a GGUF file into a program of ops. An architecture is one
// short function over the builder, in a file of its own.
package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mkbundle/internal/gguf"
	"mkbundle/runtime/internal/op"
)

// architectures lists every architecture by its GGUF name.
var architectures = map[string]func(*builder){
	"llama": llama,
}

// A Model is a checked program and the facts that its users need. The program
// points into the file's data, which must stay mapped.
type Model struct {
	Name, Architecture string
	// Vocab is the number of logits in a row.
	Vocab          int
	TrainedContext int
	// Parameters and Bytes total the file's tensors.
	Parameters, Bytes int64
	Program           *op.Program
}

// Load builds the program of a model. It fails, naming the cause, on an unknown
// architecture, on metadata that it cannot honour, and on a tensor that is
// missing, misshapen, of an unsupported type or left unused.
func Load(f *gguf.File) (*Model, error) {
	name, ok := f.Metadata.String("general.architecture")
	if !ok {
		return nil, errors.New("the file names no architecture (general.architecture); it is not a language model")
	}
	record, ok := architectures[name]
	if !ok {
		return nil, fmt.Errorf("the architecture %q is not supported; these are: %s",
			name, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	b := newBuilder(f, name)
	if b.err == nil {
		record(b)
	}
	program, err := b.finish()
	if err != nil {
		return nil, err
	}
	m := &Model{Architecture: name, Vocab: program.Logits.Width, TrainedContext: b.shape.context, Program: program}
	m.Name, _ = f.Metadata.String("general.name")
	for _, t := range f.Tensors {
		values := int64(1)
		for _, n := range t.Shape {
			values *= int64(n)
		}
		m.Parameters += values
		m.Bytes += int64(len(t.Data))
	}
	return m, nil
}
