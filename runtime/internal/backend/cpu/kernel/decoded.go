package kernel

import (
	"mkbundle/internal/quant"
	"mkbundle/runtime/internal/backend/cpu/kernel/layout"
)

// Where no kernel takes the weights as they are (the portable set, floats of an odd
// width), they are decoded to float32 once for all tokens, and activations stay in float32.

// decodedBytes is room for a strip of floats, and for one row's codes and scales.
func decodedBytes(cols int) int { return 4*layout.FloatRows*cols + unpackedBytes(cols) }

func unpackedBytes(cols int) int { return roundUp(cols+4*cols/quant.GroupValues, 64) }

func (s *Set) multiplyDecoded(p *Product, scratch []byte) {
	unpacked, room := scratch[:unpackedBytes(p.Cols)], scratch[unpackedBytes(p.Cols):]
	panel, height := Rows{View[float32](room), p.Cols}, layout.FloatRows
	if p.Tokens > layout.TileTokens {
		height *= max(1, panelBytes/(4*layout.FloatRows*p.Cols))
	}
	for first := 0; first < p.Rows; first += height {
		rows, part := min(height, p.Rows-first), *p
		part.Y = p.Y.From(0, first)
		for row := range rows {
			s.decode(p.Type, panel.Row(row, p.Cols), p.Weights[(first+row)*p.Type.RowBytes(p.Cols):], unpacked)
		}
		if s.whole(p.Cols) == p.Cols {
			w := adjacentStrips(room, 4*p.Cols, layout.FloatRows, ceilDiv(rows, layout.FloatRows))
			multiplyFloats(&part, &w, s.floats.dots[quant.F32])
			continue
		}
		for token := range p.Tokens {
			for row := range rows {
				part.Y.Row(token, rows)[row] = dot(panel.Row(row, p.Cols), p.X.Row(token, p.Cols))
			}
		}
	}
}

func (s *Set) decode(t quant.Type, y []float32, row, scratch []byte) {
	switch n := s.whole(len(y)); {
	case n > 0 && s.floats.widen[t] != nil:
		s.floats.widen[t](&y[0], first(row, t.RowBytes(n)), n)
		quant.Decode(t, y[n:], row[t.RowBytes(n):])
	case n > 0 && t.Quantized() && !t.HasOffsets():
		codes, scales := View[int8](scratch[:n]), View[float32](scratch[n:])
		quant.Unpack(t, codes, scales, nil, row)
		s.floats.expand(&y[0], &codes[0], first(scales, n/quant.GroupValues), n)
	default:
		quant.Decode(t, y, row)
	}
}

// dot keeps four sums, so that each addition need not wait for the last.
func dot(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0 += a[0] * b[0]
		s1 += a[1] * b[1]
		s2 += a[2] * b[2]
		s3 += a[3] * b[3]
	}
	for i := range a {
		s0 += a[i] * b[i]
	}
	return s0 + s1 + (s2 + s3)
}
