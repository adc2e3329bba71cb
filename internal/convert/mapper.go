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
	// rowLength is what those take as a row, if that is not the innermost dimension.
	rowLength int
	// sourceRows is how many rows the source has, if the tensor takes only some.
	sourceRows int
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
		s.tensors = nil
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

func (m *mapper) hasShape(source string, lengths ...uint32) bool {
	return slices.Equal(m.unused[source].source.Shape, ints(lengths...))
}

// either returns the usual name, unless there is a tensor with the other.
func (m *mapper) either(usual, other string) string {
	if m.has(other) {
		return other
	}
	return usual
}

func ints(lengths ...uint32) []int {
	shape := make([]int, len(lengths))
	for i, length := range lengths {
		shape[i] = int(length)
	}
	return shape
}

// take claims a tensor, whose shape is given outermost first.
func (m *mapper) take(source string, lengths ...uint32) origin {
	shape := ints(lengths...)
	if fp8 := quant.F8_E4M3; m.unused[source].source.DType == fp8.String() && len(shape) > 1 {
		bytes := m.takeBytes(source, fp8.String(), shape)
		bytes.kind = fp8
		return m.takeFP8(bytes, shape)
	}
	return m.takeFloats(source, shape)
}

func (m *mapper) takeFloats(source string, shape []int) origin {
	from, found := m.unused[source]
	kind, isFloat := from.source.Type()
	if found && !isFloat {
		m.fail("tensor %s has the type %.20q; only F32, F16, BF16 and matrices of F8_E4M3 can be converted", source, from.source.DType)
	}
	return m.claim(source, kind, shape)
}

// takeBytes is for the types of one byte, whose sizes no one has checked yet.
func (m *mapper) takeBytes(source, dtype string, shape []int) origin {
	from := m.unused[source].source
	taken, size := m.claim(source, quant.F32, shape), 1.0
	for _, length := range shape {
		size *= float64(length)
	}
	if from.DType != dtype || float64(from.Size) != size {
		m.fail("tensor %s has %d bytes of %.20q, and needs %.0f of %s", source, from.Size, from.DType, size, dtype)
	}
	return taken
}

func (m *mapper) claim(source string, kind quant.Type, shape []int) origin {
	from, found := m.unused[source]
	delete(m.unused, source)
	if !found {
		m.fail("tensor %s is missing; the weights are incomplete or do not match %s", source, configFile)
	} else if !slices.Equal(from.source.Shape, shape) || from.source.Size == 0 {
		m.fail("tensor %s has the shape %.80s, but %s implies %v", source, fmt.Sprint(from.source.Shape), configFile, shape)
	}
	return origin{shard: from.shard, name: source, kind: kind, offset: from.source.Offset}
}

// takeTransposed takes a stack of matrices, and exchanges their rows and columns.
func (m *mapper) takeTransposed(source string, count, rows, columns uint32) origin {
	return m.take(source, count, rows, columns).transposed(rows, columns, rows)
}

// takeStack takes a module's matrix from each of the numbered experts under prefix.
func (m *mapper) takeStack(prefix, module string, count, rows, columns uint32) origin {
	var parts []origin
	for i := 0; i < int(count) && m.err == nil; i++ {
		part := m.take(fmt.Sprintf("%s%d.%s.weight", prefix, i, module), rows, columns)
		if parts = append(parts, part); part.kind != parts[0].kind {
			m.fail("tensor %s is %s, and the first expert's is %s", part.name, part.kind, parts[0].kind)
		}
	}
	if len(parts) == 0 {
		return origin{}
	}
	first := parts[0]
	view := stack{parts, int64(rows) * int64(first.kind.RowBytes(int(columns)))}
	return origin{shard: first.shard, name: prefix + "*." + module + ".weight", kind: first.kind, view: view}
}

// put lists an output tensor, whose shape is given outermost first.
func (m *mapper) put(name string, from origin, t traits, lengths ...uint32) {
	m.tensors = append(m.tensors, tensor{Tensor: gguf.Tensor{Name: name, Type: quant.F32}, traits: t, origin: from})
	m.reshape(lengths...)
}

// putPart lists a matrix that has only some of its source's rows.
func (m *mapper) putPart(name string, from origin, t traits, rows, sourceRows, columns uint32) {
	t.sourceRows = int(sourceRows)
	m.put(name, from, t, rows, columns)
}

// reshape gives the last tensor another shape, outermost first.
func (m *mapper) reshape(lengths ...uint32) {
	shape := ints(lengths...)
	slices.Reverse(shape)
	m.last().Shape = shape
}

func (m *mapper) last() *tensor { return &m.tensors[len(m.tensors)-1] }

// add takes a tensor and lists it. The kernel of a depthwise convolution loses its middle dimension.
func (m *mapper) add(name, source string, t traits, lengths ...uint32) {
	m.put(name, m.take(source, lengths...), t, lengths...)
	if len(lengths) == 3 && lengths[1] == 1 {
		m.reshape(lengths[0], lengths[2])
	}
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
	t := m.last()
	t.sourceRows, t.Shape[len(t.Shape)-1] = t.Shape[len(t.Shape)-1], int(rows)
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
	m.unused = nil // A map keeps its size.
	return m.tensors, m.err
}
