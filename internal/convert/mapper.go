package convert

import (
	"fmt"
	"maps"
	"slices"

	"mkbundle/internal/gguf"
	"mkbundle/internal/quant"
	"mkbundle/internal/safetensors"
)

// tensor is an output tensor and where it comes from. A computed one has Data
// and no shard.
type tensor struct {
	gguf.Tensor
	traits
	origin
}

type origin struct {
	shard  *shard
	source safetensors.Tensor
}

type traits struct {
	// rotaryHead is the head width of a projection whose output RoPE turns.
	// transformers pairs row i of a head with row i+width/2; GGUF pairs neighbours.
	rotaryHead int
	// givesLogits marks the matrix that loses most by coarse quantization.
	givesLogits bool
}

// mapper collects output tensors. It keeps its first error for finish, so that
// an architecture reads as a plain list.
type mapper struct {
	target  quant.Type
	unused  map[string]origin
	tensors []tensor
	err     error
}

func newMapper(shards []*shard, target quant.Type) *mapper {
	m := &mapper{target: target, unused: map[string]origin{}}
	for _, s := range shards {
		for _, source := range s.tensors {
			if m.has(source.Name) {
				m.fail("tensor %.80q is in two shards", source.Name)
			}
			m.unused[source.Name] = origin{s, source}
		}
	}
	return m
}

func (m *mapper) fail(format string, arguments ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(format, arguments...)
	}
}

func (m *mapper) has(source string) bool {
	_, ok := m.unused[source]
	return ok
}

func (m *mapper) ignore(source string) { delete(m.unused, source) }

// add takes a vector or a matrix, whose shape is given outermost first.
func (m *mapper) add(name, source string, t traits, shape ...int) {
	from, found := m.unused[source]
	delete(m.unused, source)
	switch _, isFloat := from.source.Type(); {
	case !found:
		m.fail("tensor %s is missing; the weights are incomplete or do not match %s", source, configFile)
	case !isFloat:
		m.fail("tensor %s has the type %.20q; only F32, F16 and BF16 can be converted", source, from.source.DType)
	case !slices.Equal(from.source.Shape, shape):
		m.fail("tensor %s has the shape %.80s, but %s implies %v", source, fmt.Sprint(from.source.Shape), configFile, shape)
	}
	slices.Reverse(shape)
	m.tensors = append(m.tensors, tensor{gguf.Tensor{Name: name, Type: m.typeFor(t, shape), Shape: shape}, t, from})
}

// linear takes a layer's weight, and its bias if it has one.
func (m *mapper) linear(name, source string, t traits, rows, columns int) {
	m.add(name+".weight", source+".weight", t, rows, columns)
	if m.has(source + ".bias") {
		m.add(name+".bias", source+".bias", t, rows)
	}
}

func (m *mapper) computed(name string, values []float32) {
	data := make([]byte, quant.F32.RowBytes(len(values)))
	if err := quant.Encode(quant.F32, data, values); err != nil {
		m.fail("tensor %s: %w", name, err)
	}
	m.tensors = append(m.tensors, tensor{Tensor: gguf.Tensor{Name: name, Type: quant.F32, Shape: []int{len(values)}, Data: data}})
}

func (m *mapper) typeFor(t traits, shape []int) quant.Type {
	switch {
	case len(shape) == 1:
		return quant.F32
	case shape[0]%m.target.BlockValues() != 0:
		return quant.F16
	case t.givesLogits && m.target == quant.Q4_0:
		return quant.Q8_0
	}
	return m.target
}

// finish refuses tensors that nothing took: leaving one out would change the
// model unseen.
func (m *mapper) finish() ([]tensor, error) {
	if len(m.unused) > 0 {
		m.fail("tensor %.80q has no place in this architecture", slices.Min(slices.Collect(maps.Keys(m.unused))))
	}
	return m.tensors, m.err
}
