package ref

import (
	"iter"
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

// row returns row i of a matrix with rows of that width.
func row[T any](matrix []T, i, width int) []T { return matrix[i*width : (i+1)*width] }

// A place is where a row of the batch stands in its sequence.
type place struct {
	span     backend.Span
	position int
}

// places yields the index and the place of each row.
func places(b *backend.Batch) iter.Seq2[int, place] {
	return func(yield func(int, place) bool) {
		r := 0
		for _, s := range b.Spans {
			for position := s.Start; position < s.End(); position++ {
				if !yield(r, place{s, position}) {
					return
				}
				r++
			}
		}
	}
}

func embed(y []float32, f *op.Embed, b *backend.Batch) {
	for r, token := range b.Tokens {
		quant.Decode(f.Table.Type, row(y, r, f.Table.Cols), f.Table.Row(int(token)))
	}
}

func norm(y, x []float32, f *op.Norm) {
	n := len(f.Gain)
	for group := range len(x) / n {
		in, out := row(x, group, n), row(y, group, n)
		scale := 1 / math.Sqrt(dot(in, in)/float64(n)+float64(f.Epsilon))
		for i := range out {
			out[i] = float32(float64(in[i]) * scale * float64(f.Gain[i]))
		}
	}
}

// matMul maps x (rows, w.Cols) to y (rows, w.Rows).
func matMul(y, x []float32, f *op.MatMul) {
	w := f.Weights
	weights := make([]float32, w.Cols)
	for i := range w.Rows {
		quant.Decode(w.Type, weights, w.Row(i))
		for r := range len(x) / w.Cols {
			sum := dot(weights, row(x, r, w.Cols))
			if f.Bias != nil {
				sum += float64(f.Bias[i])
			}
			y[r*w.Rows+i] = float32(sum)
		}
	}
}

func dot(a, b []float32) float64 {
	sum := 0.0
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func add(y, a, b []float32) {
	for i := range y {
		y[i] = a[i] + b[i]
	}
}

func glu(y, gate, up []float32) {
	for i := range y {
		g := float64(gate[i])
		y[i] = float32(g / (1 + math.Exp(-g)) * float64(up[i]))
	}
}

func rope(y, x []float32, f *op.Rope, b *backend.Batch) {
	copy(y, x)
	heads := len(x) / len(b.Tokens) / f.HeadWidth
	for r, at := range places(b) {
		for i, freq := range f.Freqs {
			first, second := 2*i, 2*i+1
			if f.Halves {
				first, second = i, i+len(f.Freqs)
			}
			sin, cos := math.Sincos(float64(float32(at.position) * freq))
			for h := range heads {
				head := row(y, r*heads+h, f.HeadWidth)
				u, v := float64(head[first]), float64(head[second])
				head[first] = float32(float64(f.Scale) * (u*cos - v*sin))
				head[second] = float32(float64(f.Scale) * (u*sin + v*cos))
			}
		}
	}
}

// attention maps q (rows, f.Heads, width) and k, v (rows, c.Heads, width) to y, shaped as q.
func attention(y, q, k, v []float32, f *op.Attention, c *cache, b *backend.Batch) {
	for _, pages := range b.Copies {
		c.copyPage(pages.From, pages.To)
	}
	for r, at := range places(b) {
		keys, values := c.at(at.span, at.position)
		for i := range keys {
			keys[i], values[i] = quant.ToHalf(k[r*len(keys)+i]), quant.ToHalf(v[r*len(keys)+i])
		}
	}
	for r, at := range places(b) {
		for h := range f.Heads {
			attendHead(row(y, r*f.Heads+h, c.HeadWidth), row(q, r*f.Heads+h, c.HeadWidth), h, f, c, at)
		}
	}
}

func attendHead(y, query []float32, head int, f *op.Attention, c *cache, at place) {
	first, end := 0, at.position+1
	if f.Window > 0 {
		first = max(0, at.position-f.Window+1)
	}
	if f.Bidirectional {
		end = at.span.End()
	}
	cacheHead := head / (f.Heads / c.Heads)

	sink := math.Inf(-1)
	if f.Sinks != nil {
		sink = float64(f.Sinks[head])
	}
	scores, highest := make([]float64, end), sink
	for p := first; p < end; p++ {
		keys, _ := c.at(at.span, p)
		for i, key := range row(keys, cacheHead, c.HeadWidth) {
			scores[p] += float64(f.Scale) * float64(query[i]) * float64(quant.FromHalf(key))
		}
		highest = max(highest, scores[p])
	}

	sums, total := make([]float64, len(y)), math.Exp(sink-highest)
	for p := first; p < end; p++ {
		weight := math.Exp(scores[p] - highest)
		total += weight
		_, values := c.at(at.span, p)
		for i, value := range row(values, cacheHead, c.HeadWidth) {
			sums[i] += weight * float64(quant.FromHalf(value))
		}
	}
	for i := range y {
		y[i] = float32(sums[i] / total)
	}
}

func selectRows(y, x []float32, b *backend.Batch) {
	width := len(x) / len(b.Tokens)
	for r, at := range places(b) {
		if at.position >= at.span.End()-at.span.Outputs {
			y = y[copy(y, row(x, r, width)):]
		}
	}
}
