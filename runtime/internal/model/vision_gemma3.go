package model

import (
	"sync"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/op"
	"mkbundle/runtime/internal/picture"
)

// gemma3Vision is SigLIP over the picture stretched to a square.
func gemma3Vision(e *encoder) {
	const start, end = "<start_of_image>", "<end_of_image>"
	e.decoders = []string{"gemma3"}
	e.Prompting = Prompting{Placeholder: start, Padding: "\n\n", Filler: "<pad>", Markers: []string{start, end}}
	e.merges = e.pixels("projector.scale_factor", 4)
	tokens := e.square()
	e.Lay = func(int, int) Layout {
		return oneView(e.side, e.side, picture.Bilinear, Part{Text: start, Rows: tokens}, Part{Text: end})
	}

	x := e.norm(e.merge(averaged, e.siglip())[0], "mm.soft_emb_norm")
	weights := e.transposed("mm.input_projection.weight", x.Width)
	e.results(e.record("mm.input_projection", &op.MatMul{Weights: weights}, weights.Rows, x))
}

// transposed returns a matrix that the file keeps by column. It is filled when the first picture comes.
func (e *encoder) transposed(name string, cols int) *op.Matrix {
	t := e.take(name, anySize, cols)
	if t == nil {
		return &op.Matrix{}
	}
	m := &op.Matrix{Name: name, Type: quant.F32, Rows: t.Shape[0], Cols: cols, Data: make([]byte, 4*t.Values())}
	e.prepare = sync.OnceFunc(func() {
		stored, values := make([]float32, t.Values()), make([]float32, t.Values())
		quant.Decode(t.Type, stored, t.Data)
		for i, x := range stored {
			values[i%m.Rows*cols+i/m.Rows] = x
		}
		_ = quant.Encode(quant.F32, m.Data, values) // It fails only for a type that it cannot write.
	})
	return m
}
