package ref

import (
	"math"

	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend"
	"mkbundle/runtime/internal/op"
)

func rope(y, x []float32, f *op.Rope, rows []place) {
	copy(y, x)
	for r, at := range rows {
		position := at.span.Position(at.position)
		heads, scale := len(x)/len(rows)/f.HeadWidth, float64(f.ScaleAt(int(position.Base)))
		for i, freq := range f.Freqs {
			first, second := 2*i, 2*i+1
			if f.Halves {
				first, second = i, i+len(f.Freqs)
			}
			for h := range heads {
				sin, cos := math.Sincos(float64(float32(f.Steps(position, h, i)) * freq))
				head := row(y, r*heads+h, f.HeadWidth)
				u, v := float64(head[first]), float64(head[second])
				head[first] = float32(scale * (u*cos - v*sin))
				head[second] = float32(scale * (u*sin + v*cos))
			}
		}
	}
}

// A cache keeps each page in the shape [position][head][key, value]. It holds
// float32, already rounded to the cache's types.
type cache struct {
	*op.Cache
	*store
}

func headFloats(c *op.Cache) int {
	if c.Latent {
		return c.HeadWidth
	}
	return c.HeadWidth + c.ValueWidth()
}

func pageFloats(c *op.Cache) int { return backend.PageTokens * c.Heads * headFloats(c) }

// at returns the key and the value of a head at one position of a span's sequence.
func (c cache) at(s *backend.Span, position, head int) (key, value []float32) {
	both := row(c.page(s.PagesOf(c.Cache)[position/backend.PageTokens]), position%backend.PageTokens*c.Heads+head, headFloats(c.Cache))
	if c.Latent {
		return both, both[:c.ValueWidth()]
	}
	return both[:c.HeadWidth], both[c.HeadWidth:]
}

// write applies the batch's copies, and stores the keys and any values, each (rows, c.Heads, width).
func (c cache) write(in [][]float32, b *backend.Batch) {
	for _, pages := range b.CopiesOf(c.Cache) {
		c.copyPage(pages.From, pages.To)
	}
	for r, at := range places(b, false) {
		for h := range c.Heads {
			key, value := c.at(at.span, at.position, h)
			round(key, row(in[0], r*c.Heads+h, len(key)), c.Keys.Encoding())
			if !c.Latent {
				round(value, row(in[1], r*c.Heads+h, len(value)), c.Values.Encoding())
			}
		}
	}
}

func round(y, x []float32, t quant.Type) {
	encoded := make([]byte, t.RowBytes(len(x)))
	if err := quant.Encode(t, encoded, x); err != nil {
		panic(err) // A valid op has whole blocks of a type that Encode writes.
	}
	quant.Decode(t, y, encoded)
}

// attention maps q (rows, f.Heads, c.HeadWidth) to y (rows, f.Heads, c.ValueWidth()).
func attention(y, q []float32, f *op.Attention, c cache, rows []place) {
	for r, at := range rows {
		for h := range f.Heads {
			attendHead(row(y, r*f.Heads+h, c.ValueWidth()), row(q, r*f.Heads+h, c.HeadWidth), h, f, c, at)
		}
	}
}

func attendHead(y, query []float32, head int, f *op.Attention, c cache, at place) {
	first, end := 0, at.position+1
	if f.Window > 0 {
		first = max(0, at.position-f.Window+1)
	}
	if f.Bidirectional && at.span.Whole {
		end = at.span.End()
	}
	if f.Window > 0 {
		end = min(end, at.position+f.Window)
	}
	cacheHead := head / (f.Heads / c.Heads)

	sink := optional(f.Sinks, head, math.Inf(-1))
	scores, highest := make([]float64, end), sink
	for p := first; p < end; p++ {
		key, _ := c.at(at.span, p, cacheHead)
		scores[p] = float64(f.Scale) * dot(query, key)
		if f.Cap != 0 {
			scores[p] = float64(f.Cap) * math.Tanh(scores[p]/float64(f.Cap))
		}
		if reach := f.Reach(); f.DistanceBias != nil {
			scores[p] += float64(row(f.DistanceBias, head, 2*reach+1)[reach+min(max(p-at.position, -reach), reach)])
		}
		highest = max(highest, scores[p])
	}

	sums, total := make([]float64, len(y)), math.Exp(sink-highest)
	for p := first; p < end; p++ {
		weight := math.Exp(scores[p] - highest)
		total += weight
		_, values := c.at(at.span, p, cacheHead)
		for i, value := range values {
			sums[i] += weight * float64(value)
		}
	}
	for i := range y {
		y[i] = float32(sums[i] / total)
	}
}
