package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	products []product // from adapters
	replaced bool      // by an adapter's tensor
}

// origin is a tensor in an input file.
type origin struct {
	shard  *shard
	name   string
	kind   quant.Type
	offset int64
}

// stored is a tensor as a shard lists it.
type stored struct {
	shard  *shard
	source safetensors.Tensor
}

// traits say how a tensor differs from its source, in all but its type.
type traits struct {
	sourceRow    func(row int) int // a vector's values are its rows
	sourceColumn func(column int) int
	adjust       func(float32) float32
	// rowLength is what those take as a row, if that is more than the innermost dimension.
	rowLength int
	// exact marks a small matrix that stays F32, as vectors do.
	exact bool
	// delicate marks a matrix that keeps its type rather than get fewer than eight bits.
	delicate bool
}

// mapper collects output tensors. It keeps its first error for finish, so that
// an architecture reads as a plain list.
type mapper struct {
	unused  map[string]stored
	tensors []tensor
	err     error
}

func newMapper(shards []*shard) *mapper {
	m := &mapper{unused: map[string]stored{}}
	for _, s := range shards {
		for _, source := range s.tensors {
			if m.has(source.Name) {
				m.fail("tensor %.80q is in two shards", source.Name)
			}
			m.unused[source.Name] = stored{s, source}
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

// ignoreAll drops the tensors whose names start with prefix, and counts them.
func (m *mapper) ignoreAll(prefix string) int {
	before := len(m.unused)
	maps.DeleteFunc(m.unused, func(source string, _ stored) bool { return strings.HasPrefix(source, prefix) })
	return before - len(m.unused)
}

// add takes a tensor, whose shape is given outermost first. The kernel of a
// depthwise convolution loses its middle dimension.
func (m *mapper) add(name, source string, t traits, lengths ...uint32) {
	shape := make([]int, len(lengths))
	for i, length := range lengths {
		shape[i] = int(length)
	}
	from, found := m.unused[source]
	delete(m.unused, source)
	kind, isFloat := from.source.Type()
	switch {
	case !found:
		m.fail("tensor %s is missing; the weights are incomplete or do not match %s", source, configFile)
	case !isFloat:
		m.fail("tensor %s has the type %.20q; only F32, F16 and BF16 can be converted", source, from.source.DType)
	case !slices.Equal(from.source.Shape, shape) || from.source.Size == 0:
		m.fail("tensor %s has the shape %.80s, but %s implies %v", source, fmt.Sprint(from.source.Shape), configFile, shape)
	}
	if len(shape) == 3 {
		shape = slices.Delete(shape, 1, 2)
	}
	slices.Reverse(shape)
	m.tensors = append(m.tensors, tensor{
		Tensor: gguf.Tensor{Name: name, Type: quant.F32, Shape: shape},
		traits: t, origin: origin{from.shard, source, kind, from.source.Offset},
	})
}

// module takes a matrix's or a norm's weight, and its bias if it has one.
func (m *mapper) module(name, source string, t traits, shape ...uint32) {
	weight, bias := source+".weight", source+".bias"
	if m.has(source + ".gamma") { // The first BERTs named their norms so.
		weight, bias = source+".gamma", source+".beta"
	}
	m.add(name+".weight", weight, t, shape...)
	if m.has(bias) {
		m.add(name+".bias", bias, traits{sourceRow: t.sourceRow}, shape[0])
	}
}

// keepRows leaves the tensor that was added last with only so many rows, which its sourceRow chooses.
func (m *mapper) keepRows(rows uint32) {
	t := &m.tensors[len(m.tensors)-1]
	t.Shape[len(t.Shape)-1] = int(rows)
}

// computed puts a vector before all other tensors, so that a plan's head holds it.
func (m *mapper) computed(name string, values []float32) {
	data := make([]byte, quant.F32.RowBytes(len(values)))
	if err := quant.Encode(quant.F32, data, values); err != nil {
		m.fail("tensor %s: %w", name, err)
	}
	m.tensors = slices.Insert(m.tensors, 0, tensor{Tensor: gguf.Tensor{Name: name, Type: quant.F32, Shape: []int{len(values)}, Data: data}})
}

// finish refuses tensors that nothing took: leaving one out would change the
// model unseen.
func (m *mapper) finish() ([]tensor, error) {
	if len(m.unused) > 0 {
		m.fail("tensor %.80q has no place in this architecture", slices.Min(slices.Collect(maps.Keys(m.unused))))
	}
	return m.tensors, m.err
}
