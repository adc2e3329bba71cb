package timing

import (
	"math/rand/v2"
	"slices"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// Shapes describe one block of a model, without its weights.
type Shapes struct {
	Blocks    int
	Products  []Product
	Experts   *Experts
	Attention *Attention
}

// A Matrix is the type and size of some weights.
type Matrix struct {
	Type       quant.Type
	Rows, Cols int
}

// A Product is a MatMul. Those with the same Input multiply the same rows.
type Product struct {
	Matrix
	Input int
}

// Experts are an op.Experts, with the matrices of one expert. Gate may be zero.
type Experts struct {
	Count, Used    int
	Gate, Up, Down Matrix
}

// Attention is an op.Attention.
type Attention struct {
	Heads int
	Cache op.Cache
}

// ShapesOf returns those of the program's middle block, since the first and the
// last are often special, and of its first attention.
func ShapesOf(program *op.Program) *Shapes {
	s := &Shapes{Blocks: program.Layers}
	shape := func(m op.Matrix) Matrix { return Matrix{m.Type, m.Rows, m.Cols} }
	for _, o := range program.MainOps() {
		middle := o.Layer == program.Layers/2
		switch f := o.Func.(type) {
		case *op.MatMul:
			if middle {
				s.Products = append(s.Products, Product{shape(*f.Weights), o.In[0].ID})
			}
		case *op.Experts:
			if middle {
				s.Experts = &Experts{Count: f.Count, Used: f.Used, Up: shape(f.Up.Expert(0)), Down: shape(f.Down.Expert(0))}
				if f.Gate.Weights != nil {
					s.Experts.Gate = shape(f.Gate.Expert(0))
				}
			}
		case *op.Attention:
			if c := f.Cache; s.Attention == nil {
				s.Attention = &Attention{f.Heads, op.Cache{
					Heads: c.Heads, HeadWidth: c.HeadWidth, NarrowValues: c.NarrowValues, Latent: c.Latent, Keys: c.Keys, Values: c.Values,
				}}
			}
		}
	}
	return s
}

// sampleBytes is how many weights a sample aims for: more than any cache holds,
// and few enough to make and upload in a moment.
const sampleBytes = 256 << 20

// A sample is ops with random weights, each of which reads only the segment's inputs, and routes.
type sample struct {
	backend.Segment
	values int
}

func (s *sample) value(width int) op.Value {
	s.values++
	return op.Value{ID: s.values - 1, Width: width}
}

func (s *sample) input(width int) op.Value {
	s.In = append(s.In, s.value(width))
	return s.In[len(s.In)-1]
}

func (s *sample) add(f op.Func, width int, in ...op.Value) op.Value {
	s.Ops = append(s.Ops, op.Op{Name: f.Kind(), Func: f, In: in, Out: s.value(width)})
	return s.Ops[len(s.Ops)-1].Out
}

// products repeats the block's products and experts for as long as they fit a sample.
func (s *Shapes) products() backend.Part {
	var made sample
	inputs := map[int]op.Value{}
	for _, p := range s.Products {
		if _, seen := inputs[p.Input]; !seen {
			inputs[p.Input] = made.input(p.Cols)
		}
	}
	var expertInputs []op.Value
	var e Experts
	if s.Experts != nil {
		e = s.Experts.fitted()
		expertInputs = []op.Value{made.input(e.Up.Cols), made.input(e.Count)}
	}
	for block := 1; ; block++ {
		for _, p := range s.Products {
			made.add(&op.MatMul{Weights: p.random(1)}, p.Rows, inputs[p.Input])
		}
		if s.Experts != nil {
			f := &op.Experts{Count: e.Count, Used: e.Used, Up: e.Up.bank(e.Count), Down: e.Down.bank(e.Count)}
			if e.Gate.Rows > 0 {
				f.Gate = e.Gate.bank(e.Count)
			}
			routes := made.add(&op.Route{Used: e.Used, Normalize: true, Scale: 1}, 2*e.Used, expertInputs[1])
			made.add(f, e.Down.Rows, expertInputs[0], routes)
		}
		part := backend.Part{Segments: []backend.Segment{made.Segment}}
		if block >= s.Blocks || part.Work().Stored/int64(block)*int64(block+1) > sampleBytes {
			return part
		}
	}
}

// fitted leaves out experts until they fit a sample. Each keeps its share of the tokens.
func (e Experts) fitted() Experts {
	for e.Used%2 == 0 && e.Count%2 == 0 && e.Count*(e.Gate.bytes()+e.Up.bytes()+e.Down.bytes()) > sampleBytes {
		e.Count, e.Used = e.Count/2, e.Used/2
	}
	return e
}

// attention has caches of its own for a few blocks.
func (s *Shapes) attention() backend.Part {
	const blocks = 4
	var made sample
	if a := s.Attention; a != nil {
		var in []op.Value
		for _, width := range (&op.Attention{Cache: &a.Cache, Heads: a.Heads}).InputWidths() {
			in = append(in, made.input(width))
		}
		for range blocks {
			cache := a.Cache
			made.add(&op.Attention{Cache: &cache, Heads: a.Heads, Scale: 1}, a.Heads*cache.ValueWidth(), in...)
		}
	}
	return backend.Part{Segments: []backend.Segment{made.Segment}}
}

// only returns a sample with its experts and their routes, or with its other ops.
func only(part backend.Part, experts bool) backend.Part {
	segment := part.Segments[0]
	segment.Ops = slices.DeleteFunc(slices.Clone(segment.Ops), func(o op.Op) bool {
		_, dense := o.Func.(*op.MatMul)
		return dense == experts
	})
	return backend.Part{Segments: []backend.Segment{segment}}
}

func (m Matrix) bytes() int { return m.Rows * m.Type.RowBytes(m.Cols) }

// random stacks count such matrices. Their rows repeat, which is quicker to make and no quicker to multiply.
func (m Matrix) random(count int) *op.Matrix {
	data := make([]byte, count*m.bytes())
	filled := min(m.Rows, 8) * m.Type.RowBytes(m.Cols)
	quant.Random(m.Type, rand.New(rand.NewPCG(0, 0)), data[:filled], 0.02)
	for filled < len(data) {
		filled += copy(data[filled:], data[:filled])
	}
	return &op.Matrix{Type: m.Type, Rows: count * m.Rows, Cols: m.Cols, Data: data}
}

func (m Matrix) bank(count int) op.Bank {
	return op.Bank{Weights: m.random(count), Stride: m.Rows, Rows: m.Rows}
}
