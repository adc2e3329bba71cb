package ref

import (
	"math"
	"slices"

	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// row returns row i of a matrix with rows of that width.
func row[T any](matrix []T, i, width int) []T { return matrix[i*width : (i+1)*width] }

// A place is where a row of the batch stands in its sequence.
type place struct {
	span     *backend.Span
	position int
}

func (p place) wantsLogits() bool { return p.position >= p.span.End()-p.span.Outputs }

// places lists the place of each row, or of each selected row.
func places(b *backend.Batch, selected bool) []place {
	var list []place
	for i, s := range b.Spans {
		for position := s.Start; position < s.End(); position++ {
			if at := (place{&b.Spans[i], position}); !selected || at.wantsLogits() {
				list = append(list, at)
			}
		}
	}
	return list
}

func selectRows(y, x []float32, b *backend.Batch) {
	width := len(x) / len(b.Tokens)
	for r, at := range places(b, false) {
		if at.wantsLogits() {
			y = y[copy(y, row(x, r, width)):]
		}
	}
}

func slice(y, x []float32, f *op.Slice, width, inputWidth int) {
	for r := range len(y) / width {
		for i := range width {
			y[r*width+i] = x[r*inputWidth+f.Start+i/f.Run*f.Stride+i%f.Run]
		}
	}
}

// concat joins heads of a and of b, which have those widths.
func concat(y, a, b []float32, aWidth, bWidth int) {
	for head := range len(a) / aWidth {
		copy(row(y, head, aWidth+bWidth), slices.Concat(row(a, head, aWidth), row(b, head, bWidth)))
	}
}

func norm(y, x []float32, f *op.Norm) {
	n := len(f.Gain)
	for group := range len(x) / n {
		in, out := row(x, group, n), row(y, group, n)
		var mean, square float64
		if f.Center {
			for _, v := range in {
				mean += float64(v) / float64(n)
			}
		}
		for _, v := range in {
			square += (float64(v) - mean) * (float64(v) - mean) / float64(n)
		}
		for i, v := range in {
			out[i] = float32((float64(v)-mean)/math.Sqrt(square+float64(f.Epsilon))*float64(f.Gain[i]) + optional(f.Bias, i, 0))
		}
	}
}

// optional returns values[i], or the fallback if values is nil.
func optional(values []float32, i int, fallback float64) float64 {
	if values == nil {
		return fallback
	}
	return float64(values[i])
}

func add(y, a, b []float32) {
	for i := range y {
		y[i] = a[i] + b[i]
	}
}

func scale(y, x []float32, f *op.Scale) {
	for i := range y {
		y[i] = x[i] * f.Factors[i%len(f.Factors)]
	}
}

func clamp(y, x []float32, f *op.Clamp) {
	for i := range y {
		y[i] = min(max(x[i], f.Low), f.High)
	}
}

func mask(y, x, hidden []float32) {
	width := len(x) / max(len(hidden), 1)
	for r := range hidden {
		if hidden[r] == 0 {
			copy(row(y, r, width), row(x, r, width))
		}
	}
}

func activate(y, x []float32, f *op.Activate) {
	limit := 1.0
	if f.Cap != 0 {
		limit = float64(f.Cap)
	}
	for i := range y {
		y[i] = float32(limit * activation(f.Activation, float64(x[i])/limit))
	}
}

// glu takes a gate for each value of up, or for each run of them.
func glu(y, gate, up []float32, a op.Activation) {
	for i := range y {
		u := float64(up[i])
		if a == op.ClampedSiLU {
			u = min(max(u, -op.ClampedLimit), op.ClampedLimit) + 1
		}
		y[i] = float32(activation(a, float64(gate[i/(len(up)/len(gate))])) * u)
	}
}

func xielu(y, x []float32, f *op.XIELU) {
	for i := range y {
		p, n := max(float64(x[i]), 0), min(float64(x[i]), 0)
		y[i] = float32(float64(f.Slope)*float64(x[i]) + float64(f.Positive)*p*p + float64(f.Negative)*(math.Expm1(n)-n))
	}
}

func activation(a op.Activation, x float64) float64 {
	switch a {
	case op.GELU:
		return x * sigmoid(op.GELULinear*x+op.GELUCubic*x*x*x)
	case op.ExactGELU:
		return x * math.Erfc(-x/math.Sqrt2) / 2
	case op.Sigmoid:
		return sigmoid(x)
	case op.Tanh:
		return math.Tanh(x)
	case op.ReLU:
		return max(x, 0)
	case op.Identity:
		return x
	case op.ClampedSiLU:
		x = min(x, op.ClampedLimit)
		return x * sigmoid(op.ClampedSlope*x)
	default:
		return x * sigmoid(x)
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
